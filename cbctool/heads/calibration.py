"""The temperature that turns a head's scores into probabilities."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor, nn

from cbctool.heads.dataset import FeatureDataset, balancing_weights
from cbctool.runtime import distributed


@torch.no_grad()
def scores_of(head: nn.Module, data: FeatureDataset) -> Tensor:
    """(N, C) on the CPU. Processes share the work."""
    mine = data.batches()[distributed.rank() :: distributed.world_size()]
    return torch.cat(distributed.all_gather([head(maps).scores.cpu() for maps in data.read(mine)]))


def calibrate(scores: Tensor, labels: np.ndarray) -> tuple[float, float]:
    """The temperature T with the least cross-entropy of softmax(scores / T), and the cross-entropy there.

    Every class counts equally. As in Platt's method, the right class's target is (n + 1) / (n + 2) and not 1: a small
    sample without a mistake would otherwise drive T to 0 and claim certainty. The returned cross-entropy is plain.
    """
    classes, targets = scores.shape[1], torch.from_numpy(labels)
    scores = scores.double() - scores.double().mean(1, keepdim=True)
    weights = torch.from_numpy(balancing_weights(labels))
    scale = float(scores.abs().amax(1).mean()) or 1.0
    smoothing = min(1.0, classes / (classes - 1) / (len(labels) + 2))

    def loss(log_temperature: float, smoothing: float = smoothing) -> float:
        logits = scores / (scale * math.exp(log_temperature))
        return float((weights * F.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)).mean())

    best = minimize_scalar(loss, bounds=(-9, 5), method="bounded", options={"xatol": 1e-6})
    return scale * math.exp(best.x), loss(best.x, 0)
