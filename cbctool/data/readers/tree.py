"""The files below a folder, and which photo an annotation means by a name."""

import errno
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import product, takewhile
from pathlib import Path
from typing import NamedTuple

from cbctool.data.decoding import SUFFIXES, header_of
from cbctool.data.readers.splits import split_in
from cbctool.errors import InputError, listing
from cbctool.runtime.progress import log

CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Thumbs.db", "desktop.ini"}
TEXT = {".txt", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".names", ".labels", ".md"}
RAW = {".cr2", ".cr3", ".nef", ".arw", ".dng", ".orf", ".rw2", ".raf", ".pef"}
"""Cameras' raw files. Many pass for TIFFs, of which Pillow would read the thumbnail."""
OWN_PICTURE = re.compile(r".*-[0-9a-f]{8}(?:-objects|((?:-.*)?-(?:mask|regions)))?\.png")


class File(NamedTuple):
    """A file in a tree."""

    path: str
    name: str
    """Relative to the tree's root, with forward slashes and composed accents."""

    @property
    def folders(self) -> list[str]:
        """Those between the root and the file."""
        return self.name.split("/")[:-1]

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


def walk(folder: Path | str, above: tuple[str, ...] = ()) -> Iterator[File]:
    """Each file below a folder that is not hidden, in order of name, following links but not loops."""
    if (real := os.path.realpath(folder)) in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: composed(entry.name)):
        if entry.name.startswith(".") or entry.name in CLUTTER:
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
    return file.suffix in SUFFIXES or (file.suffix not in TEXT | RAW and header_of(file.path) is not None)


def _is_own_picture(file: File) -> bool:
    """Whether `explain` or `locate` drew it."""
    match = OWN_PICTURE.fullmatch(file.name)
    return bool(match and (match[1] or "Matplotlib" in (header_of(file.path) or {}).get("Software", "")))


def in_common(first: list[str], second: list[str]) -> int:
    """How many of their first items are the same."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second)))


class Tree:
    """The photos and the other files below a folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.photos: list[File] = []
        self.others: list[File] = []
        self.drawn = Counter[Path]()
        """The folders that hold cbctool's own pictures, and how many."""
        for file in walk(root):
            if _is_own_picture(file):
                self.drawn[Path(file.path).parent] += 1
            else:
                (self.photos if is_photo(file) else self.others).append(file)
        for folder, count in self.drawn.items():
            log.info(f"passing over {count} of cbctool's own pictures in {folder}")

    def with_suffix(self, *suffixes: str) -> list[File]:
        """The other files that have one of these endings."""
        return [file for file in self.others if file.suffix in suffixes]

    def report_others(self) -> None:
        """Say what is neither a photo nor text."""
        if others := [file.name for file in self.others if file.suffix not in TEXT]:
            log.warning(f"{self.root}: passing over {listing(others, 3)}, in no format of photos that cbctool reads")

    @cached_property
    def _by_name(self) -> dict[str, dict[str, list[File]]]:
        """Photos by the folder that holds them, and under the empty name all; then by name, with its ending or not."""
        named: dict[str, dict[str, list[File]]] = defaultdict(lambda: defaultdict(list))
        for photo in self.photos:
            for folder, key in product({"", *photo.folders[-1:]}, {photo.name.rpartition("/")[2], photo.stem}):
                named[folder][key].append(photo)
        return named

    def beside_a_photo(self, file: File) -> bool:
        """Whether a file has the stem of a photo, as one photo's annotation does."""
        return file.stem in self._by_name[""]

    def find(self, reference: str, source: File) -> File | None:
        """The photo that an annotation names, with or without its folders and ending, if it is in the tree.

        Of several, it is the one whose path ends most like the name, and then the one whose folders have most in
        common with the annotation's own path.
        """
        *folders, own = composed(reference).replace("\\", "/").split("/")
        found = self._by_name[folders[-1] if folders and folders[-1] in self._by_name else ""].get(own, [])
        if len(found) < 2:
            return next(iter(found), None)
        near = {*source.folders, source.stem, *source.stem.split("_"), split_in(source.stem)}

        def closeness(photo: File) -> tuple[int, int, int, bool]:
            ending, start = in_common(photo.folders[::-1], folders[::-1]), in_common(photo.folders, source.folders)
            return ending, start, len(near.intersection(photo.folders)), photo.folders == source.folders

        best, second, *_ = sorted(found, key=closeness, reverse=True)
        if closeness(best) == closeness(second):
            raise InputError(
                f"{source.path} names '{reference}', which could be {best.name} or {second.name}; "
                "give its path with the folders and the ending"
            )
        return best
