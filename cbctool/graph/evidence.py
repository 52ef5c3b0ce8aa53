"""How sure an edge is."""

from functools import cache
from typing import Any

import numpy as np


@cache
def _interval(found: int, photos: int) -> tuple[float, float]:
    """Clopper and Pearson's 95 % interval for a share above 0. scipy.stats would double the time of `scg`."""
    from scipy.special import betaincinv

    high = betaincinv(found + 1, photos - found, 0.975) if found < photos else 1.0
    return round(float(betaincinv(found, photos - found + 1, 0.025)), 4), round(float(high), 4)


def evidence(reliance: np.ndarray, photos: np.ndarray) -> dict[str, Any]:
    """The counts behind an edge's strength, and an interval for the lesser of the two classes' true shares.

    Two classes' reliance on the parts that they share (2, n), and the photos that it was measured on (2,).
    """
    shares = reliance[:, reliance.min(0).argmax()]
    counts = [(round(float(share * (n + 1))), int(n)) for share, n in zip(shares, photos)]
    low, high = map(min, zip(*(_interval(*count) for count in counts)))
    found, of = counts[shares.argmin()]
    return {"found": found, "photos": of, "low": low, "high": high}


def in_words(edge: dict[str, Any]) -> str:
    """An edge's strength, with what is behind it."""
    strength = f"strength {edge['strength']:.3g}"
    if "found" not in edge:
        return strength
    return f"{strength}, {edge['found']} of {edge['photos']} photos, interval {edge['low']:.2f} to {edge['high']:.2f}"
