"""Several features artifacts as one, with their classes matched by name."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cbctool.errors import InputError
from cbctool.runtime.progress import log
from cbctool.store.collection import FEATURES, MASKS, OBJECT_SIDE, OBJECTS, Collection, Rows
from cbctool.store.index import UNLABELLED, Index, find_classes

Part = tuple[Collection, np.ndarray]
"""An artifact, and the rows to take from it."""
SAME_FEATURES = 0.2
"""The relative difference that another device or `--precision` stays within: a cosine of 0.98."""


def _joined_index(parts: Sequence[Part]) -> Index:
    classes: list[str] = []
    for collection, rows in parts:
        present = collection.index[rows].present()
        classes += [name for name, found in zip(present, find_classes(present, classes)) if found < 0]
    return Index.join([collection.index[rows].relabelled(sorted(classes)) for collection, rows in parts])


def _repeats(index: Index, part: np.ndarray, features: Callable[[int], np.ndarray]) -> np.ndarray:
    """A mask of the images that an earlier part has too, under whatever root.

    Such an image has the same file, by its content and its own name, and the same features: another box or occluder
    gives others. One that is in two splits is kept in both.
    """

    def is_same(row: int, earlier: int) -> bool:
        if part[earlier] == part[row] or len({index.splits[row], index.splits[earlier]} - {""}) > 1:
            return False
        ours, theirs = features(row).astype(np.float32), features(earlier).astype(np.float32)
        return bool(np.linalg.norm(ours - theirs) <= SAME_FEATURES * np.linalg.norm(ours))

    rows_of: dict[tuple[str, int, str], list[int]] = defaultdict(list)
    repeated = np.zeros(len(index), bool)
    for row, (name, digest, condition) in enumerate(zip(index.names, index.digests, index.conditions)):
        earlier = rows_of[re.sub(r".*/|#\w+$", "", name), digest, condition]
        if labels := {index.labels[other] for other in earlier if is_same(row, other)}:
            if index.labels[row] not in (*labels, UNLABELLED):
                raise InputError(f"the files give {name} different classes; extract one of them again")
            repeated[row] = True
        else:
            earlier.append(row)
    if repeated.any():
        log.info(f"{repeated.sum()} images are in more than one of the files, and are taken once")
    return repeated


class Joined(Rows):
    """It has the layers that all of them have. Nothing is copied."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = [collection for collection, _ in parts]
        first, specs = self.parts[0], [one.spec for one in self.parts if one.spec]
        shared = [layer for layer in specs[0].layers if all(layer in spec.layers for spec in specs)]
        for other, spec in zip(self.parts, specs):
            if spec.network != specs[0].network or not shared:
                raise InputError(
                    f"{first.label} has features of {first.spec}, but {other.label} of {spec}; "
                    f"extract with --like {first.label}"
                )
            if other.masked != first.masked:
                raise InputError(f"only one of {first.label} and {other.label} has occlusion masks; keep them apart")
        index, self.row = _joined_index(parts), np.concatenate([rows for _, rows in parts])
        self.part = np.repeat(range(len(parts)), [len(rows) for _, rows in parts])
        kept = ~_repeats(index, self.part, lambda row: self.rows(FEATURES + shared[-1], [row]))
        self.index, self.part, self.row = index[kept], self.part[kept], self.row[kept]
        with_weights = max(specs, key=lambda spec: len(spec.weights))
        self.label, self.masked = " + ".join(one.label for one in self.parts), first.masked
        picked = [spec.pick(shared) for spec in specs]
        self.spec = replace(picked[0], weights=with_weights.weights, class_token=all(s.class_token for s in picked))
        self.array_names = [FEATURES + layer for layer in self.spec.outputs]
        self.array_names += [name for name in (MASKS, OBJECTS) if any(name in one.array_names for one in self.parts)]
        self.made_by: list[dict[str, Any]] = []
        for entry in (entry for one in self.parts for entry in one.made_by):
            self.made_by += [] if entry in self.made_by else [entry]
        skipped = sorted({name for one in self.parts for name in one.meta["skipped"]})
        self.meta = {"name": "+".join(one.meta.get("name", "features") for one in self.parts), "skipped": skipped}

    def rows(self, name: str, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        def one(row: int) -> np.ndarray:
            part = self.parts[self.part[row]]
            if name == OBJECTS and name not in part.array_names:
                return np.zeros((1, OBJECT_SIDE, OBJECT_SIDE), np.uint8)  # which says that it is unknown
            return part.rows(name, [self.row[row]])

        return np.concatenate([one(0)[:0], *map(one, rows)])

    def checksum(self) -> int:
        return zlib.crc32(np.array([one.checksum() for one in self.parts]).tobytes())
