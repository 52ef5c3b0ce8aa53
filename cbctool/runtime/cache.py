"""What is slow to make and can always be made again, kept in the user's cache folder."""

import os
import shutil
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from platformdirs import user_cache_path

from cbctool.errors import InputError
from cbctool.runtime.files import replacing

MAX_BYTES = 2 << 30
MAX_FILE_BYTES = 8 << 30
SUFFIX = ".cached"
Opened = TypeVar("Opened")


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _evict(folder: Path, most: int) -> None:
    """Remove what was used longest ago, but never the newest."""
    entries = sorted(
        ((path.stat(), path) for path in folder.glob(f"*{SUFFIX}")), key=lambda entry: entry[0].st_mtime_ns
    )
    total = sum(status.st_size for status, _ in entries)
    for status, path in entries[:-1]:
        if total > most:
            path.unlink()
            total -= status.st_size


def _path(key: str) -> Path:
    return user_cache_path("cbctool", appauthor=False) / f"{key}{SUFFIX}"


def kept(key: str) -> bytes | None:
    """What was kept under this key. None if it is missing or damaged."""
    with suppress(OSError), _path(key).open("rb") as file:
        checksum, content = file.read(4), file.read()
        if checksum == _checksum(content):
            with suppress(OSError):
                os.utime(_path(key))
            return content
    return None


def keep(key: str, content: bytes) -> None:
    """Keep something, if the folder can be written."""
    path = _path(key)
    with suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(_checksum(content) + content)
        _evict(path.parent, MAX_BYTES)


def kept_file(key: str, write: Callable[[Path], None], read: Callable[[Path], Opened], spare: Path) -> Opened:
    """A large file, which is written first if it is missing or damaged. Other processes wait for the one that writes.

    It is written in the `spare` folder, and stays there if the cache cannot take it.
    """
    path, new = _path(f"views/{key}"), spare / key
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
        with suppress(OSError, InputError):
            os.utime(path)
            return read(path)
        write(new)
        with suppress(OSError, InputError):
            with replacing(path) as partial:
                shutil.copyfile(new, partial)
            _evict(path.parent, MAX_FILE_BYTES)
        return read(new)
