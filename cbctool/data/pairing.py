"""Images that are named together with their stored features, so that those need not be extracted again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cbctool.data.choosing import FITTING
from cbctool.data.images import Images, Selection, Stored, require_images
from cbctool.data.inputs import Paths, as_list, open_data
from cbctool.errors import InputError, listing
from cbctool.option_groups.common import Reading
from cbctool.store.container import Artifact, is_hdf5
from cbctool.store.index import Index


def _rows(images: Images, features: Stored) -> np.ndarray:
    """Each image's row among the features, or -1. A list may name one photo several times, with a box each."""

    def keys(index: Index) -> Iterator[tuple[Any, ...]]:
        seen: Counter[tuple[Any, ...]] = Counter()
        for key in zip(index.names, index.splits, index.label_names()):
            seen[key] += 1
            yield *key, seen[key]

    row_of = {key: row for row, key in enumerate(keys(features.index))}
    return np.array([row_of.get(key, -1) for key in keys(images.index)], np.int64)


def _mismatch(images: Images, features: Stored, reading: Reading) -> str | None:
    """Why the features are not those of the images. The files' content is compared when the features are read."""
    before = [step for step in features.made_by if step["command"] != "extract-features"]
    crops = {step["options"].get("crop", True) for step in features.made_by}
    if lacking := sorted({*images.index.names[_rows(images, features) < 0]} - {*features.skipped}):
        return f"it lacks {listing(lacking, 2)}, or has another class or split there"
    if before != images.made_by:
        return "it was made from other images of the same names"
    if not images.made_by and crops - {reading.crop}:
        return "--no-crop was given for only one of them"
    return None


def require_unchanged(images: Images) -> None:
    """Refuse stored features whose photos have been replaced since."""
    if images.features is not None and len(
        changed := images.index.names[images.digests() != images.features.index.digests]
    ):
        raise InputError(f"{listing(changed, 2)} changed since {images.features.label} was made; extract it again")


def _with(images: Images, features: Stored) -> Images:
    """Photos that the extraction skipped are left out."""
    rows = _rows(images, features)
    images = images.select(rows >= 0)
    images.features = own = features.select(rows[rows >= 0])
    own.index = replace(own.index, groups=np.where(images.index.groups == "", own.index.groups, images.index.groups))
    images.scale_for([spec] if (spec := features.collection.spec) else [])
    return images


def paired(sets: Sequence[Selection], reading: Reading) -> list[Selection]:
    """The sets, with any that holds the features of just another's images joined to that one."""
    joined = list(sets)
    for features in (one for one in sets if isinstance(one, Stored) and not isinstance(one, Images)):
        for i, images in enumerate(joined):
            if isinstance(images, Images) and images.features is None and not _mismatch(images, features, reading):
                both = _with(images, features)
                if len(both) == len(features) and both.select(slice(1)).digests()[0] in features.index.digests:
                    joined[i] = both
                    joined.remove(features)
                    break
    return joined


def open_images_or_features(paths: Paths, reading: Reading, splits: tuple[str, ...]) -> Selection:
    """One set of images, of features, or of images with their features if both are among the paths."""
    stored = [path for path in as_list(paths) if is_hdf5(path) and Artifact(path).kind == "features"]
    others = [path for path in as_list(paths) if path not in stored]
    data = open_data(others or stored, reading, splits)
    if not (stored and isinstance(data, Images)):
        return data
    features = open_data(stored, Reading(split="all"))
    assert isinstance(features, Stored)
    if reason := _mismatch(data, features, reading):
        raise InputError(f"{features.label} does not hold the features of {data.label}: {reason}; extract them again")
    return _with(data, features)


def open_with_features(paths: Paths, reading: Reading, purpose: str) -> Images:
    """One set of training images, with their features if those are among the paths."""
    return require_images(open_images_or_features(paths, reading, FITTING), purpose)
