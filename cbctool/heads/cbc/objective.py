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
from cbctool.heads.dataset import FeatureDataset, Maps
from cbctool.heads.foreground import CORE
from cbctool.heads.moments import MAX_A_CLASS
from cbctool.heads.objective import Duration, Objective, Randoms
from cbctool.runtime.device import to_device

if TYPE_CHECKING:
    from cbctool.heads.cbc.head import Cbc

START_SHARPNESS = 30.0
ASSIGNMENT_SHARPNESS = 10.0
ASSIGNMENT_WEIGHT = 0.5
ANCHOR_SCALE = 0.05


def kept_windows(positions: int, dropout: float, randoms: Randoms) -> np.ndarray:
    """For each image, the windows that a step does not leave out. (B, fewer)."""
    return np.stack([random.permutation(positions)[: math.ceil(positions * (1 - dropout))] for random in randoms])


def assignment_loss(patches: Tensor, core: Tensor, components: Tensor, started: Tensor) -> Tensor:
    """The cross-entropy that keeps each window of the object nearest to the component it began with.

    Without it, a class's components all move to its most telling place. (B, P, E), (B, P), (B, n, E) twice -> (B,).
    """
    logits = ASSIGNMENT_SHARPNESS * F.normalize(components, dim=-1) @ patches.mT
    losses = F.cross_entropy(logits, (started @ patches.detach().mT).argmax(1), reduction="none")
    return (losses * core).sum(1) / core.sum(1).clamp_min(1)


def distance_from(start: Tensor, now: Tensor) -> Tensor:
    """The L1 distance of reasoning from its start, a mean over classes. At 0 and 1 its slope holds a value there."""
    above = torch.where(start < 0.5, now >= start, now > start)
    return torch.where(above, now - start, start - now).sum(1).mean()


class CbcObjective(Objective):
    """The margin loss, or the cross-entropy of p times a learnt factor, whose place the temperature then takes."""

    head: "Cbc"
    duration = Duration(steps=220, min_epochs=4, max_epochs=20)

    def __init__(self, head: "Cbc", context: FitContext) -> None:
        super().__init__(head, context)
        self.options = context.options(CbcOptions)
        head.a.requires_grad_("measured_on" not in head.settings)  # a measured r+ stays what was measured
        self.log_sharpness = nn.Parameter(head.a.new_tensor([math.log(START_SHARPNESS)]))
        classes, parts = head.a.shape
        each, extra = divmod(parts, classes)
        first = np.arange(classes) * each + np.minimum(np.arange(classes), extra)
        self.own = to_device(first[:, None] + np.arange(each), head.a.device)  # (C, n) each class's components
        self.keeps_apart = each > 1 and head.foreground.has_background  # a texture has no places to tell apart

    def parameter_groups(self) -> list[dict[str, Any]]:
        # Adam moves all of a class's K numbers at once, and their sum is the class's bias: so the rate falls with K.
        head = self.head
        return [
            {"params": [head.components], "lr": 0.04 / head.components[0].numel() ** 0.5},
            {"params": [head.a, head.b], "lr": min(0.01, 1 / head.a.shape[1])},
            {"params": [self.log_sharpness], "lr": 0.005},
        ]

    def forward(self, maps: Maps, labels: Tensor, randoms: Randoms) -> Tensor:
        head, options = self.head, self.options
        patches, on_object = head.object_windows(maps)
        if options.dropout:
            kept = to_device(kept_windows(patches.shape[1], options.dropout, randoms), patches.device)
            images = torch.arange(len(kept), device=kept.device)[:, None]
            patches, on_object = patches[images, kept], on_object[images, kept]
        probabilities = class_probabilities(head.detections(patches), head.a, head.b)
        if options.loss == "margin":
            losses = margin_loss(probabilities, labels, options.margin)
        else:
            losses = F.cross_entropy(self.log_sharpness.exp() * probabilities, labels, reduction="none")
        if not self.keeps_apart:
            return losses
        own = self.own[labels]
        components = head.components.flatten(1).index_select(0, own.flatten()).unflatten(0, own.shape)
        started = self.start["components"][own].flatten(2)
        return losses + ASSIGNMENT_WEIGHT * assignment_loss(patches, on_object > CORE, components, started)

    def penalty(self) -> Tensor:
        """The anchor is an L1 distance, so reasoning changes only where that pays and explanations stay short."""
        moved = distance_from(self.start["a"], self.head.a) + distance_from(self.start["b"], self.head.b)
        return ANCHOR_SCALE * self.options.anchor * moved + self.weight_decay * self.drift("components")

    def constrain(self) -> None:
        self.head.a.clamp_(0, 1)
        self.head.b.clamp_(0, 1)
        self.head.components.copy_(unit_components(self.head.components))

    def finish(self, data: FeatureDataset) -> None:
        self.head.set_thresholds(data.balanced(MAX_A_CLASS, 0))
