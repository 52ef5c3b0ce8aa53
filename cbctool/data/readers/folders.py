"""Plain folders: `[SPLIT/][CONDITION/][CLASS/]PHOTO`, with photos at any depth below their class."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from cbctool.data.conditions import CLEAN, is_condition
from cbctool.data.photo import SUFFIXES, Photo
from cbctool.errors import InputError, listing
from cbctool.runtime.progress import log

CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
SPLITS = {"training": "train", "testing": "test", "valid": "val", "validation": "val"}


def split_name(name: str) -> str:
    """The usual name of a split."""
    return SPLITS.get(name.lower(), name.lower())


def composed(name: str) -> str:
    """One spelling for names that file systems store in two."""
    return unicodedata.normalize("NFC", name)


def walk(folder: Path | str, above: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """The path and relative name of each photo below a folder, in order of name, following links but not loops."""
    if (real := os.path.realpath(folder)) in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: composed(entry.name)):
        if entry.name.startswith(".") or entry.name in CLUTTER:
            continue
        if entry.is_dir():
            for path, name in walk(entry.path, (*above, real)):
                yield path, f"{composed(entry.name)}/{name}"
        elif os.path.splitext(entry.name)[1].lower() in SUFFIXES:
            yield entry.path, composed(entry.name)


def _tops(names: list[str]) -> set[str]:
    return {name.split("/")[0] for name in names if "/" in name}


def _has_splits(names: list[str]) -> bool:
    """A class can be called `train` too, so it takes two such names, or `train` alone and holding folders."""
    tops = {split_name(top) for top in _tops(names)}
    return len(tops & {"train", "test", "val"}) > 1 or (tops == {"train"} and all(n.count("/") > 1 for n in names))


def read(root: Path) -> list[Photo]:
    """Every photo below `root`."""
    found = list(walk(root))
    names = [name for _, name in found]
    splits = _has_splits(names)
    tops = _tops([name.partition("/")[2] for name in names] if splits else names) - {"masks"}
    grid = any(map(is_condition, tops)) and (all(map(is_condition, tops)) or (root / "masks").is_dir())
    photos = []
    for path, name in found:
        folders = name.split("/")[:-1]
        split = split_name(folders.pop(0)) if splits and folders else ""
        condition = folders.pop(0) if grid and folders else ""
        if condition != "masks":
            photos.append(Photo(path, name, folders[0] if folders else None, split, condition))
    loose = [photo.name for photo in photos if "/" not in photo.name]
    if loose and (splits or grid):
        log.warning(f"{root}: passing over {listing(loose, 3)}, outside every {'split' if splits else 'condition'}")
        photos = [photo for photo in photos if "/" in photo.name]
    return with_masks(photos, root / "masks", optional=True) if grid and (root / "masks").is_dir() else photos


def _stem(name: str) -> str:
    return str(PurePosixPath(name).with_suffix(""))


def with_masks(photos: list[Photo], root: Path, optional: bool = False) -> list[Photo]:
    """Give each photo the mask of the same stem below `root`. L0, or if `optional` a whole condition, may lack them."""
    masks = {_stem(name): path for path, name in walk(root)}
    photos = [replace(photo, mask=masks.get(_stem(photo.name))) for photo in photos]
    masked = {photo.condition for photo in photos if photo.mask or not optional} - {CLEAN}
    if missing := [photo.name for photo in photos if not photo.mask and photo.condition in masked]:
        raise InputError(f"{root} has no mask for {listing(missing, 3)}; it must mirror the photos' tree by stem")
    return photos
