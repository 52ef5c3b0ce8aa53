"""COCO instances: an image an object, crowds left out."""

import json
import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cbctool.data.photo import Box, Photo, polygons_mask
from cbctool.data.readers.finding import Finder
from cbctool.data.readers.splits import split_in
from cbctool.data.readers.tree import File, Tree
from cbctool.errors import InputError, cause, listing
from cbctool.runtime.archives import open_file
from cbctool.runtime.progress import log
from cbctool.text import clean, read_text

KEYS = {"images", "annotations", "categories"}


def _silhouette(size: tuple[int, int], segmentation: Any) -> np.ndarray:
    """Polygons, or run lengths as a list or in COCO's compressed form."""
    if isinstance(segmentation, dict):
        from pycocotools import mask

        listed = isinstance(segmentation["counts"], list)
        return (
            np.asarray(mask.decode(mask.frPyObjects(segmentation, *segmentation["size"]) if listed else segmentation))
            > 0
        )
    return polygons_mask(size, segmentation)


def _box(item: dict[str, Any]) -> Box | None:
    """None where the annotation is of the whole photo. One of an empty polygon has no area."""
    if "bbox" not in item:
        return None
    x, y, width, height = map(float, item["bbox"] or (0, 0, 0, 0))
    return x, y, x + width, y + height


def _document(file: File) -> dict[str, Any] | None:
    """None for JSON of another kind."""
    try:
        document = json.loads(read_text(file.path))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{file.path} is not a COCO instances file ({cause(error)}); check that it is whole"
        ) from error
    return document if isinstance(document, dict) and document.keys() >= KEYS else None


def _speaks_of_coco(file: File) -> bool:
    with open_file(file.path) as opened:
        return bool(re.search(rb'"(images|annotations|categories)"', opened.read(1 << 16).replace(b"\0", b"")))


def _objects(file: File, document: dict[str, Any], finder: Finder) -> list[Photo]:
    """Empty if none of its photos is in the tree."""
    try:
        images = {image["id"]: image for image in document["images"]}
        found = {key: finder.find(image["file_name"], file) for key, image in images.items()}
        if not any(found.values()):
            return []
        files = {
            key: one or File(str(Path(file.path).parent / (name := images[key]["file_name"])), name)
            for key, one in found.items()
        }
        classes = {category["id"]: clean(category["name"]) for category in document["categories"]}
        ids, split = {name: number for number, name in classes.items()}, split_in(file.stem)
        # CVAT marks every mask as a crowd. It gives each annotation attributes, which COCO's own crowds lack.
        kept = [item for item in document["annotations"] if not item.get("iscrowd") or "attributes" in item]
        kept = kept or document["annotations"]
        photos = []
        for item in kept:
            image, (path, name) = images[item["image_id"]], files[item["image_id"]]
            size = int(float(image.get("width") or 0)), int(float(image.get("height") or 0))
            segmentation = item.get("segmentation")
            is_drawn = isinstance(segmentation, dict) or any(np.size(one) >= 6 for one in segmentation or ())
            photos.append(
                Photo(
                    path,
                    f"{name}#{item['id']}",
                    classes[item["category_id"]],
                    split,
                    box=_box(item),
                    silhouette=partial(_silhouette, size, segmentation) if is_drawn and min(size) > 0 else None,
                    coco_ids=(image["id"], ids),
                    declared_size=size,
                )
            )
        shown = {photo.path for photo in photos}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{file.path} is not a COCO instances file ({cause(error)}); check that it is whole"
        ) from error
    if crowds := len(document["annotations"]) - len(kept):
        log.info(f"{file.path}: leaving out {crowds} crowds")
    empty = (
        Photo(*one, split=split, empty=True, coco_ids=(key, ids)) for key, one in files.items() if one.path not in shown
    )
    return [*photos, *empty]


def read_tree(finder: Finder) -> list[Photo]:
    """The objects of every COCO file in a tree. Beside `instances` files, no others are read."""
    tree = finder.tree
    files = tree.with_suffix(".json")
    files = [file for file in files if file.stem.startswith("instances")] or list(filter(_speaks_of_coco, files))
    photos, sources = [], dict[str, File]()
    for file in files:
        if (document := _document(file)) is None:
            continue
        if not (objects := _objects(file, document, finder)):
            log.warning(f"passing over {file.path}, none of whose photos is in {tree.root}")
        if twice := {sources[one.path].name for one in objects if sources.setdefault(one.path, file) != file}:
            raise InputError(f"{file.path} annotates the same photos as {listing(twice)}; name the file to read")
        photos += objects
    return photos


def read_file(path: Path) -> list[Photo]:
    """One COCO file, whose photos are below its own folder or else below the one above."""
    if (document := _document(File(str(path), path.name))) is None:
        raise InputError(
            f"{path} is not a COCO instances file: it lacks one of {listing(sorted(KEYS))}; "
            "for LabelMe's files, name their folder"
        )
    for root in (path.parent, Path(os.path.normpath(path.parent / ".."))):
        file = File(str(path), Path(os.path.relpath(path, root)).as_posix())
        if objects := _objects(file, document, Finder(Tree(root))):
            return [replace(photo, split="") for photo in objects]
    raise InputError(f"cannot find the photos of {path}; put them in images/ beside it")
