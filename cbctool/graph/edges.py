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


class Shared(NamedTuple):
    """A part that an edge stands for, and its best patches in each of the two classes."""

    part: int
    patches: Mapping[str, Sequence[Image.Image]]


class EdgeDistance(NamedTuple):
    """Two classes in the taxonomy. An edge is surprising if they are farther apart than two at random."""

    distance: int
    ancestor: str
    surprising: bool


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
        Pair((row["class_a"], row["class_b"])): EdgeDistance(
            row["distance"], row["ancestor"], row["distance"] > scored.chance
        )
        for row in scored.worst_first(None)
    }
