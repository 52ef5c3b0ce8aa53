"""How a CBC is trained."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.heads.base import FitContext
from cbctool.heads.cbc.options import CbcOptions
from cbctool.heads.cbc.reasoning import margin_loss, unit_components
from cbctool.heads.dataset import Maps
from cbctool.heads.objective import Duration, Objective, Randoms
from cbctool.runtime.device import to_device

if TYPE_CHECKING:
    from cbctool.heads.cbc.head import Cbc

START_SHARPNESS = 20.0


def drop_windows(patches: Tensor, share: float, randoms: Randoms) -> Tensor:
    """Leave out a random share of each image's windows. (B, P, E) -> (B, fewer, E)."""
    positions = patches.shape[1]
    kept = math.ceil(positions * (1 - share))
    if kept == positions:
        return patches
    chosen = np.stack([random.permutation(positions)[:kept] for random in randoms])
    images = np.arange(len(patches))[:, None]
    return patches[to_device(images, patches.device), to_device(chosen, patches.device)]


class CbcObjective(Objective):
    """The margin loss, or the cross-entropy of p times a learnt factor, whose place the temperature then takes."""

    head: "Cbc"
    duration = Duration(steps=300, min_epochs=6, max_epochs=30)

    def __init__(self, head: "Cbc", context: FitContext) -> None:
        super().__init__(head, context)
        self.options = context.options(CbcOptions)
        self.log_sharpness = nn.Parameter(head.a.new_tensor([math.log(START_SHARPNESS)]))

    def parameter_groups(self) -> list[dict[str, Any]]:
        # Adam moves all of a class's K numbers at once, and their sum is the class's bias: so the rates fall with K.
        head, parts = self.head, self.head.a.shape[1]
        return [
            {"params": [head.components], "lr": 0.06 / head.components[0].numel() ** 0.5},
            {"params": [head.a], "lr": min(0.005, 0.5 / parts)},
            {"params": [head.b], "lr": min(0.001, 0.05 / parts)},
            {"params": [self.log_sharpness], "lr": 0.02},
        ]

    def forward(self, maps: Maps, labels: Tensor, randoms: Randoms) -> Tensor:
        patches = drop_windows(self.head.patches(maps[0]), self.options.dropout, randoms)
        probabilities = self.head.probabilities(patches)
        if self.options.loss == "margin":
            return margin_loss(probabilities, labels, self.options.margin)
        return F.cross_entropy(self.log_sharpness.exp() * probabilities, labels, reduction="none")

    def penalty(self) -> Tensor:
        """The anchor gives the reasoning a fixed point, so the graph does not drift with rate times steps."""
        return self.options.anchor * (self.drift("a") + self.drift("b")) + self.weight_decay * self.drift("components")

    def constrain(self) -> None:
        self.head.a.clamp_(0, 1)
        self.head.b.clamp_(0, 1)
        self.head.components.copy_(unit_components(self.head.components))
