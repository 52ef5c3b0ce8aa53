"""Positions on a lattice of features."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the image's width and height."""
WHOLE: Box = (0, 0, 1, 1)


def blur(values: Tensor, height: int, sigma: float) -> Tensor:
    """A Gaussian mean over neighbouring positions, of `sigma` 14ths of the side. (P, ...) -> the same."""
    if sigma == 0:
        return values

    def kernel(side: int) -> Tensor:
        steps = torch.arange(side, device=values.device, dtype=values.dtype) * (14 / side / sigma)
        weights = (-0.5 * (steps[:, None] - steps).square()).softmax(1)
        return weights.masked_fill(weights < 1e-12, 0)  # denormal numbers are slow

    width = len(values) // height
    down = kernel(height) @ values.reshape(height, -1)
    return (kernel(width) @ down.view(height, width, -1)).reshape(values.shape)


def resampled(maps: Tensor, shape: Sequence[int], mode: str = "bilinear") -> Tensor:
    """Maps (B, H, W) on another lattice over the same image."""
    return maps if list(maps.shape[1:]) == list(shape) else F.interpolate(maps[:, None], shape, mode=mode)[:, 0]


def finest(shapes: Iterable[Sequence[int]]) -> Sequence[int]:
    """Of several lattices' (H, W), the one with most cells."""
    return max(shapes, key=math.prod)


def cell_boxes(positions: Tensor, height: int, width: int, window: int = 1) -> Tensor:
    """The boxes of windows, numbered row by row, on a lattice. (...) -> (..., 4)."""
    across = width - window + 1
    x, y = positions % across, positions // across
    return torch.stack([x / width, y / height, (x + window) / width, (y + window) / height], dim=-1)


def cell_centres(height: int, width: int) -> Tensor:
    """x and y of each cell, row by row, as shares of the sides. (P, 2)."""
    return cell_boxes(torch.arange(height * width), height, width).view(-1, 2, 2).mean(1)


def cells_under(boxes: list[Box], height: int, width: int) -> np.ndarray:
    """The cells of a lattice that hold a box's centre or whose own centres lie in a box. (H, W) bool."""
    y, x = (np.arange(height)[:, None] + 0.5) / height, (np.arange(width) + 0.5) / width
    under = np.zeros((height, width), bool)
    for left, top, right, bottom in boxes:
        under |= (left <= x) & (x <= right) & (top <= y) & (y <= bottom)
        under[min(height - 1, int((top + bottom) / 2 * height)), min(width - 1, int((left + right) / 2 * width))] = True
    return under


def heat_boxes(heat: Tensor, reach: float) -> Tensor:
    """The box around each heat map's peak. (..., H, W), not negative -> (..., 4).

    It is centred on the heat within `reach` of the peak, and spans half a cell and 1.5 deviations of it each way.
    """
    height, width = heat.shape[-2:]
    centres, cell = cell_centres(height, width).to(heat), heat.new_tensor([1 / width, 1 / height])
    heat = heat.flatten(-2)
    offsets = centres - centres[heat.argmax(-1)][..., None, :]  # (..., P, 2)
    near = (offsets.abs() <= (1.01 * cell).clamp_min(reach)).all(-1)
    weights = F.normalize(heat * near, p=1, dim=-1, eps=1e-30)
    middle = weights @ centres
    half = cell / 2 + 1.5 * (weights @ centres.square() - middle.square()).clamp_min(0).sqrt()
    half = half.minimum(middle).minimum(1 - middle)
    return torch.cat([middle - half, middle + half], -1)


def as_box(box: Tensor) -> Box:
    """A tensor of four as plain numbers."""
    left, top, right, bottom = box.tolist()
    return left, top, right, bottom


def grown(box: Box, height: int, width: int, cells: float) -> Box:
    """A box with a margin of some of a lattice's cells, inside the image."""
    left, top, right, bottom = box
    across, down = cells / width, cells / height
    return max(0, left - across), max(0, top - down), min(1, right + across), min(1, bottom + down)


def area(box: Box) -> float:
    """The share of the image that a box covers."""
    left, top, right, bottom = box
    return (right - left) * (bottom - top)


def filled_share(box: Box, height: int, width: int) -> float:
    """The area of a box that is grown by a cell each way, since its edges are no surer than that."""
    return area(grown(box, height, width, 1))


def within(inner: Box, frame: Box) -> Box:
    """A box that is given as shares of a frame, as shares of the image around that frame."""
    left, top, right, bottom = frame
    width, height = right - left, bottom - top
    return left + inner[0] * width, top + inner[1] * height, left + inner[2] * width, top + inner[3] * height


def cropped(maps: Tensor, boxes: Sequence[Box]) -> Tensor:
    """Each image's box stretched over the whole lattice, by repeating cells. (B, H, W, D) -> the same."""
    transforms = [
        [[right - left, 0, left + right - 1], [0, bottom - top, top + bottom - 1]] for left, top, right, bottom in boxes
    ]
    planes = maps.permute(0, 3, 1, 2).float()
    grid = F.affine_grid(planes.new_tensor(transforms), list(planes.shape), align_corners=False)
    return F.grid_sample(planes, grid, "nearest", "border", align_corners=False).permute(0, 2, 3, 1).to(maps.dtype)
