"""Class means and the scatter within classes, which give the linear head and the CBC a good start."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cbctool.models.examples import Examples, sample_rows
from cbctool.runtime import ranks
from cbctool.runtime.progress import track
from cbctool.store.index import rows_by_label

MOST_A_CLASS = 100


def class_samples(examples: Examples, rows: np.ndarray, seed: int) -> list[np.ndarray]:
    """For each class, at most MOST_A_CLASS of its images among `rows`."""
    random = np.random.default_rng(seed)
    by_class = rows_by_label(examples.labels[rows], examples.classes)
    return [np.sort(sample_rows(rows[members], MOST_A_CLASS, random)) for members in by_class]


@torch.no_grad()
def moments(
    examples: Examples, rows: np.ndarray, describe: Callable[[Tensor], Tensor], second: str | None = None
) -> tuple[Tensor, Tensor]:
    """Class means (C, D) of `describe(maps)`, and the pooled "covariance" (D, D) or "variance" (D,) about them.

    The statistics are sums, so batches and processes add up alike.
    """
    mine = rows[ranks.rank() :: ranks.count()]
    depth = describe(next(examples.chunks(rows[:1]))[1][-1]).shape[1]
    sums = torch.zeros(examples.classes, depth, device=examples.device)
    squares = sums.new_zeros((depth, depth) if second == "covariance" else depth)
    for chunk, maps in track(examples.chunks(mine), "Measuring", len(mine), lambda item: len(item[0])):
        vectors = describe(maps[-1])
        sums.index_add_(0, examples.labels_of(chunk), vectors)
        squares += vectors.T @ vectors if second == "covariance" else vectors.square().sum(0)
    ranks.add_up(sums, squares)
    counts = torch.bincount(examples.labels_of(rows), minlength=examples.classes)[:, None]
    means = sums / counts
    return means, (squares - (means.T @ sums if second == "covariance" else (means * sums).sum(0))) / len(rows)


def sharpen(directions: Tensor, within: Tensor, shrinkage: float) -> Tensor:
    """(S / s + shrinkage I)^-1 w for each row w, s being the mean of S's diagonal. (..., D), (D, D) -> (..., D).

    As in linear discriminant analysis, this turns a direction away from what varies within a class, which is
    mostly background.
    """
    scatter = (within / within.diagonal().mean().clamp_min(1e-6)).cpu().double()
    scatter.diagonal().add_(shrinkage)
    solved = torch.linalg.solve(scatter, directions.flatten(0, -2).T.cpu().double())
    return solved.T.reshape(directions.shape).float().contiguous().to(directions.device)
