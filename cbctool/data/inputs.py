"""From the paths that a user names to the images or features that a command works on."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from cbctool.data.images import Images, PhotoSet, Selection, Stored, StoredImages, require_images
from cbctool.data.photo import SUFFIXES, Photo
from cbctool.data.readers import read_layout
from cbctool.data.readers.folders import split_name, with_masks
from cbctool.errors import InputError, UsageError, listing, suggestion
from cbctool.option_groups.common import Reading
from cbctool.runtime.files import StrPath
from cbctool.runtime.progress import log
from cbctool.store.collection import Collection
from cbctool.store.container import is_hdf5

Paths = StrPath | Sequence[StrPath]
FITTING = ("train",)
TESTING = ("test", "val")
EVERYTHING: tuple[str, ...] = ()


def as_list(paths: Paths) -> list[StrPath]:
    """One path or several."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _is_photo(path: StrPath) -> bool:
    return Path(path).suffix.lower() in SUFFIXES and os.path.isfile(path)


def open_each(paths: Paths, reading: Reading, splits: tuple[str, ...] = EVERYTHING) -> list[Selection]:
    """A set for each folder, list or artifact, and one for each run of single photos.

    Of a set that has splits, the first of `splits` that it has is taken, unless `reading` names one.
    """
    sets: list[Selection] = []
    for single, run in groupby(as_list(paths), _is_photo):
        named = list(run)
        sets += [_single_photos(named, reading)] if single else [_open(path, reading) for path in named]
    return [_choose(data, reading, splits) for data in sets]


def open_data(paths: Paths, reading: Reading, splits: tuple[str, ...] = EVERYTHING) -> Selection:
    """One set of images or features."""
    sets = open_each(paths, reading, splits)
    if len(sets) != 1:
        raise UsageError(f"name one folder, list or artifact, or only photos; not {listing(s.label for s in sets)}")
    return sets[0]


def open_images(paths: Paths, reading: Reading, purpose: str, splits: tuple[str, ...] = EVERYTHING) -> Images:
    """One set of images."""
    return require_images(open_data(paths, reading, splits), purpose)


def _photo_set(label: str, photos: list[Photo], reading: Reading) -> PhotoSet:
    if not photos:
        raise InputError(f"{label} holds no photos; name a folder of JPEG or PNG files, with a subfolder a class")
    if not reading.crop:
        photos = [replace(photo, crop=False) for photo in photos]
    return PhotoSet(label, with_masks(photos, reading.masks) if reading.masks else photos, reading.skip_bad)


def _single_photos(paths: list[StrPath], reading: Reading) -> PhotoSet:
    folders = [os.path.dirname(path) for path in paths]
    root = os.path.commonpath(map(os.path.abspath, folders) if len(set(map(os.path.isabs, folders))) > 1 else folders)
    photos = [Photo(os.fspath(path), Path(os.path.relpath(path, root or ".")).as_posix()) for path in paths]
    data = _photo_set(listing(paths, 2), photos, reading)
    data.root, data.name = root, "photos"
    return data


def _open(path: StrPath, reading: Reading) -> Selection:
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist; check the path")
    if is_hdf5(path) or (os.path.isfile(path) and os.path.getsize(path) == 0):
        collection = Collection(path)
        if reading.masks:
            raise UsageError(f"--masks goes with photos, but {path} is an artifact; pass it when making that")
        if not reading.crop and any(entry["options"].get("crop") for entry in collection.made_by[:1]):
            raise UsageError(f"--no-crop goes with photos, but {path} is an artifact; pass it when making that")
        return Stored(collection) if collection.spec else StoredImages(collection)
    photos = read_layout(Path(path))
    data = _photo_set(str(path), photos, reading)
    if photos[0].path.endswith(name := data.index.names[0]):
        data.root = photos[0].path.removesuffix(name)
    return data


def _choose(data: Selection, reading: Reading, preferred: tuple[str, ...]) -> Selection:
    splits = sorted(set(data.index.splits) - {""})
    split = reading.split and split_name(reading.split)
    if split is None and splits and preferred:
        split = next((name for name in preferred if name in splits), None)
        if split is None:
            raise InputError(
                f"{data.label} has no {' or '.join(preferred)} split, only {listing(splits)}; choose one with --split"
            )
    if split not in (None, "all") and splits:
        if split not in splits:
            raise InputError(f"{data.label} has no split '{split}'; {suggestion(str(split), [*splits, 'all'])}")
        data = data.select(data.index.splits == split)
        others = "".join(f", not {name}" for name in splits[:8] if name != split)
        log.info(f"{data.label}: taking the {split} split ({len(data)} images){others}")
    elif split not in (None, "all"):
        raise InputError(f"{data.label} has no splits; leave out --split, or make some with `cbctool split`")
    if reading.classes:
        data = data.select(data.index.rows_of_classes(reading.classes))
        data.index = data.index.relabelled(data.index.present())
    if len(data) == 0:
        raise InputError(f"{data.label} has no images to take; check --split and --classes")
    return data


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` positions, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
