"""Pillow's bicubic warp as a tensor function, so that it has gradients and can be exported."""

from functools import lru_cache

import numpy as np
from PIL import Image
from torch import Tensor


@lru_cache(32)
def _weights(old: int, new: int) -> np.ndarray:
    """(new, old). Resizing is linear, so its matrix is the resized identity."""
    return np.array(Image.fromarray(np.eye(old, dtype=np.float32)).resize((old, new), Image.Resampling.BICUBIC))


def warp(images: Tensor, size: int) -> Tensor:
    """(B, 3, H, W) in [0, 1] -> (B, 3, size, size)."""
    _, _, height, width = images.shape
    if (height, width) == (size, size):
        return images
    down, across = images.new_tensor(_weights(height, size)), images.new_tensor(_weights(width, size))
    return (down @ (images @ across.T).clamp(0, 1)).clamp(0, 1)
