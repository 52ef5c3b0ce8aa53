"""Which images belong together, so that they are held out together and count once.

A group is what a chain of these links joins: one file, a copy, a name that the user gave, Roboflow's name for the
versions of a photo, one photo under several conditions, and a near copy.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cbctool.store.copies import linked_groups, photo_numbers
from cbctool.store.near_copies import near_copies

ROBOFLOW = re.compile(r"([^/]+)\.rf\.\w{8,}\.\w+(#\w+)?$")
ENDING = re.compile(r"\.[A-Za-z]\w{1,3}$")


class Traces(NamedTuple):
    """All that tells which images belong together, a row an image. Names are 64-bit digests, and 0 is none."""

    digests: np.ndarray
    sketches: np.ndarray
    gists: np.ndarray
    classes: np.ndarray
    groups: np.ndarray
    """The names that the user gave."""
    originals: np.ndarray
    """The name of the photo that it is one of Roboflow's versions of."""

    @staticmethod
    def join(parts: Sequence["Traces"]) -> "Traces":
        """The rows of several."""
        return Traces(*map(np.concatenate, zip(*parts)))

    def rows(self, rows: np.ndarray) -> "Traces":
        """Some of them."""
        return Traces(*(column[rows] for column in self))


class Grouping(NamedTuple):
    """The groups of some images."""

    numbers: np.ndarray
    """(N,) from 0, the same within a group."""
    near_copies: int
    """How many files their features join to another."""
    one_scene: list[int]
    """A row of each class whose images are all nearly alike."""


def keys_of(names: Iterable[str]) -> np.ndarray:
    """A digest of each name, and 0 for an empty one."""
    digests = (name and hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:8] for name in names)
    return np.frombuffer(b"".join(digest or bytes(8) for digest in digests), ">u8").astype(np.uint64)


def original_of(name: str, label: str) -> str:
    """`train/bus1_jpg.rf.HASH.jpg` -> `bus1_jpg`, with the class, since each may have its own `1.jpg`."""
    return f"{label}/{match[1]}" if ".rf." in name and (match := ROBOFLOW.search(name)) else ""


def names_across_conditions(names: Iterable[str], labels: Iterable[str], conditions: Iterable[str]) -> list[str]:
    """`L2-noise/car/a/7.png` -> `car/a/7`. Under a condition that no folder is named after, the class and the stem.

    A grid on disk has a file a condition, so only the names tell that those show one photo. Images of one condition
    get different names, and one without a condition gets none.
    """
    found, seen = [], Counter[tuple[str, str]]()
    for name, label, condition in zip(names, labels, conditions):
        path = ENDING.sub("", name).split("/") if condition else []
        if condition in path:
            path.remove(condition)
        elif condition:
            path = [label, path[-1]]
        seen[shared := "/".join(path), condition] += 1
        found.append(shared and f"{shared}/{seen[shared, condition]}")
    return found


def _first_with(keys: np.ndarray) -> np.ndarray:
    """For each row, the first that has the same key, or itself if it has none."""
    _, first, same = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys == 0, np.arange(len(keys)), first[same])


def grouping(traces: Traces, *more_names: np.ndarray) -> Grouping:
    """Near copies are sought among the first image of each file, unless the user has given it a group."""
    rows = np.arange(len(traces.digests))
    firsts = np.sort(np.unique(traces.digests, return_index=True)[1])
    open_rows = firsts[(traces.groups[firsts] == 0) & (traces.classes[firsts] != 0) & np.any(traces.gists[firsts], 1)]
    near, by_features = near_copies(traces.gists[open_rows], traces.classes[open_rows]), rows.copy()
    by_features[open_rows] = open_rows[near.first]
    keys = photo_numbers(traces.digests, traces.sketches) + 1, traces.groups, traces.originals, *more_names
    links = np.concatenate([*map(_first_with, keys), by_features])
    numbers = linked_groups(np.resize(rows, len(links)), links, len(rows))
    joined = np.count_nonzero(np.bincount(near.first)[near.first] > 1)
    return Grouping(numbers, int(joined), open_rows[near.one_scene].tolist())
