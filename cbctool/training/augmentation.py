"""Random changes to a training image."""

from collections.abc import Callable

import numpy as np

MAX_RECTANGLES = 3
SIDES = (0.25, 0.7)


def flipped(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The image (H, W, 3) or, half of the time, its mirror image."""
    return image[:, ::-1] if random.random() < 0.5 else image


def with_rectangles(image: np.ndarray, donor: Callable[[], np.ndarray], random: np.random.Generator) -> np.ndarray:
    """A copy with up to three rectangles, each 25 to 70 % of the sides, cut from anywhere in an image from `donor`."""
    image, sides = image.copy(), np.array(image.shape[:2])
    for _ in range(random.integers(MAX_RECTANGLES + 1)):
        height, width = size = (sides * random.uniform(*SIDES, 2)).astype(int)
        top, left = random.integers(sides - size + 1)
        source_top, source_left = random.integers(sides - size + 1)
        patch = donor()[source_top : source_top + height, source_left : source_left + width]
        image[top : top + height, left : left + width] = patch
    return image
