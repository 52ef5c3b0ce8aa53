"""From the paths that a user names to the images or features that a command works on."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from cbctool.data.images import Images, PhotoSet, Selection, Stored, StoredImages, require_images
from cbctool.data.photo import Photo
from cbctool.data.readers import read_layout
from cbctool.data.readers.annotated import UnclearLabels
from cbctool.data.readers.folders import with_masks
from cbctool.data.readers.splits import split_name
from cbctool.data.readers.tree import File, is_photo
from cbctool.errors import InputError, UsageError, listing, suggestion
from cbctool.folds import rows_by_label
from cbctool.option_groups.common import Reading
from cbctool.runtime.files import StrPath
from cbctool.runtime.progress import log
from cbctool.store.collection import Collection
from cbctool.store.container import is_hdf5
from cbctool.store.index import UNLABELLED, Index, digest_of
from cbctool.store.joined import Joined
from cbctool.text import case_twins

Paths = StrPath | Sequence[StrPath]
FITTING = ("train",)
TESTING = ("test", "val")
MAX_CLASSES_SHOWN = 50
EVERYTHING: tuple[str, ...] = ()


def as_list(paths: Paths) -> list[StrPath]:
    """One path or several."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _is_photo(path: StrPath) -> bool:
    return os.path.isfile(path) and is_photo(File(os.fspath(path), str(path)))


def open_each(
    paths: Paths, reading: Reading, splits: tuple[str, ...] = EVERYTHING, *, labels: bool = True
) -> list[Selection]:
    """A set for each folder, list or artifact, and one for each run of single photos.

    Of a set that has splits, the first of `splits` that it has is taken, unless `reading` names one. If `labels`
    are not needed, a folder is taken even though they cannot be read.
    """
    return [_narrowed(_of_split(one, reading, splits), reading, splits) for one in _open_all(paths, reading, labels)]


def _open_all(paths: Paths, reading: Reading, labels: bool) -> list[Selection]:
    sets: list[Selection] = []
    for single, run in groupby(as_list(paths), _is_photo):
        named = list(run)
        sets += [_single_photos(named, reading)] if single else [_open(path, reading, labels) for path in named]
    return sets


def open_data(paths: Paths, reading: Reading, splits: tuple[str, ...] = EVERYTHING) -> Selection:
    """One set of images or features. Files of features are joined, each with the split that it would give alone."""
    sets = _open_all(paths, reading, labels=True)
    if len(sets) > 1 and all(isinstance(one, Stored) and not isinstance(one, Images) for one in sets):
        return _narrowed(joined([_of_split(one, reading, splits) for one in sets]), reading, splits)
    if len(sets) != 1:
        raise UsageError(
            f"name one folder, list or artifact, only photos, or only features; not {listing(s.label for s in sets)}"
        )
    return _narrowed(_of_split(sets[0], reading, splits), reading, splits)


def joined(sets: Sequence[Selection]) -> Stored:
    """Features from several files as one set."""
    parts = [(one.collection, one.rows) for one in sets if isinstance(one, Stored)]
    return Stored(Joined([(collection, rows) for collection, rows in parts if isinstance(collection, Collection)]))


def open_images(paths: Paths, reading: Reading, purpose: str, splits: tuple[str, ...] = EVERYTHING) -> Images:
    """One set of images."""
    return require_images(open_data(paths, reading, splits), purpose)


def _cropped_alike(label: str, photos: list[Photo]) -> list[Photo]:
    """In a split where most labelled photos have no box, none is cropped: the boxes only say where the object is."""
    labelled = Counter(photo.split for photo in photos if photo.label)
    boxed = Counter(photo.split for photo in photos if photo.box)
    if few := {split for split in boxed if 2 * boxed[split] < labelled[split]}:
        log.info(f"{label}: most photos have no box, so the {sum(boxed[split] for split in few)} with one stay whole")
    return [replace(photo, crop=False) if photo.split in few else photo for photo in photos]


def _photo_set(label: str, photos: list[Photo], reading: Reading) -> PhotoSet:
    if not photos and os.path.isfile(label):
        raise InputError(f"{label} lists no photos")
    if not photos:
        raise InputError(f"{label} holds no photos; name a folder of JPEG or PNG files, with a subfolder a class")
    if empty := [photo.name for photo in photos if photo.empty]:
        log.info(f"{label}: no object is annotated in {listing(empty, 3)}, which only `locate` and its score take")
    if twins := case_twins({photo.label for photo in photos if photo.label}):
        raise InputError(f"{label} has the classes {listing(twins)}, which differ only in case; merge or rename them")
    photos = _cropped_alike(label, photos) if reading.crop else [replace(photo, crop=False) for photo in photos]
    return PhotoSet(label, with_masks(photos, reading.masks) if reading.masks else photos, reading.skip_bad)


def _single_photos(paths: list[StrPath], reading: Reading) -> PhotoSet:
    folders = [os.path.dirname(path) for path in paths]
    root = os.path.commonpath(map(os.path.abspath, folders) if len(set(map(os.path.isabs, folders))) > 1 else folders)
    photos = [Photo(os.fspath(path), Path(os.path.relpath(path, root or ".")).as_posix()) for path in paths]
    data = _photo_set(listing(paths, 2), photos, reading)
    data.root, data.name = root, "photos"
    return data


def _open(path: StrPath, reading: Reading, labels: bool) -> Selection:
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist; check the path")
    if is_hdf5(path) or (os.path.isfile(path) and os.path.getsize(path) == 0):
        collection = Collection(path)
        if reading.masks:
            raise UsageError(f"--masks goes with photos, but {path} is an artifact; pass it when making that")
        if not reading.crop and any(entry["options"].get("crop") for entry in collection.made_by[:1]):
            raise UsageError(f"--no-crop goes with photos, but {path} is an artifact; pass it when making that")
        return Stored(collection) if collection.spec else StoredImages(collection)
    try:
        photos = read_layout(Path(path))
    except UnclearLabels as error:
        if labels:
            raise
        photos = error.photos
    data = _photo_set(str(path), photos, reading)
    if len(data) and data.items[0].path.endswith(name := data.index.names[0]):
        data.root = data.items[0].path.removesuffix(name)
    return data


def _of_split(data: Selection, reading: Reading, preferred: tuple[str, ...]) -> Selection:
    if isinstance(data, Stored) and (shard := data.collection.meta.get("shard")) and shard["count"] > 1:
        part = f"{data.label} is only shard {shard['number']} of {shard['count']}"
        if preferred:
            raise InputError(f"{part}; join them all with `cbctool merge`")
        log.warning(part)
    counts = Counter(filter(None, data.index.splits))
    splits, split = sorted(counts), reading.split and split_name(reading.split)
    if split is None and splits and preferred:
        labelled = set(data.index.splits[data.index.labels != UNLABELLED])
        split = next((name for among in (labelled, splits) for name in preferred if name in among), None)
        if split is None:
            raise InputError(
                f"{data.label} has no {' or '.join(preferred)} split, only {listing(splits)}; choose one with --split"
            )
    if split not in (None, "all") and splits:
        if split not in splits:
            raise InputError(f"{data.label} has no split '{split}'; {suggestion(str(split), [*splits, 'all'])}")
        data = data.select(data.index.splits == split)
        others = "".join(f", not {name} ({counts[name]})" for name in splits[:8] if name != split)
        log.info(f"{data.label}: taking the {split} split ({len(data)} images){others}")
    elif split not in (None, "all"):
        raise InputError(f"{data.label} has no splits; leave out --split, or make some with `cbctool split`")
    return data


def _sample_of_each_class(index: Index, most: int) -> np.ndarray:
    """A mask of the same photos every time, whichever others there are, and under all of their conditions."""
    names = index.clean_names()
    drawn = np.array([digest_of(name) for name in names])
    _, group = np.unique([f"{split}/{label}" for split, label in zip(index.splits, index.labels)], return_inverse=True)
    chosen = np.zeros(len(index), bool)
    for rows in rows_by_label(group, len(set(group))):
        chosen[rows] = np.isin(drawn[rows], np.unique(drawn[rows])[:most])
    return chosen


def _narrowed(data: Selection, reading: Reading, preferred: tuple[str, ...]) -> Selection:
    if reading.classes:
        data = data.select(data.index.rows_of_classes(reading.classes))
        data.index = data.index.relabelled(data.index.present())
    if reading.per_class and len(data):
        data = data.select(_sample_of_each_class(data.index, reading.per_class))
    if len(data) == 0:
        raise InputError(f"{data.label} has no images to take; check --split and --classes")
    if preferred == FITTING and (classes := data.index.class_counts()):
        described = listing((f"{name} ({count})" for name, count in classes.items()), MAX_CLASSES_SHOWN)
        log.info(f"{data.label} has {len(classes)} classes: {described}")
    return data


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` positions, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
