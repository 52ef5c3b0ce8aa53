"""The program that compiles a backbone from its stored weights, and tests the result against torch.

It runs as a process of its own. So nothing that the calling program has done to a network or to torch can reach a graph
that other programs will use, and running out of memory ends only this process.
"""

import os
import pickle
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from cbctool.backbones.backbone import Backbone, unit_range
from cbctool.backbones.compiled import ANSWER, REQUEST, Answer, Compiled, Request, core, runtime_settings
from cbctool.backbones.conversion import converted, with_exact_pixels, with_int8_products
from cbctool.backbones.loading import recorded_backbone
from cbctool.errors import cause
from cbctool.option_groups.common import Extraction
from cbctool.store.spec import FeatureSpec

PROBES = ("china.jpg", "flower.jpg")
"""scikit-learn's sample photos. Importing it to read them would take a second."""
REWRITES = {"int8": with_int8_products, "bfloat16": with_exact_pixels}


def _probes(spec: FeatureSpec, any_size: bool) -> list[np.ndarray]:
    """Two photos, each (1, height, width, 3). For a graph of any size they differ in shape and in parity."""
    side = spec.shapes[spec.layers[-1]][0]
    stride = round(spec.size / side)
    shapes = [(side + 5, side + 2), (side + 1, side + 4)]
    sizes = [(stride * width, stride * height) for width, height in shapes] if any_size else [(spec.size,) * 2] * 2
    photos = [str(distribution("scikit-learn").locate_file(f"sklearn/datasets/images/{name}")) for name in PROBES]
    return [np.array(Image.open(photo).resize(size))[None] for photo, size in zip(photos, sizes)]


def agreement(ours: Tensor, reference: Tensor) -> float:
    """The mean cosine of two maps' cells, (..., D). A cell that is zero in both agrees."""
    cosines = F.cosine_similarity(ours.float(), reference.float(), -1)
    return float(torch.where(ours.any(-1) | reference.any(-1), cosines, 1).mean())


def _tested(backbone: Backbone, graph: Any, arithmetic: str, request: Request) -> bytes:
    """The graph compiled and saved, or nothing if its features of the probes are not torch's."""
    graph = REWRITES[arithmetic](graph) if arithmetic in REWRITES else graph
    built = core().compile_model(graph, "CPU", runtime_settings(arithmetic, request.any_size))
    cosines = []  # by probe, then layer
    for probe in _probes(backbone.spec, request.any_size):
        ours = Compiled(built, list(backbone.spec.outputs), arithmetic).features(probe)
        reference = backbone(unit_range(torch.from_numpy(probe), torch.float32))
        if any(ours[layer].shape != maps.shape for layer, maps in reference.items()):
            return b""
        cosines.append([agreement(ours[layer], maps) for layer, maps in reference.items()])
    keeps_features = np.mean(cosines, 0).min() >= request.min_cosines[arithmetic]
    return bytes(built.export_model().getbuffer()) if keeps_features else b""


@torch.no_grad()
def answer(request: Request) -> Answer:
    """Try the arithmetics in turn, until one keeps the features."""
    backbone = recorded_backbone(request.spec, Extraction(weights=request.weights))
    backbone.spec = request.spec  # for its order of the layers
    if request.any_size and not backbone.takes_any_size:
        return dict.fromkeys(request.min_cosines, b"")
    graph = converted(backbone, _probes(backbone.spec, request.any_size)[0], request.any_size)
    outcomes: Answer = {}
    for arithmetic in request.min_cosines:
        try:
            outcomes[arithmetic] = saved = _tested(backbone, graph, arithmetic, request)
        except Exception as error:  # OpenVINO's errors have no common class
            outcomes[arithmetic], saved = cause(error), b""
        if saved:
            break
    return outcomes


def main() -> None:
    """Answer the request that `compiled.py` has left in the folder on the command line."""
    folder = Path(sys.argv[1])
    request: Request = pickle.loads((folder / REQUEST).read_bytes())
    torch.set_num_threads(request.threads)
    try:
        outcomes = answer(request)
    except Exception as error:  # nor have torch's
        outcomes = dict.fromkeys(request.min_cosines, cause(error))
    (folder / ANSWER).write_bytes(pickle.dumps(outcomes))
    os._exit(0)  # tearing torch down would take a second
