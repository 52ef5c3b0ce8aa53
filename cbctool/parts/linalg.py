"""k-means on the sphere, shrunk solves, and sums."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.settings import FITTING, READING
from cbctool.runtime.device import project, to_device, weighted_sums

SINKHORN_ITERATIONS = 5
CELLS_A_CENTRE, SAMPLED_ITERATIONS = 128, 6


def nearest(cosines: Tensor) -> Tensor:
    """Each vector wholly in its nearest cluster. (n, K) -> (n, K) memberships."""
    return torch.zeros_like(cosines).scatter_(1, cosines.argmax(1, keepdim=True), 1)


def equal_shares(cosines: Tensor) -> Tensor:
    """Memberships near exp(cosine / softness) under which all clusters are of one size, by Sinkhorn's iteration."""
    members = (cosines / READING.softness).softmax(1)
    for _ in range(SINKHORN_ITERATIONS):
        members = F.normalize(F.normalize(members, p=1, dim=0, eps=1e-30), p=1, dim=1)
    return members


def refined(vectors: Tensor, centres: Tensor, iterations: int, balanced: bool = False) -> Tensor:
    """Centres (K, D) after rounds of k-means on unit vectors (n, D). If `balanced`, the clusters are of one size."""
    for _ in range(iterations):
        members = (equal_shares if balanced else nearest)(project(vectors, centres))
        centres = F.normalize(weighted_sums(members, vectors) + 1e-9 * centres, dim=-1)  # an empty cluster stays
    return centres


def spherical_kmeans(
    vectors: Tensor, amount: int, random: np.random.Generator, iterations: int, balanced: bool = False
) -> Tensor:
    """`refined` from a random start."""
    start = vectors[to_device(np.resize(random.permutation(len(vectors)), amount), vectors.device)]
    return refined(vectors, start, iterations, balanced)


def sampled_kmeans(cells: Tensor, which: Tensor, amount: int, random: np.random.Generator) -> Tensor:
    """`spherical_kmeans` on a sample of the cells in a mask. (..., D), (...) -> (amount, D)."""
    allowed = which.flatten().nonzero()[:, 0]
    sample = allowed[to_device(random.permutation(len(allowed))[: CELLS_A_CENTRE * amount], cells.device)]
    return spherical_kmeans(cells.flatten(0, -2).index_select(0, sample), amount, random, SAMPLED_ITERATIONS)


def _shrunk(scatter: Tensor, shrinkage: float) -> Tensor:
    """S + shrinkage s I, s being the mean of the diagonal of S. In float64 on the CPU."""
    scatter = scatter.cpu().double()
    return scatter + shrinkage * scatter.diagonal().mean().clamp_min(1e-9) * torch.eye(len(scatter))


def shrunk_solver(scatter: Tensor, shrinkage: float = 1.0) -> Callable[[Tensor], Tensor]:
    """For a scatter S (D, D), the function from Y (D, n) to (S + shrinkage s I)^-1 Y."""
    factor = torch.linalg.cholesky(_shrunk(scatter, shrinkage))
    return lambda targets: torch.cholesky_solve(targets.cpu().double(), factor).float().to(targets.device)


def whitening(scatter: Tensor, shrinkage: float) -> Tensor:
    """(S + shrinkage s I)^(-1/2), scaled to a mean eigenvalue of 1. (D, D) -> (D, D)."""
    variances, axes = torch.linalg.eigh(_shrunk(scatter, shrinkage))
    gains = variances.clamp_min(1e-12).rsqrt()
    return ((axes * gains / gains.mean()) @ axes.T).float().to(scatter.device)


def row_space(vectors: Tensor) -> Tensor:
    """The projection onto the combinations of some vectors, less directions that they hardly have. (n, D) -> (D, D)."""
    scatter = scatter_of(vectors)
    return shrunk_solver(scatter, 0.01)(scatter)


def without_directions(directions: Tensor) -> Tensor:
    """The projection that takes some directions out of a vector. (n, D) -> (D, D), on the CPU."""
    return torch.eye(directions.shape[1]) - torch.linalg.pinv(directions) @ directions


def scatter_of(vectors: Tensor) -> Tensor:
    """The sum of their outer products. (..., D) -> (D, D)."""
    vectors = vectors.flatten(0, -2)
    return weighted_sums(vectors, vectors)


def weighted_means(weights: Tensor, vectors: Tensor) -> Tensor:
    """(B, P), (B, P, D) -> (B, D)."""
    return (F.normalize(weights, p=1, dim=1, eps=1e-30)[:, None] @ vectors)[:, 0]


def class_sums(values: Tensor, labels: Tensor, classes: int) -> Tensor:
    """(N, ...), (N,) -> (C, ...)."""
    return values.new_zeros(classes, *values.shape[1:]).index_add_(0, labels, values)


def discriminant(vectors: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Shrunk linear discriminant analysis with equal priors: weights (C, D) and biases (C,)."""
    means = class_sums(vectors, labels, classes) / torch.bincount(labels, minlength=classes).clamp_min(1)[:, None]
    weights = shrunk_solver(scatter_of(vectors - means[labels]), FITTING.shrinkage)(means.T).T
    return weights, -(weights * means).sum(1) / 2
