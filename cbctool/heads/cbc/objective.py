"""How a CBC is trained."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.heads.base import FitContext
from cbctool.heads.cbc.options import CbcOptions
from cbctool.heads.cbc.reasoning import class_probabilities, margin_loss, unit_components
from cbctool.heads.objective import USUAL, Objective, Randoms, direction_rate
from cbctool.parts.dataset import Maps
from cbctool.parts.objects import ObjectCells
from cbctool.parts.settings import FITTING
from cbctool.runtime.device import to_device

if TYPE_CHECKING:
    from cbctool.heads.cbc.head import Cbc

ANCHOR_UNIT = 0.05  # of --anchor


def kept_windows(positions: int, dropout: float, randoms: Randoms) -> np.ndarray:
    """For each image, the windows that a step does not leave out. (B, fewer)."""
    return np.stack([random.permutation(positions)[: math.ceil(positions * (1 - dropout))] for random in randoms])


def distance_from(start: Tensor, now: Tensor) -> Tensor:
    """The L1 distance of reasoning from its start, a mean over classes. At 0 and 1 its slope holds a value there."""
    above = torch.where(start < 0.5, now >= start, now > start)
    return torch.where(above, now - start, start - now).sum(1).mean()


class CbcObjective(Objective):
    """The margin loss, or the cross-entropy of p times a learnt factor, whose place the temperature then takes."""

    head: "Cbc"
    duration = USUAL

    def __init__(self, head: "Cbc", context: FitContext) -> None:
        super().__init__(head, context)
        self.options = context.options(CbcOptions)
        head.a.requires_grad_(head.is_plain)  # a class expects its own parts
        self.log_sharpness = nn.Parameter(head.a.new_tensor([math.log(FITTING.sharpness)]))

    def parameter_groups(self) -> list[dict[str, Any]]:
        # Adam moves all of a class's K numbers at once, and their sum is the class's bias: so the rate falls with K.
        head = self.head
        return [
            {"params": [head.components], "lr": direction_rate(head.components)},
            {"params": [head.a, head.b], "lr": min(FITTING.rate / 4, 1 / head.a.shape[1])},
            {"params": [self.log_sharpness], "lr": FITTING.rate / 4},
        ]

    def forward(self, maps: Maps, labels: Tensor, randoms: Randoms) -> Tensor:
        head, options = self.head, self.options
        read = head.read(maps[-1])
        if options.dropout:
            kept = to_device(kept_windows(read.cells.shape[1], options.dropout, randoms), labels.device)
            images = torch.arange(len(kept), device=kept.device)[:, None]
            read = ObjectCells(*(values[images, kept] for values in read))
        probabilities = class_probabilities(head.detections(read), head.a, head.b)
        if options.loss == "margin":
            return margin_loss(probabilities, labels, options.margin)
        return F.cross_entropy(self.log_sharpness.exp() * probabilities, labels, reduction="none")

    def penalty(self) -> Tensor:
        """The anchor is an L1 distance, so reasoning changes only where that pays and explanations stay short."""
        moved = distance_from(self.start["a"], self.head.a) + distance_from(self.start["b"], self.head.b)
        return ANCHOR_UNIT * self.options.anchor * moved + self.weight_decay * self.drift("components")

    def constrain(self) -> None:
        self.head.a.clamp_(0, 1)
        self.head.b.clamp_(0, 1)
        self.head.components.copy_(unit_components(self.head.components))
