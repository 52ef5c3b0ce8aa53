"""What is slow to make and can always be made again, kept in the user's cache folder."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from cbctool.errors import InputError
from cbctool.runtime.files import replacing

MAX_BYTES = 2 << 30
SUFFIX = ".cached"


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _evict(folder: Path) -> None:
    """Remove what was used longest ago, but never the newest."""
    entries = sorted(
        ((path.stat(), path) for path in folder.glob(f"*{SUFFIX}")), key=lambda entry: entry[0].st_mtime_ns
    )
    total = sum(status.st_size for status, _ in entries)
    for status, path in entries[:-1]:
        if total > MAX_BYTES:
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
        _evict(path.parent)
