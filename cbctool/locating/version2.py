"""`grouping` for models of format version 2, which must give the boxes that they gave.

The numbers here are part of that format: never change them.
"""

import numpy as np
from scipy import ndimage
from scipy.special import expit

from cbctool.locating.grouping import Candidate, beside, blurred, extent, falls, moved_out, separated, strongest_piece
from cbctool.parts.finder import CellEvidence
from cbctool.parts.lattice import Box

CROP_MARGIN = 0.5
"""Cells around its object that a CompNet which cropped its own training features kept."""
WEAKEST = 0.001
"""The strength, for each cell of the model's own lattice, below which a candidate is not classified."""


def _lead(match: np.ndarray, background: np.ndarray, floor: float) -> np.ndarray:
    return blurred(match - np.maximum(background, floor), 0.4)


def occluder_odds(evidence: CellEvidence) -> np.ndarray:
    """As in `grouping`, but soft, and from the background's nearest concept."""
    return expit((0.6 - blurred(evidence.nearest_background, 1.0)) / 0.02)


def object_lead(evidence: CellEvidence) -> np.ndarray:
    """As in `grouping`, with a small allowance over the background."""
    return _lead(evidence.classes.max(-1), evidence.background - 0.05, 0.4)


def _within_reach(start: np.ndarray, cost: np.ndarray, most: float) -> np.ndarray:
    """The cells to which some path from `start` costs at most so much."""
    distance = np.where(start, 0, np.inf)
    while True:
        nearer = np.minimum(distance, ndimage.minimum_filter(distance, 3, mode="nearest") + cost)
        nearer[nearer > most] = np.inf
        if np.array_equal(nearer, distance):
            return np.isfinite(distance)
        distance = nearer


def _best_cut(positions: np.ndarray, places: np.ndarray, hidden: np.ndarray) -> tuple[float, int]:
    """A cut also needs enough cells on each side, and places that do not rise across it."""
    cuts, drops, explained = falls(positions, places)
    beyond = (positions[:, None] >= cuts).sum(0)
    before, after = ((positions[:, None] - cuts + shift) // 2 == 0 for shift in (2, 0))
    rise = places @ (after / after.sum(0).clip(1) - before / before.sum(0).clip(1))
    allowed = (drops > 0.42 + 0.7 * ndimage.uniform_filter1d(hidden, 3, origin=1)[cuts]) & (explained >= 0.1)
    allowed &= (rise <= 0.05) & (np.minimum(beyond, len(positions) - beyond) >= max(4, 0.08 * len(positions)))
    return max(zip(explained[allowed].tolist(), cuts[allowed].tolist()), default=(0.0, 0))


def _whole_box(cells: np.ndarray, evidence: CellEvidence, occluder: np.ndarray) -> Box:
    """A side also moves out by the trace of the object that the occluder's cells keep."""
    box = extent(cells)
    lowest, highest = np.quantile(evidence.places[cells], [0.1, 0.9], axis=0)
    missing = np.concatenate([0.3 + lowest, 0.3 - highest]).clip(0, 0.5)
    missing += 1.5 * (beside(box, evidence.classes.max(-1), 0.4) - 0.25).clip(0)
    room = np.minimum(np.tile(box[2:] - box[:2], 2), np.concatenate([box[:2], cells.shape[::-1] - box[2:]]))
    return moved_out(box, room * beside(box, occluder, 0.4) * missing, cells.shape)


def candidates(evidence: CellEvidence) -> list[Candidate]:
    """As in `grouping`."""
    lead, occluder, smooth = object_lead(evidence), occluder_odds(evidence), blurred(evidence.classes, 1.0)
    free, found = np.ones(lead.shape, bool), []
    for _ in range(24):
        if not (free & (lead > 0)).any() or (seed := strongest_piece(free & (lead > 0), lead)).sum() < 2:
            break
        label = (lead[seed] @ evidence.classes[seed]).argmax()
        match = evidence.classes[..., label]
        peak = float(np.quantile(match[seed], 0.8))
        own_lead = _lead(match, evidence.background - 0.05 - 0.4 * max(0, 1 - peak), 0.55 * min(peak, 1.1))
        of_class = free & (own_lead > 0) & (smooth[..., label] > smooth.max(-1) - 0.15)
        if not (of_class & seed).any():
            free &= ~seed
            continue
        cost = np.where(of_class, 0, 1 - occluder + 0.02)
        joined = of_class & _within_reach(strongest_piece(of_class, lead * seed), cost, 1.5)
        free &= ~joined
        around = occluder * ~of_class
        for cells in separated(joined, evidence.places, around, _best_cut):
            clear = cells & (own_lead > 0.2 * np.quantile(own_lead[cells], 0.9))
            found.append(Candidate(_whole_box(clear, evidence, around), float(lead[cells].clip(0).sum())))
    return sorted((one for one in found if one.strength > 0), key=lambda one: -one.strength)
