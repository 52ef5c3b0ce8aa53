"""PASCAL VOC's XML: an image an object, with its segmentation where there is one."""

import xml.etree.ElementTree as ET
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cbctool.data.decoding import opened
from cbctool.data.photo import Photo
from cbctool.data.readers.finding import Finder
from cbctool.data.readers.tree import File
from cbctool.errors import InputError, cause, listing
from cbctool.runtime.archives import is_file, read_bytes
from cbctool.runtime.progress import log
from cbctool.text import clean

FLAGS = ("truncated", "occluded", "difficult")
UNFLAGGED = "unflagged"


def flags_in(named: str | None) -> list[str]:
    """The flags that `--column condition=` names, if that is what it names."""
    names = [name.strip() for name in (named or "").split(",")]
    return [flag for flag in FLAGS if flag in names] if set(names) <= set(FLAGS) else []


def _is_set(item: ET.Element, flag: str) -> bool:
    return item.findtext(flag, "").strip().lower() in ("1", "true")


def _silhouette(path: Path, number: int) -> np.ndarray:
    with opened(str(path)) as image:
        return np.asarray(image) == number


def _invalid(file: File, error: Exception) -> InputError:
    return InputError(f"{file.path} is not a valid VOC annotation ({cause(error)}); correct it")


def _objects(annotation: ET.Element, file: File, flags: list[str]) -> list[Photo]:
    """As yet without their photo. Difficult ones are left out, as in the challenge, unless that flag is a condition."""
    segmentation, photos = Path(file.path).parent.parent / "SegmentationObject" / f"{file.stem}.png", []
    width, height = (float(annotation.findtext(f"size/{side}", "").strip() or 0) for side in ("width", "height"))
    for number, item in enumerate(annotation.findall("object"), 1):
        if _is_set(item, "difficult") and "difficult" not in flags:
            continue
        x0, y0, x1, y1 = (float(item.findtext(f"bndbox/{k}", "")) for k in ("xmin", "ymin", "xmax", "ymax"))
        (x0, x1), (y0, y1) = sorted((x0, x1)), sorted((y0, y1))  # LabelMe's export keeps the order of the clicks
        box = (x0 - 1, y0 - 1, x1, y1)  # VOC counts from 1 and includes the last pixel
        outline = partial(_silhouette, segmentation, number) if is_file(segmentation) else None
        label = clean(item.findtext("name", ""))
        condition = "+".join(flag for flag in flags if _is_set(item, flag)) or UNFLAGGED * bool(flags)
        photos.append(
            Photo("", f"#{number}", label, "", condition, box, silhouette=outline, declared_size=(width, height))
        )
    return photos


def _annotation(file: File, finder: Finder) -> ET.Element | None:
    """None for XML of another kind."""
    try:
        root = ET.fromstring(read_bytes(file.path))
    except (ET.ParseError, ValueError) as error:
        if finder.beside_a_photo(file):
            raise _invalid(file, error) from error
        return None
    return root if root.tag == "annotation" else None


def read_tree(finder: Finder, flags: list[str]) -> list[Photo]:
    """The objects of every XML annotation in a tree. Its photo has the same stem, or else the name that it gives.

    An object's condition is those of the `flags` that it has.
    """
    names, objects, difficult, unused = {}, {}, 0, set(flags)
    for file in finder.tree.with_suffix(".xml"):
        if (annotation := _annotation(file, finder)) is not None:
            try:
                objects[file] = _objects(annotation, file, flags)
            except ValueError as error:
                raise _invalid(file, error) from error
            names[file] = annotation.findtext("filename", "").strip()
            difficult += len(annotation.findall("object")) - len(objects[file])
            unused -= {flag for flag in flags if annotation.find(f"object/{flag}") is not None}
    if objects and unused:
        raise InputError(
            f"the annotations of {finder.tree.root} have no flag {listing(sorted(unused))}; leave it out of --column"
        )
    if difficult:
        log.info(f"{finder.tree.root}: leaving out {difficult} objects that are marked difficult")
    return [
        replace(one, path=photo.path, name=photo.name + one.name)
        for file, photo in finder.pairs(names).items()
        for one in objects[file] or [Photo("", "", empty=True)]
    ]
