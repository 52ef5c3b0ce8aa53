"""The temperature that turns a head's scores into probabilities."""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from cbctool.models.examples import Examples, Maps, batches_of
from cbctool.models.head import Head
from cbctool.runtime import ranks


def validation_rows(rows: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """The held-out rows or, if there are none, a sample of the fitted ones."""
    return held_out if len(held_out) else rows[:: math.ceil(len(rows) / 2000)]


@torch.no_grad()
def scores_of(
    head: Head, examples: Examples, rows: np.ndarray, versions: Callable[[np.ndarray, Maps], list[Maps]] | None = None
) -> Tensor:
    """(versions, rows, C) on the CPU: the images as they are, then any other versions. Processes share the work."""
    batches = batches_of(rows, examples.batch_size)
    mine = batches[ranks.rank() :: ranks.count()]
    scores = [
        torch.stack([head(one).scores for one in (maps, *(versions(batch, maps) if versions else ()))]).cpu()
        for batch, maps in zip(mine, examples.read(mine))
    ]
    return torch.cat(ranks.interleave(scores), 1)


def calibrate(scores: Tensor, labels: np.ndarray) -> tuple[float, float]:
    """The temperature T with the least cross-entropy of softmax(scores / T), and the cross-entropy there.

    As in Platt's method, the right class's target is (n + 1) / (n + 2) and not 1: a small sample without a mistake
    would otherwise drive T to 0 and claim certainty. The cross-entropy that is returned is the plain one.
    """
    classes, targets = scores.shape[1], torch.from_numpy(labels)
    scores = scores.double() - scores.double().mean(1, keepdim=True)
    scale = float(scores.abs().amax(1).mean()) or 1.0
    smoothing = min(1.0, classes / (classes - 1) / (len(labels) + 2))

    def loss(log_temperature: float, smoothing: float = smoothing) -> float:
        return float(F.cross_entropy(scores / (scale * math.exp(log_temperature)), targets, label_smoothing=smoothing))

    best = minimize_scalar(loss, bounds=(-9, 5), method="bounded", options={"xatol": 1e-6})
    return scale * math.exp(best.x), loss(best.x, 0)
