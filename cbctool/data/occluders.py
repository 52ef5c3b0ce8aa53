"""What hides an object: rectangles with a fill, and cut-outs of other objects."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from PIL import Image

from cbctool.data.images import Images, PhotoSet
from cbctool.data.photo import warp
from cbctool.errors import InputError
from cbctool.runtime.progress import log
from cbctool.store.index import find_classes

Random = np.random.Generator
MAX_CUTOUTS = 400
LARGE_CUTOUT = 6000  # pixels; smaller segmented objects blur when enlarged, and are used only if there are no others
ATTEMPTS = 200


def _counts_in(band: tuple[float, float], total: int) -> tuple[int, int]:
    """The fewest of so many pixels that are a share inside the band, and the fewest that are beyond it."""
    return int(np.ceil(band[0] * total + 1e-6)), int(np.ceil(band[1] * total - 1e-6))


def cover(target: np.ndarray, band: tuple[float, float], random: Random, piece: Callable[[], np.ndarray]) -> np.ndarray:
    """Lay RGBA pieces over each other until they hide a share of the `target` pixels inside `band`.

    A piece that would hide too much is put back. Should chance never land in the band, as with a very thin
    target, the last pieces are trimmed pixel by pixel, so the share is always inside it.
    """
    least, limit = _counts_in(band, int(target.sum()))
    goal = least + random.uniform(0, 0.6) * (limit - least)
    layer = np.zeros((*target.shape, 4), np.uint8)
    for attempt in range(2 * ATTEMPTS):
        new = piece()
        hidden = layer[..., 3] > 0
        room = limit - 1 - int((hidden & target).sum())
        added = np.flatnonzero((new[..., 3] > 0) & ~hidden & target)
        if len(added) > room and attempt < ATTEMPTS:
            continue
        opaque = new[..., 3] > 0
        opaque.flat[added[room:]] = False
        layer[opaque] = new[opaque]
        if ((layer[..., 3] > 0) & target).sum() >= (goal if attempt < ATTEMPTS // 10 else least):
            return layer
    raise InputError("the occluders are too thin to hide enough of an object; use more solid cut-outs")


def first_pixels(order: np.ndarray, target: np.ndarray, band: tuple[float, float], random: Random) -> np.ndarray:
    """A mask of the pixels that are lowest in `order`: so many that they hide a share of the `target` inside `band`."""
    ranks = order.argsort(axis=None, kind="stable").argsort().reshape(order.shape)
    on_target = np.sort(ranks[target])
    least, limit = _counts_in(band, len(on_target))
    mask: np.ndarray = ranks <= on_target[random.integers(least, limit) - 1]
    return mask


def smooth_noise(size: int, knots: int, random: Random) -> np.ndarray:
    """Normal noise at knots x knots points, and a smooth surface between them. (size, size)."""
    coarse = Image.fromarray(random.normal(size=(knots, knots)).astype(np.float32))
    return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))


def _centre(target: np.ndarray, random: Random) -> tuple[int, int]:
    y, x = divmod(int(random.choice(np.flatnonzero(target))), target.shape[1])
    return y, x


def rectangle(target: np.ndarray, random: Random) -> np.ndarray:
    """An opaque RGBA rectangle over part of the target, a quarter to three quarters of its extent a side."""
    y, x = _centre(target, random)
    height, width = (max(1, round(target.any(axis).sum() * random.uniform(0.22, 0.75))) for axis in (1, 0))
    top, left = np.clip([y - height // 2, x - width // 2], 0, np.subtract(target.shape, [height, width]))
    piece = np.zeros((*target.shape, 4), np.uint8)
    piece[top : top + height, left : left + width] = 255
    return piece


def placed(cutouts: Sequence[Image.Image], target: np.ndarray, random: Random) -> np.ndarray:
    """A random cut-out, scaled and centred on a point of the target, as RGBA with hard edges."""
    cutout, (y, x) = cutouts[int(random.integers(len(cutouts)))], _centre(target, random)
    scale = random.uniform(0.5, 1.25) * max(target.any(0).sum(), target.any(1).sum()) / max(cutout.size)
    width, height = (max(1, round(side * scale)) for side in cutout.size)
    canvas = Image.new("RGBA", target.shape)
    canvas.paste(cutout.resize((width, height), Image.Resampling.BILINEAR), (x - width // 2, y - height // 2))
    piece = np.array(canvas)
    piece[..., 3] = np.where(piece[..., 3] > 127, 255, 0)
    return piece


def generated_texture(size: int, random: Random) -> np.ndarray:
    """Warped stripes, checks or cells in three random colours, (size, size, 3) uint8."""
    y, x = np.mgrid[:size, :size] / size
    wobble = smooth_noise(size, 5, random) * random.uniform(0, 4)
    angles, frequency = random.uniform(0, np.pi, random.integers(1, 5)), random.uniform(25, 110)
    waves = np.mean([np.sin(frequency * (x * np.cos(a) + y * np.sin(a)) + wobble) for a in angles], axis=0)
    level = np.tanh(waves * random.uniform(1, 6)) + random.normal(0, 0.08, waves.shape)
    colours = random.integers(0, 256, (3, 3))
    return np.stack([np.interp(level, (-1, 0, 1), channel) for channel in colours], axis=-1).astype(np.uint8)


def texture_source(photos: Images | None, size: int) -> Callable[[Random], np.ndarray]:
    """Draws one of the photos or, without any, a generated texture."""
    if photos is None:
        return lambda random: generated_texture(size, random)
    load = lru_cache(256)(lambda i: warp(photos.picture(i, warped_to=size).rgb, size))
    return lambda random: load(int(random.integers(len(photos))))


def cut_out(photo: Image.Image, silhouette: Image.Image, size: int) -> Image.Image:
    """The pixels inside a silhouette as RGBA, no larger than pictures of this size need."""
    cutout = photo.copy()
    cutout.putalpha(silhouette)
    cutout = cutout.crop(silhouette.getbbox())
    cutout.thumbnail((2 * size, 2 * size))
    return cutout


def of_other_classes(source: Images, classes: Sequence[str]) -> np.ndarray:
    """A mask of the images that are of none of these classes, and that have a silhouette if some are given one."""
    banned = find_classes(source.index.classes, classes) >= 0
    allowed: np.ndarray = ~np.append(banned, False)[source.index.labels]
    if isinstance(source, PhotoSet) and any(outlined := [photo.silhouette is not None for photo in source.photos()]):
        allowed &= outlined
    return allowed


def load_cutouts(source: Images, tested: Sequence[str], size: int, random: Random) -> list[Image.Image]:
    """RGBA cut-outs of the objects in `source` that have a silhouette and are not of a tested class."""
    large: list[Image.Image] = []
    small: list[Image.Image] = []
    segmented = isinstance(source, PhotoSet) and any(photo.silhouette for photo in source.photos())
    for i in random.permutation(np.flatnonzero(of_other_classes(source, tested)))[: 10 * MAX_CUTOUTS]:
        picture = source.attempt(int(i), silhouette=True)
        if picture is None or picture.silhouette is None:
            continue
        if area := int((np.asarray(picture.silhouette) > 127).sum()):
            cutout = cut_out(picture.rgb, picture.silhouette, size)
            (small if segmented and area < LARGE_CUTOUT else large).append(cutout)
        if len(large) == MAX_CUTOUTS:
            break
    if not (cutouts := large or small[:MAX_CUTOUTS]):
        raise InputError(
            f"{source.label} has no cut-outs outside the tested classes; "
            "name a folder of PNGs with transparent backgrounds, or a VOC or COCO set with segmentations"
        )
    log.info(f"using {len(cutouts)} cut-outs from {source.label}")
    return cutouts
