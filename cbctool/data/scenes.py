"""A data set's photos, each once and whole, with the objects that are annotated in it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cbctool.data.images import Images, PhotoSet
from cbctool.data.photo import Box, Photo, Picture
from cbctool.errors import InputError
from cbctool.runtime.progress import track
from cbctool.runtime.threads import prefetch
from cbctool.store.index import find_classes


def objects_by_photo(data: PhotoSet) -> dict[str, list[Photo]]:
    """Each file's rows, with the photos of the same splits that are annotated as showing nothing."""
    splits, rows = set(data.index.splits), defaultdict(list)
    for photo in (*data.photos(), *sorted((one for one in data.empty if one.split in splits), key=lambda p: p.name)):
        rows[photo.path].append(photo)
    return rows


def whole_photos(data: Images) -> Images:
    """Each photo once, uncropped and named by its path. The images of an artifact stay as they are."""
    if not isinstance(data, PhotoSet):
        return data
    first = (rows[0] for rows in objects_by_photo(data).values())
    photos = PhotoSet(data.label, [Photo(one.path, one.name, coco_ids=one.coco_ids) for one in first], data.skip_bad)
    photos.value_range, photos.has_given_range = data.value_range, data.has_given_range
    photos.index = replace(photos.index, names=np.array([one.path for one in photos.items], object))
    return photos


def pictures(data: Images) -> Iterator[tuple[int, Picture]]:
    """Each readable image with its position. Only one is decoded ahead, since they can be large."""
    decoded, read = prefetch(data.attempt, range(len(data)), depth=1), 0
    for i, picture in enumerate(track(decoded, "Locating", len(data))):
        if picture:
            read += 1
            yield i, picture
    if not read:
        raise InputError(f"no photo of {data.label} can be read; replace them")


def boxed_scenes(data: PhotoSet, classes: Sequence[str]) -> Iterator[tuple[Picture, list[tuple[int, Box]]]]:
    """Each whole photo with its objects of these classes, unless one of those has no box."""
    photos, annotated = whole_photos(data), objects_by_photo(data)
    numbers = dict(zip(data.index.classes, find_classes(data.index.classes, classes).tolist()))
    for i, picture in pictures(photos):
        rows = [(numbers[row.label], row.box) for row in annotated[photos.index.names[i]] if row.label in numbers]
        objects = [(label, box) for label, box in rows if label >= 0 and box]
        if len(objects) == sum(label >= 0 for label, _ in rows):
            yield picture, objects
