"""What a fit takes over from an earlier one, so that its parts stay the same parts and a removed one stays removed.

Shapes: K parts, R removed things, and cells of D numbers.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.dataset import FeatureDataset, Maps
from cbctool.parts.foreground import Foreground
from cbctool.parts.linalg import class_sums
from cbctool.parts.objects import ObjectModel

MAX_SAMPLED = 100  # images of a removed part's class
MEASURED_A_CLASS = 4
NEW = -1


class Inheritance(NamedTuple):
    """The parts to fit, and what is to count for no class. On the CPU."""

    owners: Tensor  # (K,): each part's class, in order
    kinds: Tensor  # (K, D): where on its object each part lies; zeros for a part that is yet to be found
    removed: Tensor  # (R, D), as in `Foreground`
    removed_levels: Tensor  # (R,)
    objects: ObjectModel | None = None
    """A model of the very same images, whose foreground is kept. No label had a say in that."""

    @classmethod
    def none(cls, classes: int, parts: int, depth: int) -> Self:
        """So many new parts, which are dealt to the classes in turn."""
        owners = (torch.arange(parts) % classes).sort().values
        return cls(owners, torch.zeros(parts, depth), torch.zeros(0, depth), torch.zeros(0))

    @classmethod
    def of(cls, objects: ObjectModel) -> Self:
        """All that a fitted model has to pass on."""
        foreground = objects.foreground
        return cls(objects.owners.cpu(), objects.kinds.cpu(), foreground.removed.cpu(), foreground.removed_levels.cpu())

    def for_classes(self, earlier_labels: np.ndarray) -> tuple[Self, np.ndarray]:
        """For other classes, given the label that each had, or NEW. Also gives the column that each part had, or NEW.

        A new class gets as many parts as the others have.
        """
        owners = self.owners.numpy()
        usual = math.ceil(len(owners) / len(np.unique(owners)))
        by_class = [
            np.full(usual, NEW) if label == NEW else np.flatnonzero(owners == label) for label in earlier_labels
        ]
        columns = np.concatenate(by_class)
        new_owners = torch.repeat_interleave(torch.tensor(list(map(len, by_class))))
        kinds = self.kinds[columns] * torch.from_numpy(columns != NEW)[:, None]
        return self._replace(owners=new_owners, kinds=kinds), columns

    def without(self, columns: Sequence[int], objects: ObjectModel, data: FeatureDataset) -> Self:
        """For the images of `objects`, with what some parts show removed, and new parts to be found in their place."""
        directions, levels = zip(*(shown_by(objects, column, data) for column in columns))
        return self._replace(
            objects=objects,
            kinds=self.kinds.index_fill(0, torch.tensor(columns), 0),
            removed=torch.cat([self.removed, torch.stack(directions)]),
            removed_levels=torch.cat([self.removed_levels, torch.stack(levels)]),
        )


@torch.no_grad()
def shown_by(objects: ObjectModel, column: int, data: FeatureDataset) -> tuple[Tensor, Tensor]:
    """A direction t (D,) and a level, such that a cell f shows what a part shows where t . unit(f) passes the level.

    t = unit(detector - m), where m is the mean cell of the objects of the part's class. The level lies halfway from m
    to the weakest match at which the part is found.
    """
    images = data.of_class(int(objects.owners[column])).thinned(MAX_SAMPLED)
    cells = torch.cat([objects.plain_cells(maps[-1]).flatten(0, 1) for maps, _ in images])
    mean, detector = cells.sum(0) / cells.any(1).sum().clamp_min(1), objects.detectors[column]
    direction = F.normalize(detector - mean, dim=0)
    return direction.cpu(), (direction @ (mean + objects.levels[column] * detector) / 2).cpu()


@torch.no_grad()
def removed_shares(inherited: Inheritance, objects: ObjectModel, data: FeatureDataset) -> Tensor:
    """The share of each class's object that all removed things hide, in a few of its images. (C,)."""
    plain = {name: getattr(objects.foreground, name) for name in ("centre", "weight", "bias")}
    removals = {"removed": inherited.removed, "removed_levels": inherited.removed_levels}
    foregrounds = [Foreground(state).to(data.device) for state in (plain, plain | removals)]

    def cells(maps: Maps, labels: Tensor) -> list[Tensor]:
        return [class_sums((one(maps[-1]) > 0).sum((1, 2)).float(), labels, data.classes) for one in foregrounds]

    before, after = data.shared_out(MAX_SAMPLED, MEASURED_A_CLASS, 0).summed(cells, "Measuring what is removed")
    return (before - after) / before.clamp_min(1)
