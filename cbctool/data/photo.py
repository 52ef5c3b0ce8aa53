"""One photo on disk, and how it becomes pixels."""

import hashlib
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from PIL import Image, ImageChops, ImageDraw

from cbctool.data.decoding import FORMATS, BadPhoto, decoded, decoding, flattened, opened, upright
from cbctool.data.depth import ValueRange
from cbctool.runtime.archives import open_file, read_bytes
from cbctool.store.copies import no_sketches, sketch

Box = tuple[float, float, float, float]  # left, top, right, bottom
Keypoints = tuple[tuple[int, float, float], ...]  # the kind, x and y of each visible one
OVERSAMPLING = 2
"""A photo that is decoded at a reduced size keeps this many pixels for each that it is warped to."""


@dataclass(frozen=True, slots=True)
class Photo:
    """A file, or one object in it."""

    path: str
    name: str
    label: str | None = None
    split: str = ""
    condition: str = ""
    box: Box | None = None
    mask: str | None = None
    """A picture that is non-zero where the photo is occluded."""
    mask_within: str | None = None
    """A picture that is non-zero on the object, if only the part of the mask that is on it counts."""
    silhouette: Callable[[], np.ndarray] | None = None
    """Gives a boolean picture of the object's own pixels."""
    crop: bool = True
    """If not, the photo stays whole and the box only says where the object is."""
    keypoints: Keypoints | None = None
    empty: bool = False
    """Whether it is annotated as showing no object. Only what locates objects takes such a photo."""
    coco_ids: tuple[int | str, Mapping[str, int]] | None = None
    """The ids that its COCO file gives to it and to each class."""
    group: str = ""
    """A name that photos which belong together share, such as that of their patient or clip."""
    declared_size: tuple[float, float] | None = None
    """The photo's width and height as the file that gives its box has them."""


@dataclass(frozen=True)
class Picture:
    """A decoded photo, upright and cropped."""

    rgb: Image.Image
    digest: int
    mask: Image.Image | None = None  # mode L, 0 or 255
    silhouette: Image.Image | None = None  # likewise
    box: Box | None = None
    """The object's box, as shares of this picture's sides."""
    keypoints: Keypoints | None = None  # likewise as shares
    sketch: np.ndarray = field(default_factory=lambda: no_sketches(1)[0])
    """Of the whole photo, for recognising its copies."""

    def pixel_box(self, box: Box) -> tuple[int, int, int, int]:
        """A box that is given as shares, in whole pixels and never empty."""
        width, height = self.rgb.size
        left, top = min(round(box[0] * width), width - 1), min(round(box[1] * height), height - 1)
        return left, top, max(round(box[2] * width), left + 1), max(round(box[3] * height), top + 1)

    def cropped(self, box: Box) -> "Picture":
        """The part of it in a box that is given as shares."""
        if box == (0, 0, 1, 1):
            return self
        frame = self.pixel_box(box)

        def cut(mask: Image.Image | None) -> Image.Image | None:
            return mask and mask.resize(self.rgb.size, Image.Resampling.NEAREST).crop(frame)

        def moved(x: float, y: float) -> tuple[float, float]:
            return (x - box[0]) / (box[2] - box[0]), (y - box[1]) / (box[3] - box[1])

        return Picture(
            self.rgb.crop(frame),
            self.digest,
            cut(self.mask),
            cut(self.silhouette),
            self.box and (*moved(*self.box[:2]), *moved(*self.box[2:])),
            self.keypoints and tuple((kind, *moved(x, y)) for kind, x, y in self.keypoints),
            self.sketch,
        )

    def object_map(self, side: int) -> np.ndarray:
        """How much of each of side x side cells the silhouette covers, or else the box. uint8; all 0 if unknown."""
        outline = self.silhouette
        if outline is None:
            outline = Image.new("L", (8 * side, 8 * side))
            if self.box and self.box != (0, 0, 1, 1):
                left, top, right, bottom = (round(8 * side * edge) for edge in self.box)
                outline.paste(255, (left, top, right, bottom))
        return np.asarray(outline.resize((side, side), Image.Resampling.BOX))


def warp(image: Image.Image, size: int) -> np.ndarray:
    """The whole image as (size, size, 3) uint8."""
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))


def warp_mask(mask: Image.Image | None, size: int) -> np.ndarray:
    """A mask under the same warp, as (size, size) bool. No mask is an empty one."""
    if mask is None:
        return np.zeros((size, size), bool)
    return np.asarray(mask.resize((size, size), Image.Resampling.BOX)) > 127


def polygons_mask(size: tuple[int, int], polygons: list[list[float]]) -> np.ndarray:
    """A boolean picture of (width, height) that is set inside the polygons, each a flat list of x and y."""
    image = Image.new("1", size)
    for polygon in (one for one in polygons if len(one) >= 6):
        ImageDraw.Draw(image).polygon(polygon, fill=1)
    return np.asarray(image)


def _digest_of(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "big")


def digest(photo: Photo) -> int:
    """What `load` would give as its digest."""
    with decoding(photo.path):
        return _digest_of(read_bytes(photo.path))


def inspect(photo: Photo) -> None:
    """Find nearly every unreadable file at a small part of the cost of decoding it."""
    with decoding(photo.path), open_file(photo.path) as file, Image.open(file, formats=FORMATS) as image:
        if image.format == "PNG":
            image.verify()
            return
        file.seek(-2, os.SEEK_END)
        if not (image.format == "JPEG" and file.read() == b"\xff\xd9"):
            image.draft(None, (1, 1))
            image.load()


def _read_mask(path: str) -> np.ndarray:
    with opened(path) as image:
        lossy = image.format == "JPEG"
        values = np.atleast_3d(np.asarray(upright(image)))
    if image.mode in ("RGBA", "LA"):  # painted on a transparent layer, or opaque throughout
        values = values[..., -1:] if values[..., -1].min() == 0 else values[..., :-1]
    level = values.max(-1)
    return level > (level.max() // 2 if lossy else 0)  # JPEG rings around every edge


def _clip(photo: Photo, width: int, height: int) -> tuple[int, int, int, int]:
    left, top, right, bottom = photo.box or (0, 0, width, height)
    box = (
        max(0, math.floor(left)),
        max(0, math.floor(top)),
        min(width, math.ceil(right)),
        min(height, math.ceil(bottom)),
    )
    if box[0] >= box[2] or box[1] >= box[3]:
        if not photo.crop:
            return 0, 0, width, height
        raise BadPhoto(f"the box {photo.box} covers nothing of {photo.path} ({width} x {height}); correct it")
    return box


def _cut(image: Image.Image, frame: tuple[int, int, int, int], whole: tuple[int, int]) -> Image.Image:
    """The part of an image in a frame that is given in pixels of its full size."""
    if image.size == whole:
        return image if frame == (0, 0, *whole) else image.crop(frame)
    left, top, right, bottom = (edge * image.size[i % 2] / whole[i % 2] for i, edge in enumerate(frame))
    size = max(1, round(right - left)), max(1, round(bottom - top))
    return image.resize(size, Image.Resampling.BICUBIC, (left, top, right, bottom))


def load(
    photo: Photo, silhouette: bool = False, warped_to: float = math.inf, value_range: ValueRange | None = None
) -> Picture:
    """Decode a photo, at a reduced size if it is to be `warped_to` a far smaller one.

    Transparency is the object's silhouette if it has no other.
    """

    def reduction(side: int) -> int:
        left, top, right, bottom = photo.box if photo.box and photo.crop else (0, 0, side, side)
        return int(min(side, right - left, bottom - top) / (OVERSAMPLING * warped_to))

    with decoding(photo.path):
        content = read_bytes(photo.path)
        image, whole = decoded(content, reduction, value_range)
        box = _clip(photo, *whole)
        frame = box if photo.crop else (0, 0, *whole)
        rgb, outline = flattened(_cut(image, frame, whole))
        uncropped = rgb if frame == (0, 0, *whole) else flattened(image)[0]

    def cropped(mask: np.ndarray) -> Image.Image:
        return Image.fromarray(mask.astype(np.uint8) * 255).resize(whole, Image.Resampling.NEAREST).crop(frame)

    def shares(x: float, y: float) -> tuple[float, float]:
        return (x - frame[0]) / (frame[2] - frame[0]), (y - frame[1]) / (frame[3] - frame[1])

    if silhouette and photo.silhouette:
        with decoding(f"the segmentation of {photo.path}"):
            outline = cropped(photo.silhouette())
    masks = [cropped(_read_mask(path)) for path in (photo.mask, photo.mask_within) if path]
    return Picture(
        rgb,
        _digest_of(content),
        reduce(ImageChops.darker, masks) if masks else None,
        outline,
        (*shares(*box[:2]), *shares(*box[2:])) if photo.box else None,
        photo.keypoints and tuple((kind, *shares(x, y)) for kind, x, y in photo.keypoints),
        sketch(uncropped, min(whole)),
    )
