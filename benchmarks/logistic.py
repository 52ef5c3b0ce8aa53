"""scikit-learn's logistic regression on the mean feature: `python benchmarks/logistic.py TRAIN.h5 TEST.h5`.

It is the check on the linear head, with scikit-learn's defaults and none of cbctool's preprocessing.
"""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression

from cbctool.data.inputs import FITTING, TESTING, open_data
from cbctool.options import Reading
from cbctool.store.index import Index


def mean_features(path: str, splits: tuple[str, ...]) -> tuple[np.ndarray, Index]:
    """Of the deepest layer, (N, D)."""
    data = open_data(path, Reading(), splits)
    name = f"features/{data.collection.spec.layers[-1]}"
    return np.stack([data.collection.rows(name, [row])[0].astype(float).mean((0, 1)) for row in data.rows]), data.index


def main() -> None:
    """Print the accuracy in each condition, and their mean."""
    (train, fitted), (test, tested) = mean_features(sys.argv[1], FITTING), mean_features(sys.argv[2], TESTING)
    predicted = LogisticRegression(max_iter=1000).fit(train, fitted.labels).predict(test)
    right = predicted == tested.relabelled(fitted.classes).labels
    accuracies = {name or "test": right[tested.conditions == name].mean() for name in sorted(set(tested.conditions))}
    for name, accuracy in (accuracies | {"mean": np.mean(list(accuracies.values()))}).items():
        print(f"{name}\t{accuracy:.4f}")


if __name__ == "__main__":
    main()
