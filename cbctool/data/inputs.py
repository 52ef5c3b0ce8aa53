"""From the paths that a user names to the images or features that a command works on."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import numpy as np

from cbctool.data.images import Images, PhotoSet, Selection, Stored, StoredImages, require_images
from cbctool.data.photo import Photo
from cbctool.data.readers import read_layout, shards
from cbctool.data.readers.doubts import UnclearLabels
from cbctool.data.readers.masks import with_masks
from cbctool.data.readers.splits import split_name
from cbctool.data.readers.tree import File, is_photo
from cbctool.errors import InputError, UsageError, listing, suggestion
from cbctool.folds import rows_by_label
from cbctool.option_groups.common import Reading
from cbctool.runtime.archives import is_archive, is_file, require_path
from cbctool.runtime.files import StrPath
from cbctool.runtime.progress import log
from cbctool.store.collection import Collection
from cbctool.store.container import is_hdf5
from cbctool.store.index import UNLABELLED, Index, digest_of
from cbctool.store.joined import Joined
from cbctool.store.shards import shard_rows
from cbctool.text import case_twins

Paths = StrPath | Sequence[StrPath]
Set = TypeVar("Set", bound=Selection)
FITTING = ("train",)
TESTING = ("test", "val")
MAX_CLASSES_SHOWN = 50
EVERYTHING: tuple[str, ...] = ()
OF_PHOTOS = ("column", "folders", "box_pixels", "value_range")


def as_list(paths: Paths) -> list[StrPath]:
    """One path or several."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _kind(path: StrPath) -> str:
    """Neighbours that are photos, or shards, make one set."""
    if shards.is_shard(os.fspath(path)):
        return "shard"
    return "photo" if is_file(path) and is_photo(File(os.fspath(path), str(path))) else ""


def open_each(
    paths: Paths, reading: Reading, splits: tuple[str, ...] = EVERYTHING, *, labels: bool = True
) -> list[Selection]:
    """A set for each folder, archive, list or artifact, and one for each run of single photos or of shards.

    Of a set that has splits, the first of `splits` that it has is taken, unless `reading` names one. If `labels`
    are not needed, a folder is taken even though they cannot be read.
    """
    return [_narrowed(_of_split(one, reading, splits), reading, splits) for one in _open_all(paths, reading, labels)]


def _open_all(paths: Paths, reading: Reading, labels: bool) -> list[Selection]:
    """An option that says how photos are read is refused where it can have no effect on any of the sets."""
    runs = [(kind, list(run)) for kind, run in groupby(as_list(paths), _kind)]
    named = [path for kind, run in runs for path in (run[:1] if kind else run)]
    if named and all(map(is_hdf5, named)):
        reading.refuse(*OF_PHOTOS, needs=f"to photos, but {named[0]} is an artifact; pass it when making that")
    if sum(not is_hdf5(path) for path in named) > 1:
        reading = replace(reading, typed=frozenset())
    sets: list[Selection] = []
    for kind, run in runs:
        if kind == "photo":
            sets.append(_single_photos(run, reading))
        else:
            sets += [_open(one, reading, labels) for one in ([run] if kind else [[path] for path in run])]
    return sets


def open_data(paths: Paths, reading: Reading, splits: tuple[str, ...] = EVERYTHING) -> Selection:
    """One set of images or features. Files of features are joined, each with the split that it would give alone."""
    sets = _open_all(paths, reading, labels=True)
    if len(sets) > 1 and all(isinstance(one, Stored) and not isinstance(one, Images) for one in sets):
        return _narrowed(joined([_of_split(one, reading, splits) for one in sets]), reading, splits)
    if len(sets) != 1:
        raise UsageError(
            "name one folder, archive, list or artifact, only photos, only shards, or only features; "
            f"not {listing(one.label for one in sets)}"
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
    if not photos and is_archive(label):
        raise InputError(f"{label} holds no photos; if they are in archives within it, unpack the outer one")
    if not photos and os.path.isfile(label):
        raise InputError(f"{label} lists no photos; give it a row a photo")
    if not photos:
        raise InputError(f"{label} holds no photos; name a folder of JPEG or PNG files, with a subfolder a class")
    if empty := [photo.name for photo in photos if photo.empty]:
        log.info(f"{label}: no object is annotated in {listing(empty, 3)}, which only `locate` and its score take")
    if twins := case_twins({photo.label for photo in photos if photo.label}):
        raise InputError(f"{label} has the classes {listing(twins)}, which differ only in case; merge or rename them")
    photos = _cropped_alike(label, photos) if reading.crop else [replace(photo, crop=False) for photo in photos]
    data = PhotoSet(label, with_masks(photos, reading.masks) if reading.masks else photos, reading.skip_bad)
    data.measure_range(reading.black_and_white())
    if len(data) and data.items[0].path.endswith(name := data.index.names[0]):
        data.root = data.items[0].path.removesuffix(name)
    return data


def _below_one_root(paths: Sequence[StrPath]) -> tuple[str, list[File]]:
    folders = [os.path.dirname(path) for path in paths]
    root = os.path.commonpath(map(os.path.abspath, folders) if len(set(map(os.path.isabs, folders))) > 1 else folders)
    return root, [File(os.fspath(path), Path(os.path.relpath(path, root or ".")).as_posix()) for path in paths]


def _single_photos(paths: list[StrPath], reading: Reading) -> PhotoSet:
    reading.refuse("column", "folders", needs="to a folder, an archive or a table, not to single photos")
    root, files = _below_one_root(paths)
    data = _photo_set(listing(paths, 2), [Photo(*file) for file in files], reading)
    data.root, data.name = root, "photos"
    return data


def _shard_files(paths: Sequence[StrPath]) -> tuple[list[File], bool]:
    """The shards that were named or that one folder holds, and whether their names are to say their splits."""
    if not all(_kind(path) == "shard" for path in paths):
        return shards.shards_in(Path(paths[0])) if len(paths) == 1 else [], True
    files = _below_one_root(paths)[1]
    return files, len({*map(shards.split_of, files)}) > 1


def _labelled(label: str, read: Callable[[], list[Photo]], reading: Reading, labels: bool) -> PhotoSet:
    try:
        photos = read()
    except UnclearLabels as error:
        if labels:
            raise
        photos = error.photos
    return _photo_set(label, photos, reading)


def _of_shards(
    paths: Sequence[StrPath], files: list[File], has_splits: bool, reading: Reading, labels: bool
) -> PhotoSet:
    reading.refuse("folders", needs="to a folder or an archive of folders; shards are tables, which take --column")
    label = listing(paths, 2)
    data = _labelled(label, lambda: shards.read(label, files, reading.named_columns(), has_splits), reading, labels)
    data.name = data.name if len(paths) == 1 else "shards"
    return data


def open_own_shards(paths: Paths, reading: Reading, part: int, parts: int) -> tuple[PhotoSet, str] | None:
    """One of several parts of a set of shards, for which only its own files are opened, and a digest of the whole set.

    None if that cannot be done: there are too few files, or the options choose among all of the photos.
    """
    files, has_splits = _shard_files(named := as_list(paths))
    if reading.split not in (None, "all"):
        files = [file for file in files if has_splits and shards.split_of(file) == split_name(str(reading.split))]
    if len(files) < parts or reading.classes or reading.per_class:
        return None
    data = _of_shards(named, [files[i] for i in shard_rows(len(files), part, parts)], has_splits, reading, labels=True)
    if data.value_range and not data.has_given_range:
        data.value_range = open_images(paths, reading, "--shard").value_range
    return _of_split(data, reading, EVERYTHING), digest_of([(file.name, os.path.getsize(file.path)) for file in files])


def _open(paths: Sequence[StrPath], reading: Reading, labels: bool) -> Selection:
    """One path, or several shards."""
    require_path(path := paths[0])
    if is_hdf5(path) or (os.path.isfile(path) and os.path.getsize(path) == 0):
        collection = Collection(path)
        if reading.masks:
            raise UsageError(f"--masks goes with photos, but {path} is an artifact; pass it when making that")
        if not reading.crop and any(entry["options"].get("crop") for entry in collection.made_by[:1]):
            raise UsageError(f"--no-crop goes with photos, but {path} is an artifact; pass it when making that")
        return Stored(collection) if collection.spec else StoredImages(collection)
    files, has_splits = _shard_files(paths)
    if files:
        return _of_shards(paths, files, has_splits, reading, labels)
    return _labelled(str(path), lambda: read_layout(Path(path), reading), reading, labels)


def _of_split(data: Set, reading: Reading, preferred: tuple[str, ...]) -> Set:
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
