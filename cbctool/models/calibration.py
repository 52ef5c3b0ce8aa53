"""The temperature that turns a head's scores into probabilities."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from cbctool.models.examples import Examples
from cbctool.models.head import Head
from cbctool.runtime import ranks


def validation_rows(rows: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """The held-out rows or, if there are none, a sample of the fitted ones."""
    return held_out if len(held_out) else rows[:: math.ceil(len(rows) / 2000)]


@torch.no_grad()
def scores_of(head: Head, examples: Examples, rows: np.ndarray) -> Tensor:
    """(rows, C) on the CPU. Each process scores its share."""
    scores = torch.zeros(len(rows), examples.classes, device=examples.device)
    if len(mine := rows[ranks.rank() :: ranks.count()]):
        scores[ranks.rank() :: ranks.count()] = torch.cat([head(maps).scores for _, maps in examples.chunks(mine)])
    ranks.add_up(scores)
    return scores.cpu()


def calibrate(scores: Tensor, labels: np.ndarray) -> tuple[float, float]:
    """The temperature T with the least cross-entropy of softmax(scores / T), and that cross-entropy.

    As in Platt's method, the right class's target is (n + 1) / (n + 2) and not 1: a small sample without a mistake
    would otherwise drive T to 0 and claim certainty.
    """
    classes, targets = scores.shape[1], torch.from_numpy(labels)
    scores = scores.double() - scores.double().mean(1, keepdim=True)
    scale = float(scores.abs().amax(1).mean()) or 1.0
    smoothing = min(1.0, classes / (classes - 1) / (len(labels) + 2))

    def loss(log_temperature: float) -> float:
        return float(F.cross_entropy(scores / (scale * math.exp(log_temperature)), targets, label_smoothing=smoothing))

    best = minimize_scalar(loss, bounds=(-9, 5), method="bounded", options={"xatol": 1e-6})
    return scale * math.exp(best.x), float(best.fun)
