"""Occlusion in feature space while a CompNet trains: regions are replaced with features of other training images."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.heads.objective import Randoms
from cbctool.parts.dataset import Maps
from cbctool.parts.lattice import blur, finest, resampled
from cbctool.runtime.device import to_device

BANK = 4096  # feature vectors a layer
AREAS = (0.2, 0.8)  # from the least of the papers' levels of occlusion to the most
REGION = 2.5  # the reach of a region's smoothness, in 14ths of the side


def occlude_features(maps: Maps, banks: Sequence[Tensor], share: float, randoms: Randoms) -> Maps:
    """In `share` of the images, turn the features of a random smooth region into random directions of a bank.

    A region is the lowest part of a smooth random field, so every layer of an image loses the same one.
    Each layer has maps (B, H, W, D) and a bank of unit vectors (n, D).
    """
    device, (height, width) = maps[0].device, finest(one.shape[1:3] for one in maps)
    areas = np.array([random.uniform(*AREAS) if random.random() < share else 0 for random in randoms], np.float32)
    noise = np.stack([random.standard_normal(height * width, np.float32) for random in randoms], 1)
    field = blur(to_device(noise, device), height, REGION).T.unflatten(1, (height, width))
    occluded = []
    for one, bank in zip(maps, banks):
        lattice = one.shape[1:3]
        rank = resampled(field, lattice).flatten(1).argsort(1).argsort(1)
        hidden = rank < to_device(areas[:, None], device) * lattice.numel()
        donors = to_device(np.stack([random.integers(len(bank), size=lattice) for random in randoms]), device)
        others = F.embedding(donors, bank) * one.detach().norm(dim=-1, keepdim=True)
        occluded.append(torch.where(hidden.view(-1, *lattice, 1), others, one))
    return occluded
