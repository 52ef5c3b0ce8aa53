"""COCO instances: an image an object, crowds left out."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cbctool.data.photo import Photo
from cbctool.data.readers.folders import split_name
from cbctool.errors import InputError, cause
from cbctool.text import clean, read_text


def _silhouette(size: tuple[int, int], polygons: list[list[float]]) -> np.ndarray:
    image = Image.new("1", size)
    for polygon in polygons:
        ImageDraw.Draw(image).polygon(polygon, fill=1)
    return np.asarray(image)


def read(path: Path) -> list[Photo] | None:
    """An instances file, or a folder with `instances*.json` in it or in its `annotations` folder."""
    if path.is_file():
        return _read_file(path, None) if path.suffix.lower() == ".json" else None
    files = sorted([*path.glob("instances*.json"), *path.glob("annotations/instances*.json")])
    if not files:
        return None
    present = [file for file in files if any(folder.is_dir() for folder in _folders(file)[:4])]
    return [photo for file in present or files for photo in _read_file(file, _split(file))]


def _part(file: Path) -> str:
    return file.stem.removeprefix("instances").strip("_")


def _split(file: Path) -> str:
    return split_name(re.sub(r"\d+$", "", _part(file)))


def _folders(file: Path) -> list[Path]:
    """Where the photos of `instances_val2017.json` may be, those named after it first."""
    bases = (file.parent, file.absolute().parent.parent)
    return [base / name for name in (_part(file), f"images/{_part(file)}", "images", "") for base in bases]


def _read_file(file: Path, split: str | None) -> list[Photo]:
    photos = []
    try:
        document = json.loads(read_text(file))
        images = {image["id"]: image for image in document["images"]}
        classes = {category["id"]: clean(category["name"]) for category in document["categories"]}
        sample = [image["file_name"] for image in document["images"][:20]]
        folder = next((f for f in _folders(file) if any((f / name).is_file() for name in sample)), None)
        if folder is None:
            raise InputError(
                f"cannot find the photos of {file}; put them in images/ or {_part(file) or '.'}/ beside it"
            )
        ids = {name: number for number, name in classes.items()}
        for item in document["annotations"]:
            x, y, width, height = map(float, item["bbox"])
            if item.get("iscrowd") or width <= 0 or height <= 0:
                continue
            image, polygons = images[item["image_id"]], item.get("segmentation")
            outline = None
            if polygons and isinstance(polygons, list):
                outline = partial(_silhouette, (image["width"], image["height"]), polygons)
            path, name = str(folder / image["file_name"]), f"{image['file_name']}#{item['id']}"
            box = (x, y, x + width, y + height)
            label = classes[item["category_id"]]
            photos.append(
                Photo(path, name, label, split or "", box=box, silhouette=outline, coco_ids=(image["id"], ids))
            )
        for key in images.keys() - {item["image_id"] for item in document["annotations"]}:
            name = images[key]["file_name"]
            photos.append(Photo(str(folder / name), name, split=split or "", empty=True, coco_ids=(key, ids)))
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{file} is not a COCO instances file ({cause(error)}); check that it is whole") from error
    return photos
