"""Occlusion in feature space while a CompNet trains: regions are replaced with features of other training images."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.models.lattice import blur

BANK = 4096  # feature vectors a layer
AREAS = (0.2, 0.8)
REGION = 2.5  # the reach of a region's smoothness, in 14ths of the side


def hide(maps: Tensor, bank: Tensor, noise: Tensor, share: float) -> Tensor:
    """In `share` of the images, turn the features of a random smooth region into random directions of `bank`.

    `noise` is uniform on the finest lattice, so every layer of an image loses the same region; its low digits give
    the other random choices. (B, H, W, D), (n, D), (B, S, S) -> (B, H, W, D).
    """
    batch, height, width, _ = maps.shape
    smooth = blur(noise.flatten(1).T - 0.5, noise.shape[1], REGION).T.reshape(noise.shape)
    rank = F.adaptive_avg_pool2d(smooth, (height, width)).flatten(1).argsort(1).argsort(1) / (height * width)
    digits = (noise.flatten(1)[:, : height * width] * 2**24).long()
    area, chance = (digits[:, :1] % prime / prime for prime in (1009, 1013))
    hidden = rank < (AREAS[0] + (AREAS[1] - AREAS[0]) * area) * (chance < share)
    others = bank[digits % len(bank)].view(maps.shape) * maps.detach().norm(dim=-1, keepdim=True)
    return torch.where(hidden.view(batch, height, width, 1), others, maps)
