"""Occluders with many gaps, as real photos have them: fences and leaves.

Each is a picture, and the order in which its pixels come to hide the object. `first_pixels` cuts that order at a level.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from cbctool.data.occluders import Random, smooth_noise

FENCE_COLOURS = (134, 98, 62), (92, 70, 52), (228, 226, 218), (140, 144, 148), (40, 44, 46), (44, 84, 58)
"""Wood, white paint, steel, and black and green iron."""
LAYERS_OF_LEAVES = 4
"""How many leaves lie over the average pixel, once all are there."""


class Scattered(NamedTuple):
    """An occluder that can grow until it hides everything."""

    pixels: np.ndarray  # (S, S, 3) uint8
    order: np.ndarray  # (S, S): lower pixels hide first


def fence(size: int, random: Random) -> Scattered:
    """Five to twelve upright bars with a few rails, or a diagonal mesh. The bars widen as more is hidden."""
    y, x = np.mgrid[:size, :size] / size
    is_mesh, bars = random.random() < 0.5, random.uniform(5, 12)
    angle = random.normal(np.pi / 4 * is_mesh, 0.06)
    across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    rails = bars if is_mesh else bars / 4
    to_bar = np.abs((across * bars + random.random()) % 1 - 0.5)
    to_rail = np.abs((along * rails + random.random()) % 1 - 0.5) * bars / rails
    order = np.minimum(to_bar, to_rail)
    light = 1.1 - 0.9 * order + 0.08 * smooth_noise(size, 6, random) + random.normal(0, 0.03, order.shape)
    colour = np.array(FENCE_COLOURS[random.integers(len(FENCE_COLOURS))])
    return Scattered((light[..., None] * colour).clip(0, 255).astype(np.uint8), order)


def _outlines(count: int, size: int, length: float, random: Random) -> np.ndarray:
    """Pointed leaves anywhere in a picture, each from its stalk along one edge to its tip and back. (count, 24, 2)."""
    along = np.linspace(-0.5, 0.5, 13)
    edges = along + 1j * random.uniform(0.18, 0.3, (count, 1)) * np.cos(np.pi * along)
    outlines = np.concatenate([edges, edges[:, -2:0:-1].conj()], 1)
    outlines *= length * random.uniform(0.7, 1.3, (count, 1)) * np.exp(1j * random.uniform(0, 2 * np.pi, (count, 1)))
    return np.stack([outlines.real, outlines.imag], -1) + random.uniform(0, size, (count, 1, 2))


def leaves(size: int, random: Random) -> Scattered:
    """Leaves of about a sixth of the side, each behind the earlier ones, with a midrib and uneven light."""
    length = random.uniform(0.12, 0.22)
    count = round(LAYERS_OF_LEAVES / (0.3 * length**2))
    green = random.uniform((45, 100, 25), (110, 150, 65))
    colours = green * random.uniform(0.55, 1.35, (count, 1)) + random.normal(0, 6, (count, 3))
    shades = (colours[:, None] * np.array([[1], [0.7], [1.25]])).clip(0, 255).astype(int).tolist()
    outlines = _outlines(count, size, length * size, random).reshape(count, -1).tolist()
    picture = Image.new("RGB", (size, size), tuple(shades[0][1]))
    order = Image.new("I", (size, size), count)
    paint, rank = ImageDraw.Draw(picture), ImageDraw.Draw(order)
    for number in reversed(range(count)):
        outline, (blade, edge, midrib) = outlines[number], map(tuple, shades[number])
        paint.polygon(outline, blade, edge)
        paint.line([*outline[:2], *outline[24:26]], midrib)
        rank.polygon(outline, number, number)
    light = 1 + 0.12 * smooth_noise(size, 24, random)
    return Scattered((np.asarray(picture) * light[..., None]).clip(0, 255).astype(np.uint8), np.asarray(order))


SCATTERED = {"fence": fence, "leaves": leaves}
