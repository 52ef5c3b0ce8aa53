"""The occlusion grid: each image under each condition, with the mask of what was hidden."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from cbctool.data.conditions import BANDS, CLEAN, GRID, level_and_kind
from cbctool.data.images import Images
from cbctool.data.occluders import Random, cover, placed, rectangle
from cbctool.data.photo import Picture, warp, warp_mask
from cbctool.errors import UsageError
from cbctool.option_groups.common import OcclusionOptions
from cbctool.runtime.threads import prefetch, workers
from cbctool.store.collection import MASKS, PIXELS, Batch

SMALLEST_OBJECT = 32  # pixels; a silhouette with fewer counts as unknown


def chosen_conditions(options: OcclusionOptions) -> list[str]:
    """The conditions that the options ask for. Naming levels leaves out L0 unless it is among them."""
    if "object" in options.kind and not options.occluders:
        raise UsageError("--kind object needs --occluders: transparent PNGs, or a VOC or COCO set")
    return [
        condition
        for condition, (level, kind) in zip(GRID, map(level_and_kind, GRID))
        if (not options.level or level in options.level)
        and (not options.kind or kind in (*options.kind, ""))
        and (kind != "object" or options.occluders)
    ]


def occlude_one(
    picture: Picture,
    conditions: Sequence[str],
    size: int,
    seed: Sequence[int],
    texture: Callable[[Random], np.ndarray],
    cutouts: Sequence[Image.Image],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pixels and mask under each condition. A level's three fills share their rectangles, so that they compare."""
    clean, already = warp(picture.rgb, size), warp_mask(picture.mask, size)
    known = (warp_mask(picture.silhouette, size), replace(picture, silhouette=None).object_map(size) > 127)
    target = next((one for one in known if one.sum() >= SMALLEST_OBJECT), np.ones((size, size), bool))
    for condition in conditions:
        if condition == CLEAN:
            yield clean, already
            continue
        level, kind = level_and_kind(condition)
        shape = np.random.default_rng([*seed, int(level[1]), kind == "object"])
        piece = partial(placed, cutouts, target, shape) if kind == "object" else partial(rectangle, target, shape)
        layer = cover(target, BANDS[level], shape, piece)
        fill, mask = layer[..., :3], layer[..., 3] > 0
        if kind == "noise":
            fill = shape.integers(0, 256, clean.shape, np.uint8)
        elif kind == "texture":
            fill = texture(shape)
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
