"""From what each cell looks like to the objects in an image, and their boxes.

The strongest patch of object cells seeds an object. It takes in the other pieces of its class that only an occluder
parts from it. It is cut wherever its cells' places start again from the left or the top, which is where another
object begins. Each box then reaches behind the occluder, as far as the places say that the object goes on.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from cbctool.parts.finder import CellEvidence
from cbctool.parts.lattice import WHOLE, Box
from cbctool.parts.settings import Finding

MAX_SEEDS = 24
MIN_CELLS = 2
OCCLUDER_COST = 0.02  # of a cell of background, so that the nearer of two paths is taken
MAX_RISE = 0.05  # from the two columns or rows before a cut to the two after it
MIN_SIDE_SHARE, MIN_SIDE_CELLS, MIN_SIDE_LINES = 0.08, 4, 2  # on each side of a cut


class Candidate(NamedTuple):
    """Cells that may be one object."""

    box: Box
    strength: float
    """The sum over its cells of how far the object's match leads."""


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(values, sigma, mode="nearest", axes=(0, 1))


def _lead(match: np.ndarray, background: np.ndarray, floor: float, settings: Finding) -> np.ndarray:
    """Above 0 where an object's concepts match better than the background's and than the floor."""
    return _blurred(match - np.maximum(background, floor), settings.blur[0])


def occluder_odds(evidence: CellEvidence) -> np.ndarray:
    """Near 1 where a cell that is not object is no known background either, and near 0 where it is. (H, W)."""
    settings = evidence.settings
    return expit((settings.known_background - _blurred(evidence.nearest_background, settings.blur[1])) / 0.02)


def object_lead(evidence: CellEvidence) -> np.ndarray:
    """Above 0 in the cells of any class's object. (H, W)."""
    settings = evidence.settings
    return _lead(evidence.classes.max(-1), evidence.background - settings.lead[0], settings.floors[0], settings)


def _extent(cells: np.ndarray) -> tuple[slice, slice]:
    rows, columns = ndimage.find_objects(cells.astype(int))[0]
    return rows, columns


def _strongest_piece(cells: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """The connected piece of a mask whose cells' strengths have the highest sum."""
    pieces, count = ndimage.label(cells)
    return pieces == 1 + np.argmax(np.bincount(pieces.ravel(), strength.ravel(), count + 1)[1:])


def _within_reach(start: np.ndarray, cost: np.ndarray, most: float) -> np.ndarray:
    """The cells to which some path from `start` costs at most so much."""
    distance = np.where(start, 0, np.inf)
    while True:
        nearer = np.minimum(distance, ndimage.minimum_filter(distance, 3, mode="nearest") + cost)
        nearer[nearer > most] = np.inf
        if np.array_equal(nearer, distance):
            return np.isfinite(distance)
        distance = nearer


def _shares(members: np.ndarray) -> np.ndarray:
    return members / members.sum(0).clip(1)


def best_cut(positions: np.ndarray, places: np.ndarray, hidden: np.ndarray, settings: Finding) -> tuple[float, int]:
    """The share of the residual variance that the best drop in place = a + b x - d [x >= cut] explains, and its cut.

    The share is 0 if no drop is large enough. `positions` and `places` are (cells,), and `hidden` is the occluder's
    share at each position.
    """
    ramp = np.stack([np.ones(len(positions)), positions], 1)
    cuts = np.unique(positions)[MIN_SIDE_LINES : 1 - MIN_SIDE_LINES]
    if len(cuts) == 0:
        return 0.0, 0
    steps = (positions[:, None] >= cuts).astype(float)
    smaller_side = np.minimum(steps.sum(0), len(positions) - steps.sum(0))
    both = np.column_stack([places, steps])
    residuals = both - ramp @ np.linalg.lstsq(ramp, both)[0]
    unexplained, steps = residuals[:, 0], residuals[:, 1:]
    norms = np.square(steps).sum(0) + 1e-6
    drops = -(unexplained @ steps) / norms
    needed = settings.drop[0] + settings.drop[1] * ndimage.uniform_filter1d(hidden, 3, origin=1)[cuts]
    before, after = (_shares((positions[:, None] - cuts + shift) // 2 == 0) for shift in (2, 0))
    rises = places @ (after - before) > MAX_RISE  # a ramp that merely levels off fits a drop too
    allowed = ~rises & (drops > needed) & (smaller_side >= max(MIN_SIDE_CELLS, MIN_SIDE_SHARE * len(positions)))
    explained = allowed * np.square(drops) * norms / (unexplained @ unexplained + 1e-9)
    return float(explained.max()), int(cuts[explained.argmax()])


def _separated(cells: np.ndarray, places: np.ndarray, occluder: np.ndarray, settings: Finding) -> Iterator[np.ndarray]:
    """A mask for each of the objects that touch in a mask."""
    grids, (rows, columns) = np.indices(cells.shape)[::-1], _extent(cells)  # x, y
    hidden = occluder[rows].mean(0), occluder[:, columns].mean(1)
    explained, cut, axis = max(
        (*best_cut(grids[i][cells], places[cells][:, i], hidden[i], settings), i) for i in range(2)
    )
    if explained < settings.drop_explains:
        yield cells
        return
    beyond = grids[axis] >= cut
    yield from _separated(cells & ~beyond, places, occluder, settings)
    yield from _separated(cells & beyond, places, occluder, settings)


def _whole_box(
    cells: np.ndarray, places: np.ndarray, match: np.ndarray, occluder: np.ndarray, settings: Finding
) -> Box:
    """The cells' box, with each side that an occluder borders moved out by how much of the object is missing there."""
    (rows, columns), frame = _extent(cells), np.tile(cells.shape[::-1], 2)
    left, top, right, bottom = box = np.array([columns.start, rows.start, columns.stop, rows.stop])
    sides = np.tile(box[2:] - box[:2], 2)
    across, down = np.ceil(settings.band * sides[:2]).astype(int)
    bands = [
        np.s_[rows, max(0, left - across) : left],
        np.s_[max(0, top - down) : top, columns],
        np.s_[rows, right : right + across],
        np.s_[bottom : bottom + down, columns],
    ]
    bordered, trace = (
        np.array([one[band].sum() / max(1, one[band].size) for band in bands]) for one in (occluder, match)
    )
    lowest, highest = np.quantile(places[cells], [0.1, 0.9], axis=0)
    missing = np.concatenate([settings.outer_place + lowest, settings.outer_place - highest]).clip(0, 0.5)
    room = np.minimum(sides, np.concatenate([box[:2], frame[2:] - box[2:]]))
    reach = room * bordered * (missing + settings.trace[1] * (trace - settings.trace[0]).clip(0))
    return tuple(((box + reach * [-1, -1, 1, 1]) / frame).clip(0, 1).tolist())


def candidates(evidence: CellEvidence) -> list[Candidate]:
    """What may be the objects of an image, the strongest first."""
    settings = evidence.settings
    lead, occluder, smooth = (
        object_lead(evidence),
        occluder_odds(evidence),
        _blurred(evidence.classes, settings.blur[1]),
    )
    best, free, found = evidence.classes.max(-1), np.ones(lead.shape, bool), []
    for _ in range(MAX_SEEDS):
        if not (free & (lead > 0)).any() or (seed := _strongest_piece(free & (lead > 0), lead)).sum() < MIN_CELLS:
            break
        label = (lead[seed] @ evidence.classes[seed]).argmax()
        match = evidence.classes[..., label]
        peak = float(np.quantile(match[seed], 0.8))
        background = evidence.background - settings.lead[0] - settings.lead[1] * max(0, 1 - peak)
        own_lead = _lead(match, background, settings.floors[1] * min(peak, 1.1), settings)
        of_class = free & (own_lead > 0) & (smooth[..., label] > smooth.max(-1) - settings.class_tolerance)
        if not (of_class & seed).any():
            free &= ~seed
            continue
        cost = np.where(of_class, 0, 1 - occluder + OCCLUDER_COST)
        joined = of_class & _within_reach(_strongest_piece(of_class, lead * seed), cost, settings.gap)
        free &= ~joined
        around = occluder * ~of_class
        for cells in _separated(joined, evidence.places, around, settings):
            clear = cells & (own_lead > settings.halo * np.quantile(own_lead[cells], 0.9))
            box = _whole_box(clear, evidence.places, best, around, settings)
            found.append(Candidate(box, float(lead[cells].clip(0).sum())))
    return sorted((one for one in found if one.strength > 0), key=lambda one: -one.strength)


def main_box(evidence: CellEvidence) -> Box:
    """The box of an image's strongest object, or its frame."""
    return next((one.box for one in candidates(evidence)), WHOLE)
