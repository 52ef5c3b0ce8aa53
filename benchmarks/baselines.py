"""scikit-learn's linear classifiers on the mean feature: `python benchmarks/baselines.py TRAIN.h5 TEST.h5`.

They check the linear head. The logistic regression has scikit-learn's defaults and none of cbctool's preprocessing;
the discriminant is on vectors of unit length.
"""

import sys

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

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
    conditions = sorted(set(tested.conditions))
    discriminant = make_pipeline(Normalizer(), LinearDiscriminantAnalysis("lsqr", shrinkage=0.5))
    print("baseline", *(name or "test" for name in conditions), "mean", sep="\t")
    for name, baseline in (("logistic", LogisticRegression(max_iter=1000)), ("discriminant", discriminant)):
        right = baseline.fit(train, fitted.labels).predict(test) == tested.relabelled(fitted.classes).labels
        accuracies = [right[tested.conditions == condition].mean() for condition in conditions]
        print(name, *(f"{accuracy:.4f}" for accuracy in [*accuracies, np.mean(accuracies)]), sep="\t")


if __name__ == "__main__":
    main()
