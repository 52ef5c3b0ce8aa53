"""The linear baseline as a head."""

from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.heads.base import Attribution, FitContext, Head, HeadOutput, PartStatistics
from cbctool.heads.dataset import Maps
from cbctool.heads.discriminant import MAX_A_CLASS, mean_feature, moments, whiten
from cbctool.heads.lattice import cell_boxes
from cbctool.heads.objective import Objective
from cbctool.heads.reliance import template_reliance
from cbctool.runtime.device import project

SHRINKAGE = 3.0
START_NORM = 16.0


def describe(maps: Tensor, centre: Tensor) -> Tensor:
    """The mean feature, centred and of unit length. (B, H, W, D) -> (B, D)."""
    return F.normalize(maps.mean((1, 2)) - centre, dim=-1)


class Linear(Head):
    """score_c = w_c . describe(maps) + b_c."""

    centre: Tensor

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__(settings, state)
        self.register_buffer("centre", state["centre"])  # (D,)
        self.weight = nn.Parameter(state["weight"])  # (C, D)
        self.bias = nn.Parameter(state["bias"])  # (C,)

    @classmethod
    def initialise(cls, context: FitContext) -> Self:
        """Shrunk linear discriminant analysis, which training then refines."""
        sample = context.data.balanced(MAX_A_CLASS, context.seed)
        centre = mean_feature(sample)
        means, within = moments(sample, lambda maps: describe(maps, centre), diagonal=False)
        weight = whiten(means, within, SHRINKAGE)
        weight *= START_NORM / weight.norm(dim=1).mean().clamp_min(1e-12)
        return cls({}, {"centre": centre, "weight": weight, "bias": -torch.linalg.vecdot(weight, means) / 2})

    def forward(self, maps: Maps) -> HeadOutput:
        return HeadOutput(F.linear(describe(maps[0], self.centre), self.weight, self.bias))

    def objective(self, context: FitContext) -> Objective:
        return LinearObjective(self, context)

    def part_statistics(self) -> PartStatistics:
        weights = self.weight.detach().cpu().numpy()
        return PartStatistics(template_reliance(weights), weights)

    def match_parts(self, maps: Maps) -> tuple[Tensor, Tensor]:
        templates = F.normalize(self.weight - self.weight.mean(0), dim=-1)
        best, where = project(F.normalize(maps[0] - self.centre, dim=-1), templates).flatten(1, 2).max(1)
        return best, cell_boxes(where, *maps[0].shape[1:3])

    def attribute(self, maps: Maps, label: int) -> Attribution:
        centred = maps[0][0] - self.centre
        length = centred.mean((0, 1)).norm().clamp_min(1e-12)
        cells = centred @ self.weight[label] / (length * centred[..., 0].numel())
        return Attribution(float(self(maps).scores[0, label]), float(self.bias[label]), cells=cells.cpu().numpy())


class LinearObjective(Objective):
    """Cross-entropy. Only the weights decay."""

    head: Linear

    def parameter_groups(self) -> list[dict[str, Any]]:
        depth = self.head.weight.shape[1]
        return [{"params": [self.head.weight], "lr": 0.3 / depth**0.5}, {"params": [self.head.bias], "lr": 0.01}]

    def penalty(self) -> Tensor:
        return self.weight_decay * self.drift("weight")
