"""The one interface that every classifier head meets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor, nn

from cbctool.heads.objective import Objective
from cbctool.option_groups.base import Group, Options
from cbctool.parts.bank import fit_objects
from cbctool.parts.dataset import FeatureDataset, Maps
from cbctool.parts.inheritance import Inheritance
from cbctool.parts.lattice import Box
from cbctool.parts.objects import ObjectModel, within
from cbctool.parts.sharing import measure_sharing


class HeadOutput(NamedTuple):
    """A head's answer for a batch."""

    scores: Tensor  # (B, C)
    occlusion: Tensor | None = None  # (B, H, W), positive where the predicted class looks hidden


class Region(IntEnum):
    """What a cell shows."""

    BACKGROUND = 0
    OBJECT = 1
    OCCLUDER = 2


@dataclass
class Part:
    """What one part did for one class in one image."""

    number: int
    """A head gives the part's column, and `Classifier.explain` the number that users know it by."""
    contribution: float
    """Its term of the class's score."""
    box: Box | None
    """Where its evidence was read; None if it was not found."""
    match: float
    """The cosine between the part and the image there."""
    against: float = 0.0
    """For a CBC, its term of one minus the score."""
    negative: bool = False
    """Whether the class expects the part to be absent."""
    heat: np.ndarray | None = None
    """(H, W): the share of its evidence that each cell gave."""
    name: str | None = None
    """The user's. It and the fields below are filled in outside the head."""
    counterpart: int | None = None
    """The like part of the class that this one is compared with."""
    shared: float = 0.0
    """How much of its contribution the counterpart gives that class too."""

    @property
    def lead(self) -> float:
        """What it adds to this class alone."""
        return self.contribution - self.shared


@dataclass
class Attribution:
    """A class's score for one image, taken apart: `baseline` plus the parts, and plus the cells, each make `score`."""

    score: float
    baseline: float = 0.0
    parts: list[Part] = field(default_factory=list)
    cells: np.ndarray | None = None  # (H, W)
    occlusion: np.ndarray | None = None  # (H, W)
    regions: np.ndarray | None = None  # (H, W) of Region
    viewpoint: int | None = None


class Explained(NamedTuple):
    """A batch that was scored once, and can be taken apart without scoring it again."""

    output: HeadOutput
    attribute: Callable[[int, int], Attribution]
    """Why an image of the batch scores as it does for a class."""


class PartStatistics(NamedTuple):
    """What a graph is made from."""

    reliance: np.ndarray  # (C, parts) in [0, 1]
    images: ArrayLike | None = None  # (C,): if reliance was measured as found / (images + 1), on how many images
    weights: np.ndarray | None = None  # (C, any): raw class weights, for Holdijk's softmax rule


@dataclass(frozen=True)
class FitContext:
    """What a head is initialised and trained from."""

    data: FeatureDataset
    """The images to fit."""
    validation: FeatureDataset
    """On a fold its held-out images, and otherwise a sample of the fitted ones."""
    seed: int
    groups: Sequence[Options]
    """The loop's options, and those that the head was registered with."""
    open_features: Callable[[Path], FeatureDataset]
    """Gives the features, in the same space, of other data that an option names."""
    look: str = "auto"
    """As --look. A fold looks where the fit to all images chose to."""
    parts: int | None = None
    inherited: Inheritance | None = None
    """The parts and removals of the model that is being followed. A fold follows the fit to all images."""

    @cached_property
    def objects(self) -> ObjectModel:
        """The model of the object, which is fitted when it is first asked for."""
        return fit_objects(self.data, self.seed, self.look, self.parts, self.inherited)

    def options(self, kind: type[Group]) -> Group:
        """One group of options."""
        return next(group for group in self.groups if isinstance(group, kind))


class Head(nn.Module, ABC):
    """Feature maps -> class scores. A stored head is rebuilt as `cls(settings, state_dict)`."""

    takes_several_layers = False
    """If not, it gets the deepest layer alone."""
    takes_class_token = False
    """If so and there is one, it comes first among the maps, as a lattice of one cell."""

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        """`settings` is anything that JSON can hold. A subclass takes its parameters and buffers from `state`."""
        super().__init__()
        self.settings = settings
        stored = within(state, "objects.")
        self.objects = ObjectModel(settings, stored) if stored else None

    @property
    def object_model(self) -> ObjectModel:
        """`objects`, which every head has once it is fitted, unless it is from before format version 3."""
        assert self.objects
        return self.objects

    @property
    def has_own_parts(self) -> bool:
        """Whether its parts are others than those of `objects`."""
        return self.objects is None

    @property
    def reads_object_alone(self) -> bool:
        """Whether cells that are not object count for no class, so that a part can be removed."""
        return False

    @property
    def reach(self) -> float:
        """`Reading.reach` as the head stores it."""
        return float(self.settings["tuning"]["reading"]["reach"])

    def with_objects(self, objects: ObjectModel) -> Self:
        """Keep the model of the object, so that it is stored with the head."""
        self.objects, self.settings = objects, self.settings | objects.settings
        return self

    @classmethod
    @abstractmethod
    def initialise(cls, context: FitContext) -> Self:
        """The head that training starts from."""

    @classmethod
    def parts_wanted(cls, groups: Sequence[Options]) -> int | None:
        """How many parts the model of the object should have in all, if these options say."""
        return None

    def forward(self, maps: Maps) -> HeadOutput:
        """Score a batch."""
        return self.explain(maps).output

    @abstractmethod
    def explain(self, maps: Maps) -> Explained:
        """Score a batch, keeping what its attributions need."""

    def scores_and_terms(self, maps: Maps) -> tuple[Tensor, Tensor]:
        """The scores (B, C), and what each part of `objects` adds to that of its own class (B, K).

        The parts' importance comes from these. K is 0 for a head that cannot say.
        """
        scores = self(maps).scores
        return scores, scores[:, :0]

    def match_parts(self, maps: Maps) -> tuple[Tensor, Tensor]:
        """Each part's best cosine in each image (B, parts), and the box where it is (B, parts, 4)."""
        return self.object_model.match_parts(maps[-1])

    def part_statistics(self, context: FitContext) -> PartStatistics:
        """How much each class relies on each part, once the head has been fitted."""
        return PartStatistics(*measure_sharing(self.object_model, context.data, context.seed))

    def refit(self, context: FitContext) -> Self:
        """A head that is made as this one was, from a fold's images alone."""
        return self.initialise(context)

    def measure(self, data: FeatureDataset) -> dict[str, float]:
        """Values for single numbers of the state dict that must come from images which the head was not fitted to.

        The model gets their means over the folds.
        """
        return {}

    def adopt(self, measured: Sequence[dict[str, float]]) -> None:
        """Take the means of what `measure` found on each fold."""
        state = self.state_dict()
        for name in measured[0]:
            state[name].fill_(float(np.mean([values[name] for values in measured])))

    def is_final(self, context: FitContext) -> bool:
        """Whether its start is a closed form that takes no gradient steps, unless the user asks for them."""
        return False

    def objective(self, context: FitContext) -> Objective:
        """How the head is trained. By default, on the cross-entropy of its scores."""
        return Objective(self, context)

    def viewpoints(self, maps: Maps, labels: Tensor) -> Tensor | None:
        """Which viewpoint of its class explains each image best (B,), for a head that has them."""
        return None
