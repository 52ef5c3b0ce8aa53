"""The occlusion grid: each image under each condition, with the mask of what was hidden."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from cbctool.data.conditions import BANDS, CLEAN, GRID_KINDS, KINDS, level_and_kind
from cbctool.data.images import Images
from cbctool.data.occluders import Random, cover, first_pixels, placed, rectangle
from cbctool.data.photo import Picture, warp, warp_mask
from cbctool.data.scattered import SCATTERED
from cbctool.errors import UsageError
from cbctool.option_groups.common import OcclusionOptions
from cbctool.runtime.threads import prefetch, workers
from cbctool.store.collection import MASKS, PIXELS, Batch

SMALLEST_OBJECT = 32  # pixels; a silhouette with fewer counts as unknown


def chosen_conditions(options: OcclusionOptions) -> list[str]:
    """The conditions that the options ask for. Naming levels leaves out L0 unless it is among them."""
    if "object" in options.kind and not options.occluders:
        raise UsageError("--kind object needs --occluders: transparent PNGs, or a VOC or COCO set")
    kinds = [kind for kind in KINDS if kind in (options.kind or GRID_KINDS) and (kind != "object" or options.occluders)]
    conditions = [CLEAN, *(f"{level}-{kind}" for level in BANDS for kind in kinds)]
    return [one for one in conditions if not options.level or level_and_kind(one)[0] in options.level]


def target_of(picture: Picture, size: int) -> np.ndarray:
    """The pixels of which a level hides its share: the silhouette, else the box, else all. (size, size) bool."""
    known = (warp_mask(picture.silhouette, size), replace(picture, silhouette=None).object_map(size) > 127)
    return next((one for one in known if one.sum() >= SMALLEST_OBJECT), np.ones((size, size), bool))


def _occluder(
    condition: str,
    target: np.ndarray,
    seed: Sequence[int],
    texture: Callable[[Random], np.ndarray],
    cutouts: Sequence[Image.Image],
) -> tuple[np.ndarray, np.ndarray]:
    """Its pixels and its mask. A level's three fills share their rectangles, so that they compare."""
    level, kind = level_and_kind(condition)
    random = np.random.default_rng([*seed, int(level[1]), max(0, KINDS.index(kind) - KINDS.index("texture"))])
    if kind in SCATTERED:
        pixels, order = SCATTERED[kind](len(target), random)
        return pixels, first_pixels(order, target, BANDS[level], random)
    piece = partial(placed, cutouts, target, random) if kind == "object" else partial(rectangle, target, random)
    layer = cover(target, BANDS[level], random, piece)
    pixels, mask = layer[..., :3], layer[..., 3] > 0
    if kind == "noise":
        return random.integers(0, 256, pixels.shape, np.uint8), mask
    return texture(random) if kind == "texture" else pixels, mask


def occlude_one(
    picture: Picture,
    conditions: Sequence[str],
    size: int,
    seed: Sequence[int],
    texture: Callable[[Random], np.ndarray],
    cutouts: Sequence[Image.Image],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pixels and mask under each condition."""
    clean, already, target = warp(picture.rgb, size), warp_mask(picture.mask, size), target_of(picture, size)
    for condition in conditions:
        if condition == CLEAN:
            yield clean, already
        else:
            fill, mask = _occluder(condition, target, seed, texture, cutouts)
            yield np.where(mask[..., None], fill, clean), mask | already


def occluded_batches(
    images: Images,
    conditions: Sequence[str],
    options: OcclusionOptions,
    texture: Callable[[Random], np.ndarray],
    cutouts: Sequence[Image.Image],
) -> Iterator[Batch]:
    """A batch an image, holding it under every condition."""

    def batch(i: int) -> Batch:
        if (picture := images.attempt(i, silhouette=True, warped_to=options.size)) is None:
            return Batch(images.index[:0], {}, [images.index.names[i]])
        pixels, masks = zip(*occlude_one(picture, conditions, options.size, (options.seed, i), texture, cutouts))
        index = replace(
            images.row_of(i, picture)[np.zeros(len(conditions), int)],
            names=np.array([f"{condition}/{images.index.names[i]}" for condition in conditions], object),
            conditions=np.array(conditions, object),
        )
        return Batch(index, {PIXELS: np.stack(pixels), MASKS: np.stack(masks)})

    return prefetch(batch, range(len(images)), workers(), depth=2 * workers())
