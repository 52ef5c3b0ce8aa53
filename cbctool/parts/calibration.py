"""What held-out images say: the temperature that turns scores into probabilities, and whether they beat chance."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.folds import USUAL_SHARE, effective_count, folds, rows_by_label
from cbctool.parts.dataset import balancing_weights, thinned
from cbctool.parts.linalg import discriminant
from cbctool.runtime.device import CPU, blocks

MAX_CALIBRATING = 5000


def calibrate(scores: Tensor, labels: np.ndarray) -> tuple[float, float]:
    """The temperature T with the least cross-entropy of softmax(scores / T), and the cross-entropy there.

    Every class counts equally. As in Platt's method, the right class's target is (n + 1) / (n + 2) and not 1: a small
    sample without a mistake would otherwise drive T to 0 and claim certainty. The returned cross-entropy is plain.
    """
    from scipy.optimize import minimize_scalar  # which applying a model does not need

    classes, targets = scores.shape[1], torch.from_numpy(labels)
    scores = scores.double() - scores.double().mean(1, keepdim=True)
    weights = torch.from_numpy(balancing_weights(labels))
    scale = float(scores.abs().amax(1).mean()) or 1.0
    smoothing = min(1.0, classes / (classes - 1) / (len(labels) + 2))

    def loss(log_temperature: float, smoothing: float = smoothing) -> float:
        logits = scores / (scale * math.exp(log_temperature))
        return float((weights * F.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)).mean())

    best = minimize_scalar(loss, bounds=(-9, 5), method="bounded", options={"xatol": 1e-6})
    return scale * math.exp(best.x), loss(best.x, 0)


def balanced_accuracy(is_right: np.ndarray, labels: np.ndarray) -> float:
    """The share of right answers, with every class that is present counting equally."""
    return float(np.average(is_right, weights=balancing_weights(labels)))


def beats_chance(is_right: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the balanced accuracy is three standard errors above that of guessing among the classes present."""
    counts = np.array([effective_count(groups[rows]) for rows in rows_by_label(labels, labels.max() + 1) if len(rows)])
    accuracy, chance = balanced_accuracy(is_right, labels), 1 / len(counts)
    return bool(accuracy > chance + 3 * chance * np.sqrt((chance * (1 - chance) / counts).sum()))


def held_out_predictions(
    vectors: Tensor, labels: np.ndarray, groups: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """By a linear discriminant on the other folds' vectors (N, D): each image's likeliest class, and the calibrated
    probability of its label. An image that cannot be held out has the class -1.
    """
    vectors, targets, classes = F.normalize(vectors - vectors.mean(0)), torch.from_numpy(labels), labels.max() + 1
    likeliest, of_label = np.full(len(labels), -1), np.zeros(len(labels))
    fitted = [
        (np.flatnonzero(fold), discriminant(vectors[~fold], targets[~fold], classes))
        for fold in folds(labels, groups, USUAL_SHARE, seed)
    ]
    if not fitted:
        return likeliest, of_label
    some = [(thinned(rows, MAX_CALIBRATING // len(fitted)), model) for rows, model in fitted]
    scores = torch.cat([F.linear(vectors[rows], *model) for rows, model in some])
    temperature, _ = calibrate(scores, np.concatenate([labels[rows] for rows, _ in some]))
    for held_out, model in fitted:
        for rows in (held_out[block] for block in blocks(len(held_out), classes, CPU)):
            probabilities = (F.linear(vectors[rows], *model).double() / temperature).softmax(1)
            likeliest[rows], of_label[rows] = (
                probabilities.argmax(1),
                probabilities.gather(1, targets[rows, None])[:, 0],
            )
    return likeliest, of_label
