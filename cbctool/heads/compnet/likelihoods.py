"""The soft and the hard model, which differ only in how a position is coded by concepts.

Shapes: P positions, B images, K concepts, J mixture components. Positions come first, because the sum over
concepts is then one batched matrix product.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cbctool.heads.compnet.concepts import MIN_EXPONENT

UNSEEN = 1e-3
"""The share of every distribution that is kept for concepts which its images did not show."""
INACTIVE_POSITIONS = 0.02
MERGED = 0.999


class Encoding(NamedTuple):
    """Images as concepts."""

    values: Tensor  # (P, B, K)
    best: Tensor  # (P, B, 1), the highest cosine

    def images(self, which: Tensor | slice) -> "Encoding":
        """Some of the images."""
        return Encoding(self.values[:, which], self.best[:, which])


@dataclass(frozen=True)
class VmfLikelihood:
    """L_pk = exp(kappa mu_k . f_p), kept divided by its largest entry so that no kappa overflows."""

    kappa: float

    def encode(self, cosines: Tensor) -> Encoding:
        """(P, B, K) cosines, which are overwritten unless they need a gradient."""
        best = cosines.detach().amax(-1, keepdim=True)
        shifted = cosines - best if cosines.requires_grad else cosines.sub_(best)
        shifted = shifted.mul_(self.kappa)
        return Encoding((shifted.clamp_min_(MIN_EXPONENT) if 2 * self.kappa > -MIN_EXPONENT else shifted).exp_(), best)

    def log_likelihood(self, code: Encoding, alpha: Tensor) -> Tensor:
        """log sum_k alpha_pk L_pk. (P, J, K), or (J, K) for all positions -> (P, B, J)."""
        return (code.values @ alpha.mT).log_().add_(self.kappa * code.best)

    def activity(self, code: Encoding) -> Tensor:
        """softmax_k(kappa mu_k . f_p), whose mean over a component's images estimates alpha. (P, B, K)."""
        return code.values / code.values.sum(-1, keepdim=True)

    def uninformed(self, concepts: int) -> float:
        """The value of alpha or beta that prefers no concept."""
        return 1 / concepts

    def shift_logits(self, alpha: Tensor, offset: Tensor) -> Tensor:
        """alpha with `offset` added to its logits. (P, J, K), (J, K) -> (P, J, K)."""
        tilted = alpha * offset.exp()
        return tilted / tilted.sum(-1, keepdim=True)


@dataclass(frozen=True)
class BernoulliLikelihood:
    """b_pk = [mu_k . f_p > delta], for the `active` nearest concepts.

    With delta alone, sky would have dozens of active concepts and most of an object none.
    """

    delta: float
    active: int

    def encode(self, cosines: Tensor) -> Encoding:
        """(P, B, K) cosines."""
        best, nearest = cosines.detach().topk(min(self.active, cosines.shape[-1]))
        return Encoding(torch.zeros_like(cosines).scatter_(-1, nearest, (best > self.delta).to(best)), best[..., :1])

    def log_likelihood(self, code: Encoding, alpha: Tensor) -> Tensor:
        """sum_k b_pk log alpha_pk + (1 - b_pk) log(1 - alpha_pk). Shapes as for the soft model."""
        absent = (-alpha).log1p()
        return code.values @ (alpha.log() - absent).mT + absent.sum(-1).unsqueeze(-2)

    def activity(self, code: Encoding) -> Tensor:
        """The code itself."""
        return code.values

    def uninformed(self, concepts: int) -> float:
        """As many active concepts as usual, but any of them."""
        return min(0.5, self.active / concepts)

    def shift_logits(self, alpha: Tensor, offset: Tensor) -> Tensor:
        """As for the soft model."""
        return (alpha.logit() + offset).sigmoid().clamp(1e-9, 1 - 1e-6)


Likelihood = VmfLikelihood | BernoulliLikelihood


def with_unseen(alpha: Tensor, likelihood: Likelihood) -> Tensor:
    """Keep every probability away from 0 and 1."""
    return (1 - UNSEEN) * alpha + UNSEEN * likelihood.uninformed(alpha.shape[-1])


def distinct(mu: Tensor) -> Tensor:
    """The concepts without those that EM has merged into an earlier one, among which only rounding would choose."""
    return mu[~(mu @ mu.T > MERGED).triu(1).any(0)]


def choose_delta(cosines: Tensor) -> float:
    """The delta at which all but INACTIVE_POSITIONS of the positions have an active concept. (n, K)."""
    return float(cosines.amax(1).cpu().quantile(INACTIVE_POSITIONS)) - 1e-6
