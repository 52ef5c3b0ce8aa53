"""The steps of scoreboard.mk that are no command: `probe TRAIN.h5 TEST.h5`, and `table RESULTS.json...`."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from cbctool.data.choosing import FITTING, TESTING
from cbctool.data.inputs import open_data
from cbctool.options import Reading
from cbctool.store.collection import FEATURES
from cbctool.store.index import Index

JUDGED_BY_THE_WORST = ("waterbirds", "waterbirds-base", "logo")


def summaries(path: str, splits: tuple[str, ...]) -> tuple[np.ndarray, Index]:
    """Each image's class token and mean cell, (N, 2 D)."""
    data = open_data(path, Reading(), splits)
    names = [FEATURES + output for output in data.collection.spec.outputs]
    rows = ([data.collection.rows(name, [row])[0].mean((0, 1), np.float32) for name in names] for row in data.rows)
    return np.stack([np.concatenate(row) for row in rows]), data.index


def probe(train: str, test: str) -> None:
    """What a researcher would fit without cbctool. It prints the accuracies as `evaluate --json` does."""
    from sklearn.linear_model import LogisticRegression

    (vectors, fitted), (unseen, tested) = summaries(train, FITTING), summaries(test, TESTING)
    regression = LogisticRegression(C=0.1, class_weight="balanced", max_iter=500).fit(vectors, fitted.labels)
    right = regression.predict(unseen) == tested.relabelled(fitted.classes).labels
    conditions = [{"accuracy": right[tested.conditions == name].mean()} for name in sorted(set(tested.conditions))]
    print(json.dumps({"conditions": conditions}))


def table(*results: str) -> None:
    """A row a set and a column a head, in % and as the mean over the seeds."""
    figures = defaultdict(lambda: defaultdict(list))
    for path in map(Path, results):
        name, accuracies = path.parent.name, [row["accuracy"] for row in json.loads(path.read_text())["conditions"]]
        judge = min if name in JUDGED_BY_THE_WORST else np.mean
        figures[name][path.stem.partition("-")[0]].append(100 * judge(accuracies))
    heads = sorted({head for row in figures.values() for head in row}, reverse=True)
    print("set", "condition", *heads, sep="\t")
    for name, row in figures.items():
        means = (f"{np.mean(row[head]):.1f}" for head in heads)
        print(name, "worst" if name in JUDGED_BY_THE_WORST else "mean", *means, sep="\t")


if __name__ == "__main__":
    {"probe": probe, "table": table}[sys.argv[1]](*sys.argv[2:])
