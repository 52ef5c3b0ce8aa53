"""Accuracy, its uncertainty, calibration, and confusion between classes."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

CONFIDENCE_BINS = 10
Z = NormalDist().inv_cdf(0.975)


def wilson_interval(right: float, total: float) -> tuple[float, float]:
    """Wilson's 95 % interval for a share, which stays sound at 0 and 1. scipy.stats is slow to import."""
    middle = (right + Z**2 / 2) / (total + Z**2)
    reach = Z * math.sqrt(right * (total - right) / total + Z**2 / 4) / (total + Z**2)
    return 0.0 if right == 0 else middle - reach, 1.0 if right == total else middle + reach


class Reliability:
    """Answers counted by their confidence, in bins of equal width."""

    def __init__(self) -> None:
        self.excess = np.zeros(CONFIDENCE_BINS)  # the sum of confidence, less the right answers
        self.confidence, self.answers = 0.0, 0

    def add(self, confidence: np.ndarray, right: np.ndarray) -> None:
        """Count answers, both (B,)."""
        bins = (confidence * CONFIDENCE_BINS).astype(int).clip(0, CONFIDENCE_BINS - 1)
        self.excess += np.bincount(bins, confidence - right, CONFIDENCE_BINS)
        self.confidence += float(confidence.sum())
        self.answers += len(confidence)

    def summary(self) -> dict[str, float]:
        """The mean confidence, and the expected calibration error: sum over bins of share x |confidence - accuracy|."""
        return {
            "confidence": self.confidence / self.answers,
            "calibration_error": float(abs(self.excess).sum() / self.answers),
        }


def worst_pairs(confusion: np.ndarray, classes: Sequence[str]) -> list[dict[str, Any]]:
    """Every (true, predicted) pair that was confused, by the share of the true class that it took. (C, C)."""
    true, predicted = np.nonzero(confusion * ~np.eye(len(classes), dtype=bool))
    counts = confusion[true, predicted]
    shares = counts / confusion.sum(1)[true]
    return [
        {"true": classes[true[i]], "predicted": classes[predicted[i]], "n": int(counts[i]), "share": float(shares[i])}
        for i in np.lexsort((-counts, -shares))
    ]


def confusion_correlation(first: np.ndarray, second: np.ndarray) -> dict[str, float | None]:
    """Pearson's r between two (C, C) matrices with each row scaled to sum 1, over the rows that both have.

    The diagonal makes any two good classifiers agree, so r is also given over the mistakes alone.
    """
    rows = (first.sum(1) > 0) & (second.sum(1) > 0)
    x, y = (matrix[rows] / matrix[rows].sum(1, keepdims=True) for matrix in (first, second))
    mistakes = ~np.eye(len(first), dtype=bool)[rows]

    def pearson(a: np.ndarray, b: np.ndarray) -> float | None:
        return float(np.corrcoef(a, b)[0, 1]) if len(a) and np.ptp(a) > 0 and np.ptp(b) > 0 else None

    return {"all": pearson(x.ravel(), y.ravel()), "mistakes": pearson(x[mistakes], y[mistakes])}
