"""How strongly each pair of classes shares some part, from a (classes, parts) array."""

import numpy as np

from cbctool.errors import InputError

MAX_CLASSES = 25_000


def strengths(reliance: np.ndarray, above: float) -> np.ndarray:
    """s_ij = max_k min(r_ik, r_jk) for i < j wherever that exceeds `above`, else 0. (C, K) -> (C, C)."""
    if len(reliance) > MAX_CLASSES:
        raise InputError(f"a graph can have at most {MAX_CLASSES:,} classes; choose fewer with --classes")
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
