"""The graph on controls: `python benchmarks/sharing.py FEATURES HEAD [MODEL...]`.

FEATURES are those of imagenet100. Each MODEL is that head trained on all of them, with the seeds 0, 1 and so on.
"""

import sys
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np

from cbctool import api
from cbctool.graph.names import readable
from cbctool.options import Compute, TrainOptions
from cbctool.runtime.files import scratch
from cbctool.store.collection import Batch, Collection, write_collection

UNRELATED = ["house finch", "jellyfish", "golden retriever", "ladybug", "cannon"]
UNRELATED += ["electric guitar", "school bus", "wok", "orange", "cliff"]
DOGS = ("n02085620", "n02113978")  # the first and the last wnid


def edges_of(graph: nx.Graph) -> set[frozenset[str]]:
    return set(map(frozenset, graph.edges))


class Controls:
    """Graphs of one head and seed, trained on parts of the features under other labels."""

    def __init__(self, features: Collection, head: str, seed: int) -> None:
        self.features, self.seed, self.random = features, seed, np.random.default_rng(seed)
        self.options = TrainOptions(head, fresh=head == "compnet")
        self.names = np.array(readable(features.index.classes), object)[features.index.labels]

    def rows_of(self, classes: list[str]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.names, classes) & (self.features.index.splits == "train"))

    def graph(self, rows: np.ndarray, names: np.ndarray, noise: bool = False) -> nx.Graph:
        classes, labels = np.unique(names, return_inverse=True)
        index = replace(self.features.index[rows], classes=classes.tolist(), labels=labels)
        arrays = {name: self.features.rows(name, rows) for name in self.features.array_names}
        if noise:
            arrays = {name: self.random.normal(size=one.shape).astype(one.dtype) for name, one in arrays.items()}
        with scratch() as folder:
            write_collection(folder / "train.h5", [Batch(index, arrays)], len(rows), self.features.spec, {})
            api.train(folder / "train.h5", folder / "model.h5", options=self.options, compute=Compute(seed=self.seed))
            return api.scg(folder / "model.h5")

    def plain(self, classes: list[str], noise: bool = False) -> nx.Graph:
        rows = self.rows_of(classes)
        return self.graph(rows, self.names[rows], noise)

    def shuffled(self, classes: list[str]) -> nx.Graph:
        rows = self.rows_of(classes)
        return self.graph(rows, self.random.permutation(self.names[rows]))

    def halves(self, cut: list[str], whole: list[str]) -> str:
        """How many pairs of halves are joined, and how many other edges there are."""
        rows = self.rows_of(cut + whole)
        names = self.names[rows]
        for name in cut:
            members = self.random.permutation(np.flatnonzero(names == name))
            names[members[: len(members) // 2]] = f"{name} again"
        graph = self.graph(rows, names)
        joined = sum(graph.has_edge(name, f"{name} again") for name in cut)
        return f"{joined} of {len(cut)}, and {len(graph.edges) - joined} others"


def main() -> None:
    """Print a row for each seed and control."""
    source, head, *models = sys.argv[1:]
    features, whole = Collection(source, "features"), [api.scg(Path(model)) for model in models]
    wnids = features.index.classes
    dogs = [name for name, wnid in zip(readable(wnids), wnids) if DOGS[0] <= wnid <= DOGS[1]]
    in_all = set.intersection(*map(edges_of, whole))
    print("head\tseed\tcontrol\tresult")
    for seed, graph in enumerate(whole):
        controls = Controls(features, head, seed)
        among_dogs = edges_of(controls.plain(dogs))
        results = {
            "edges, labels of ten classes shuffled": len(controls.shuffled(UNRELATED).edges),
            "edges, noise": len(controls.plain(UNRELATED, noise=True).edges),
            "edges, ten unrelated classes": len(controls.plain(UNRELATED).edges),
            "edges, two unrelated classes": len(controls.plain(UNRELATED[:2]).edges),
            "halves joined, of ten classes": controls.halves(UNRELATED, []),
            "halves joined, beside the dogs": controls.halves(UNRELATED, sorted({*dogs} - {*UNRELATED})),
            "halves joined, beside one class": controls.halves(UNRELATED[:1], UNRELATED[1:2]),
            "edges of the dogs alone that remain": f"{len(among_dogs & edges_of(graph))} of {len(among_dogs)}",
            "clusters that hold the dogs": len({graph.nodes[dog]["cluster"] for dog in dogs}),
            "edges that all seeds have": f"{len(in_all)} of {len(graph.edges)}",
        }
        for control, result in results.items():
            print(head, seed, control, result, sep="\t", flush=True)


if __name__ == "__main__":
    main()
