"""How well an occlusion map finds the occluder, in memory that does not grow with the images."""

import numpy as np

BINS = 1 << 16
CURVE_POINTS = 200


def hidden_shares(masks: np.ndarray, height: int, width: int) -> np.ndarray:
    """How much of each cell of a lattice is hidden. (B, rows, columns) bool -> (B, H, W)."""

    def overlap(cells: int, pixels: int) -> np.ndarray:
        """(cells, pixels), in whole units of 1 / cells of a pixel, so that exactly half stays exactly half."""
        edges = np.clip(np.arange(cells + 1)[:, None] * pixels - np.arange(pixels) * cells, 0, cells)
        return np.diff(edges, axis=0).astype(np.float64)

    _, rows, columns = masks.shape
    shares: np.ndarray = overlap(height, rows) @ masks @ overlap(width, columns).T / (rows * columns)
    return shares


def occluded_cells(masks: np.ndarray, height: int, width: int) -> np.ndarray:
    """The cells that are more than half hidden. (B, rows, columns) bool -> (B, H, W) bool."""
    return hidden_shares(masks, height, width) > 0.5


class Roc:
    """Counts of visible and occluded cells by score. A bin is one float16 value, so its width is 0.1 % of the score."""

    def __init__(self) -> None:
        self.counts = np.zeros((2, BINS), np.int64)

    def add(self, scores: np.ndarray, occluded: np.ndarray) -> None:
        """Count cells, in arrays of any one shape."""
        bits = (scores.clip(-6e4, 6e4).astype(np.float16) + np.float16(0)).view(np.int16).astype(np.int64)
        bins = np.where(bits < 0, -1 - (bits & 0x7FFF), bits) + BINS // 2  # in order of value
        self.counts += np.bincount((occluded * BINS + bins).ravel(), minlength=2 * BINS).reshape(2, BINS)

    def _rates(self) -> np.ndarray | None:
        totals = self.counts.sum(1, keepdims=True)
        if not totals.all():
            return None
        return np.pad(self.counts[:, self.counts.any(0)][:, ::-1].cumsum(1) / totals, ((0, 0), (1, 0)))

    def auc(self) -> float | None:
        """The chance that an occluded cell scores above a visible one. None without both kinds of cell."""
        rates = self._rates()
        return None if rates is None else float(np.trapezoid(rates[1], rates[0]))

    def curve(self) -> dict[str, list[float]] | None:
        """False and true positive rates, at points evenly spread along the curve."""
        if (rates := self._rates()) is None:
            return None
        points = np.unique(np.searchsorted(rates.sum(0), np.linspace(0, 2, CURVE_POINTS)))
        false, true = rates[:, points].round(4).tolist()
        return {"false_positive_rate": false, "true_positive_rate": true}
