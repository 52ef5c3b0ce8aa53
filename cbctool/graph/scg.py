"""The Shared Component Graph of one model, or of several trained on the same classes."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from cbctool.errors import InputError, UsageError, suggestion
from cbctool.graph.evidence import evidence, in_words
from cbctool.graph.names import class_wnids, readable
from cbctool.graph.pairs import strengths, strongest
from cbctool.graph.rules import softmax_reliance
from cbctool.option_groups.common import DEFAULT_THRESHOLD, GraphOptions
from cbctool.store.index import find_classes, same_classes
from cbctool.store.model import IMPORTED, ModelRecord

MAX_EDGES = 1_000_000


def decimal(value: float) -> float:
    """A float32 as its shortest decimal, so that it compares with a threshold as it did in float32."""
    return float(str(np.float32(value)))


def by_rule(models: Sequence[ModelRecord], options: GraphOptions) -> list[ModelRecord]:
    """Each model in the first one's order of classes, with the reliance that the options ask for."""
    aligned = [model.of_classes(same_classes(models[0].classes, model.classes)) for model in models]
    if options.rule != "softmax":
        return aligned
    if any(model.class_weights.size == 0 for model in models):
        raise UsageError("--rule softmax is for weights that are not probabilities; a CBC needs no rule")
    return [ModelRecord(model.head, model.classes, reliance=softmax_reliance(model.class_weights)) for model in aligned]


def agreed(each: np.ndarray, options: GraphOptions) -> np.ndarray:
    """The highest threshold at which enough of the models have each edge. (models, ...) -> (...)."""
    needed = max(1, math.ceil(options.min_support * len(each) - 1e-9))
    return np.sort(each, axis=0)[-needed]


def _threshold_for(arrays: list[np.ndarray], options: GraphOptions, edges: int) -> float:
    """The strength next below that of the last of the strongest `edges` edges, or 0 if there is none."""
    margin = edges if len(arrays) == 1 else 10 * (edges + len(arrays[0]))
    for pairs in (margin, len(arrays[0]) ** 2):
        each = np.stack([strongest(array, pairs) for array in arrays])
        exact = max(float(s[s > 0].min()) if np.count_nonzero(s) > pairs else 0.0 for s in each)
        strength = agreed(each, options)
        ranked = np.sort(strength[(strength > 0) & (strength >= exact)])[::-1]
        if len(ranked) > edges and ranked[-1] < ranked[edges - 1]:
            break
    return decimal(ranked[ranked < ranked[:edges].min(initial=1)].max(initial=0))


def part_attributes(model: ModelRecord, columns: np.ndarray) -> dict[str, Any]:
    """What an edge says of its parts: their numbers, and if any has a name, a JSON object from numbers to names."""
    numbers = [model.catalogue.numbers[column] for column in columns]
    names = {number: model.catalogue.names[number] for number in numbers if number in model.catalogue.names}
    return {"components": ",".join(map(str, numbers))} | (
        {"part_names": json.dumps(names, ensure_ascii=False)} if names else {}
    )


def build(models: Sequence[ModelRecord], options: GraphOptions) -> nx.Graph:
    """An edge joins two classes that both rely on some part more than the threshold.

    With several models, an edge's parts and evidence are those of the model in which it is strongest.
    """
    if len(models) == 1:
        options.refuse("min_support", needs="with several models")
    models = by_rule(models, options)
    arrays = [model.reliance for model in models]
    threshold = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
    if options.top:
        threshold = max(options.threshold or 0.0, _threshold_for(arrays, options, options.top))
    each = np.stack([strengths(array, threshold) for array in arrays])
    strength = agreed(each, options)
    pairs = np.argwhere(strength > 0)
    pairs = pairs[np.argsort(-strength[strength > 0], kind="stable")][: options.top]
    if len(pairs) > MAX_EDGES:
        raise InputError(f"that gives more than the limit of {MAX_EDGES:,} edges; raise --threshold or use --top")

    labels, wnids = readable(models[0].classes), class_wnids(models[0].classes)
    graph = nx.Graph(threshold=float(threshold), classes=json.dumps(list(zip(labels, wnids))))
    graph.add_nodes_from((label, {"wnid": wnid} if wnid else {}) for label, wnid in zip(labels, wnids))
    above = [array > threshold for array in arrays]
    for i, j in pairs:
        best = int(each[:, i, j].argmax())
        shared = np.flatnonzero(above[best][i] & above[best][j])
        edge = {"weight": len(shared), **part_attributes(models[best], shared), "strength": decimal(strength[i, j])}
        if all(model.measured_on.size for model in models):
            edge |= evidence(arrays[best][np.ix_([i, j], shared)], models[best].measured_on[[i, j]])
        if len(models) > 1:
            edge |= {"support": round(float((each[:, i, j] > 0).mean()), 6), "model": best}
        graph.add_edge(labels[i], labels[j], **edge)
    return with_clusters(graph)


def with_clusters(graph: nx.Graph) -> nx.Graph:
    """Number the connected clusters from 0, largest first."""
    for number, cluster in enumerate(sorted(nx.connected_components(graph), key=len, reverse=True)):
        nx.set_node_attributes(graph, dict.fromkeys(cluster, number), "cluster")
    return graph


def nothing_shared(models: Sequence[ModelRecord], options: GraphOptions) -> str:
    """What an empty graph says, and the pair that comes nearest to an edge."""
    nearest = strongest_first(build(models, replace(options, threshold=0.0, top=1)))
    if not nearest:
        return "nothing is shared at any threshold: no two classes rely on the same part"
    ((first, second, edge),) = nearest
    threshold = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
    return f"nothing is shared at threshold {threshold:g}; the strongest pair is {first} - {second} ({in_words(edge)})"


def notes(models: Sequence[ModelRecord], options: GraphOptions, graph: nx.Graph) -> list[str]:
    """What a reader of the graph has to know."""
    found = [] if graph.edges else [nothing_shared(models, options)]
    if graph.graph["threshold"] < (least := max(model.settings.get("min_shared", 0) for model in models)):
        found.append(f"this model makes no use of sharing that is weaker than {least:g}, so such edges are missing")
    unmeasured = [model for model in models if not model.measured_on.size and options.rule != "softmax"]
    if any(model.head != IMPORTED for model in unmeasured):
        found.append(
            "these edges are as stored, not measured on photos; retraining with the defaults gives measured edges"
        )
    elif any("rule" not in model.settings for model in unmeasured):
        found.append("these edges are as stored, and their number was preset; importing again gives absolute ones")
    return found


def restrict(graph: nx.Graph, around: str | None, radius: int, drop_isolated: bool) -> nx.Graph:
    """The neighbourhood of a class, named by label or wnid, and without the classes that have no edge."""
    keep = set(graph)
    if around is not None:
        by_wnid = {wnid: node for node, wnid in graph.nodes(data="wnid")}
        found = find_classes([by_wnid.get(around, around)], list(graph))[0]
        if found < 0:
            raise InputError(f"there is no class '{around}'; {suggestion(around, graph)}")
        keep = set(nx.single_source_shortest_path_length(graph, list(graph)[found], radius))
    smaller = graph.copy()
    smaller.remove_nodes_from(
        [node for node in graph if node not in keep or (drop_isolated and not graph.degree[node])]
    )
    return smaller


def strongest_first(graph: nx.Graph) -> list[tuple[str, str, dict[str, Any]]]:
    """The edges in order of strength."""
    return sorted(graph.edges(data=True), key=lambda edge: (-edge[2]["strength"], -edge[2]["weight"]))


def edge_components(edge: dict[str, Any]) -> list[int]:
    """The parts that an edge stands for."""
    return [int(part) for part in edge["components"].split(",")]


def edge_part_names(edge: dict[str, Any]) -> dict[int, str]:
    """The names of those of its parts that have one."""
    return {int(number): name for number, name in json.loads(edge.get("part_names", "{}")).items()}


def sharers(graph: nx.Graph) -> dict[tuple[int, int], list[str]]:
    """For each (model, part) on an edge, the classes that share it."""
    classes: dict[tuple[int, int], set[str]] = {}
    for first, second, edge in graph.edges(data=True):
        for part in edge_components(edge):
            classes.setdefault((edge.get("model", 0), part), set()).update((first, second))
    return {key: sorted(classes[key]) for key in sorted(classes)}


def statistics(graph: nx.Graph) -> dict[str, str]:
    """The figures that Holdijk gives for a graph."""
    clusters = [cluster for cluster in nx.connected_components(graph) if len(cluster) > 1]
    figures = {
        "edges": f"{graph.number_of_edges()} at threshold {graph.graph['threshold']:g}",
        "shared parts": str(len(sharers(graph))),
        "connected classes": f"{sum(map(len, clusters))} of {len(graph)}",
        "clusters": str(len(clusters)),
    }
    if clusters:
        first, second, edge = strongest_first(graph)[0]
        hub, degree = max(graph.degree, key=lambda item: item[1])
        figures |= {
            "largest cluster": f"{max(map(len, clusters))} classes",
            "strongest edge": f"{first} - {second} ({in_words(edge)})",
            "most connected class": f"{hub} (degree {degree})",
        }
        if supports := [support for _, _, support in graph.edges(data="support") if support is not None]:
            figures["support"] = f"mean {np.mean(supports):.2f}; {supports.count(1.0)} edges are in every model"
    return figures
