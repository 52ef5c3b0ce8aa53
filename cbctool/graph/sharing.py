"""Which classes share parts, from a (classes, parts) array of reliance."""

import math

import numpy as np

from cbctool.errors import InputError
from cbctool.options import DEFAULT_THRESHOLD

MOST_CLASSES = 25_000
PAIRS_A_CLASS = 0.4
"""The sparsity prior: at most this many pairs for each class start above the default threshold."""
WEAKEST_SHARE = 0.25
"""A shared part needs at least this share of the evidence of a typical class's best part."""
STEEPNESS = 8


def strengths(reliance: np.ndarray, above: float) -> np.ndarray:
    """s_ij = max_k min(r_ik, r_jk) for i < j wherever that exceeds `above`, else 0. (C, K) -> (C, C)."""
    if len(reliance) > MOST_CLASSES:
        raise InputError(f"a graph can have at most {MOST_CLASSES:,} classes; choose fewer with --classes")
    strength = np.zeros((len(reliance),) * 2, reliance.dtype)
    sharing = np.ascontiguousarray((reliance > above).T)
    for part in np.flatnonzero(sharing.sum(1) > 1):
        classes = np.flatnonzero(sharing[part])
        block, values = np.ix_(classes, classes), reliance[classes, part]
        strength[block] = np.maximum(strength[block], np.minimum.outer(values, values))
    return np.triu(strength, 1)


def strongest(reliance: np.ndarray, pairs: int) -> np.ndarray:
    """`strengths`, exact for more than `pairs` of the strongest pairs if there are that many."""
    values = reliance[reliance > 0]
    kept = 2 * (pairs + len(reliance))
    while True:
        floor = float(np.partition(values, -kept)[-kept]) if kept < len(values) else 0.0
        strength = strengths(reliance, floor)
        if floor == 0 or np.count_nonzero(strength) > pairs:
            return strength
        kept *= 3


def reliance_from(evidence: np.ndarray) -> np.ndarray:
    """Put evidence of any scale on the scale of r+: r = 4 x^8 / (1 + 4 x^8), with x = max(evidence, 0) / tau.

    So r = 0.8 at tau, which is the evidence that only the 0.4 C most similar pairs of classes both reach on some
    part, or a quarter of a typical class's best evidence if that is more. The order of the pairs is the data's
    own; only the place of 0.8 in it is set here. (C, K) -> (C, K).
    """
    evidence = np.maximum(evidence, 0).astype(np.float64)
    pairs = math.ceil(PAIRS_A_CLASS * len(evidence))
    strength = strongest(evidence, pairs)
    ranked = np.append(np.sort(strength[strength > 0])[::-1], np.zeros(pairs + 1))
    tau = max(ranked[pairs - 1 : pairs + 1].mean(), WEAKEST_SHARE * np.median(evidence.max(1)), 1e-12)
    odds = DEFAULT_THRESHOLD / (1 - DEFAULT_THRESHOLD) * (evidence / tau) ** STEEPNESS
    return (odds / (1 + odds)).astype(np.float32)


def template_reliance(weights: np.ndarray) -> np.ndarray:
    """Reliance for a linear layer, whose parts are its class templates. (C, D) -> (C, C).

    One channel of a deep net means little, so part k is the whole direction of class k's weights, and the
    evidence of a class for it is the cosine between their centred weights, less the median of those cosines.
    """
    centred = weights - weights.mean(0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
    cosines = unit @ unit.T
    return reliance_from(cosines - np.median(cosines[~np.eye(len(unit), dtype=bool)]))


def softmax_reliance(weights: np.ndarray) -> np.ndarray:
    """The paper's suggestion for weights that are not probabilities: a softmax over each class's weights."""
    exponentials = np.exp(weights - weights.max(1, keepdims=True))
    return (exponentials / exponentials.sum(1, keepdims=True)).astype(np.float32)
