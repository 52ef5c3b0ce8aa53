"""PASCAL VOC's XML: an image an object, with its segmentation where there is one."""

import xml.etree.ElementTree as ET
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cbctool.data.photo import Photo
from cbctool.data.readers.tree import File, Tree
from cbctool.errors import InputError, cause
from cbctool.runtime.progress import log
from cbctool.text import clean


def _silhouette(path: Path, number: int) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image) == number


def _objects(annotation: ET.Element, file: File, photo: File) -> list[Photo]:
    """Those that are marked difficult are left out, as in the challenge."""
    segmentation, photos = Path(file.path).parent.parent / "SegmentationObject" / f"{file.stem}.png", []
    for number, item in enumerate(annotation.findall("object"), 1):
        if item.findtext("difficult", "").strip() == "1":
            continue
        x0, y0, x1, y1 = (float(item.findtext(f"bndbox/{k}", "")) for k in ("xmin", "ymin", "xmax", "ymax"))
        box = (x0 - 1, y0 - 1, x1, y1)  # VOC counts from 1 and includes the last pixel
        outline = partial(_silhouette, segmentation, number) if segmentation.is_file() else None
        label = clean(item.findtext("name", ""))
        photos.append(Photo(photo.path, f"{photo.name}#{number}", label, box=box, silhouette=outline))
    return photos


def read_tree(tree: Tree) -> list[Photo]:
    """The objects of every XML annotation in a tree. Its photo has the same stem, or else the name that it gives."""
    photos, difficult = [], 0
    for file in tree.with_suffix(".xml"):
        photo = tree.find(file.stem, file)
        try:
            if (annotation := ET.parse(file.path).getroot()).tag != "annotation":
                continue
            photo = photo or tree.find(annotation.findtext("filename", "").strip(), file)
            photo = photo or File(str(Path(file.path).with_suffix(".jpg")), f"{file.stem}.jpg")
            objects = _objects(annotation, file, photo)
        except (ET.ParseError, ValueError) as error:
            if photo is None:
                continue
            raise InputError(f"{file.path} is not a valid VOC annotation ({cause(error)}); correct it") from error
        difficult += len(annotation.findall("object")) - len(objects)
        photos += objects or [Photo(*photo, empty=True)]
    if difficult:
        log.info(f"{tree.root}: leaving out {difficult} objects that are marked difficult")
    return photos
