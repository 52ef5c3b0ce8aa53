"""Copies of a photo, recognised by a sketch of its content that survives saving, resizing and converting.

A sketch starts with BITS signs of fixed random sums over a thumbnail's edges, so the share in which two differ is the
angle between their edges over pi. Three bytes of mean colour follow, and a 1. That finds photos that are alike. Then
come SUMS random sums over the thumbnail itself, which tell by how many grey levels two differ, and the photo's shorter
side, which tells by how many a copy may. Zeros stand for what is unknown.
Artifacts hold sketches, so none of this may change.
"""

import hashlib
from functools import cache

import numpy as np
from PIL import Image

SIDE, BITS, SUMS = 24, 256, 31
SIGNS, COLOUR, IS_KNOWN, MEASURES = slice(0, 32), slice(32, 35), 35, slice(36, 100)
SKETCH_BYTES = MEASURES.stop
SUM_UNIT = 8  # so that a sum fits in 16 bits
MAX_DIFFERENT_BITS = 24
MAX_COLOUR_SHIFT = 6  # of 255
NEUTRAL = 128  # the chroma of grey
CROWD, APART = 6, 16
"""A photo with CROWD look-alikes within APART grey levels is one of a series, such as a fixed camera takes."""
ORDERS, NEIGHBOURS = 32, 4


@cache
def fixed_signs(seed: bytes, rows: int, columns: int) -> np.ndarray:
    """A random matrix of -1 and 1, from a hash because numpy's generators may change."""
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(seed).digest(-(-rows * columns // 8)), np.uint8))
    return 2 * bits[: rows * columns].reshape(rows, columns).astype(np.int32) - 1


def sketch(rgb: Image.Image, side: int | None = None) -> np.ndarray:
    """Of a whole, upright photo, whose shorter `side` was longer if it has been reduced. (SKETCH_BYTES,) uint8."""
    small = np.asarray(rgb.resize((SIDE, SIDE), Image.Resampling.BICUBIC, reducing_gap=3).convert("YCbCr"), np.int32)
    edges = np.concatenate([np.diff(small[..., 0], axis=axis).ravel() for axis in (0, 1)])
    signs = np.packbits(fixed_signs(b"cbctool", BITS, len(edges)) @ edges > 0)
    sums = fixed_signs(b"sums", SUMS, SIDE**2) @ small[..., 0].ravel()
    measures = np.append((sums / SUM_UNIT).round(), min(side or min(rgb.size), 2**15 - 1)).astype("<i2")
    return np.concatenate([signs, small.mean((0, 1)).round(), [1], measures.view(np.uint8)]).astype(np.uint8)


def no_sketches(rows: int = 0) -> np.ndarray:
    """For images that have not been read, or that an artifact of version 1 holds."""
    return np.zeros((rows, SKETCH_BYTES), np.uint8)


def stored_sketches(sketches: np.ndarray, rows: int) -> np.ndarray:
    """Those of an artifact that is being opened. In version 2 they end before the measures."""
    if sketches.shape not in ((rows, SKETCH_BYTES), (rows, MEASURES.start)) or sketches.dtype != np.uint8:
        raise ValueError("it does not have a sketch for each photo")
    return np.pad(sketches, ((0, 0), (0, SKETCH_BYTES - sketches.shape[1])))


def _signs(sketches: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(sketches[:, SIGNS]).view(np.uint64)


def _different_bits(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.bitwise_count(first ^ second).sum(1))


def _measures(sketches: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(sketches[:, MEASURES]).view("<i2").astype(np.float32)


def grey_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The root mean square difference of two thumbnails, to within about 13 %, or NaN. (n, bytes) twice -> (n,)."""
    ours, theirs = _measures(first), _measures(second)
    difference = np.sqrt(np.square(ours - theirs)[:, :SUMS].mean(1)) * SUM_UNIT / SIDE
    return np.where(np.minimum(ours[:, SUMS], theirs[:, SUMS]) > 0, difference, np.nan)


def are_alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether pairs of sketches can be of one photo, which may have been made grey. (n, bytes) twice -> (n,).

    Saving again changes a thumbnail by at most 1.2 + 120 / side grey levels. Resizing, which may drop or shift pixels,
    changes it by at most 1.2 + 720 / side, for the side of the smaller copy.
    """
    same_edges = _different_bits(_signs(first), _signs(second)) <= MAX_DIFFERENT_BITS
    colours = np.stack([first[:, COLOUR], second[:, COLOUR]]).astype(np.int16)  # (2, n, 3): luma and chroma
    close = abs(colours[0] - colours[1]) <= MAX_COLOUR_SHIFT
    is_grey = (abs(colours[..., 1:] - NEUTRAL) <= 1).all(2).any(0)
    smaller, larger = np.sort([_measures(one)[:, SUMS].clip(1) for one in (first, second)], axis=0)
    is_refuted = grey_difference(first, second) > 1.2 + np.where(smaller == larger, 120, 720) / smaller
    return np.asarray(same_edges & close[:, 0] & (close.all(1) | is_grey) & ~is_refuted)


def _look_alikes(sketches: np.ndarray) -> np.ndarray:
    """Pairs of rows (2, pairs) whose edges are within twice the angle of a copy's.

    Sorted by some of their bytes, such sketches are neighbours, so the cost is N log N.
    """
    random, known = np.random.default_rng(0), np.flatnonzero(sketches[:, IS_KNOWN])
    signs, luma, pairs = sketches[known, SIGNS], sketches[known, COLOUR.start], [np.zeros(0, np.int64)]
    for _ in range(ORDERS):
        keys = np.ascontiguousarray(signs[:, random.permutation(BITS // 8)[:8]]).view(">u8")[:, 0]
        order = np.lexsort((luma, keys))
        ordered = _signs(signs[order])
        for step in range(1, NEIGHBOURS + 1):
            near = np.flatnonzero(_different_bits(ordered[:-step], ordered[step:]) <= 2 * MAX_DIFFERENT_BITS)
            first, second = np.sort(known[np.stack([order[near], order[near + step]])], axis=0)
            pairs.append(first * len(sketches) + second)
        pairs = [np.unique(np.concatenate(pairs))]
    return np.stack(np.divmod(pairs[0], max(1, len(sketches))))


def _copies(sketches: np.ndarray) -> np.ndarray:
    """Pairs of rows, (2, pairs).

    In a crowd, different photos differ by no more than saving again does. There a copy must have the very same
    thumbnail, and no crowd of photos may share that.
    """
    pairs = _look_alikes(sketches)
    first, second = sketches[pairs[0]], sketches[pairs[1]]

    def are_few(counted: np.ndarray) -> np.ndarray:
        return np.asarray(np.bincount(counted.ravel(), minlength=len(sketches))[pairs].max(0) < CROWD)

    difference = grey_difference(first, second)
    are_apart, are_same = difference > APART, difference == 0
    is_clear = are_few(pairs[:, ~are_apart]) | (are_same & are_few(pairs[:, are_same]))
    return pairs[:, are_alike(first, second) & is_clear]


def linked_groups(first: np.ndarray, second: np.ndarray, items: int) -> np.ndarray:
    """A number for each item, shared by those that a chain of links joins. The links' ends (n,) twice -> (items,)."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(items, items))
    numbers: np.ndarray = connected_components(links, directed=False)[1]
    return numbers


def photo_numbers(digests: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """A number for each image, shared by the crops of a file and the copies of a photo. (N,), (N, bytes) -> (N,)."""
    _, first, file = np.unique(digests, return_index=True, return_inverse=True)
    rows, columns = _copies(sketches[first])
    return linked_groups(rows, columns, len(first))[file]
