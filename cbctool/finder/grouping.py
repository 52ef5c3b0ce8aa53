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

from cbctool.finder.finder import CellEvidence
from cbctool.heads.lattice import WHOLE, Box

MAX_SEEDS = 24
MIN_CELLS = 2
SEED_FLOOR = 0.4  # a match
FLOOR = 0.55  # of the seed's own match
LEAD = 0.05
"""By how much the background may match better in a cell of the object, since its concepts also cover windows."""
WEAK_LEAD = 0.4
"""More of that for each unit by which the seed's match is below 1: an occluder weakens the visible cells too."""
CLASS_TOLERANCE = 0.15
KNOWN_BACKGROUND = 0.6  # a match
MAX_GAP = 1.5  # cells of background between two pieces
OCCLUDER_COST = 0.02  # of such a cell
MIN_DROP = 0.42  # of an object's side
MAX_RISE = 0.05  # from the two columns or rows before a cut to the two after it
DROP_AT_OCCLUDER = 0.7
"""How much more it takes across an occluder, since each visible piece looks a little like a whole object."""
MIN_DROP_EXPLAINS = 0.1  # of the places' variance about one ramp
MIN_SIDE_SHARE, MIN_SIDE_CELLS, MIN_SIDE_LINES = 0.08, 4, 2  # on each side of a cut
HALO = 0.2  # of an object's best lead: weaker cells are mostly the background beside it
BAND = 0.4  # of a box's side
OUTER_PLACE = 0.3  # what the outer tenth of a whole object's cells reaches
TRACE, TRACE_REACH = 0.25, 1.5
"""An occluder's cells keep a trace of what they hide. A side moves by this much for each unit of match above that."""


class Candidate(NamedTuple):
    """Cells that may be one object."""

    box: Box
    strength: float
    """The sum over its cells of how far the object's match leads."""


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(values, sigma, mode="nearest", axes=(0, 1))


def _lead(match: np.ndarray, background: np.ndarray, floor: float) -> np.ndarray:
    """Above 0 where an object's concepts match better than the background's and than the floor."""
    return _blurred(match - np.maximum(background, floor), 0.4)


def occluder_odds(evidence: CellEvidence) -> np.ndarray:
    """Near 1 where a cell that is not object is no known background either, and near 0 where it is. (H, W)."""
    return expit((KNOWN_BACKGROUND - _blurred(evidence.nearest_background, 1)) / 0.02)


def object_lead(evidence: CellEvidence) -> np.ndarray:
    """Above 0 in the cells of any class's object. (H, W)."""
    return _lead(evidence.classes.max(-1), evidence.background - LEAD, SEED_FLOOR)


def _extent(cells: np.ndarray) -> tuple[slice, slice]:
    rows, columns = ndimage.find_objects(cells.astype(int))[0]
    return rows, columns


def _strongest_piece(cells: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """The connected piece of a mask whose cells' strengths have the highest sum."""
    pieces, count = ndimage.label(cells)
    return pieces == 1 + np.argmax(np.bincount(pieces.ravel(), strength.ravel(), count + 1)[1:])


def _within_reach(start: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """The cells to which some path from `start` costs at most MAX_GAP."""
    distance = np.where(start, 0, np.inf)
    while True:
        nearer = np.minimum(distance, ndimage.minimum_filter(distance, 3, mode="nearest") + cost)
        nearer[nearer > MAX_GAP] = np.inf
        if np.array_equal(nearer, distance):
            return np.isfinite(distance)
        distance = nearer


def _shares(members: np.ndarray) -> np.ndarray:
    return members / members.sum(0).clip(1)


def best_cut(positions: np.ndarray, places: np.ndarray, hidden: np.ndarray) -> tuple[float, int]:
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
    needed = MIN_DROP + DROP_AT_OCCLUDER * ndimage.uniform_filter1d(hidden, 3, origin=1)[cuts]
    before, after = (_shares((positions[:, None] - cuts + shift) // 2 == 0) for shift in (2, 0))
    rises = places @ (after - before) > MAX_RISE  # a ramp that merely levels off fits a drop too
    allowed = ~rises & (drops > needed) & (smaller_side >= max(MIN_SIDE_CELLS, MIN_SIDE_SHARE * len(positions)))
    explained = allowed * np.square(drops) * norms / (unexplained @ unexplained + 1e-9)
    return float(explained.max()), int(cuts[explained.argmax()])


def _separated(cells: np.ndarray, places: np.ndarray, occluder: np.ndarray) -> Iterator[np.ndarray]:
    """A mask for each of the objects that touch in a mask."""
    grids, (rows, columns) = np.indices(cells.shape)[::-1], _extent(cells)  # x, y
    hidden = occluder[rows].mean(0), occluder[:, columns].mean(1)
    explained, cut, axis = max((*best_cut(grids[i][cells], places[cells][:, i], hidden[i]), i) for i in range(2))
    if explained < MIN_DROP_EXPLAINS:
        yield cells
        return
    beyond = grids[axis] >= cut
    yield from _separated(cells & ~beyond, places, occluder)
    yield from _separated(cells & beyond, places, occluder)


def _whole_box(cells: np.ndarray, places: np.ndarray, match: np.ndarray, occluder: np.ndarray) -> Box:
    """The cells' box, with each side that an occluder borders moved out by how much of the object is missing there."""
    (rows, columns), frame = _extent(cells), np.tile(cells.shape[::-1], 2)
    left, top, right, bottom = box = np.array([columns.start, rows.start, columns.stop, rows.stop])
    sides = np.tile(box[2:] - box[:2], 2)
    across, down = np.ceil(BAND * sides[:2]).astype(int)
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
    missing = np.concatenate([OUTER_PLACE + lowest, OUTER_PLACE - highest]).clip(0, 0.5)
    room = np.minimum(sides, np.concatenate([box[:2], frame[2:] - box[2:]]))
    reach = room * bordered * (missing + TRACE_REACH * (trace - TRACE).clip(0))
    return tuple(((box + reach * [-1, -1, 1, 1]) / frame).clip(0, 1).tolist())


def candidates(evidence: CellEvidence) -> list[Candidate]:
    """What may be the objects of an image, the strongest first."""
    lead, occluder, smooth = object_lead(evidence), occluder_odds(evidence), _blurred(evidence.classes, 1)
    best, free, found = evidence.classes.max(-1), np.ones(lead.shape, bool), []
    for _ in range(MAX_SEEDS):
        if not (free & (lead > 0)).any() or (seed := _strongest_piece(free & (lead > 0), lead)).sum() < MIN_CELLS:
            break
        label = (lead[seed] @ evidence.classes[seed]).argmax()
        match = evidence.classes[..., label]
        peak = float(np.quantile(match[seed], 0.8))
        background = evidence.background - LEAD - WEAK_LEAD * max(0, 1 - peak)
        own_lead = _lead(match, background, FLOOR * min(peak, 1.1))
        of_class = free & (own_lead > 0) & (smooth[..., label] > smooth.max(-1) - CLASS_TOLERANCE)
        if not (of_class & seed).any():
            free &= ~seed
            continue
        cost = np.where(of_class, 0, 1 - occluder + OCCLUDER_COST)
        joined = of_class & _within_reach(_strongest_piece(of_class, lead * seed), cost)
        free &= ~joined
        around = occluder * ~of_class
        for cells in _separated(joined, evidence.places, around):
            clear = cells & (own_lead > HALO * np.quantile(own_lead[cells], 0.9))
            box = _whole_box(clear, evidence.places, best, around)
            found.append(Candidate(box, float(lead[cells].clip(0).sum())))
    return sorted((one for one in found if one.strength > 0), key=lambda one: -one.strength)


def main_box(evidence: CellEvidence) -> Box:
    """The box of an image's strongest object, or its frame."""
    return next((one.box for one in candidates(evidence)), WHOLE)
