"""The parts that each class relies on, and its viewpoints."""

from collections import defaultdict
from typing import Any

import numpy as np

from cbctool.data.images import Images
from cbctool.data.inputs import evenly_spaced
from cbctool.errors import listing
from cbctool.explain.patches import ANY_CLASS, NEAREST, Patch, TopPatches, Wanted
from cbctool.graph.names import readable
from cbctool.store.index import find_classes
from cbctool.store.model import ModelRecord
from cbctool.views.style import reduced

MIN_RELIANCE = 0.5
MAX_CLASSES = 40
MAX_CARDS = 1200
MAX_UNFOLDED = 12  # a class; its further parts are folded away, with one patch each
MAX_VIEWPOINTS = 6  # a class
PHOTO_SIDE = 96


def relied_on(reliance: np.ndarray) -> np.ndarray:
    """A mask (classes, parts): above MIN_RELIANCE, or weaker but relied on by no class more."""
    mask: np.ndarray = (reliance > MIN_RELIANCE) | ((reliance > 0) & (reliance == reliance.max(0)))
    return mask


def _most_a_class(amounts: np.ndarray) -> int:
    """The highest limit under which the classes' parts come to at most MAX_CARDS."""
    limits = np.arange(amounts.max() + 1)
    totals = np.minimum(amounts, limits[:, None]).sum(1)
    return int(limits[totals <= MAX_CARDS][-1])


class Gallery:
    """Every part of every class or, where those are too many, the strongest of an even sample of the classes."""

    def __init__(self, model: ModelRecord) -> None:
        self.model, self.names = model, readable(model.classes)
        self.numbers = model.catalogue.numbers
        self.relies = relied_on(model.reliance)
        labels = evenly_spaced(len(model.classes), MAX_CLASSES)
        most = _most_a_class(self.relies[labels].sum(1))
        self.parts = {label: self._strongest_first(label)[:most] for label in labels.tolist()}

    def _strongest_first(self, label: int) -> list[int]:
        order = np.argsort(-self.model.reliance[label], kind="stable")
        return [int(part) for part in order[self.relies[label, order]]]

    def wanted(self, rows: slice = slice(None)) -> list[Wanted]:
        """What to look for in the training images, for these of each class's parts."""
        return [(self.numbers[part], ANY_CLASS) for parts in self.parts.values() for part in parts[rows]]

    def only_folded(self) -> set[Wanted]:
        """The wanted parts of which one patch is enough."""
        return set(self.wanted()) - set(self.wanted(slice(MAX_UNFOLDED)))

    def _patch_classes(self, found: TopPatches) -> dict[str | None, str]:
        """What the page calls each class that a patch comes from."""
        labels = sorted({patch.label for patches in found.patches.values() for patch in patches if patch.label})
        numbers = find_classes(labels, self.model.classes)
        names: dict[str | None, str] = {None: "no class"}
        return names | {label: self.names[i] if i >= 0 else label for label, i in zip(labels, numbers)}

    def classes(self, found: TopPatches) -> list[dict[str, Any]]:
        """Each class with a card for each of its parts."""
        class_of = self._patch_classes(found)

        def card(label: int, part: int, most: int) -> dict[str, Any]:
            patches: list[Patch] = found.patches[self.numbers[part], ANY_CLASS][:most]
            others = [self.names[other] for other in np.flatnonzero(self.relies[:, part]) if other != label]
            return {
                "number": self.numbers[part],
                "importance": float(self.model.importance[part]) if len(self.model.importance) else None,
                "reliance": float(self.model.reliance[label, part]),
                "shared_with": listing(others, 2),
                "patches": [(patch, class_of[patch.label]) for patch in patches],
            }

        return [
            {
                "name": self.names[label],
                "count": int(self.relies[label].sum()),
                "cards": [card(label, part, NEAREST) for part in parts[:MAX_UNFOLDED]],
                "folded": [card(label, part, 1) for part in parts[MAX_UNFOLDED:]],
            }
            for label, parts in self.parts.items()
        ]

    def viewpoints(self, found: TopPatches, images: Images) -> list[dict[str, Any]]:
        """The gallery's classes whose images take several viewpoints, each with the most common of those."""
        by_class: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for (label, number), rows in sorted(found.viewpoints.items(), key=lambda item: -len(item[1])):
            by_class[label].append((number, rows))

        def card(number: int, rows: list[int]) -> dict[str, Any]:
            chosen = [images.picture(rows[i], warped_to=PHOTO_SIDE) for i in evenly_spaced(len(rows), NEAREST)]
            return {"number": number, "images": len(rows), "photos": [reduced(one.rgb, PHOTO_SIDE) for one in chosen]}

        return [
            {"name": self.names[label], "count": len(own), "cards": [card(*one) for one in own[:MAX_VIEWPOINTS]]}
            for label in self.parts
            if len(own := by_class[label]) > 1
        ]
