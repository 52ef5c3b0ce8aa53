"""What removing a part changed on held-out images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.objects import ObjectModel
from cbctool.store.model import ModelRecord

Row = dict[str, Any]


def _accuracy(folds: dict[str, np.ndarray], labels: Sequence[int], photos: np.ndarray) -> tuple[int, float | None]:
    """How many held-out images are of these classes and photos, and the share of them that was right."""
    chosen = np.isin(folds["labels"], labels) & np.isin(folds["digests"], photos)
    is_right = (folds["predicted"] == folds["labels"])[chosen]
    return len(is_right), float(is_right.mean()) if len(is_right) else None


@torch.no_grad()
def changes(
    before: ModelRecord, after: ModelRecord, objects: ObjectModel, data: FeatureDataset, digests: np.ndarray
) -> list[Row]:
    """Held-out accuracy over all images, and for each part that was removed in its class and the others.

    Those are divided by whether the part was found. Held-out images have a shortcut as often as the rest, so only the
    few without it, and those of other classes with it, can gain. `objects` is the earlier model's, and `digests` are
    those of `data`.
    """
    held_out = data.subset(np.isin(digests, np.union1d(before.folds["digests"], after.folds["digests"])))
    photos, every = digests[held_out.rows], range(len(after.classes))
    parts = [part for part in after.catalogue.removed if part not in before.catalogue.removed]
    columns = before.catalogue.columns(parts)
    found = torch.cat([objects.found(maps[-1]).cpu()[:, columns] for maps, _ in held_out]).numpy()

    def row(part: int | None, name: str, labels: Sequence[int], shows: bool | None, chosen: np.ndarray) -> Row:
        (_, was), (images, now) = (_accuracy(model.folds, labels, chosen) for model in (before, after))
        return {"part": part, "class": name, "shows_it": shows, "images": images, "before": was, "after": now}

    rows = [row(None, "all classes", every, None, photos)]
    for part, owner, shows in zip(parts, objects.owners.cpu()[columns].tolist(), found.T):
        others = [label for label in every if label != owner]
        groups = (after.classes[owner], [owner]), (after.classes[others[0]] if len(others) == 1 else "others", others)
        sides = {True: photos[shows], False: np.setdiff1d(photos, photos[shows])}
        rows += [row(part, name, labels, side, chosen) for name, labels in groups for side, chosen in sides.items()]
    return [one for one in rows if one["images"]]
