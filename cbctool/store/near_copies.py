"""Near copies, such as a mirrored or cropped version or the next frame, where features show them clearly.

An image's gist is its mean feature, projected to GIST numbers and scaled to length 1. No fixed distance between gists
holds on all data, so two images of one class are linked if, for both of them,

    distance <= NEAR x min(rival, max(sixth, FRAMES x spread))

where the distance is 1 less the cosine, `rival` is that to the nearest image of another class, `sixth` that to the
sixth nearest of its own, and `spread` the mean over its own. A few versions of a photo stand out against `sixth`, and
the many frames of a clip against `spread`. Where another class is as near, likeness says nothing. A group of more than
six is a clip, which also takes in what is within NEAR x min(rival, spread) of any of its frames.
"""

from typing import NamedTuple

import numpy as np

from cbctool.folds import rows_by_label
from cbctool.store.copies import CROWD, fixed_signs, linked_groups

GIST = 128
NEAR, FRAMES = 0.25, 0.4
MIN_SPREAD = 0.05
"""Below this a class is one scene, whose images cannot be told from near copies."""
MOST = 0.9
"""Of a class. A chain of links that takes more is not believed."""
MAX_COMPARED, AT_ONCE, SAMPLED = 10_000, 1000, 32


class NearCopies(NamedTuple):
    """What the gists of a set show."""

    first: np.ndarray
    """For each row, the first of its near copies, which may be itself."""
    one_scene: list[int]
    """A row of each class whose images are all nearly alike."""


def gists_of(means: np.ndarray) -> np.ndarray:
    """Mean features (B, D) -> (B, GIST) float16. Artifacts hold gists, so this may not change."""
    projected = means.astype(np.float64) @ fixed_signs(b"gists", means.shape[1], GIST)
    return np.asarray(projected / np.linalg.norm(projected, axis=1, keepdims=True).clip(1e-12), np.float16)


def no_gists(rows: int = 0) -> np.ndarray:
    """For images that have no features."""
    return np.zeros((rows, GIST), np.float16)


def _unit(gists: np.ndarray) -> np.ndarray:
    vectors = gists.astype(np.float32)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _in_blocks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.array_split(rows, max(1, -(-len(rows) // size)))


def _surroundings(vectors: np.ndarray) -> np.ndarray:
    """(3, n): each one's distance to its nearest other, to its sixth nearest, and on average."""
    rank, found = min(CROWD, len(vectors) - 1), []
    for block in _in_blocks(np.arange(len(vectors)), AT_ONCE):
        distances = 1 - vectors[block] @ vectors.T
        nearest = np.sort(np.partition(distances, rank, axis=1)[:, : rank + 1], axis=1)  # itself comes first
        found.append([nearest[:, 1], nearest[:, rank], distances.sum(1) / (len(vectors) - 1)])
    return np.concatenate(found, axis=1)


def _pairs_within(vectors: np.ndarray, rows: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Each of the `rows` with every image that is within both its own limit and that image's. (2, pairs)."""
    pairs = [np.zeros((2, 0), np.int64)]
    for block in _in_blocks(rows, AT_ONCE):
        own, other = (1 - vectors[block] @ vectors.T <= np.minimum(limits[block, None], limits)).nonzero()
        pairs.append(np.stack([block[own], other]))
    return np.concatenate(pairs, 1)


def _within_class(vectors: np.ndarray, others: np.ndarray, is_rival: np.ndarray) -> tuple[np.ndarray, bool]:
    """A number for each image that its near copies share, and whether the class is one scene."""

    def rivals(rows: np.ndarray) -> np.ndarray:
        cosines = (vectors[block] @ others.T for block in _in_blocks(rows, AT_ONCE))
        return 1 - np.concatenate([block.max(1, where=is_rival, initial=-1) for block in cosines])

    nearest, sixth, spread = _surroundings(vectors)
    limits = np.where(spread < MIN_SPREAD, -1, NEAR * np.maximum(sixth, FRAMES * spread))
    close = np.flatnonzero(nearest <= limits)
    limits[close] = np.minimum(limits[close], NEAR * rivals(close))
    pairs = _pairs_within(vectors, close, limits)
    numbers = linked_groups(pairs[0], pairs[1], len(vectors))
    if len(frames := np.flatnonzero(np.bincount(numbers)[numbers] > CROWD)):
        limits = NEAR * np.minimum(rivals(np.arange(len(vectors))), spread)
        pairs = np.hstack([pairs, _pairs_within(vectors, frames, limits)])
        numbers = linked_groups(pairs[0], pairs[1], len(vectors))
    if np.bincount(numbers).max() > MOST * len(vectors):
        return np.arange(len(vectors)), True
    if len(vectors) <= CROWD or not is_rival.any() or np.median(spread) > 1 / 3:
        return numbers, False
    rival = np.median(rivals(_in_blocks(np.arange(len(vectors)), SAMPLED)[0]))
    return numbers, bool(np.median(spread) < rival / 3 and np.median(nearest) < rival / 15)


def near_copies(gists: np.ndarray, classes: np.ndarray) -> NearCopies:
    """Among gists (N, GIST) whose classes are (N,) numbers. A class's images are compared MAX_COMPARED at a time."""
    first, one_scene = np.arange(len(gists)), []
    names, labels = np.unique(classes, return_inverse=True)
    step = -(-len(gists) // MAX_COMPARED) or 1
    others, their_labels = _unit(gists[::step]), labels[::step]
    for label, own in enumerate(rows_by_label(labels, len(names))):
        for rows in _in_blocks(own, MAX_COMPARED) if len(own) > 2 else ():
            numbers, is_one_scene = _within_class(_unit(gists[rows]), others, their_labels != label)
            first[rows] = rows[np.unique(numbers, return_index=True)[1]][numbers]
            one_scene += [int(own[0])] * is_one_scene
    return NearCopies(first, sorted({*one_scene}))
