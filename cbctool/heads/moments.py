"""Class means, the scatter within classes, and whitening by it."""

from collections.abc import Callable

import torch
from torch import Tensor

from cbctool.heads.dataset import FeatureDataset, Maps
from cbctool.runtime import distributed
from cbctool.runtime.progress import track

MAX_A_CLASS = 100
"""Images of a class that are enough for its statistics."""


@torch.no_grad()
def moments(data: FeatureDataset, describe: Callable[[Maps], Tensor]) -> tuple[Tensor, Tensor]:
    """Class means (C, D) of `describe(maps)`, and the pooled variance about them (D,).

    The statistics are sums, so batches and processes add up alike.
    """
    mine = data.subset(slice(distributed.rank(), None, distributed.world_size()))
    first, _ = next(iter(data.subset(slice(1))))
    sums = torch.zeros(data.classes, describe(first).shape[1], device=data.device)
    squares = torch.zeros_like(sums[0])
    for maps, labels in track(mine, "Measuring", len(mine.batches())):
        vectors = describe(maps)
        sums.index_add_(0, labels, vectors)
        squares += vectors.square().sum(0)
    distributed.all_reduce(sums, squares)
    counts = torch.bincount(torch.as_tensor(data.labels), minlength=data.classes).to(data.device)
    means = sums / counts[:, None]
    return means, (squares - (means * sums).sum(0)) / len(data)


def mean_feature(data: FeatureDataset, layer: int = -1) -> Tensor:
    """The mean feature vector, with each class counting equally. (D,)."""
    class_means, _ = moments(data, lambda maps: maps[layer].mean((1, 2)))
    return class_means.mean(0)


def whitening(within: Tensor, shrinkage: float) -> Tensor:
    """(S / s + shrinkage I)^-1, s being the mean of the diagonal of the scatter S. (D, D) -> (D, D).

    As in linear discriminant analysis, this turns a direction away from what varies within a class, which is
    mostly background.
    """
    scatter = (within / within.diagonal().mean().clamp_min(1e-6)).cpu().double()
    scatter.diagonal().add_(shrinkage)
    return torch.linalg.inv(scatter).float().to(within.device)
