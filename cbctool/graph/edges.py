"""What pages and pictures add to a graph's edges."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import networkx as nx
from PIL import Image

from cbctool.graph.names import Unresolved
from cbctool.graph.score import ScoredGraph
from cbctool.option_groups.common import Naming
from cbctool.runtime.progress import log

Pair = frozenset[str]


class Example(NamedTuple):
    """A patch of a training image, and the box in it where a part was found, in shares of the patch."""

    image: str
    pixels: Image.Image
    spot: tuple[float, float, float, float]


class Shared(NamedTuple):
    """A part that an edge stands for, and its best patches in each of the two classes."""

    part: int
    title: str
    patches: Mapping[str, Sequence[Example]]


class EdgeDistance(NamedTuple):
    """Two classes in the taxonomy, and the mean distance of two at random."""

    distance: int
    ancestor: str
    chance: float

    @property
    def surprising(self) -> bool:
        """Whether they are farther apart than chance."""
        return self.distance > self.chance


EdgeDistances = Mapping[Pair, EdgeDistance]
Patches = Mapping[Pair, Sequence[Shared]]


def edge_distances(graph: nx.Graph, naming: Naming) -> dict[Pair, EdgeDistance]:
    """Each edge's distance; none if WordNet cannot tell the classes and the user named no map."""
    try:
        scored = ScoredGraph(graph, naming)
    except Unresolved:
        if naming.synsets:
            raise
        log.info("WordNet cannot tell what the class names mean, so no edge is marked as surprising; see --synsets")
        return {}
    return {
        Pair((row["class_a"], row["class_b"])): EdgeDistance(row["distance"], row["ancestor"], scored.chance)
        for row in scored.worst_first(None)
    }
