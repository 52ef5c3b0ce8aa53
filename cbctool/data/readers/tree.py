"""The files below a folder, or in an archive."""

import errno
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cbctool.data.decoding import SUFFIXES, header_of
from cbctool.errors import listing
from cbctool.runtime import archives
from cbctool.runtime.progress import log

CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Thumbs.db", "desktop.ini"}
TEXT = {".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".names", ".labels", ".md", ".cls"}
RAW = {".cr2", ".cr3", ".nef", ".arw", ".dng", ".orf", ".rw2", ".raf", ".pef"}
"""Cameras' raw files. Many pass for TIFFs, of which Pillow would read the thumbnail."""
OWN_PICTURE = re.compile(r".*-[0-9a-f]{8}(?:-objects|((?:-.*)?-(?:mask|regions)))?\.png")


@lru_cache(1 << 12)
def _folders_in(path: str) -> list[str]:
    return archives.ENDING.sub("", path).split("/") if path else []


class File(NamedTuple):
    """A file in a tree."""

    path: str
    name: str
    """Relative to the tree's root, with forward slashes and composed accents."""

    @property
    def folders(self) -> list[str]:
        """Those between the root and the file. An archive is one, without its ending."""
        return _folders_in(self.name.rpartition("/")[0])

    @property
    def stem(self) -> str:
        """Its own name without the ending."""
        return os.path.splitext(self.name.rpartition("/")[2])[0]

    @property
    def suffix(self) -> str:
        """The ending, in lower case."""
        return os.path.splitext(self.name)[1].lower()


def composed(name: str) -> str:
    """One spelling for names that file systems store in two."""
    return unicodedata.normalize("NFC", name)


def _is_loop(entry: os.DirEntry[str]) -> bool:
    try:
        entry.is_dir()
    except OSError as error:
        return error.errno == errno.ELOOP
    return False


def is_clutter(name: str) -> bool:
    """Whether a file or one of its folders is hidden, or is the system's."""
    return any(part.startswith(".") or part in CLUTTER for part in name.split("/"))


def walk(folder: Path | str, above: tuple[str, ...] = ()) -> Iterator[File]:
    """Each file below a folder that is not hidden, in order of name, following links but not loops."""
    if not above and (place := archives.inside(folder)):
        names = sorted(place[0].below(place[1]), key=lambda name: composed(name).split("/"))
        yield from (File(f"{folder}/{name}", composed(name)) for name in names if not is_clutter(name))
        return
    if (real := os.path.realpath(folder)) in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: composed(entry.name)):
        if is_clutter(entry.name):
            continue
        if _is_loop(entry):
            log.warning(f"passing over {entry.path}, a link to itself")
        elif entry.is_dir():
            for path, name in walk(entry.path, (*above, real)):
                yield File(path, f"{composed(entry.name)}/{name}")
        else:
            yield File(entry.path, composed(entry.name))


def is_photo(file: File) -> bool:
    """By its ending or, where that says nothing, by its content."""
    if file.suffix in SUFFIXES:
        return True
    return file.suffix not in TEXT | RAW and not archives.ending_of(file.name) and header_of(file.path) is not None


def _is_own_picture(file: File) -> bool:
    """Whether `explain` or `locate` drew it."""
    match = OWN_PICTURE.fullmatch(file.name)
    return bool(match and (match[1] or "Matplotlib" in (header_of(file.path) or {}).get("Software", "")))


class Tree:
    """The photos and the other files below a folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.photos: list[File] = []
        self.others: list[File] = []
        self.drawn = Counter[Path]()
        """The folders that hold cbctool's own pictures, and how many."""
        self._add(walk(root))

    def _add(self, files: Iterator[File]) -> None:
        drawn = Counter[Path]()
        for file in files:
            if _is_own_picture(file):
                drawn[Path(file.path).parent] += 1
            else:
                (self.photos if is_photo(file) else self.others).append(file)
        for folder, count in drawn.items():
            log.info(f"passing over {count} of cbctool's own pictures in {folder}")
        self.drawn += drawn

    def enter(self, files: list[File]) -> None:
        """Take these archives for folders, in place of the few photos beside them."""
        if self.photos:
            log.warning(f"{self.root}: passing over {listing((file.name for file in self.photos), 3)}, beside archives")
        self.photos = []
        self.others = [file for file in self.others if file not in files]
        self._add(File(path, f"{file.name}/{name}") for file in files for path, name in walk(file.path))

    def with_suffix(self, *suffixes: str) -> list[File]:
        """The other files that have one of these endings."""
        return [file for file in self.others if file.suffix in suffixes]

    def report_others(self) -> None:
        """Say what is neither a photo nor text."""
        if others := [file.name for file in self.others if file.suffix not in TEXT]:
            log.warning(f"{self.root}: passing over {listing(others, 3)}, which cbctool does not read as photos")
