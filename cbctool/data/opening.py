"""What each named path is, as a set of photos or as an artifact."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from cbctool.data.images import PhotoSet, Selection, Stored, StoredImages
from cbctool.data.photo import Photo
from cbctool.data.readers import read_layout, shards
from cbctool.data.readers.doubts import UnclearLabels
from cbctool.data.readers.masks import with_masks
from cbctool.data.readers.tree import File, is_photo
from cbctool.errors import InputError, UsageError, listing
from cbctool.option_groups.common import Reading
from cbctool.runtime.archives import is_archive, is_file, require_path
from cbctool.runtime.files import StrPath
from cbctool.runtime.progress import log
from cbctool.store.collection import Collection
from cbctool.store.container import is_hdf5
from cbctool.text import case_twins

OF_PHOTOS = ("column", "folders", "box_pixels", "value_range")


def _kind(path: StrPath) -> str:
    """Neighbours that are photos, or shards, make one set."""
    if shards.is_shard(os.fspath(path)):
        return "shard"
    return "photo" if is_file(path) and is_photo(File(os.fspath(path), str(path))) else ""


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


def shard_files(paths: Sequence[StrPath]) -> tuple[list[File], bool]:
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


def open_shards(
    paths: Sequence[StrPath], files: list[File], has_splits: bool, reading: Reading, labels: bool
) -> PhotoSet:
    reading.refuse("folders", needs="to a folder or an archive of folders; shards are tables, which take --column")
    label = listing(paths, 2)
    data = _labelled(label, lambda: shards.read(label, files, reading.named_columns(), has_splits), reading, labels)
    data.name = data.name if len(paths) == 1 else "shards"
    return data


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
    files, has_splits = shard_files(paths)
    if files:
        return open_shards(paths, files, has_splits, reading, labels)
    return _labelled(str(path), lambda: read_layout(Path(path), reading), reading, labels)


def open_all(paths: Sequence[StrPath], reading: Reading, labels: bool) -> list[Selection]:
    """The whole of each set. An option on how photos are read is refused where it has no effect on any of them."""
    runs = [(kind, list(run)) for kind, run in groupby(paths, _kind)]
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
