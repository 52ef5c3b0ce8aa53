"""One model's results, added up batch by batch."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cbctool.data.conditions import is_condition, table_order
from cbctool.folds import effective_count
from cbctool.metrics.accuracy import Reliability, wilson_interval, worst_pairs
from cbctool.metrics.localisation import Roc, occluded_cells
from cbctool.metrics.parts import PartScores
from cbctool.metrics.unknown import Unknowns

MAX_MISTAKES = 8


def _mean(values: list[Any]) -> Any:
    return np.mean(values, axis=0).tolist() if values else None


class Mistake(NamedTuple):
    """A test image that got the wrong class."""

    probability: float
    """Of its true class."""
    set_number: int
    position: int


class Tally:
    """Counts by condition and class."""

    def __init__(self, classes: Sequence[str], lacks_classes: bool = False) -> None:
        self.classes = classes
        self.counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, len(classes)), np.int64))
        """For each condition, the right answers and the images of each class."""
        self.rocs: dict[str, Roc] = defaultdict(Roc)
        self.reliability: dict[str, Reliability] = defaultdict(Reliability)
        self.confusion = np.zeros((len(classes), len(classes)), np.int32)
        self.rows: dict[str, list[np.ndarray]] = defaultdict(list)
        """For each condition, the rows of its images among all that were tested."""
        self.wrong: list[tuple[Mistake, int]] = []
        self.groups: np.ndarray | None = None
        """The group of each of those rows, once all have been read. Without them, each image is its own."""
        self.parts = PartScores()
        self.unknowns = Unknowns() if lacks_classes else None
        self.seen = 0
        """Images in a group with a photo that the model was made from."""

    def add(
        self, conditions: np.ndarray, labels: np.ndarray, probabilities: np.ndarray, where: np.ndarray, rows: np.ndarray
    ) -> None:
        """Count answers. (B,), (B,), (B, C), each image's set and position (B, 2), and its row among all (B,)."""
        predicted = probabilities.argmax(1)
        right = predicted == labels
        np.add.at(self.confusion, (labels, predicted), 1)
        for condition in dict.fromkeys(conditions):
            own = conditions == condition
            np.add.at(self.counts[condition][0], labels[own & right], 1)
            np.add.at(self.counts[condition][1], labels[own], 1)
            self.reliability[condition].add(probabilities[own].max(1), right[own])
            self.rows[condition].append(rows[own])
        self.wrong += [
            (Mistake(float(probabilities[i, labels[i]]), *where[i].tolist()), int(rows[i]))
            for i in np.flatnonzero(~right)
        ]

    @property
    def mistakes(self) -> list[Mistake]:
        """The worst, each of another group."""
        worst: dict[int, Mistake] = {}
        for mistake, row in sorted(self.wrong):
            worst.setdefault(row if self.groups is None else self.groups[row], mistake)
        return list(worst.values())[:MAX_MISTAKES]

    def add_maps(self, conditions: np.ndarray, occlusion: np.ndarray, masks: np.ndarray) -> None:
        """Count the cells of occlusion maps (B, H, W) against pixel masks (B, rows, columns)."""
        truth = occluded_cells(masks, *occlusion.shape[1:])
        for condition in dict.fromkeys(conditions):
            self.rocs[condition].add(occlusion[conditions == condition], truth[conditions == condition])

    def _per_class(self, counts: np.ndarray) -> dict[str, float]:
        return {name: float(right / total) for name, right, total in zip(self.classes, *counts) if total}

    def _row(self, condition: str) -> dict[str, Any]:
        right, total = map(int, self.counts[condition].sum(1))
        roc, per_class = self.rocs.get(condition), self._per_class(self.counts[condition])
        uneven = any(len(set(images[images > 0])) > 1 for _, images in self.counts.values())
        rows = np.concatenate(self.rows[condition])
        groups = rows if self.groups is None else self.groups[rows]
        independent = effective_count(groups)
        return {
            "condition": condition,
            "n": total,
            "groups": len(np.unique(groups)),
            "accuracy": right / total,
            "interval": list(wilson_interval(right / total * independent, independent)),
            "balanced_accuracy": float(np.mean(list(per_class.values()))) if uneven else None,
            **self.reliability[condition].summary(),
            "occluder_auc": roc.auc() if roc else None,
            "per_class": per_class,
            "roc": roc.curve() if roc else None,
        }

    def summary(self) -> dict[str, Any]:
        """The figures, as `evaluate` returns them.

        Conditions show the same photos, so their errors are far from independent. The mean's interval is therefore
        the mean of theirs, which holds however strongly they are correlated.
        """
        grid = sorted(filter(is_condition, self.counts), key=table_order)
        rows = [self._row(condition) for condition in grid + [name for name in self.counts if name not in grid]]
        balanced = [row["balanced_accuracy"] for row in rows]
        aucs = [row["occluder_auc"] for row in rows if row["occluder_auc"] is not None]
        return {
            "conditions": rows,
            "mean_accuracy": _mean([row["accuracy"] for row in rows]),
            "worst_accuracy": min((row["accuracy"] for row in rows), default=None),
            "mean_interval": _mean([row["interval"] for row in rows]),
            "mean_balanced_accuracy": None if None in balanced else _mean(balanced),
            "mean_occluder_auc": _mean(aucs),
            "per_class": self._per_class(sum(self.counts.values(), np.zeros((2, len(self.classes))))),
            "unknown": self.unknowns and self.unknowns.summary(),
            "confusion": worst_pairs(self.confusion, self.classes),
            "seen_in_training": self.seen,
        }
