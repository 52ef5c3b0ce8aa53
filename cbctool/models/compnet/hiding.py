"""Occlusion in feature space while a CompNet trains: regions are replaced with features of other training images."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.models.compnet.scoring import blur

BANK = 4096  # feature vectors a layer
HIDDEN_IMAGES = 0.6
SHARES = (0.2, 0.8)
REGION = 2.5  # 14ths of the side
BLENDED = 3
COHERENT = 0.0
PRIMES = (7919, 104729, 1299709, 15485863, 32452843, 49979687)


def hide(maps: Tensor, bank: Tensor, noise: Tensor) -> Tensor:
    """Put blends of `bank`'s unit vectors over a random smooth region of some images.

    A blend is unlike any one concept, as the features of an unseen occluder are. `noise` is uniform on the finest
    lattice, so every layer of an image loses the same region. (B, H, W, D), (n, D), (B, S, S) -> (B, H, W, D).
    """
    batch, height, width, _ = maps.shape
    smooth = blur(noise.flatten(1).T - 0.5, noise.shape[1], REGION).T.reshape(noise.shape)
    rank = F.adaptive_avg_pool2d(smooth, (height, width)).flatten(1).argsort(1).argsort(1) / (height * width)
    whole = (noise.flatten(1)[:, : height * width] * 2**24).long()
    draws = torch.stack([whole * prime for prime in PRIMES], -1)  # several unrelated numbers from each
    first, second = (draws[:, :1, i] % 1009 / 1009 for i in (-1, -2))
    hidden = rank < (SHARES[0] + (SHARES[1] - SHARES[0]) * first) * (second < HIDDEN_IMAGES)
    blends = bank[draws[..., :BLENDED] % 65521 % len(bank)].sum(2)
    blends = blends + COHERENT * blends[:, :1]
    return torch.where(hidden.view(batch, height, width, 1), blends.view(maps.shape), maps)
