"""How much each class relies on each part, in [0, 1], for heads whose weights are not probabilities."""

import math

import numpy as np

from cbctool.pairs import strongest

SHARED = 0.8
"""The reliance at which a part counts as shared."""
PAIRS_A_CLASS = 0.4
"""The sparsity prior: at most this many pairs for each class start above SHARED."""
WEAKEST_SHARE = 0.25
"""A shared part needs at least this share of the evidence of a typical class's best part."""
STEEPNESS = 8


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
    odds = SHARED / (1 - SHARED) * (evidence / tau) ** STEEPNESS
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
