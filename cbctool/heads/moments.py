"""Class means, the scatter within classes, and whitening by it."""

from collections.abc import Callable

import torch
from torch import Tensor

from cbctool.heads.dataset import FeatureDataset
from cbctool.runtime import distributed
from cbctool.runtime.progress import track

MAX_A_CLASS = 100
"""Images of a class that are enough for its statistics."""


@torch.no_grad()
def moments(data: FeatureDataset, describe: Callable[[Tensor], Tensor], diagonal: bool = True) -> tuple[Tensor, Tensor]:
    """Class means (C, D) of `describe(maps)`, and the pooled variance (D,) or covariance (D, D) about them.

    The statistics are sums, so batches and processes add up alike.
    """
    mine = data.subset(slice(distributed.rank(), None, distributed.world_size()))
    first, _ = next(iter(data.subset(slice(1))))
    depth = describe(first[-1]).shape[1]
    sums = torch.zeros(data.classes, depth, device=data.device)
    squares = sums.new_zeros(depth if diagonal else (depth, depth))
    for maps, labels in track(mine, "Measuring", len(mine.batches())):
        vectors = describe(maps[-1])
        sums.index_add_(0, labels, vectors)
        squares += vectors.square().sum(0) if diagonal else vectors.T @ vectors
    distributed.all_reduce(sums, squares)
    counts = torch.bincount(torch.as_tensor(data.labels), minlength=data.classes).to(data.device)
    means = sums / counts[:, None]
    between = (means * sums).sum(0) if diagonal else means.T @ sums
    return means, (squares - between) / len(data)


def mean_feature(data: FeatureDataset) -> Tensor:
    """The mean feature vector, with each class counting equally. (D,)."""
    class_means, _ = moments(data, lambda maps: maps.mean((1, 2)))
    return class_means.mean(0)


def whiten(directions: Tensor, within: Tensor, shrinkage: float) -> Tensor:
    """(S / s + shrinkage I)^-1 w for each row w, s being the mean of S's diagonal. (..., D), (D, D) -> (..., D).

    As in linear discriminant analysis, this turns a direction away from what varies within a class, which is
    mostly background.
    """
    scatter = (within / within.diagonal().mean().clamp_min(1e-6)).cpu().double()
    scatter.diagonal().add_(shrinkage)
    solved = torch.linalg.solve(scatter, directions.flatten(0, -2).T.cpu().double())
    return solved.T.reshape(directions.shape).float().contiguous().to(directions.device)
