"""The one interface that every classifier head meets."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from cbctool.models.examples import Examples, Maps
from cbctool.models.lattice import Box
from cbctool.options import TrainOptions


class Verdict(NamedTuple):
    """A head's answer for a batch."""

    scores: Tensor  # (B, C)
    occlusion: Tensor | None = None  # (B, H, W), positive where the predicted class looks hidden


@dataclass
class Part:
    """What one part did for one class in one image."""

    number: int
    contribution: float
    """Its term of the class's score."""
    box: Box
    match: float
    """The cosine between the part and the image in the box."""
    against: float = 0.0
    """For a CBC, its term of one minus the score."""
    negative: bool = False
    """Whether the class expects the part to be absent."""


@dataclass
class Evidence:
    """A class's score for one image, taken apart: `baseline` plus the parts, and plus the cells, each make `score`."""

    score: float
    baseline: float = 0.0
    parts: list[Part] = field(default_factory=list)
    cells: np.ndarray | None = None  # (H, W)
    occlusion: np.ndarray | None = None  # (H, W)
    viewpoint: int | None = None


class Head(nn.Module, ABC):
    """Feature maps -> class scores. A subclass is rebuilt from its `settings` and its state dict."""

    settings: dict[str, Any]
    epochs = (3, 30, 400)
    """By default training takes the third number of steps, within the first two numbers of epochs."""

    @abstractmethod
    def forward(self, maps: Maps) -> Verdict:
        """Score a batch."""

    @abstractmethod
    def loss(self, maps: Maps, labels: Tensor, options: TrainOptions, noise: Tensor) -> Tensor:
        """Each image's loss (B,). `noise` is uniform in [0, 1) for each position of the finest lattice, (B, H, W)."""

    @abstractmethod
    def begin(self, examples: Examples, seed: int) -> list[tuple[Tensor, float]]:
        """Make the head ready for training, and give each parameter with its Adam rate."""

    @abstractmethod
    def penalty(self, options: TrainOptions) -> Tensor:
        """The part of the loss that does not depend on the images."""

    def hindered(self, maps: Maps, noise: Tensor, options: TrainOptions) -> Maps | None:
        """Harder versions of held-out images to validate on as well, if the head is trained for any."""
        return None

    def constrain(self) -> None:
        """Put the parameters back in their domain after a step."""

    def finish(self, examples: Examples, rows: np.ndarray) -> None:
        """Drop whatever only training needs, and set what is measured on the validation images `rows`."""

    @abstractmethod
    def reliance(self) -> tuple[np.ndarray, np.ndarray]:
        """(classes, parts) in [0, 1], and the raw class weights behind it, if there are any."""

    @abstractmethod
    def matches(self, maps: Maps) -> tuple[Tensor, Tensor]:
        """Each part's best cosine in each image (B, parts), and the box where it is (B, parts, 4)."""

    @abstractmethod
    def evidence(self, maps: Maps, label: int) -> Evidence:
        """Why the first image of the batch scores as it does for a class."""

    def viewpoints(self, maps: Maps, labels: Tensor) -> Tensor | None:
        """Which mixture component of its class explains each image best (B,), for a head that has them."""
        return None
