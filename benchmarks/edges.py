"""Whether a CBC's edges hold on new photos: `python benchmarks/edges.py FEATURES MODEL...`.

For each edge's best part, and each of its two classes: the stated share against that of the class's test photos in
which `explain` counts the part as found. Classes with CUB's names are also grouped by their last word.
"""

import sys
from itertools import combinations

import numpy as np
import torch

from cbctool import api
from cbctool.classifier import load_head
from cbctool.data.choosing import TESTING
from cbctool.data.inputs import open_data
from cbctool.graph.names import readable
from cbctool.graph.scg import edge_components
from cbctool.options import Reading
from cbctool.store.model import read_model
from cbctool.training.datasets import StoredFeatures


def in_one_group(first: str, second: str) -> bool:
    return first.split("_")[-1] == second.split("_")[-1]


@torch.no_grad()
def main() -> None:
    """Print a row a model."""
    source, *models = sys.argv[1:]
    test = open_data(source, Reading(), TESTING)
    print("model\tedges\tstated\tfound_in_test\tfound_in_other_classes\tin_one_group\tpairs_in_one_group\tpairs")
    for path in models:
        record, graph = read_model(path), api.scg(path)
        head, names = load_head(record), readable(record.classes)
        data = StoredFeatures(test, record.spec, 0, torch.device("cpu"))
        found = torch.cat([head.objects.found(maps[-1]) for maps, _ in data]).numpy()
        shares = np.stack([found[data.labels == label].mean(0) for label in range(data.classes)])
        stated, seen, elsewhere = [], [], []
        for *ends, edge in graph.edges(data=True):
            labels, parts = [names.index(name) for name in ends], edge_components(edge)
            part = parts[record.reliance[np.ix_(labels, parts)].min(0).argmax()]
            stated += [*record.reliance[labels, part]]
            seen += [*shares[labels, part]]
            elsewhere.append(np.median(np.delete(shares[:, part], labels)))
        pairs = [in_one_group(*pair) for pair in combinations(names, 2)]
        means = (f"{np.mean(values):.3f}" for values in (stated, seen, elsewhere))
        grouped = sum(in_one_group(*edge) for edge in graph.edges)
        print(path, len(graph.edges), *means, grouped, sum(pairs), len(pairs), sep="\t")


if __name__ == "__main__":
    main()
