"""Boxes against their photos: those without an area, and those that were drawn on a photo of another size."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from cbctool.data.decoding import TURNS, Shape, shape_of
from cbctool.data.photo import Box, Photo
from cbctool.data.readers.doubts import UnclearLabels
from cbctool.errors import listing
from cbctool.runtime.progress import log

SLACK = 0.02
"""The share by which a box may run past its photo, and by which two shapes that count as one may differ."""
TOO_MANY_FOR_CHANCE = 5
Size = tuple[float, float]


def is_stray(photo: Photo) -> bool:
    """Whether its box is no more than a pixel wide or high, as a click or a line gives, or is not of numbers."""
    left, top, right, bottom = photo.box or (0, 0, 2, 2)
    return not (1 < right - left < math.inf and 1 < bottom - top < math.inf)


def without_strays(source: object, photos: list[Photo]) -> list[Photo]:
    """They are named."""
    if strays := [photo.name for photo in photos if is_stray(photo)]:
        log.warning(f"{source}: leaving out {listing(strays, 3)}, whose shape has no area")
    return [photo for photo in photos if not is_stray(photo)]


def _fit(boxes: list[Box], size: Size) -> bool:
    return all(box[2] <= (1 + SLACK) * size[0] + 1 and box[3] <= (1 + SLACK) * size[1] + 1 for box in boxes)


def _same_proportions(first: Size, second: Size) -> bool:
    return abs(first[0] * second[1] - first[1] * second[0]) <= SLACK * first[0] * second[1] + max(*first, *second)


def _is_turned(declared: Size, shape: Shape) -> bool:
    """Whether the annotation is of the photo as it is stored, before EXIF turns it on its side."""
    is_upright = _same_proportions(declared, shape.size)
    return shape.orientation > 4 and not is_upright and _same_proportions(declared[::-1], shape.size)


def _turned_mask(silhouette: Callable[[], np.ndarray], orientation: int) -> np.ndarray:
    return np.asarray(Image.fromarray(silhouette()).transpose(TURNS[orientation]))


def _moved(photo: Photo, declared: Size, shape: Shape) -> Photo:
    """Its box and silhouette, from the declared size to the upright photo's."""
    corners, silhouette = np.reshape(photo.box or (), (-1, 2)) / declared, photo.silhouette
    if _is_turned(declared, shape):
        is_mirrored = [shape.orientation in (6, 7), shape.orientation in (7, 8)]
        corners = np.sort(np.where(is_mirrored, 1 - corners[:, ::-1], corners[:, ::-1]), axis=0)
        silhouette = silhouette and partial(_turned_mask, silhouette, shape.orientation)
    left, top, right, bottom = (corners * shape.size).round(2).ravel().tolist()
    return replace(photo, box=(left, top, right, bottom), silhouette=silhouette)


def _certain_frame(differing: dict[str, tuple[Size, Shape]], boxes: dict[str, list[Box]]) -> str | None:
    """Whether the boxes are in `declared` pixels or the `photo`'s, if only one of those can be.

    The declared size is believed unless a box runs past it, or many photos are smaller and no box runs past them.
    """
    fits = [
        (_fit(boxes[path], declared), _fit(boxes[path], shape.size)) for path, (declared, shape) in differing.items()
    ]
    only_declared, only_photo = (True, False) in fits, (False, True) in fits
    if only_photo:
        return None if only_declared else "photo"
    sizes = differing.values()
    is_mapped = all(_is_turned(declared, shape) or _same_proportions(declared, shape.size) for declared, shape in sizes)
    smaller = sum(max(shape.size) < (1 - 5 * SLACK) * max(declared) for declared, shape in sizes)
    return "declared" if is_mapped and (only_declared or smaller < TOO_MANY_FOR_CHANCE) else None


def on_their_photos(source: object, photos: list[Photo], frame: str | None) -> list[Photo]:
    """With every box in the pixels of its upright photo. `frame` is `--box-pixels`."""
    declared, boxes = {}, defaultdict(list)
    for photo in photos:
        if photo.box and photo.declared_size and min(photo.declared_size) > 0:
            declared[photo.path] = photo.declared_size
            boxes[photo.path].append(photo.box)
    shapes = {path: shape_of(path) for path in declared}
    differing = {
        path: (declared[path], shape) for path, shape in shapes.items() if shape and shape.size != declared[path]
    }
    if not differing:
        return photos
    path, (size, shape) = next(iter(differing.items()))
    said = (
        f"{source}: {len(differing)} photos are not of the size that their annotations declare, such as {path} "
        f"({shape.size[0]} x {shape.size[1]}, not {size[0]:g} x {size[1]:g})"
    )
    if (frame := frame or _certain_frame(differing, boxes)) is None:
        raise UnclearLabels(
            photos,
            f"{said}; pass --box-pixels declared if the photos were stretched since, or --box-pixels photo if the "
            "boxes fit them as they are. A photo that was cropped or turned since must be put back",
        )
    if frame == "photo":
        log.info(f"{said}; their boxes are taken as they are")
        return photos
    log.info(f"{said}; their boxes are scaled and turned to fit")
    return [_moved(one, *differing[one.path]) if one.box and one.path in differing else one for one in photos]
