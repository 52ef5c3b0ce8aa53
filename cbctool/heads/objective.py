"""What the training loop minimises. It holds all that a head needs only while it trains."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.option_groups.common import LoopOptions
from cbctool.parts.dataset import FeatureDataset, Maps
from cbctool.parts.settings import FITTING

if TYPE_CHECKING:
    from cbctool.heads.base import FitContext, Head

Randoms = Sequence[np.random.Generator]
"""A generator for each image of a batch, so that no random choice depends on the batch or the process."""


class Duration(NamedTuple):
    """By default the schedule has about `steps` steps, within a range of epochs. It ends early if validation stalls."""

    steps: int
    min_epochs: int
    max_epochs: int
    patience: int = 4
    """The epochs without a gain after which a nearly solved task ends. High rates first make things worse."""


USUAL = Duration(steps=220, min_epochs=4, max_epochs=20)
"""For parts."""


def direction_rate(directions: Tensor) -> float:
    """Adam's rate for unit vectors (K, ...), under which they turn alike whatever their length."""
    return FITTING.rate / directions[0].numel() ** 0.5


class Objective(nn.Module):
    """Cross-entropy, with the weights decaying towards their start. A head overrides what it does otherwise."""

    duration = Duration(steps=300, min_epochs=3, max_epochs=30)

    def __init__(self, head: "Head", context: "FitContext") -> None:
        super().__init__()
        self.head = head
        self.weight_decay = context.options(LoopOptions).weight_decay
        self.start = {name: weight.detach().clone() for name, weight in head.named_parameters()}

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Adam's groups, each with its `lr`."""
        return [{"params": list(self.parameters()), "lr": FITTING.rate / 4}]

    def forward(self, maps: Maps, labels: Tensor, randoms: Randoms) -> Tensor:
        """Each image's loss, (B,)."""
        return F.cross_entropy(self.head(maps).scores, labels, reduction="none")

    def of_rows(self, rows: np.ndarray, maps: Maps, labels: Tensor, randoms: Randoms) -> Tensor:
        """`forward`, unless the loss needs to know which of the source's rows the batch holds."""
        losses: Tensor = self(maps, labels, randoms)
        return losses

    def drift(self, name: str) -> Tensor:
        """The squared distance of a parameter's rows from their start, as a mean over the rows."""
        moved = torch.atleast_2d(self.head.get_parameter(name) - self.start[name])
        return moved.square().sum() / len(moved)

    def penalty(self) -> Tensor:
        """The part of the loss that does not depend on the images."""
        return self.weight_decay * torch.stack([self.drift(name) for name in self.start]).sum()

    def occluded_views(self, maps: Maps, randoms: Randoms) -> Maps | None:
        """Harder versions of held-out images to validate on as well, if the head is trained for any."""
        return None

    def constrain(self) -> None:
        """Put the parameters back in their domain after a step."""

    def finish(self, data: FeatureDataset) -> None:
        """Leave the head, which was trained on `data`, as it is to be stored."""
