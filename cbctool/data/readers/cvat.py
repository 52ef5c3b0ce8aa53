"""CVAT's XML, for images or for a video: shapes, and tags that name a whole photo."""

import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cbctool.data.photo import Photo
from cbctool.data.readers.finding import Finder
from cbctool.data.readers.shapes import CIRCLE, Drawn, outlined
from cbctool.data.readers.splits import split_in
from cbctool.data.readers.tree import File
from cbctool.errors import InputError, cause
from cbctool.runtime.archives import open_file, read_bytes
from cbctool.text import clean

SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def _numbers(shape: ET.Element, *names: str) -> np.ndarray:
    return np.array([shape.attrib[name] for name in names], float)


def _outline(shape: ET.Element) -> np.ndarray | None:
    """None for points, lines and the like. A painted mask is given by its box."""
    if shape.tag == "polygon":
        points = np.array(shape.attrib["points"].replace(";", " ").replace(",", " ").split(), float).reshape(-1, 2)
        return points if len(points) > 2 else None
    if shape.tag == "mask":
        return np.cumsum(_numbers(shape, "left", "top", "width", "height").reshape(2, 2), axis=0)
    if shape.tag == "box":
        first, last = _numbers(shape, "xtl", "ytl", "xbr", "ybr").reshape(2, 2)
        centre, offsets = (first + last) / 2, SQUARE * (last - first) / 2
    elif shape.tag == "ellipse":
        centre, offsets = _numbers(shape, "cx", "cy"), CIRCLE * _numbers(shape, "rx", "ry")
    else:
        return None
    angle = np.radians(float(shape.get("rotation", 0)))
    return np.asarray(centre + offsets @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]).round(2)


def _painted(size: tuple[float, float], place: list[int], runs: str) -> np.ndarray:
    """Runs that start with zeros go row by row through the mask's own box."""
    lengths, (left, top, width, height) = np.array(runs.split(","), int), place
    mask = np.zeros((int(size[1]), int(size[0])), bool)
    mask[top : top + height, left : left + width] = np.repeat(np.arange(len(lengths)) % 2, lengths).reshape(-1, width)
    return mask


def _object(photo: Photo, number: int, label: str, shape: ET.Element) -> Photo:
    outline = _outline(shape)
    found = outlined(
        photo, number, clean(label), [] if outline is None else [outline], shape.tag in ("polygon", "ellipse")
    )
    if shape.tag == "mask" and photo.declared_size:
        place = _numbers(shape, "left", "top", "width", "height").astype(int).tolist()
        return replace(found, silhouette=partial(_painted, photo.declared_size, place, shape.attrib["rle"]))
    return found


def _photo(name: str, size: list[str | None], file: File, finder: Finder) -> Photo:
    found = finder.find(name, file) or File(str(finder.tree.root / name), name)
    width, height = (float(side or 0) for side in size)
    return Photo(*found, declared_size=(width, height) if min(width, height) > 0 else None)


def _images(root: ET.Element, file: File, finder: Finder) -> Iterator[Drawn]:
    for image in root.findall("image"):
        subset, name = image.get("subset", ""), image.attrib["name"]
        in_subset = f"{subset}/{name}" if subset and finder.find(f"{subset}/{name}", file) else name
        photo = _photo(in_subset, [image.get("width"), image.get("height")], file, finder)
        photo = replace(photo, split=split_in(subset))
        drawn = [shape for shape in image if shape.tag != "tag"]
        shapes = [_object(photo, number, shape.attrib["label"], shape) for number, shape in enumerate(drawn, 1)]
        yield Drawn(photo, shapes, [clean(tag.attrib["label"]) for tag in image.findall("tag")])


def _frames(root: ET.Element, file: File, finder: Finder) -> Iterator[Drawn]:
    """The images of one track show one object, so they are a group."""
    size = [root.findtext(f".//original_size/{side}") for side in ("width", "height")]
    frames = defaultdict(list)
    for number, track in enumerate(root.findall("track"), 1):
        for shape in (shape for shape in track if shape.get("outside") != "1"):
            photo = _photo(f"frame_{int(shape.attrib['frame']):06}", size, file, finder)
            grouped = replace(photo, group=f"{root.findtext('.//source') or file.name} {number}")
            frames[photo].append(_object(grouped, number, track.attrib["label"], shape))
    return (Drawn(photo, shapes, []) for photo, shapes in frames.items())


def is_own(file: File) -> bool:
    """By its start, where VOC's files have `<annotation>`."""
    with open_file(file.path) as opened:
        return b"<annotations>" in opened.read(1024).replace(b"\0", b"")


def read_file(file: File, finder: Finder) -> list[Drawn]:
    """What one CVAT file says."""
    try:
        root = ET.fromstring(read_bytes(file.path))
        return [*_images(root, file, finder), *_frames(root, file, finder)]
    except (ET.ParseError, KeyError, ValueError) as error:
        raise InputError(f"{file.path} is not a valid CVAT file ({cause(error)}); export it again") from error


def read_tree(finder: Finder) -> list[Drawn]:
    """What every CVAT file in a tree says."""
    return [one for file in filter(is_own, finder.tree.with_suffix(".xml")) for one in read_file(file, finder)]
