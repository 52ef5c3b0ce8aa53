"""Files inside zip, tar and Parquet files, read in place. `photos.zip/bus/1.jpg` is a path like any other here."""

import errno
import io
import os
import posixpath
import re
import tarfile
import threading
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any

from cbctool.errors import InputError, cause
from cbctool.runtime.files import StrPath

ENDING = re.compile(r"\.(zip|tar\.gz|tar|tgz|parquet)(?=$|[/\\])", re.IGNORECASE)
MAX_MEMBER_BYTES = 1 << 30
MAX_SEEK_POINTS = 4096  # of a gzip file, at 32 KiB each
MAX_OPEN = 4
"""Archives, or row groups, that are kept at hand. Threads that read in order are never further apart than two."""
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError, ValueError, OSError)


class Archive(ABC):
    """One state of one file."""

    def __init__(self, path: str) -> None:
        self.path, self.lock = path, threading.Lock()

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Turn whatever a damaged archive makes the block raise into one message."""
        try:
            yield
        except UnicodeDecodeError as error:
            raise InputError(f"the names in {self.path} are not UTF-8; unpack it, and name the folder") from error
        except DAMAGE as error:
            raise InputError(f"cannot read {self.path} ({cause(error)}); fetch or copy it again") from error

    @property
    @abstractmethod
    def members(self) -> dict[str, Any]:
        """Where each file is, in their stored order."""

    @abstractmethod
    def size(self, name: str) -> int:
        """A member's bytes."""

    @abstractmethod
    def read(self, name: str) -> bytes:
        """A member's content."""

    def has(self, name: str) -> bool:
        """Whether there is such a member."""
        return name in self.members

    def below(self, folder: str) -> list[str]:
        """The members under a folder, relative to it."""
        prefix = f"{folder}/" if folder else ""
        return [name.removeprefix(prefix) for name in self.members if name.startswith(prefix)]


def _plain(name: str) -> str:
    """`./a\\b.jpg` -> `a/b.jpg`. No name leads out of its archive."""
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


@lru_cache(MAX_OPEN)
def _zip_file(archive: "Zip") -> zipfile.ZipFile:
    return zipfile.ZipFile(archive.path, metadata_encoding="utf-8")


class Zip(Archive):
    """A zip file."""

    @cached_property
    def members(self) -> dict[str, zipfile.ZipInfo]:
        with self.guard():
            entries = _zip_file(self).infolist()
        if any(entry.flag_bits & 1 for entry in entries):
            raise InputError(f"{self.path} has a password; unpack it, and name the folder")
        return {_plain(entry.filename): entry for entry in entries if not entry.filename.endswith(("/", "\\"))}

    def size(self, name: str) -> int:
        return self.members[name].file_size

    def read(self, name: str) -> bytes:
        with self.lock:
            return _zip_file(self).read(self.members[name])


@lru_cache(MAX_OPEN)
def _tar_stream(archive: "Tar") -> Any:
    """gzip's own reader would start from the beginning at every step back."""
    if archive.path.lower().endswith(".tar"):
        return io.BufferedReader(io.FileIO(archive.path))
    from indexed_gzip import IndexedGzipFile

    spacing = max(1 << 17, os.path.getsize(archive.path) // MAX_SEEK_POINTS)
    return IndexedGzipFile(archive.path, spacing=spacing, buffer_size=1 << 17)


class Tar(Archive):
    """A tar file, which may be compressed with gzip."""

    @cached_property
    def members(self) -> dict[str, tuple[int, int]]:
        places: dict[str, tuple[int, int]] = {}
        with self.guard(), self.lock:
            (stream := _tar_stream(self)).seek(0)
            with tarfile.open(fileobj=stream, mode="r:") as tar:
                for entry in tar:
                    if entry.isfile():
                        places[_plain(entry.name)] = entry.offset_data, entry.size
                    elif entry.islnk() and _plain(entry.linkname) in places:
                        places[_plain(entry.name)] = places[_plain(entry.linkname)]
                stream.seek(tar.offset)
                if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile stops quietly at a bad header
                    raise tarfile.ReadError("it ends too early")
        return places

    def size(self, name: str) -> int:
        return self.members[name][1]

    def read(self, name: str) -> bytes:
        start, size = self.members[name]
        with self.lock:
            (stream := _tar_stream(self)).seek(start)
            return bytes(stream.read(size))


@lru_cache(MAX_OPEN)
def _row_group(archive: "Parquet", column: str, number: int) -> Any:
    with archive.opened() as file:
        return file.read_row_group(number, [column]).column(0)


class Parquet(Archive):
    """A Parquet file, whose members are the cells of its columns of images: `COLUMN/ROW`, and then any name."""

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """As pyarrow's `ParquetFile`."""
        from pyarrow.parquet import ParquetFile

        with self.guard(), ParquetFile(self.path) as file:
            yield file

    @cached_property
    def members(self) -> dict[str, tuple[int, int]]:
        """Not the cells, but each row's number with its row group and its place in that."""
        with self.opened() as file:
            sizes = [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
        places = ((number, row) for number, size in enumerate(sizes) for row in range(size))
        return {str(row): place for row, place in enumerate(places)}

    def has(self, name: str) -> bool:
        return "/" in name and name.split("/")[1] in self.members

    def size(self, name: str) -> int:
        return len(self.read(name))

    def read(self, name: str) -> bytes:
        column, row, *_ = name.split("/")
        number, place = self.members[row]
        with self.lock:
            cell = _row_group(self, column, number)[place].as_py()
        if not (content := cell.get("bytes") if isinstance(cell, dict) else cell):
            raise ValueError("the row holds no image")
        return bytes(content)


def ending_of(path: StrPath) -> str:
    """That of an archive, such as `tar.gz`, or nothing."""
    match = ENDING.search(name := os.path.basename(path))
    return match[1].lower() if match and match.end() == len(name) else ""


def is_archive(path: StrPath) -> bool:
    """Whether it is a file on disk with the ending of one."""
    return bool(ending_of(path)) and os.path.isfile(path)


@lru_cache(1 << 14)
def _archive(path: str, folder: str, changed: int, size: int) -> Archive:
    return {"zip": Zip, "parquet": Parquet}.get(ending_of(path), Tar)(path)


def archive(path: StrPath) -> Archive:
    """The same object for as long as the file stays as it is."""
    status = os.stat(path)
    return _archive(os.fspath(path), os.getcwd(), status.st_mtime_ns, status.st_size)


def inside(path: StrPath) -> tuple[Archive, str] | None:
    """The archive that a path is or leads into, and the rest of the path."""
    name = os.fspath(path)
    for match in ENDING.finditer(name):
        if os.path.isfile(name[: match.end()]):
            return archive(name[: match.end()]), _plain(name[match.end() :])
    return None


def on_disk(path: str) -> str:
    """The file that holds it."""
    return place[0].path if (place := inside(path)) else path


def is_file(path: StrPath) -> bool:
    """On disk, or in an archive."""
    return os.path.isfile(path) or bool((place := inside(path)) and place[0].has(place[1]))


def is_folder(path: StrPath) -> bool:
    """On disk or in an archive, which is one itself."""
    return os.path.isdir(path) or bool((place := inside(path)) and (not place[1] or place[0].below(place[1])))


def names_in(folder: StrPath) -> set[str]:
    """Those of a folder's own files and folders."""
    if place := inside(folder):
        return {name.partition("/")[0] for name in place[0].below(place[1])}
    return set(os.listdir(folder))


def require_path(path: StrPath) -> None:
    """Refuse one that names nothing."""
    if not (os.path.exists(path) or is_file(path) or is_folder(path)):
        raise InputError(f"{path} does not exist; check the path")


def _member(path: StrPath) -> tuple[Archive, str] | None:
    if (place := inside(path)) and not place[0].has(place[1]):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    return place


def size_of(path: StrPath) -> int:
    """In bytes."""
    return place[0].size(place[1]) if (place := _member(path)) else os.path.getsize(path)


def read_bytes(path: StrPath) -> bytes:
    """A file's content. As on a disk, a member that cannot be read raises OSError."""
    if (place := _member(path)) is None:
        return Path(path).read_bytes()
    source, name = place
    try:
        if not isinstance(source, Parquet) and source.size(name) > MAX_MEMBER_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_MEMBER_BYTES >> 20} MiB")
        return source.read(name)
    except DAMAGE as error:
        raise OSError(errno.EIO, cause(error), os.fspath(path)) from error


def open_file(path: StrPath) -> IO[bytes]:
    """For reading only a part of a file."""
    return io.BytesIO(read_bytes(path)) if inside(path) else open(path, "rb")
