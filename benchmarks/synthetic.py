"""Made-up features and photos, so that speed and memory can be measured without a data set."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from cbctool.store.collection import FEATURES, Batch, write_collection
from cbctool.store.index import Index
from cbctool.store.spec import FeatureSpec

PARTS = 600
PARTS_A_CLASS = 12


def write_features(path: Path, images: int, classes: int, side: int, depth: int, views: int = 1) -> None:
    """Each view of each class lays a few of PARTS directions over the lattice in its own way, under noise."""
    random = np.random.default_rng(0)
    parts = random.standard_normal((PARTS, depth), np.float32)
    layouts = np.stack(
        [random.choice(random.choice(PARTS, PARTS_A_CLASS), (side, side)) for _ in range(classes * views)]
    )
    rows, blank = np.arange(images), np.full(images, "", object)
    names = np.array([f"{row}.jpg" for row in rows], object)
    index = Index([f"class{i:04}" for i in range(classes)], names, rows % classes, blank, blank, rows.astype(np.uint64))

    def batches() -> Iterator[Batch]:
        for start in range(0, images, 64):
            some = index[start : start + 64]
            maps = parts[layouts[rows[start : start + 64] % len(layouts)]]
            maps += 4 * random.random(maps.shape, np.float32) - 2
            yield Batch(some, {FEATURES + "last": maps.astype(np.float16)})

    spec = FeatureSpec("pixels", "synthetic", 224, [0.5] * 3, [0.5] * 3, {"last": [side, side, depth]})
    write_collection(path, batches(), images, spec, {})


def write_photos(folder: Path, images: int, size: tuple[int, int]) -> None:
    """JPEGs of smooth colour under fine noise, in ten classes. Many are links to 200 distinct ones."""
    random = np.random.default_rng(0)
    paths = [folder / f"class{i % 10}" / f"{i}.jpg" for i in range(images)]
    for i, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if i >= 200:
            path.hardlink_to(paths[i % 200])
            continue
        smooth = Image.fromarray(random.integers(0, 220, (12, 12, 3), np.uint8)).resize(size)
        Image.fromarray(np.asarray(smooth) + random.integers(0, 30, (*size[::-1], 3), np.uint8)).save(path, quality=90)
