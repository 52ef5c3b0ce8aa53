"""Images and features artifacts: an index, and large arrays with one chunk an image."""

import itertools
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cbctool.errors import InputError
from cbctool.runtime.files import StrPath
from cbctool.store.container import Artifact, create
from cbctool.store.copies import no_sketches, stored_sketches
from cbctool.store.index import COLUMNS, UNLABELLED, Index
from cbctool.store.near_copies import GIST, no_gists
from cbctool.store.spec import FeatureSpec

PIXELS = "pixels"  # (N, H, W, 3) uint8
MASKS = "masks"  # (N, H, W) bool, stored as a bit a pixel
OBJECTS = "objects"  # (N, OBJECT_SIDE, OBJECT_SIDE) uint8, see Picture.object_map
OBJECT_SIDE = 32
FEATURES = "features/"  # + layer: (N, H, W, D) float16


@dataclass
class Batch:
    """Some images with their arrays."""

    index: Index
    arrays: dict[str, Any]
    skipped: list[str] = field(default_factory=list)
    """Names of the unreadable photos that would have been among them."""
    positions: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """Where each image is in the set that is being read."""

    def __len__(self) -> int:
        """How many of the source's images this accounts for."""
        return len(self.index) + len(self.skipped)


def write_collection(
    path: StrPath, batches: Iterable[Batch], most: int, spec: FeatureSpec | None, meta: dict[str, Any]
) -> None:
    """Stream at most `most` images into a features artifact or, without a space, an images artifact."""
    kind = "features" if spec else "images"
    indexes, skipped, written = [], list(meta.get("skipped", [])), 0
    with create(path, kind) as writer:
        datasets = {}
        for batch in batches:
            arrays = dict(batch.arrays)
            if MASKS in arrays:
                meta = meta | {"mask_width": arrays[MASKS].shape[-1]}
                arrays[MASKS] = np.packbits(arrays[MASKS], axis=-1)
            for name, array in sorted(arrays.items()):
                if name not in datasets:
                    datasets[name] = writer.allocate(name, (most, *array.shape[1:]), array.dtype)
            for row, name in itertools.product(range(len(batch.index)), datasets):  # one layout, whatever the batches
                datasets[name][written + row] = arrays[name][row]
            written += len(batch.index)
            indexes.append(batch.index)
            while len(indexes) > 1 and len(indexes[-1]) >= len(indexes[-2]):  # tiny tables cost more than their rows
                indexes[-2:] = [Index.join(indexes[-2:])]
            skipped += batch.skipped
        for dataset in datasets.values():
            dataset.resize(written, axis=0)
        index = Index.join(indexes)
        meta = meta | {"kind": kind, "classes": index.classes, "skipped": sorted(skipped)}
        writer.document("index/names", index.names.tolist())
        writer.arrays(
            {"labels": index.labels.astype(np.int32), "digests": index.digests, "sketches": index.sketches}, "index/"
        )
        if any(index.groups):
            writer.document("index/groups", index.groups.tolist())
        if index.gists.any():
            writer.arrays({"gists": index.gists}, "index/")
        for column in ("splits", "conditions"):
            values, codes = np.unique(getattr(index, column), return_inverse=True)
            writer.arrays({column: codes.astype(np.int32)}, "index/")
            meta[column] = values.tolist()
        writer.document("meta", meta | {"space": spec.write(writer) if spec else None})


class Rows(ABC):
    """An index in memory, and large arrays that are read by row."""

    label: str
    meta: dict[str, Any]
    index: Index
    spec: FeatureSpec | None
    made_by: list[dict[str, Any]]
    masked: bool
    array_names: list[str]

    @abstractmethod
    def rows(self, name: str, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Rows of one array."""

    @abstractmethod
    def checksum(self) -> int:
        """Of all its large arrays. Two artifacts of the same photos and options differ here if their boxes did."""

    def batches(self, size: int = 16) -> Iterator[Batch]:
        """Everything, in order."""
        if skipped := self.meta["skipped"]:
            yield Batch(self.index[:0], {}, skipped)
        for start in range(0, len(self.index), size):
            rows = np.arange(start, min(start + size, len(self.index)))
            yield Batch(self.index[rows], {name: self.rows(name, rows) for name in self.array_names})


class Collection(Artifact, Rows):
    """An open images or features artifact."""

    def __init__(self, path: StrPath, *kinds: str) -> None:
        super().__init__(path, *(kinds or ("images", "features")))
        with self.guard():
            meta = self.meta
            names, has = np.array(self.document("index/names"), object), self.datasets.__contains__
            self.index = Index(
                classes=list(meta["classes"]),
                names=names,
                labels=self.array("index/labels").astype(np.int64),
                splits=np.array(meta["splits"], object)[self.array("index/splits")],
                conditions=np.array(meta["conditions"], object)[self.array("index/conditions")],
                digests=self.array("index/digests"),
                groups=np.array(self.document("index/groups") if has("index/groups") else [], object),
                sketches=stored_sketches(self.array("index/sketches"), len(names))
                if has("index/sketches")
                else no_sketches(),
                gists=self.array("index/gists") if has("index/gists") else no_gists(),
            )
            self.spec = FeatureSpec.read(self, meta["space"]) if meta["space"] else None
            self.made_by = meta.get("made_by", [])
            self.masked = MASKS in self.datasets
            if self.masked:  # those of version 1 are square
                self.mask_width: int = self.datasets[MASKS].shape[1] if self.version == 1 else meta["mask_width"]
            self.array_names = [FEATURES + layer for layer in self.spec.outputs] if self.spec else [PIXELS]
            self.array_names += [name for name in (MASKS, OBJECTS) if name in self.datasets]
            self._check()

    def _check(self) -> None:
        index = self.index
        lengths = {len(dataset) for name, dataset in self.datasets.items() if name in self.array_names}
        if lengths - {len(index)} or {len(getattr(index, column)) for column in COLUMNS} != {len(index)}:
            raise ValueError("its arrays differ in length")
        if index.gists.shape[1:] != (GIST,) or not np.isfinite(index.gists).all() or {*map(type, index.groups)} - {str}:
            raise ValueError("it does not have a gist and a group for each image")
        if ((index.labels < UNLABELLED) | (index.labels >= len(index.classes))).any():
            raise ValueError("a label is out of range")
        for layer, shape in self.spec.outputs.items() if self.spec and len(index) else ():
            if list(self.datasets[FEATURES + layer].shape[1:]) != shape:
                raise ValueError(f"layer {layer} has the wrong shape")

    def rows(self, name: str, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """A loop, because HDF5 is far slower when indexed with a list."""
        with self.guard():
            dataset = self.datasets[name]
            array = np.empty((len(rows), *dataset.shape[1:]), dataset.dtype)
            for i, row in enumerate(rows):
                array[i] = dataset[int(row)]
        if array.dtype == np.float16 and array.size and (array.view(np.uint16) & 0x7FFF).max() >= 0x7C00:
            raise InputError(f"{self.label} holds features that are not finite; extract them again")
        return np.unpackbits(array, axis=-1, count=self.mask_width).astype(bool) if name == MASKS else array

    def checksum(self) -> int:
        total = 0
        with self.guard():
            for dataset in (self.datasets[name] for name in self.array_names if name in self.datasets):
                for row in range(len(dataset)):  # a row is a chunk, whose last four bytes are its own checksum
                    total = zlib.crc32(dataset.id.read_direct_chunk((row, *[0] * (dataset.ndim - 1)))[1][-4:], total)
        return total
