"""The training patches behind a graph's edges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cbctool.classifier import Classifier
from cbctool.data.images import Selection
from cbctool.errors import InputError
from cbctool.explain.attributions import class_numbers
from cbctool.explain.patches import TopPatches, Wanted
from cbctool.graph.edges import Example, Pair, Shared
from cbctool.graph.scg import edge_components
from cbctool.store.index import find_classes

PARTS_AN_EDGE = 2


class EdgeParts:
    """The parts behind the strongest edges that one model gave a graph."""

    def __init__(self, edges: Sequence[tuple[str, str, dict[str, Any]]], member: Classifier) -> None:
        classes, reliance = member.record.classes, member.record.reliance
        self.catalogue = member.record.catalogue
        names = [name for u, v, _ in edges for name in (u, v)]
        self.label = dict(zip(names, class_numbers(names, classes)))
        self.parts = {}
        for u, v, data in edges:
            numbers = edge_components(data)
            both = reliance[np.ix_([self.label[u], self.label[v]], self.catalogue.columns(numbers))].min(0)
            self.parts[u, v] = [numbers[i] for i in np.argsort(-both, kind="stable")[:PARTS_AN_EDGE]]

    def wanted(self) -> list[Wanted]:
        """What to look for in the training images."""
        return [(part, self.label[name]) for ends, parts in self.parts.items() for part in parts for name in ends]

    def patches(self, found: TopPatches) -> dict[Pair, list[Shared]]:
        """Each edge's patches."""

        def examples(part: int, name: str) -> list[Example]:
            best = found.patches.get((part, self.label[name]), [])
            return [Example(patch.image, patch.pixels, patch.spot) for patch in best]

        def shared(part: int, ends: tuple[str, str]) -> Shared:
            return Shared(part, self.catalogue.title(part), {name: examples(part, name) for name in ends})

        return {Pair(ends): [shared(part, ends) for part in parts] for ends, parts in self.parts.items()}


def require_shared_class(images: Selection, member: Classifier) -> None:
    """Refuse training images that are of none of the model's classes."""
    if (find_classes(images.index.present(), member.record.classes) < 0).all():
        raise InputError(f"{images.label} has none of the model's classes; name the images that it was trained on")
