"""One class's mixture of spatial patterns: clustering, hard EM, and the choice of how many."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.heads.compnet.likelihoods import Encoding, Likelihood, with_unseen
from cbctool.parts.lattice import blur
from cbctool.parts.settings import FITTING
from cbctool.runtime.device import to_device

MAX_COMPONENTS = 8
EM_ITERATIONS = 5


class Smoothing(NamedTuple):
    """How much a pattern borrows from neighbouring positions, and from its class's mean."""

    sigma: float
    blend: float


NONE = Smoothing(0, 0)
USUAL = Smoothing(1, 0.5)
CANDIDATES = [Smoothing(*pair) for pair in itertools.product((1, 2), (0.5, 0.8))]


@dataclass
class Statistics:
    """What an M-step needs. Those of two sets of images add up to those of their union."""

    sums: Tensor  # (P, M, K) of concept activity
    counts: Tensor  # (M,) of images

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.sums + other.sums, self.counts + other.counts)


class Mixture(NamedTuple):
    """A class's components."""

    alpha: Tensor  # (P, M, K)
    log_weight: Tensor  # (M,)


@dataclass(frozen=True)
class MixtureEm:
    """The steps of EM for one layer."""

    likelihood: Likelihood
    height: int

    def gather(self, code: Encoding, assignment: Tensor, components: int) -> Statistics:
        """The statistics of images that are assigned to components, (B,)."""
        members = F.one_hot(assignment, components).T.to(code.values.dtype)
        return Statistics(members @ self.likelihood.activity(code), members.sum(1))

    def update(self, statistics: Statistics, smoothing: Smoothing) -> Mixture:
        """alpha_p is the mean activity over a component's images, smoothed. An empty component is dropped."""
        used = statistics.counts > 0
        sums, counts = statistics.sums[:, used], statistics.counts[used]
        alpha = blur(sums / counts[:, None], self.height, smoothing.sigma)
        alpha = torch.lerp(alpha, sums.mean(0).sum(0) / counts.sum(), smoothing.blend)
        return Mixture(with_unseen(alpha, self.likelihood), (counts / counts.sum()).log())

    def log_joint(self, code: Encoding, mixture: Mixture) -> Tensor:
        """log p(image, component), (B, M)."""
        return self.likelihood.log_likelihood(code, mixture.alpha).sum(0) + mixture.log_weight

    def iterate(
        self, codes: Callable[[], Iterable[Encoding]], statistics: Statistics, smoothing: Smoothing, rounds: int
    ) -> Statistics:
        """Hard EM over a stream of images, until it settles."""
        for _ in range(rounds):
            mixture, before, total = self.update(statistics, smoothing), statistics, None
            for code in codes():
                part = self.gather(code, self.log_joint(code, mixture).argmax(1), len(mixture.log_weight))
                total = part if total is None else total + part
            statistics = total or statistics
            if len(statistics.counts) == 1 or statistics.sums.equal(before.sums):
                break
        return statistics

    def affinity(self, code: Encoding) -> np.ndarray:
        """For each pair of images, how many of one's best concepts the other has within 3 x 3 cells. (B, B)."""
        activity, concept = code.values.max(-1)  # (P, B)
        lattice = torch.where(activity > 0, concept, -1).T.unflatten(1, (self.height, -1)).int()
        padded, (_, height, width) = F.pad(lattice, (1, 1, 1, 1), value=-1), lattice.shape
        near = lattice.new_zeros((len(lattice), *lattice.shape), dtype=torch.bool)
        for y, x in itertools.product(range(3), repeat=2):
            near |= lattice[:, None] == padded[None, :, y : y + height, x : x + width]
        shared = (near & (lattice[:, None] >= 0)).sum((2, 3)).cpu().numpy()
        return (shared + shared.T) / 2

    def cluster(self, code: Encoding, affinity: np.ndarray, components: int, smoothing: Smoothing) -> Statistics:
        """Spectral clustering, then hard EM."""
        images = len(affinity)
        if components == 1 or components >= images - 1:
            assignment = np.arange(images) % components
        else:
            from sklearn.cluster import spectral_clustering

            with warnings.catch_warnings(action="ignore"):  # about graphs in pieces, which clear viewpoints give
                assignment = spectral_clustering(
                    affinity + 0.1, n_clusters=components, assign_labels="cluster_qr", random_state=0
                )
        statistics = self.gather(code, torch.from_numpy(assignment).long().to(code.values.device), components)
        return self.iterate(lambda: [code], statistics, smoothing, EM_ITERATIONS * (components > 1))

    def choose(
        self,
        code: Encoding,
        affinity: np.ndarray,
        held_out: np.ndarray,
        components: int | None,
        smoothings: list[Smoothing],
    ) -> tuple[int, Smoothing]:
        """The number of components, unless it is given, and the smoothing, by the likelihood of held-out images.

        More components must win by a standard error
        and by a least gain, since each one is another chance to explain an occluder.
        """
        usual = USUAL if len(smoothings) > 1 else smoothings[0]
        if not held_out.any() or (components and len(smoothings) == 1):
            return components or 1, usual
        fitted = np.flatnonzero(~held_out)
        fit, test = (code.images(to_device(rows, code.values.device)) for rows in (fitted, np.flatnonzero(held_out)))
        most = int(np.clip(len(fitted) // FITTING.viewpoint_images, 1, MAX_COMPONENTS))
        best_count, best_smoothing, best = 0, usual, None
        for count in [components] if components else range(1, most + 1):
            statistics = self.cluster(fit, affinity[np.ix_(fitted, fitted)], count, usual)
            tried = torch.stack([self.log_joint(test, self.update(statistics, s)).logsumexp(1) for s in smoothings])
            chosen = int(tried.mean(1).argmax())
            if best is None or _clearly_better(tried[chosen] - best, len(code.values)):
                best_count, best_smoothing, best = count, smoothings[chosen], tried[chosen]
            elif count >= best_count + 2:
                break
        return best_count, best_smoothing


def _clearly_better(gains: Tensor, positions: int) -> bool:
    """Whether images' gains in log-likelihood, (B,), pass their standard error by the least gain a position."""
    standard_error = float(gains.std()) / math.sqrt(len(gains))
    return float(gains.mean()) > standard_error + FITTING.viewpoint_gain * positions
