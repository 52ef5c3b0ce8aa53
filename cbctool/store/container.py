"""The HDF5 container that every artifact shares: checksummed arrays and one JSON document.

Files come from other people and from failing disks, so opening one checks everything that HDF5 itself would
silently get wrong or follow elsewhere. cbctool-format(5) is the specification.
"""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from cbctool.errors import InputError, cause
from cbctool.runtime.files import OPEN_FILES, StrPath, starts_like_hdf5
from cbctool.store.migrations import migrated

FORMAT = "cbctool"
VERSION = 3
MAX_OBJECTS = 20_000
CHUNK_BYTES = 1 << 22
MADE_BY = {
    "images": "images (from occlude)",
    "features": "features (from extract-features)",
    "concepts": "concepts (from learn-vcs)",
    "model": "a model (from fit-em or train)",
}
HDF5_FAULTS = (OSError, KeyError, RuntimeError, ValueError, TypeError, IndexError, AttributeError)


def is_hdf5(path: StrPath) -> bool:
    """Whether a path is a file that starts like HDF5, or is named like it."""
    return starts_like_hdf5(path) or (os.path.isfile(path) and Path(path).suffix.lower() in (".h5", ".hdf5"))


def _opened(path: StrPath) -> h5py.File:
    """Without a lock, which many network file systems lack. Within a process, HDF5 wants all opens of a file alike."""
    try:
        return h5py.File(os.fspath(path), "r", locking=False, rdcc_nbytes=0)
    except OSError as error:
        if "already open for write" in str(error):
            raise InputError(
                f"{path} is open for writing in another program; close it there, or if that crashed run `h5clear -s`"
            ) from error
        if "locking" not in str(error):
            raise
        return h5py.File(os.fspath(path), "r", rdcc_nbytes=0)


class Writer:
    """An artifact being written."""

    def __init__(self, file: h5py.File) -> None:
        self.file = file

    def allocate(self, name: str, shape: tuple[int, ...], dtype: np.dtype, rows_a_chunk: int = 1) -> h5py.Dataset:
        """An empty checksummed array, which can later be cut to fewer rows."""
        if math.prod(shape) == 0:
            return self.file.create_dataset(name, shape, dtype, track_times=False)
        chunks = (min(rows_a_chunk, shape[0]), *shape[1:])
        return self.file.create_dataset(
            name, shape, dtype, chunks=chunks, maxshape=shape, fletcher32=True, track_times=False
        )

    def arrays(self, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
        """Write whole arrays. A single number is stored as an array of one."""
        for name, array in arrays.items():
            array = np.ascontiguousarray(array)
            chunks = math.ceil(array.nbytes / CHUNK_BYTES) or 1
            self.allocate(prefix + name, array.shape, array.dtype, math.ceil(len(array) / chunks))[...] = array

    def document(self, name: str, value: Any) -> None:
        """Write JSON as bytes, since HDF5's checksum does not cover strings."""
        self.arrays({name: np.frombuffer(json.dumps(value, sort_keys=True, allow_nan=False).encode(), np.uint8)})


@contextmanager
def create(path: StrPath, kind: str) -> Iterator[Writer]:
    """Write an artifact at a temporary path; `files.replacing` gives one."""
    # The 1.10 layout checksums HDF5's own structures. Without a chunk cache, chunks land in the order written.
    file = h5py.File(path, "w", libver=("v110", "v110"), locking=False, rdcc_nbytes=0)
    try:
        file.attrs.update({"format": FORMAT, "format-version": VERSION, "kind": kind})
        yield Writer(file)
        file.flush()
    finally:
        with suppress(OSError, RuntimeError):  # after a full disk closing fails too, and would hide the cause
            file.close()


class Reader:
    """An HDF5 file whose arrays are all stored, whole, inside it."""

    def __init__(self, path: StrPath) -> None:
        self.label = str(path)
        if not os.path.exists(path):
            raise InputError(f"{path} does not exist; check the path")
        if os.path.isdir(path):
            raise InputError(f"{path} is a folder; name an artifact (an .h5 file) here")
        if os.path.getsize(path) == 0:
            raise InputError(f"{path} is empty: the command that wrote it failed; run that again")
        if not is_hdf5(path):
            raise InputError(f"{path} is not a cbctool artifact; name an .h5 file that cbctool wrote")
        self.datasets: dict[str, h5py.Dataset] = {}
        with self.guard():
            self.file = _opened(path)
            OPEN_FILES[self] = Path(path).absolute()
            self.identify()
            self._walk()
            if sum(dataset.nbytes for dataset in self.datasets.values()) > os.path.getsize(path):
                raise ValueError("it declares more data than it holds")

    def close(self) -> None:
        """Otherwise the file stays open until nothing refers to this."""
        self.file.close()

    def identify(self) -> None:
        """Refuse a file of the wrong format before looking inside. Any HDF5 file will do here."""

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Turn whatever a damaged file makes the block raise into one message."""
        try:
            yield
        except (*HDF5_FAULTS, RecursionError) as error:
            raise InputError(f"{self.label} is damaged or cut short ({cause(error)}); make or copy it again") from error

    def _walk(self) -> None:
        groups = [("", self.file)]
        for prefix, group in groups:
            for name in group:
                if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                    raise InputError(f"{self.label} links to data elsewhere ({name}); only whole files are read")
                if len(groups) + len(self.datasets) > MAX_OBJECTS or prefix.count("/") > 16:
                    raise ValueError("too many or too deeply nested objects")
                item = group[name]
                if isinstance(item, h5py.Group):
                    groups.append((f"{prefix}{name}/", item))
                elif item.is_virtual or item.external:
                    raise InputError(f"{self.label} stores data in another file ({name}); only whole files are read")
                else:
                    self.datasets[prefix + name] = item

    def array(self, name: str) -> np.ndarray:
        """One whole array."""
        with self.guard():
            return self.datasets[name][...]

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Every array under a prefix, by the rest of its name."""
        return {name.removeprefix(prefix): self.array(name) for name in self.datasets if name.startswith(prefix)}


class Artifact(Reader):
    """An open artifact, which must be of one of `kinds` if any are given."""

    def __init__(self, path: StrPath, *kinds: str) -> None:
        super().__init__(path)
        with self.guard():
            for name, dataset in self.datasets.items():
                if dataset.dtype.kind not in "biuf" or (dataset.size and not _is_whole(dataset)):
                    raise ValueError(f"{name} is not a whole, checksummed array")
            self.meta: dict[str, Any] = migrated(self.document("meta"), self.version)
            self.kind: str = self.meta["kind"]
            if kinds and self.kind not in kinds:
                needed = " or ".join(MADE_BY[kind] for kind in kinds)
                raise InputError(f"{path} holds {MADE_BY[self.kind]}, but this needs {needed}; check the order")

    def identify(self) -> None:
        attributes = self.file.attrs
        self.version = int(attributes.get("format-version", 0))
        if 1 <= self.version <= VERSION and "meta" in self.file:
            return  # string attributes have no checksum, and HDF5 can loop on a damaged one; `meta` repeats them
        if attributes.get("format") != FORMAT:
            raise InputError(f"{self.label} is an HDF5 file, but not a cbctool artifact; for weights, see `import`")
        if self.version > VERSION:
            raise InputError(
                f"{self.label} has format version {self.version}, newer than this cbctool's {VERSION}; upgrade cbctool"
            )
        raise ValueError("it has no valid version or metadata")

    def document(self, name: str) -> Any:
        """A JSON document."""
        with self.guard():
            return json.loads(self.array(name).tobytes())

    def verify(self) -> None:
        """Read every chunk, so that each checksum is tested."""
        with self.guard():
            for dataset in self.datasets.values():
                for chunk in dataset.iter_chunks() if dataset.size else ():
                    dataset[chunk]


def _is_whole(dataset: h5py.Dataset) -> bool:
    """A chunk that was never written would read as zeros."""
    if not dataset.fletcher32 or dataset.compression:
        return False
    expected = math.prod(math.ceil(length / chunk) for length, chunk in zip(dataset.shape, dataset.chunks))
    return bool(dataset.id.get_num_chunks() == expected)
