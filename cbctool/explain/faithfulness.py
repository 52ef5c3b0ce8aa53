"""Whether the parts that are shown matter: the photo with them hidden, and with as many random cells hidden."""

import numpy as np
from PIL import Image

from cbctool.parts.lattice import Box, cells_under

GREY = np.uint8(128)


def moved_at_random(boxes: list[Box], cells: int, height: int, width: int, random: np.random.Generator) -> np.ndarray:
    """Exactly `cells` cells, under boxes of the same sizes in random places: scattered cells would hide more."""
    order = np.full((height, width), np.inf)
    for number in range(4 * height * width):
        left, top, right, bottom = boxes[number % len(boxes)]
        x, y = random.uniform(0, 1 - (right - left)), random.uniform(0, 1 - (bottom - top))
        under = cells_under([(x, y, x + right - left, y + bottom - top)], height, width)
        order[under] = np.minimum(order[under], number)
        if np.isfinite(order).sum() >= cells:
            break
    return (order.ravel().argsort(kind="stable").argsort() < cells).reshape(height, width)


def hidden(pixels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The pixels (S, S, 3) with those cells in grey. The photo's own mean colour would give its class away."""
    mask = np.asarray(Image.fromarray(cells).resize(pixels.shape[1::-1], Image.Resampling.NEAREST))
    return np.where(mask[..., None], GREY, pixels)
