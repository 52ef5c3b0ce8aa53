"""From what each cell looks like to the objects in an image, and their boxes.

The strongest patch of object cells seeds an object. It takes in the other pieces of its class that only an occluder
parts from it. It is cut wherever its cells' places start again from the left or the top, which is where another
object begins. Each box then reaches behind the occluder, as far as the places say that the object goes on.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from cbctool.parts.finder import CellEvidence
from cbctool.parts.lattice import WHOLE, Box

MAX_SEEDS = 24
Cut = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[float, int]]
"""As `best_cut`."""


class Candidate(NamedTuple):
    """Cells that may be one object."""

    box: Box
    strength: float
    """The sum over its cells of how far the object's match leads."""


def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian mean over neighbouring cells. (H, W, ...) -> the same."""
    return ndimage.gaussian_filter(values, sigma, mode="nearest", axes=(0, 1))


def occluder_odds(evidence: CellEvidence) -> np.ndarray:
    """1 where a cell that is not object is no known background either, and otherwise 0. (H, W)."""
    return (blurred(evidence.background, evidence.settings.blur) < evidence.settings.floor).astype(float)


def object_lead(evidence: CellEvidence) -> np.ndarray:
    """How much better a class matches than the background and than the floor: above 0 on any object. (H, W)."""
    classes, background = (blurred(one, evidence.settings.blur) for one in (evidence.classes, evidence.background))
    return classes.max(-1) - np.maximum(background, evidence.settings.floor)


def extent(cells: np.ndarray) -> np.ndarray:
    """The left, top, right and bottom of a mask, in cells."""
    rows, columns = ndimage.find_objects(cells.astype(int))[0]
    return np.array([columns.start, rows.start, columns.stop, rows.stop])


def strongest_piece(cells: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """The connected piece of a mask whose cells' strengths have the highest sum."""
    pieces, count = ndimage.label(cells)
    return pieces == 1 + np.argmax(np.bincount(pieces.ravel(), strength.ravel(), count + 1)[1:])


def falls(positions: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Least squares for place = a + b x - d [x >= cut], from cells' positions x and places along one axis.

    Gives the cuts that leave two lines on each side, each one's d, and the share of the variance about the plain
    ramp that it explains.
    """
    cuts = np.unique(positions)[2:-1]
    ramp = np.stack([np.ones(len(positions)), positions], 1)
    both = np.column_stack([places, positions[:, None] >= cuts]).astype(float)
    residuals = both - ramp @ np.linalg.lstsq(ramp, both)[0]
    unexplained, steps = residuals[:, 0], residuals[:, 1:]
    norms = np.square(steps).sum(0) + 1e-6
    drops = -(unexplained @ steps) / norms
    return cuts, drops, np.square(drops) * norms / (unexplained @ unexplained + 1e-9)


def best_cut(positions: np.ndarray, places: np.ndarray, hidden: np.ndarray, least: float) -> tuple[float, int]:
    """The share of variance that the best of the `falls` explains, and its cut. Both are 0 if none is large enough.

    Each visible piece of a hidden object looks a little like a whole one. So a fall must be above
    least x (1 + the occluder's shares, `hidden`, of the two lines beside the cut).
    """
    cuts, drops, explained = falls(positions, places)
    is_large = drops > least * (1 + hidden[cuts - 1] + hidden[cuts])
    return max(zip(explained[is_large].tolist(), cuts[is_large].tolist()), default=(0.0, 0))


def separated(cells: np.ndarray, places: np.ndarray, occluder: np.ndarray, cut_of: Cut) -> Iterator[np.ndarray]:
    """A mask for each of the objects that touch in a mask."""
    grids, (left, top, right, bottom) = np.indices(cells.shape)[::-1], extent(cells)  # x, y
    hidden = occluder[top:bottom].mean(0), occluder[:, left:right].mean(1)
    explained, cut, axis = max((*cut_of(grids[i][cells], places[cells][:, i], hidden[i]), i) for i in range(2))
    if not explained:
        yield cells
        return
    beyond = grids[axis] >= cut
    yield from separated(cells & ~beyond, places, occluder, cut_of)
    yield from separated(cells & beyond, places, occluder, cut_of)


def beside(box: np.ndarray, values: np.ndarray, width: float) -> np.ndarray:
    """The mean of a map beyond each side of a box in cells, over a band that is this share of the box wide. (4,)."""
    left, top, right, bottom = box
    across, down = np.ceil(width * (box[2:] - box[:2])).astype(int)
    bands = [
        values[top:bottom, max(0, left - across) : left],
        values[max(0, top - down) : top, left:right],
        values[top:bottom, right : right + across],
        values[bottom : bottom + down, left:right],
    ]
    return np.array([band.sum() / max(1, band.size) for band in bands])


def moved_out(box: np.ndarray, reach: np.ndarray, shape: tuple[int, ...]) -> Box:
    """A box in cells, with each side moved out by so many, as shares of a lattice."""
    return tuple(((box + reach * [-1, -1, 1, 1]) / np.tile(shape[::-1], 2)).clip(0, 1).tolist())


def _whole_box(cells: np.ndarray, places: np.ndarray, occluder: np.ndarray, outliers: float) -> Box:
    """The cells' box, with each side that an occluder borders moved out by how much of the object is missing there."""
    box = extent(cells)
    lowest, highest = np.quantile(places[cells], [outliers, 1 - outliers], axis=0)
    missing = np.concatenate([0.5 + lowest, 0.5 - highest]).clip(0)
    sides = np.tile(box[2:] - box[:2], 2)
    return moved_out(box, sides * beside(box, occluder, 0.5) * missing, cells.shape)


def candidates(evidence: CellEvidence) -> list[Candidate]:
    """What may be the objects of an image, the strongest first."""
    settings, lead, occluder = evidence.settings, object_lead(evidence), occluder_odds(evidence)
    classes, background = (blurred(one, settings.blur) for one in (evidence.classes, evidence.background))
    free, found = np.ones(lead.shape, bool), []
    for _ in range(MAX_SEEDS):
        if not (free & (lead > 0)).any():
            break
        seed = strongest_piece(free & (lead > 0), lead)
        match = classes[..., (lead[seed] @ classes[seed]).argmax()]
        peak = np.quantile(match[seed], 1 - settings.outliers)
        of_class = free & (match > np.maximum(background, settings.share * peak))
        if not (of_class & seed).any():
            free &= ~seed
            continue
        passable = ndimage.binary_dilation(of_class) | (occluder > 0)
        joined = of_class & strongest_piece(passable, lead * (seed & of_class))
        free &= ~ndimage.binary_dilation(joined)  # or its weak rim would seed another object
        around = occluder * ~of_class
        for cells in separated(joined, evidence.places, around, partial(best_cut, least=settings.drop)):
            box = _whole_box(cells, evidence.places, around, settings.outliers)
            found.append(Candidate(box, float(lead[cells].clip(0).sum())))
    return sorted((one for one in found if one.strength > 0), key=lambda one: -one.strength)


def main_box(evidence: CellEvidence) -> Box:
    """The box of an image's strongest object, or its frame."""
    return next((one.box for one in candidates(evidence)), WHOLE)
