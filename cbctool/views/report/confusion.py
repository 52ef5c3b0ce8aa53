"""The confusion matrix, cut to what a page can hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

MAX_CLASSES = 25
MAX_PAIRS = 10


def _confused_pairs(counts: np.ndarray) -> list[tuple[int, int]]:
    """True and predicted class, the most frequent first."""
    true, predicted = np.nonzero(counts)
    order = np.argsort(-counts[true, predicted], kind="stable")
    return [pair for pair in zip(true[order].tolist(), predicted[order].tolist()) if pair[0] != pair[1]]


def most_confused(counts: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of classes by their mistakes in both directions, the most first."""
    return _confused_pairs(np.triu(counts + counts.T))


def confusion(counts: np.ndarray, names: Sequence[str]) -> dict[str, Any] | None:
    """The matrix of the most confused classes, and the most confused pairs. None if it would have a single cell.

    `counts` is (true, predicted).
    """
    images, pairs = counts.sum(1), _confused_pairs(counts)
    occurring = list(dict.fromkeys([*(label for pair in pairs for label in pair), *np.flatnonzero(images).tolist()]))
    if len(occurring) < 2:
        return None
    shown = sorted(occurring[:MAX_CLASSES])
    shares = counts / images.clip(1)[:, None]
    return {
        "rows": [
            {"name": names[label], "shares": shares[label, shown].tolist(), "is_tested": bool(images[label])}
            for label in shown
        ],
        "classes": len(occurring),
        "pairs": [
            {"true": names[u], "predicted": names[v], "images": int(counts[u, v]), "share": float(shares[u, v])}
            for u, v in pairs[:MAX_PAIRS]
        ],
        "all_pairs": len(pairs),
    }
