"""LabelMe's JSON: a file a photo, with shapes, or with flags that name the whole photo."""

import json
from collections import defaultdict
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from cbctool.data.photo import Photo
from cbctool.data.readers.finding import Finder
from cbctool.data.readers.shapes import CIRCLE, Drawn, outlined
from cbctool.data.readers.tree import File
from cbctool.errors import InputError, cause
from cbctool.text import clean, read_text

BOXES = ("rectangle", "mask")


def _outline(shape: dict[str, Any]) -> np.ndarray | None:
    """None for a point or a line. A painted mask is given by its box."""
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float).reshape(-1, 2)
    if kind == "circle" and len(points) == 2:
        return np.asarray(points[0] + np.linalg.norm(points[1] - points[0]) * CIRCLE)
    has_area = len(points) > 1 if kind in BOXES else len(points) > 2 and kind not in ("points", "linestrip")
    return points if has_area else None


def _drawn(document: dict[str, Any], file: File) -> Drawn:
    """Shapes of one label and `group_id` are one object."""
    size = float(document.get("imageWidth") or 0), float(document.get("imageHeight") or 0)
    photo, objects = Photo(*file, declared_size=size if min(size) > 0 else None), defaultdict(list)
    for number, shape in enumerate(document["shapes"], 1):
        group = shape.get("group_id")
        objects[clean(shape["label"]), -number if group is None else group].append((number, shape))
    shapes = []
    for (label, _), own in objects.items():
        outlines = [outline for _, shape in own if (outline := _outline(shape)) is not None]
        are_polygons = not any(shape.get("shape_type") in BOXES for _, shape in own)
        shapes.append(outlined(photo, own[0][0], label, outlines, are_polygons))
    flags = document.get("flags") or {}
    return Drawn(photo, shapes, [clean(name) for name, is_set in flags.items() if is_set and name != "__ignore__"])


def _document(file: File) -> dict[str, Any] | None:
    """None for JSON of another kind. The copy of the photo that it may hold is dropped."""
    if '"shapes"' not in (text := read_text(file.path)):
        return None
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.path} is not valid JSON ({cause(error)}); save it again in LabelMe") from error
    is_own = isinstance(document, dict) and document.keys() >= {"shapes", "imagePath"}
    return document | {"imageData": None} if is_own else None


def read_tree(finder: Finder) -> list[Drawn]:
    """What every LabelMe file in a tree says."""
    files = finder.tree.with_suffix(".json")
    documents = {file: document for file in files if (document := _document(file))}
    names = {file: PureWindowsPath(str(document["imagePath"])).name for file, document in documents.items()}
    drawn = []
    for file, photo in finder.pairs(names).items():
        try:
            drawn.append(_drawn(documents[file], photo))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{file.path} is not a LabelMe file ({cause(error)}); save it again in LabelMe") from error
    return drawn
