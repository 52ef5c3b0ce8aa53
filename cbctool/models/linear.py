"""The baseline: a linear layer on the mean feature."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.graph.sharing import template_reliance
from cbctool.models.discriminant import class_samples, moments, sharpen
from cbctool.models.examples import Examples, Maps
from cbctool.models.head import Evidence, Head, Verdict
from cbctool.models.lattice import cell_boxes
from cbctool.options import TrainOptions
from cbctool.runtime.device import project

SHRINKAGE = 3.0
START_NORM = 16.0


def describe(maps: Tensor, centre: Tensor) -> Tensor:
    """The mean feature, centred and of unit length. (B, H, W, D) -> (B, D)."""
    return F.normalize(maps.mean((1, 2)) - centre, dim=-1)


class Linear(Head):
    """score_c = w_c . describe(maps) + b_c."""

    centre: Tensor
    epochs = (3, 30, 300)

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("centre", state["centre"])  # (D,)
        self.weight = nn.Parameter(state["weight"])  # (C, D)
        self.bias = nn.Parameter(state["bias"])  # (C,)

    def forward(self, maps: Maps) -> Verdict:
        return Verdict(F.linear(describe(maps[0], self.centre), self.weight, self.bias))

    def loss(self, maps: Maps, labels: Tensor, options: TrainOptions, noise: Tensor) -> Tensor:
        return F.cross_entropy(self(maps).scores, labels, reduction="none")

    def begin(self, examples: Examples, seed: int) -> list[tuple[Tensor, float]]:
        self.start = self.weight.detach().clone()
        return [(self.weight, 0.3 / self.weight.shape[1] ** 0.5), (self.bias, 0.01)]

    def penalty(self, options: TrainOptions) -> Tensor:
        return options.weight_decay * (self.weight - self.start).square().sum(1).mean()

    def reliance(self) -> tuple[np.ndarray, np.ndarray]:
        weights = self.weight.detach().cpu().numpy()
        return template_reliance(weights), weights

    def matches(self, maps: Maps) -> tuple[Tensor, Tensor]:
        templates = F.normalize(self.weight - self.weight.mean(0), dim=-1)
        best, where = project(F.normalize(maps[0] - self.centre, dim=-1), templates).flatten(1, 2).max(1)
        return best, cell_boxes(where, *maps[0].shape[1:3])

    def evidence(self, maps: Maps, label: int) -> Evidence:
        centred = maps[0][0] - self.centre
        length = centred.mean((0, 1)).norm().clamp_min(1e-12)
        cells = centred @ self.weight[label] / (length * centred[..., 0].numel())
        return Evidence(float(self(maps).scores[0, label]), float(self.bias[label]), cells=cells.cpu().numpy())


def start_linear(examples: Examples, rows: np.ndarray, seed: int) -> Linear:
    """Shrunk linear discriminant analysis, which training then refines."""
    sample = np.concatenate(class_samples(examples, rows, seed))
    centre = moments(examples, sample, lambda maps: maps.mean((1, 2)))[0].mean(0)
    means, within = moments(examples, sample, lambda maps: describe(maps, centre), "covariance")
    weight = sharpen(means, within, SHRINKAGE)
    weight *= START_NORM / weight.norm(dim=1).mean().clamp_min(1e-12)
    return Linear({}, {"centre": centre, "weight": weight, "bias": -torch.linalg.vecdot(weight, means) / 2})
