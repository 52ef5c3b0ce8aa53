"""The training patches behind a graph's edges."""

from collections.abc import Sequence
from typing import Any

import networkx as nx

from cbctool.api.applying import ready
from cbctool.api.common import named_models
from cbctool.api.explaining import class_numbers, members_of
from cbctool.data.images import Images
from cbctool.data.inputs import FITTING, Paths, as_list, open_images
from cbctool.errors import InputError
from cbctool.features.patches import Survey, Wanted, survey
from cbctool.graph.scg import edge_components, strongest_first
from cbctool.models.classifier import Classifier
from cbctool.options import Compute, Extraction, Reading
from cbctool.store.index import find_classes
from cbctool.views.edges import Pair, Shared

PARTS_AN_EDGE = 2


class EdgeParts:
    """The parts behind the strongest edges that one model gave a graph."""

    def __init__(self, edges: Sequence[tuple[str, str, dict[str, Any]]], member: Classifier) -> None:
        classes, reliance = member.model.classes, member.model.reliance
        names = [name for u, v, _ in edges for name in (u, v)]
        self.label = dict(zip(names, class_numbers(names, classes)))
        self.parts = {}
        for u, v, data in edges:
            both = reliance[[self.label[u], self.label[v]]].min(0)
            self.parts[u, v] = sorted(edge_components(data), key=both.__getitem__, reverse=True)[:PARTS_AN_EDGE]

    def wanted(self) -> list[Wanted]:
        """What to look for in the training images."""
        return [(part, self.label[name]) for ends, parts in self.parts.items() for part in parts for name in ends]

    def patches(self, found: Survey) -> dict[Pair, list[Shared]]:
        """Each edge's patches."""

        def shared(part: int, ends: tuple[str, str]) -> Shared:
            return Shared(part, {n: [p.pixels for p in found.patches.get((part, self.label[n]), [])] for n in ends})

        return {Pair(ends): [shared(part, ends) for part in parts] for ends, parts in self.parts.items()}


def edge_patches(
    graph: nx.Graph, models: Paths, train: Paths, most: int, extraction: Extraction, reading: Reading, compute: Compute
) -> dict[Pair, list[Shared]]:
    """The patches behind the `most` strongest edges, each from the model in which that edge is strongest."""
    images = open_images(train, reading, "--train", FITTING)
    patches: dict[Pair, list[Shared]] = {}
    for number, path in enumerate(as_list(models)):
        if edges := [edge for edge in strongest_first(graph)[:most] if edge[2].get("model", 0) == number]:
            classifiers, stream = ready(named_models(path), extraction, compute)
            member = [*members_of(classifiers).values()][-1]
            require_shared_class(images, member)
            parts = EdgeParts(edges, member)
            patches |= parts.patches(survey(member, images, stream, parts.wanted()))
    return patches


def require_shared_class(images: Images, member: Classifier) -> None:
    """Refuse training images that are of none of the model's classes."""
    if (find_classes(images.index.present(), member.model.classes) < 0).all():
        raise InputError(f"{images.label} has none of the model's classes; name the images that it was trained on")
