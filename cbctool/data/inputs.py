"""From the paths that a user names to the images or features that a command works on."""

import os
from collections.abc import Sequence

import numpy as np

from cbctool.data.choosing import EVERYTHING, narrowed, of_split
from cbctool.data.images import Images, PhotoSet, Selection, Stored, require_images
from cbctool.data.opening import open_all, open_shards, shard_files
from cbctool.data.readers import shards
from cbctool.data.readers.splits import split_name
from cbctool.errors import UsageError, listing
from cbctool.option_groups.common import Reading
from cbctool.runtime.files import StrPath
from cbctool.store.collection import Collection
from cbctool.store.index import digest_of
from cbctool.store.joined import Joined
from cbctool.store.shards import shard_rows

Paths = StrPath | Sequence[StrPath]


def as_list(paths: Paths) -> list[StrPath]:
    """One path or several."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def open_each(
    paths: Paths, reading: Reading, splits: tuple[str, ...] = EVERYTHING, *, labels: bool = True
) -> list[Selection]:
    """A set for each folder, archive, list or artifact, and one for each run of single photos or of shards.

    Of a set that has splits, the first of `splits` that it has is taken, unless `reading` names one. If `labels`
    are not needed, a folder is taken even though they cannot be read.
    """
    return [
        narrowed(of_split(one, reading, splits), reading, splits) for one in open_all(as_list(paths), reading, labels)
    ]


def open_data(paths: Paths, reading: Reading, splits: tuple[str, ...] = EVERYTHING) -> Selection:
    """One set of images or features. Files of features are joined, each with the split that it would give alone."""
    sets = open_all(as_list(paths), reading, labels=True)
    if len(sets) > 1 and all(isinstance(one, Stored) and not isinstance(one, Images) for one in sets):
        return narrowed(joined([of_split(one, reading, splits) for one in sets]), reading, splits)
    if len(sets) != 1:
        raise UsageError(
            "name one folder, archive, list or artifact, only photos, only shards, or only features; "
            f"not {listing(one.label for one in sets)}"
        )
    return narrowed(of_split(sets[0], reading, splits), reading, splits)


def joined(sets: Sequence[Selection]) -> Stored:
    """Features from several files as one set."""
    parts = [(one.collection, one.rows) for one in sets if isinstance(one, Stored)]
    return Stored(Joined([(collection, rows) for collection, rows in parts if isinstance(collection, Collection)]))


def open_images(paths: Paths, reading: Reading, purpose: str, splits: tuple[str, ...] = EVERYTHING) -> Images:
    """One set of images."""
    return require_images(open_data(paths, reading, splits), purpose)


def open_own_shards(paths: Paths, reading: Reading, part: int, parts: int) -> tuple[PhotoSet, str] | None:
    """One of several parts of a set of shards, for which only its own files are opened, and a digest of the whole set.

    None if that cannot be done: there are too few files, or the options choose among all of the photos.
    """
    files, has_splits = shard_files(named := as_list(paths))
    if reading.split not in (None, "all"):
        files = [file for file in files if has_splits and shards.split_of(file) == split_name(str(reading.split))]
    if len(files) < parts or reading.classes or reading.per_class:
        return None
    data = open_shards(named, [files[i] for i in shard_rows(len(files), part, parts)], has_splits, reading, labels=True)
    if data.value_range and not data.has_given_range:
        data.value_range = open_images(paths, reading, "--shard").value_range
    return of_split(data, reading, EVERYTHING), digest_of([(file.name, os.path.getsize(file.path)) for file in files])


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` positions, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
