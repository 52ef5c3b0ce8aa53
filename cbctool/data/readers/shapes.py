"""What drawing tools save: shapes that outline objects, and tags that name a whole photo."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cbctool.data.photo import Photo, polygons_mask
from cbctool.data.readers.doubts import UnclearLabels, column_option
from cbctool.errors import listing

CHOICES = ("shapes", "tags")
CIRCLE = np.exp(2j * np.pi * np.arange(32) / 32).view(float).reshape(-1, 2)


class Drawn(NamedTuple):
    """One photo's annotations."""

    photo: Photo
    shapes: list[Photo]
    tags: list[str]


def outlined(photo: Photo, number: int, label: str, outlines: Sequence[np.ndarray], are_polygons: bool) -> Photo:
    """The object within some outlines, each (points, 2). Without any its box has no area, so it is left out later."""
    points = np.concatenate(outlines) if outlines else np.zeros((1, 2))
    silhouette = None
    if are_polygons and photo.declared_size:
        size = int(photo.declared_size[0]), int(photo.declared_size[1])
        silhouette = partial(polygons_mask, size, [one.ravel().tolist() for one in outlines])
    box = (*points.min(0).tolist(), *points.max(0).tolist())
    return replace(photo, name=f"{photo.name}#{number}", label=label, box=box, silhouette=silhouette)


def shapes_or_tags(source: object, drawn: list[Drawn], chosen: str | None) -> list[Photo]:
    """An image a shape, or an image a tag. Where most photos have a tag and there are shapes too, `chosen` decides."""
    of_shapes, of_tags = {shape.label for one in drawn for shape in one.shapes}, {t for one in drawn for t in one.tags}
    tagged = [replace(one.photo, label=tag) for one in drawn for tag in one.tags]
    if not chosen and of_shapes and 2 * sum(bool(one.tags) for one in drawn) >= len(drawn):
        raise UnclearLabels(
            (one.photo for one in drawn),
            f"{source} has both shapes and tags; pass {column_option('label', 'shapes')} for "
            f"{listing(sorted(map(str, of_shapes)), 3)}, or {column_option('label', 'tags')} for "
            f"{listing(sorted(of_tags), 3)}",
        )
    if chosen == "tags" or not (chosen or of_shapes):
        return tagged
    return [shape for one in drawn for shape in one.shapes or [replace(one.photo, empty=True)]]
