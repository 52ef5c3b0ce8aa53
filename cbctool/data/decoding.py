"""From an image file to upright, 8-bit sRGB pixels."""

import io
import re
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms

from cbctool.data.depth import ValueRange, eight_bit
from cbctool.errors import InputError, cause
from cbctool.runtime.archives import is_file, open_file, read_bytes

MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF", "JPEG2000")
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif", ".jp2"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".heic", ".heif"}
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DEEP_COLOUR = re.compile(r"(RGBA?;16)([BLN])")


class BadPhoto(InputError):
    """A photo that --skip-bad may leave out."""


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


@cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


@contextmanager
def decoding(path: str) -> Iterator[None]:
    """Turn whatever a bad file makes the block raise into one message."""
    try:
        _register_heif()
        with _pixel_limit:
            yield
    except Image.DecompressionBombError as error:
        raise BadPhoto(f"{path} has more than the limit of {MAX_PIXELS:,} pixels; scale it down") from error
    except Image.UnidentifiedImageError as error:
        raise BadPhoto(f"cannot read {path}: it is not an image in a known format; convert it to JPEG") from error
    except FileNotFoundError as error:
        raise BadPhoto(f"cannot read {path}: there is no such file; put it back, or delete what names it") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, struct.error) as error:
        reason = getattr(error, "strerror", None) or cause(error)
        raise BadPhoto(f"cannot read {path}: {reason}; replace or remove it") from error


@contextmanager
def opened(path: str) -> Iterator[Image.Image]:
    """A file's image, of which only the header has been read."""
    with decoding(path), open_file(path) as file, Image.open(file, formats=FORMATS) as image:
        yield image


def header_of(path: str) -> dict[Any, Any] | None:
    """An image file's metadata, or None for any other file."""
    if not is_file(path):
        return None
    with suppress(BadPhoto), opened(path) as image:
        return dict(image.info)
    return None


def _orientation(image: Image.Image) -> int:
    """Only this tag is read. Pillow's own function writes all the others back, and fails on a mistyped one."""
    with suppress(ValueError, TypeError, SyntaxError, struct.error):
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def upright(image: Image.Image) -> Image.Image:
    """Turned as its EXIF data says."""
    image.load()  # which turns a TIFF, and removes its tag
    return image.transpose(TURNS[turn]) if (turn := _orientation(image)) in TURNS else image


class Shape(NamedTuple):
    """What a photo's header says of it."""

    size: tuple[int, int]
    """Its width and height when it is upright."""
    orientation: int
    """EXIF's number for how it is turned to be so."""


def shape_of(path: str) -> Shape | None:
    """None for an unreadable photo, which is reported when it is decoded."""
    with suppress(BadPhoto), opened(path) as image:
        turn = _orientation(image) if image.format != "TIFF" and "exif" in image.info else 1
        return Shape((image.height, image.width) if turn > 4 else image.size, turn)
    return None


def upright_size(path: str) -> tuple[int, int]:
    """For boxes that are given as shares. Any size will do for an unreadable photo."""
    return shape.size if (shape := shape_of(path)) else (1000, 1000)


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _low_bytes(image: Any) -> list[Any]:
    """Pillow keeps the high byte of 16-bit colour. These tiles, in the other byte order, give the low one."""
    tiles = []
    for tile in image.tile if image.mode in ("RGB", "RGBA") and image.format in ("PNG", "TIFF") else ():
        mode, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if not (match := DEEP_COLOUR.fullmatch(str(mode))):
            return []
        tiles.append(tile._replace(args=(match[1] + ("L" if match[2] == "B" else "B"), *rest)))
    return tiles


def _grey_values(image: Image.Image) -> np.ndarray:
    values, tags = np.asarray(image), getattr(image, "tag_v2", None)
    is_unsigned = values.dtype == np.int32 and tags and tags.get(ExifTags.Base.SampleFormat, (1,))[0] == 1
    return values.view(np.uint32) if is_unsigned else values  # Pillow takes those for signed ones


def _colour_values(high_bytes: Image.Image, content: bytes) -> np.ndarray:
    low_bytes: Any = Image.open(io.BytesIO(content), formats=FORMATS)
    low_bytes.tile = _low_bytes(low_bytes)
    return 256 * np.asarray(high_bytes, np.uint16)[..., :3] + np.asarray(upright(low_bytes))[..., :3]


def deep_values(path: str) -> np.ndarray | None:
    """Those of a readable image of more than 8 bits a channel."""
    with suppress(BadPhoto), opened(path) as image:
        if _is_deep_grey(image):
            return _grey_values(image)
        if _low_bytes(image):
            return _colour_values(upright(image), read_bytes(path))
    return None


class Decoded(NamedTuple):
    """An upright image with 8 bits a channel, which may be reduced."""

    image: Image.Image
    size: tuple[int, int]
    """Its width and height at full size."""


def _reduced(image: Image.Image, factor: int) -> Image.Image:
    """A JPEG decodes several times more quickly at a half, a quarter or an eighth of its sides."""
    drafted = factor > 1 and image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
    if not drafted or drafted[1][2:] == image.size:
        return image
    return image.resize(image.size, Image.Resampling.BICUBIC, drafted[1])  # its last row and column were only partial


def decoded(content: bytes, reduction: Callable[[int], int], value_range: ValueRange | None) -> Decoded:
    """A file's image. From its shorter side, `reduction` gives the factor by which it may be made smaller."""
    image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
    is_deep_colour, sides = bool(_low_bytes(image)), image.size
    stored = _reduced(image, reduction(min(sides)))
    is_reduced, on_its_side = stored.size != sides, _orientation(stored) > 4
    image = upright(stored)
    if is_deep_colour:
        pixels = np.array(image)
        pixels[..., :3] = eight_bit(_colour_values(image, content), value_range)
        image.frombytes(pixels.tobytes())
    size = image.size if not is_reduced else sides[::-1] if on_its_side else sides
    return Decoded(shallow(image, value_range), size)


def shallow(image: Image.Image, value_range: ValueRange | None) -> Image.Image:
    """With 8 bits a channel. Pillow clips deep greyscale where it should scale it."""
    return Image.fromarray(eight_bit(_grey_values(image), value_range)) if _is_deep_grey(image) else image


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """A profile that is damaged, or is for other channels, is passed over, as viewers do."""
    with suppress(OSError, ImageCms.PyCMSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    return image


def flattened(image: Image.Image) -> tuple[Image.Image, Image.Image | None]:
    """An 8-bit image as sRGB over white, and the silhouette that its transparency gives, if any."""
    profile, outline = image.info.get("icc_profile"), None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        outline = image.getchannel("A") if np.asarray(image)[..., 3].min() < 128 else None
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if profile:
        image = _in_srgb(image if image.mode in ("RGB", "CMYK", "L") else image.convert("RGB"), profile)
    return image if image.mode == "RGB" else image.convert("RGB"), outline
