"""Several features artifacts as one, with their classes matched by name."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cbctool.errors import InputError, listing
from cbctool.runtime.progress import log
from cbctool.store.collection import FEATURES, MASKS, OBJECT_SIDE, OBJECTS, Collection, Rows
from cbctool.store.index import UNLABELLED, Index, find_classes

Part = tuple[Collection, np.ndarray]
"""An artifact, and the rows to take from it."""


def _joined_index(parts: Sequence[Part]) -> Index:
    classes: list[str] = []
    for collection, rows in parts:
        present = collection.index[rows].present()
        classes += [name for name, found in zip(present, find_classes(present, classes)) if found < 0]
    return Index.join([collection.index[rows].relabelled(sorted(classes)) for collection, rows in parts])


def _first_mentions(index: Index, part: np.ndarray) -> np.ndarray:
    """A mask without the images that an earlier part has too, under the same name and with the same content."""
    first: dict[tuple[str, int], int] = {}
    earlier = np.array([first.setdefault(key, row) for row, key in enumerate(zip(index.names, index.digests))], int)
    repeated = part[earlier] != part
    if (differ := repeated & (index.labels != index.labels[earlier]) & (index.labels != UNLABELLED)).any():
        raise InputError(
            f"the files give {listing(index.names[differ], 2)} different classes; extract one of them again"
        )
    if repeated.any():
        log.info(f"{repeated.sum()} images are in more than one of the files, and are taken once")
    return ~repeated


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
        index, part = _joined_index(parts), np.repeat(range(len(parts)), [len(rows) for _, rows in parts])
        kept = _first_mentions(index, part)
        self.index, self.part, self.row = index[kept], part[kept], np.concatenate([rows for _, rows in parts])[kept]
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
