"""Views of training photos behind other photos, to train on. None has a fill or a shape that `occlude` tests with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from PIL import Image, ImageStat

from cbctool.data.images import Images
from cbctool.data.occluders import Random, cover, first_pixels, placed, smooth_noise
from cbctool.data.occlusion import target_of
from cbctool.data.photo import Picture, warp, warp_mask
from cbctool.store.index import digest_of

HIDDEN = (0.35, 0.8)
"""The share of its object that a view hides."""
VIEWS = ("cut-outs", "cut-outs", "photo", "pattern", "holes")


@dataclass(frozen=True)
class Occluders:
    """What views are made behind."""

    photos: Sequence[Image.Image]  # RGB
    cutouts: Sequence[Image.Image]  # RGBA; there may be none

    def photo(self, random: Random) -> Image.Image:
        """One of the photos."""
        return self.photos[int(random.integers(len(self.photos)))]


def on_own_colour(cutout: Image.Image) -> Image.Image:
    """A cut-out before its mean colour, because white is a fill that `occlude` tests with."""
    colour = ImageStat.Stat(cutout, cutout.getchannel("A")).mean[:3]
    photo = Image.new("RGB", cutout.size, tuple(map(round, colour)))
    photo.paste(cutout, mask=cutout)
    return photo


def pattern(photo: Image.Image, size: int, random: Random) -> np.ndarray:
    """A small piece of a photo, mirrored until it fills the picture. (size, size, 3)."""
    share, side = random.uniform(0.1, 0.3), max(1, round(size * random.uniform(1 / 16, 1 / 4)))
    corner = random.uniform(0, 1 - share, 2)
    left, top, right, bottom = np.concatenate([corner, corner + share]) * np.tile(photo.size, 2)
    piece = np.asarray(photo.resize((side, side), Image.Resampling.BICUBIC, (left, top, right, bottom)))
    return np.pad(piece, ((0, size - side), (0, size - side), (0, 0)), "symmetric")


def _off_centre(target: np.ndarray) -> np.ndarray:
    """Each pixel's squared distance from the middle of the target, in the target's deviations."""
    rows, columns = np.meshgrid(*map(np.arange, target.shape), indexing="ij")
    down, across = (np.square(at - at[target].mean()) / (at[target].var() + 1) for at in (rows, columns))
    distances: np.ndarray = down + across
    return distances


def occluder(kind: str, target: np.ndarray, occluders: Occluders, random: Random) -> tuple[np.ndarray, np.ndarray]:
    """The pixels and the mask of what hides the `target` in one kind of view.

    Cut-outs teach most about objects that hide others, and without any a photo stands in. A photo keeps its own
    middle, where its object is. A pattern stands for surfaces, and full of holes for fences and branches.
    """
    size = len(target)
    if kind == "cut-outs" and occluders.cutouts:
        band = random.uniform(HIDDEN[0], HIDDEN[1] - 0.1), HIDDEN[1]
        layer = cover(target, band, random, partial(placed, occluders.cutouts, target, random))
        return layer[..., :3], layer[..., 3] > 0
    if kind in ("cut-outs", "photo"):
        order = smooth_noise(size, 4, random) + _off_centre(target) * 2 / 3
        return warp(occluders.photo(random), size), first_pixels(order, target, HIDDEN, random)
    knots = random.integers(12, 33) if kind == "holes" else random.integers(3, 7)
    mask = first_pixels(smooth_noise(size, int(knots), random), target, HIDDEN, random)
    return pattern(occluders.photo(random), size, random), mask


class OccludedViews(Images):
    """Each of some images in each of the VIEWS, with the mask of what is hidden. They do not depend on --seed."""

    masked = True

    def __init__(self, images: Images, occluders: Occluders, size: int) -> None:
        super().__init__(images.label, images.index[np.arange(len(images)).repeat(len(VIEWS))], images.made_by)
        self.images, self.occluders, self.size = images, occluders, size

    def identity(self) -> str:
        return digest_of([self.images.identity(), self.rows.tolist()])

    def picture(self, i: int, silhouette: bool = False, warped_to: float = math.inf) -> Picture:
        image, number = divmod(int(self.rows[i]), len(VIEWS))
        picture = self.images.picture(image, True, self.size)
        random = np.random.default_rng([image, number, len(VIEWS)])
        fill, mask = occluder(VIEWS[number], target_of(picture, self.size), self.occluders, random)
        pixels = np.where(mask[..., None], fill, warp(picture.rgb, self.size))
        mask = (mask | warp_mask(picture.mask, self.size)).astype(np.uint8) * 255
        return replace(picture, rgb=Image.fromarray(pixels), mask=Image.fromarray(mask))
