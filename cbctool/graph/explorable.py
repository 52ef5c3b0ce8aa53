"""A graph with all that a page needs to redraw it at another threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from cbctool.graph.names import readable
from cbctool.graph.nearest import most_alike, strongest_partners
from cbctool.graph.scg import MAX_EDGES, build, by_rule, decimal, part_attributes
from cbctool.option_groups.common import GraphOptions
from cbctool.store.model import ModelRecord

WEAKER_EDGES = 1  # a class
WEAKEST = 0.05
TIES_LEFT_OUT = "--top leaves out some pairs that are as strong as the weakest edge that it keeps"


@dataclass(frozen=True)
class Explorable:
    """The graph that was asked for, and what lies around it."""

    graph: nx.Graph
    wider: nx.Graph
    """The same classes at a lower threshold. An edge's `components` are strongest first, `part_strengths` has the
    strength through each of them, and with several models `model_strengths` has the edge's strength in each."""
    nearest: dict[str, tuple[str, float | None]]
    """A class's nearest among all of the model's classes, and the pair's strength if they share a part."""
    measured: bool
    """Whether strengths are shares of photos."""
    min_shared: float
    """Sharing that is weaker than this was dropped in training."""
    notes: list[str]


def _weaker(models: Sequence[ModelRecord], options: GraphOptions, graph: nx.Graph) -> nx.Graph:
    """The strongest edges among all classes, with some more than `graph` has. No tie is split."""
    most = min(graph.number_of_edges() + WEAKER_EDGES * len(models[0].classes), MAX_EDGES - 1)
    wider = build(models, replace(options, threshold=min(graph.graph["threshold"], WEAKEST), top=most + 1))
    if wider.number_of_edges() > most:
        weakest = min(strength for *_, strength in wider.edges(data="strength"))
        wider.remove_edges_from([(u, v) for u, v, strength in wider.edges(data="strength") if strength == weakest])
        wider.graph["threshold"] = weakest
    return wider


def _add_part_strengths(wider: nx.Graph, models: list[ModelRecord], labels: list[str]) -> None:
    row, arrays = {label: i for i, label in enumerate(labels)}, [model.reliance for model in models]
    for u, v, edge in wider.edges(data=True):
        each = [np.minimum(reliance[row[u]], reliance[row[v]]) for reliance in arrays]
        both = each[edge.get("model", 0)]
        parts = np.flatnonzero(both > wider.graph["threshold"])
        parts = parts[np.argsort(-both[parts], kind="stable")]
        edge |= part_attributes(models[edge.get("model", 0)], parts)
        edge["part_strengths"] = [decimal(strength) for strength in both[parts]]
        if len(arrays) > 1:
            edge["model_strengths"] = [decimal(one.max()) for one in each]


def _nearest(
    arrays: list[np.ndarray], labels: list[str], options: GraphOptions, part_vectors: np.ndarray | None
) -> dict[str, tuple[str, float | None]]:
    found = strongest_partners(arrays, options)
    if part_vectors is not None:
        alone = [label for label in range(len(labels)) if label not in found]
        found |= most_alike(arrays[0], part_vectors, alone)
    return {labels[i]: (labels[other], strength and decimal(strength)) for i, (other, strength) in found.items()}


def drops_weak_sharing(model: ModelRecord) -> bool:
    """Whether a class's reliance on the parts of all others may have been set to 0, as a CBC's is."""
    return bool(model.settings.get("min_shared"))


def component_vectors(model: ModelRecord) -> np.ndarray | None:
    """The parts of a model that drops weak sharing, (K, ...), if it was read with its parameters."""
    return model.parameters.get("components") if drops_weak_sharing(model) else None


def explorable(
    models: Sequence[ModelRecord],
    options: GraphOptions,
    graph: nx.Graph,
    notes: list[str],
    part_vectors: np.ndarray | None = None,
) -> Explorable:
    """Add to a graph of these models. The first one's `part_vectors` find a nearest for a class that shares nothing."""
    threshold = graph.graph["threshold"]
    wider = _weaker(models, options, graph)
    wider.remove_nodes_from([node for node in list(wider) if node not in graph])
    above = [(u, v) for u, v, strength in wider.edges(data="strength") if strength > threshold]
    tied = [pair for pair in above if not graph.has_edge(*pair)]
    wider.remove_edges_from(tied)
    wider.add_edges_from(graph.edges(data=True))
    wider.graph["threshold"] = min(wider.graph["threshold"], threshold)

    aligned = by_rule(models, options)
    arrays = [model.reliance for model in aligned]
    labels = readable(aligned[0].classes)
    _add_part_strengths(wider, aligned, labels)
    return Explorable(
        graph=graph,
        wider=wider,
        nearest=_nearest(arrays, labels, options, part_vectors),
        measured=all(model.measured_on.size for model in aligned),
        min_shared=max(model.settings.get("min_shared", 0) for model in models),
        notes=[*notes, TIES_LEFT_OUT] if tied else notes,
    )
