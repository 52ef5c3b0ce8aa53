"""What removing a part changed on held-out images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.objects import ObjectModel
from cbctool.store.model import ModelRecord


@torch.no_grad()
def showing(objects: ObjectModel, data: FeatureDataset, columns: Sequence[int]) -> np.ndarray:
    """A mask of the images in which any of some parts is found."""
    return torch.cat([objects.found(maps[-1]).cpu()[:, list(columns)].any(1) for maps, _ in data]).numpy()


def changes(before: ModelRecord, after: ModelRecord, owners: Sequence[int], shown: np.ndarray) -> list[dict[str, Any]]:
    """Held-out accuracy over all images, and for the classes that owned the parts and the others, with and without.

    `shown` has the digests of the photos that show what was removed. Held-out images have a shortcut as often as the
    rest, so only the few without it, and those of other classes with it, can gain.
    """

    def row(name: str, labels: Sequence[int], shows: bool | None) -> dict[str, Any]:
        figures: dict[str, Any] = {"class": name, "shows_removed": shows}
        for key, folds in (("before", before.folds), ("after", after.folds)):
            chosen = np.isin(folds["labels"], labels) & ((shows is None) | (np.isin(folds["digests"], shown) == shows))
            figures[key] = float((folds["predicted"] == folds["labels"])[chosen].mean()) if chosen.any() else None
            figures["images"] = int(chosen.sum())
        return figures

    every = range(len(after.classes))
    others = [label for label in every if label not in owners]
    groups = [(after.classes[label], [label]) for label in owners]
    groups.append((after.classes[others[0]] if len(others) == 1 else "other classes", others))
    rows = [row(name, labels, shows) for name, labels in groups for shows in (True, False)]
    return [one for one in (row("all classes", every, None), *rows) if one["after"] is not None]
