"""What tests in several folders share."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import torch
from PIL import Image

from cbctool.heads import FitContext
from cbctool.option_groups.common import LoopOptions
from cbctool.parts.dataset import FeatureDataset
from cbctool.store.collection import Batch, write_collection
from cbctool.store.index import Index
from cbctool.store.model import IMPORTED, ModelRecord, write_model
from cbctool.store.spec import FeatureSpec

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
ODD_NAMES = ["</script><b>", 'a"b&c', "$x_1$", "../up", "Vögel", "猫"]


class Result(NamedTuple):
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def rows(self):
        return list(csv.reader(io.StringIO(self.out), delimiter="\t"))

    @property
    def error(self):
        """The last line, which must be the only one that reports an error."""
        assert self.err.count("error:") == 1 and "error:" in self.err.splitlines()[-1], self.err
        return self.err.splitlines()[-1]


def environment(**extra):
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | extra


def shell(script, status=0, **extra):
    """Run through a real shell, with nothing piped."""
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-ec", script],
        stdin=subprocess.DEVNULL, capture_output=True, env=environment(**extra), timeout=300, check=False,
    )  # fmt: skip
    assert done.returncode == status, done.stderr.decode()
    assert b"Traceback" not in done.stderr
    return Result(done.stdout, done.stderr.decode())


def blocks(path, language):
    """The fenced blocks of one language in a page of the manual."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / path).read_text(), re.DOTALL)


def arrays_of(path):
    """Every array of an artifact, read with plain h5py."""
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item[...]} if isinstance(item, h5py.Dataset) else {}))
    return found


def assert_same_arrays(first, second, tolerance=0.0):
    ours, theirs = arrays_of(first), arrays_of(second)
    assert ours.keys() == theirs.keys()
    for name in ours.keys() - {"meta"}:
        np.testing.assert_allclose(ours[name], theirs[name], atol=tolerance, rtol=tolerance, err_msg=name)


def noise_photo(path, size=(40, 30), seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), np.uint8))
    image.save(path)
    return image


def graph_model(classes, reliance, path=None, photos=()):
    model = ModelRecord(IMPORTED, list(classes), settings={"rule": "absolute"}, reliance=np.array(reliance, np.float32))
    model.measured_on = np.array(photos, np.int64)
    if path:
        write_model(path, model)
    return model


def write_list(path, names, source="train"):
    """A list that gives the photos of `source` these class names."""
    photos = sorted(Path(source).glob("*/*.jpg"))
    with open(path, "w", newline="", encoding="utf-8") as file:
        rows = [(photo, names[i * len(names) // len(photos)]) for i, photo in enumerate(photos)]
        csv.writer(file).writerows([("path", "label"), *rows])


class InMemory(FeatureDataset):
    def __init__(self, maps, labels):
        self.maps, self.labels, self.rows = maps, np.asarray(labels), np.arange(len(labels))
        self.classes, self.shapes = int(self.labels.max()) + 1, [list(maps.shape[1:])]
        self.device, self.batch_size = torch.device("cpu"), 64

    def read_rows(self, batches, epoch):
        return ([self.maps[rows]] for rows in batches)


def context_of(data, *groups):
    return FitContext(data, data.thinned(2000), 0, [*groups, LoopOptions()], None)


def randoms(amount):
    return [np.random.default_rng(i) for i in range(amount)]


def write_features(path, maps, labels, condition="", classes=None):
    """A features artifact of planted maps (N, H, W, D), whose classes are by default called by their numbers."""
    names, rows = [f"{path}-{i}" for i in range(len(labels))], len(labels)
    index = Index(
        classes or [str(label) for label in range(max(labels) + 1)],
        np.array(names, object),
        np.asarray(labels),
        np.full(rows, "", object),
        np.full(rows, condition, object),
        np.array([zlib.crc32(name.encode()) for name in names], np.uint64),
    )
    spec = FeatureSpec("pixels", "planted", 64, [0.5] * 3, [0.5] * 3, {"last": list(maps.shape[1:])})
    write_collection(path, [Batch(index, {"features/last": np.asarray(maps, np.float16)})], rows, spec, {})
