"""From the values of deep images to 8 bits, on one scale for a whole set."""

from collections.abc import Iterable

import numpy as np

ValueRange = tuple[float, float]
"""The values that become black and white."""
FLOAT_OVERSHOOT = 1.5
"""Floats up to this are shares of 1 with some highlights above it."""
USUAL_PHOTOS = 0.9
FILL_GAP = 4  # times the range of the other values


def extremes(values: np.ndarray) -> ValueRange:
    """The least and the greatest value that some 2 x 2 pixels all reach, so that no hot or dead pixel counts."""
    values = np.where(np.isfinite(values), values, np.nan).astype(np.float32)
    blocks = [values]
    if min(values.shape[:2]) > 1:
        blocks = [values[:-1, :-1], values[1:, :-1], values[:-1, 1:], values[1:, 1:]]
    low, high = np.fmin.reduce(np.max(blocks, 0), None), np.fmax.reduce(np.min(blocks, 0), None)
    return (0, 0) if np.isnan(low) else (float(min(low, high)), float(max(low, high)))


def _without_fill(values: np.ndarray) -> np.ndarray:
    """As NaN, a least or greatest value that lies far from all others: it stands for no data, or for saturation."""
    values = np.where(np.isfinite(values), values, np.nan).astype(np.float32)
    low, high = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    if (inner := values[(values > low) & (values < high)]).size and (span := np.ptp(inner)):
        is_fill = (values < inner.min() - FILL_GAP * span) | (values > inner.max() + FILL_GAP * span)
        values[is_fill] = np.nan
    return values


def full_scale(low: float, high: float, is_float: bool) -> ValueRange:
    """Files seldom say how many bits they use, so it is the fewest of 8, 10, 12 and so on that hold the values."""
    black = min(0.0, low)
    span = high - black
    if is_float and span < 64:
        return black, black + (1 if span <= FLOAT_OVERSHOOT else span)
    return black, black + next(2.0**bits - 1 for bits in range(8, 132, 2) if span < 2.0**bits)


def value_range_of(photos: Iterable[np.ndarray]) -> ValueRange | None:
    """The full scale if the photos fill half of it, as those of ordinary cameras do. Else their own range.

    A photo that lies a whole range beyond the usual ones, such as a blank or saturated frame, does not widen it.
    """
    measured = np.array([(*extremes(_without_fill(values)), values.dtype.kind == "f") for values in photos])
    if len(measured) == 0:
        return None
    lows, highs, are_floats = measured.T
    usual_low = np.quantile(lows, 1 - USUAL_PHOTOS, method="lower")
    usual_high = np.quantile(highs, USUAL_PHOTOS, method="higher")
    span = usual_high - usual_low
    low, high = float(lows[lows >= usual_low - span].min()), float(highs[highs <= usual_high + span].max())
    black, white = full_scale(low, high, are_floats.any())
    return (low, high) if 0 < high - low < (white - black) / 2 else (black, white)


def is_lost(own: ValueRange, scale: ValueRange) -> bool:
    """Whether values of one range would be nearly all clipped on a scale, or get only a few grey levels."""
    kept = min(own[1], scale[1]) - max(own[0], scale[0])
    return kept < max((own[1] - own[0]) / 20, (scale[1] - scale[0]) / 100)


def eight_bit(values: np.ndarray, value_range: ValueRange | None) -> np.ndarray:
    """As uint8. Without a range, the photo's own full scale is taken."""
    black, white = value_range or full_scale(*extremes(values), values.dtype.kind == "f")
    shares = np.nan_to_num((values.astype(np.float32) - black) / (white - black), posinf=0, neginf=0)
    return (255 * shares).round().clip(0, 255).astype(np.uint8)
