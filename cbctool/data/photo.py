"""One photo on disk, and how it becomes pixels."""

import hashlib
import io
import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cbctool.errors import InputError, cause

MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif", ".jp2"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".heic", ".heif"}  # HEIC cannot be read, but must not be passed over in silence
Box = tuple[float, float, float, float]  # left, top, right, bottom
Keypoints = tuple[tuple[int, float, float], ...]  # the kind, x and y of each visible one


class BadPhoto(InputError):
    """A photo that --skip-bad may leave out."""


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
    silhouette: Callable[[], np.ndarray] | None = None
    """Gives a boolean picture of the object's own pixels."""
    crop: bool = True
    """If not, the photo stays whole and the box only says where the object is."""
    keypoints: Keypoints | None = None
    empty: bool = False
    """Whether it is annotated as showing no object. Only what locates objects takes such a photo."""
    coco_ids: tuple[int | str, Mapping[str, int]] | None = None
    """The ids that its COCO file gives to it and to each class."""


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


class _PixelLimit:
    """Pillow has one limit on pixels for the whole process. It is ours only while some thread decodes a photo."""

    def __init__(self) -> None:
        self.lock, self.decoders = threading.Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if self.decoders == 0:
                self.before = Image.MAX_IMAGE_PIXELS
                Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses twice this
            self.decoders += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.decoders -= 1
            if self.decoders == 0:
                Image.MAX_IMAGE_PIXELS = self.before


_pixel_limit = _PixelLimit()


@contextmanager
def _decoding(path: str) -> Iterator[None]:
    try:
        with _pixel_limit:
            yield
    except Image.DecompressionBombError as error:
        raise BadPhoto(f"{path} has more than the limit of {MAX_PIXELS:,} pixels; scale it down") from error
    except Image.UnidentifiedImageError as error:
        raise BadPhoto(f"cannot read {path}: it is not an image in a known format; convert it to JPEG") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        reason = getattr(error, "strerror", None) or cause(error)
        raise BadPhoto(f"cannot read {path}: {reason}; replace or remove it") from error


def inspect(photo: Photo) -> None:
    """Find nearly every unreadable file at a small part of the cost of decoding it."""
    with _decoding(photo.path), open(photo.path, "rb") as file, Image.open(file, formats=FORMATS) as image:
        if image.format == "PNG":
            image.verify()
            return
        file.seek(-2, os.SEEK_END)
        if not (image.format == "JPEG" and file.read() == b"\xff\xd9"):
            image.load()


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow clips deep greyscale where it should scale it."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.nan_to_num(np.asarray(image, np.float32))
    full = 65535 if image.mode != "F" or values.max() > 255 else 255 if values.max() > 1 else 1
    return Image.fromarray((values * (255 / full)).round().clip(0, 255).astype(np.uint8))


def _read_mask(path: str) -> np.ndarray:
    with _decoding(path), Image.open(path, formats=FORMATS) as image:
        lossy = image.format == "JPEG"
        upright = ImageOps.exif_transpose(image)
        values = np.atleast_3d(np.asarray(upright))
    if upright.mode in ("RGBA", "LA"):  # painted on a transparent layer, or opaque throughout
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


def flattened(image: Image.Image) -> tuple[Image.Image, Image.Image | None]:
    """An image as 8-bit RGB over white, and the silhouette that its transparency gives, if any."""
    image, outline = _eight_bit(image), None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        outline = image.getchannel("A") if np.asarray(image)[..., 3].min() < 128 else None
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image if image.mode == "RGB" else image.convert("RGB"), outline


def load(photo: Photo, silhouette: bool = False) -> Picture:
    """Decode a photo. Transparency is the object's silhouette if it has no other."""
    with _decoding(photo.path):
        content = Path(photo.path).read_bytes()
        image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
        ImageOps.exif_transpose(image, in_place=True)
        whole, box = image.size, _clip(photo, *image.size)
        frame = box if photo.crop else (0, 0, *whole)
        image = _eight_bit(image)
        rgb, outline = flattened(image.crop(frame) if photo.box and photo.crop else image)

    def cropped(mask: np.ndarray) -> Image.Image:
        return Image.fromarray(mask.astype(np.uint8) * 255).resize(whole, Image.Resampling.NEAREST).crop(frame)

    def shares(x: float, y: float) -> tuple[float, float]:
        return (x - frame[0]) / rgb.width, (y - frame[1]) / rgb.height

    if silhouette and photo.silhouette:
        with _decoding(f"the segmentation of {photo.path}"):
            outline = cropped(photo.silhouette())
    digest = int.from_bytes(hashlib.sha256(content).digest()[:8], "big")
    return Picture(
        rgb,
        digest,
        cropped(_read_mask(photo.mask)) if photo.mask else None,
        outline,
        (*shares(*box[:2]), *shares(*box[2:])) if photo.box else None,
        photo.keypoints and tuple((kind, *shares(x, y)) for kind, x, y in photo.keypoints),
    )
