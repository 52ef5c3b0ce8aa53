"""Distances between classes in WordNet or in a user's own hierarchy."""

from collections.abc import Callable, Sequence

import networkx as nx
import numpy as np

from cbctool.errors import InputError, UsageError, listing
from cbctool.graph.names import read_synsets, resolve
from cbctool.graph.pairs import MAX_CLASSES
from cbctool.graph.wordnet import wordnet
from cbctool.option_groups.common import Naming
from cbctool.store.index import class_key
from cbctool.text import case_twins, read_pairs

ROOT = "(root)"
MAX_DEPTH = 1000
HEADERS = (
    {"child", "children", "class", "subclass", "subcategory", "label", "name", "hyponym", "fine", "node"},
    {"parent", "parents", "superclass", "supercategory", "category", "group", "hypernym", "coarse"},
)


class Taxonomy:
    """Some classes' places among their ancestors."""

    def __init__(self, nodes: Sequence[str], parents: Callable[[str], list[str]], name: Callable[[str], str]) -> None:
        self.name = name
        self.steps = [_steps_up(node, parents) for node in nodes]
        """For each class, the fewest steps to each of its ancestors, itself included."""

    def distances(self) -> np.ndarray:
        """d_ij = min over common ancestors a of min(steps(i, a), steps(j, a)), as (C, C)."""
        below: dict[str, list[int]] = {}
        for i, steps in enumerate(self.steps):
            for ancestor in steps:
                below.setdefault(ancestor, []).append(i)
        members = {ancestor: np.array(classes) for ancestor, classes in below.items()}
        one_way = np.zeros((len(self.steps),) * 2, np.int16)
        for i, steps in enumerate(self.steps):
            for ancestor, count in reversed(steps.items()):  # nearer ancestors overwrite farther ones
                one_way[i, members[ancestor]] = count
        return np.minimum(one_way, one_way.T)

    def ancestor(self, i: int, j: int) -> str:
        """The common ancestor that gives the distance."""
        first, second = self.steps[i], self.steps[j]
        return self.name(min(first.keys() & second.keys(), key=lambda a: (*sorted((first[a], second[a])), a)))


def _steps_up(node: str, parents: Callable[[str], list[str]]) -> dict[str, int]:
    steps, queue = {node: 0}, [node]
    for child in queue:
        if steps[child] > MAX_DEPTH:
            raise InputError(f"the hierarchy is deeper than the limit of {MAX_DEPTH} levels")
        for parent in parents(child):
            if parent not in steps:
                steps[parent] = steps[child] + 1
                queue.append(parent)
    return steps


def place(classes: Sequence[tuple[str, str | None]], naming: Naming) -> Taxonomy:
    """Find each (name, wnid or None) in the hierarchy if one is named, else in WordNet."""
    if len(classes) > MAX_CLASSES:
        raise InputError(f"a graph can have at most {MAX_CLASSES:,} classes; score a part of it")
    if naming.hierarchy is None:
        return Taxonomy(resolve(classes, read_synsets(naming.synsets)), wordnet().parents, wordnet().synset)
    if naming.synsets:
        raise UsageError("--synsets is for WordNet and --hierarchy replaces it; give one of them")
    pairs = read_pairs(naming.hierarchy, HEADERS)
    tree = nx.DiGraph([(class_key(child), class_key(parent)) for child, parent in pairs])
    if twins := case_twins(tree):
        raise InputError(f"{naming.hierarchy} has {listing(twins)}, which differ only in case; spell them alike")
    if not nx.is_directed_acyclic_graph(tree):
        raise InputError(f"{naming.hierarchy}: '{nx.find_cycle(tree)[0][0]}' is its own ancestor; break the loop")
    nodes = [wnid if wnid and wnid in tree else class_key(name) for name, wnid in classes]
    if missing := [node for node in nodes if node not in tree]:
        raise InputError(f"{naming.hierarchy} lacks the class {listing(missing)}; add a row of child and parent")
    if not any(tree.out_degree[node] for node in nodes):
        raise InputError(f"{naming.hierarchy} gives no class a parent; put the child first, or the header parent,child")
    tree.add_edges_from([(node, ROOT) for node, parents in tree.out_degree if parents == 0])
    return Taxonomy(nodes, lambda node: list(tree.successors(node)), str)
