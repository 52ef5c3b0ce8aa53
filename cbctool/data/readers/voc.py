"""PASCAL VOC: an image an object, with its segmentation where there is one."""

import xml.etree.ElementTree as ET
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cbctool.data.photo import Photo
from cbctool.data.readers.folders import walk
from cbctool.errors import InputError, cause
from cbctool.text import clean, read_text


def _silhouette(path: Path, number: int) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image) == number


def _splits(root: Path) -> dict[str, str]:
    """Each photo's split. `trainval` only counts where neither `train` nor `val` names the photo."""
    splits: dict[str, str] = {}
    for name, split in (("trainval", "train"), ("train", "train"), ("val", "val"), ("test", "test")):
        if (path := root / "ImageSets" / "Main" / f"{name}.txt").is_file():
            splits |= dict.fromkeys(read_text(path).split(), split)
    return splits


def read(root: Path) -> list[Photo] | None:
    """A folder with Annotations and JPEGImages. Objects marked difficult are left out, as in the challenge."""
    if not ((root / "Annotations").is_dir() and (root / "JPEGImages").is_dir()):
        return None
    splits = _splits(root)
    files = {Path(name).stem: (path, name) for path, name in walk(root / "JPEGImages")}
    photos = []
    for annotation in sorted((root / "Annotations").glob("[!.]*.xml")):
        stem = annotation.stem
        path, name = files.get(stem, (str(root / "JPEGImages" / f"{stem}.jpg"), f"{stem}.jpg"))
        segmentation = root / "SegmentationObject" / f"{stem}.png"
        split = splits.get(stem, "unlisted" if splits else "")
        try:
            for number, item in enumerate(ET.parse(annotation).findall("object"), 1):
                if item.findtext("difficult", "").strip() == "1":
                    continue
                x0, y0, x1, y1 = (float(item.findtext(f"bndbox/{k}", "")) for k in ("xmin", "ymin", "xmax", "ymax"))
                box = (x0 - 1, y0 - 1, x1, y1)  # VOC counts from 1 and includes the last pixel
                outline = partial(_silhouette, segmentation, number) if segmentation.is_file() else None
                label = clean(item.findtext("name", ""))
                photos.append(Photo(path, f"{name}#{number}", label, split, box=box, silhouette=outline))
        except (ET.ParseError, ValueError) as error:
            raise InputError(f"{annotation} is not a valid VOC annotation ({cause(error)}); correct it") from error
    return photos
