"""Differences in accuracy between models, or groups of them, on the same images."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from cbctool.metrics.bootstrap import difference_intervals
from cbctool.metrics.seeds import Group

LACKS_CLASS = -1


class Answers:
    """Which model was right on which image, in 12 bytes an image and one more a model."""

    def __init__(self) -> None:
        self.condition_numbers: dict[str, int] = {}
        self.batches: list[tuple[np.ndarray, np.ndarray]] = []
        self.photos = np.zeros(0, np.int64)
        """The group of each image, once all have been read."""

    def add(self, conditions: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> None:
        """Keep a batch: conditions (B,), and labels (B, M) as each model numbers them."""
        numbers = [self.condition_numbers.setdefault(name, len(self.condition_numbers)) for name in conditions]
        right = np.where(truth < 0, LACKS_CLASS, truth == predicted)
        self.batches.append((np.array(numbers, np.int32), right.astype(np.int8)))

    def differences(self, groups: Sequence[Group], order: Sequence[str], seed: int = 0) -> list[dict[str, Any]]:
        """Each group less each later one, over the images whose class both have. `order` is that of the conditions."""
        if len(groups) < 2 or not order:
            return []
        conditions, right = (np.concatenate(column) for column in zip(*self.batches))
        positions = np.array([order.index(name) if name in order else -1 for name in self.condition_numbers])
        found = []
        for first, second in combinations(groups, 2):
            shared = (right[:, first.members + second.members] != LACKS_CLASS).all(1)
            if shared.any():
                present, columns = np.unique(positions[conditions[shared]], return_inverse=True)
                ours, theirs = right[shared][:, first.members], right[shared][:, second.members]
                *rows, mean = paired_difference(ours, theirs, self.photos[shared], columns, seed)
                named = [{"condition": order[position]} | row for position, row in zip(present, rows)]
                found.append({"model": first.name, "against": second.name, **mean, "conditions": named})
        return found


def paired_difference(
    first: np.ndarray, second: np.ndarray, photos: np.ndarray, conditions: np.ndarray, seed: int = 0
) -> list[dict[str, Any]]:
    """The first group's mean accuracy less the second's: a row a condition, and last the mean over them.

    `first` and `second` are (N images, seeds), 1 where right. `photos` and `conditions` are (N,) numbers, and no
    condition is without an image.
    """
    rows = np.unique(photos, return_inverse=True)[1]
    gains, images = np.zeros((2, rows.max() + 1, conditions.max() + 1))
    np.add.at(gains, (rows, conditions), first.mean(1) - second.mean(1))
    np.add.at(images, (rows, conditions), 1)

    def accuracies(right: np.ndarray) -> np.ndarray:
        """(seeds, C + 1), with the mean over the conditions last."""
        each = np.array([np.bincount(conditions, column) for column in right.T]) / images.sum(0)
        return np.column_stack([each, each.mean(1)])

    ours, theirs = accuracies(first), accuracies(second)
    seed_ranges = np.column_stack([ours.min(0) - theirs.max(0), ours.max(0) - theirs.min(0)])
    has_seeds = len(ours) > 1 or len(theirs) > 1
    columns = {
        "difference": _tidy(ours.mean(0) - theirs.mean(0)),
        "interval": _tidy(difference_intervals(gains, images, seed)),
        "seed_range": _tidy(seed_ranges) if has_seeds else [None] * len(seed_ranges),
        "n": [*np.bincount(conditions).tolist(), len(conditions)],
        "photos": [*np.count_nonzero(images, axis=0).tolist(), len(images)],
    }
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def _tidy(values: np.ndarray) -> Any:
    """Lists in which a tie is 0, not a rounding error with a sign."""
    return (values.round(12) + 0.0).tolist()
