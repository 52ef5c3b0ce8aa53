"""From the object and occluder terms to class scores."""

import math

import torch
from torch import Tensor

TIE_WEIGHT = 1e-3


def emphasis(lengths: Tensor) -> Tensor:
    """w_p = |f_p| / mean_p |f_p|. Where a backbone responds weakly, the direction of f_p is mostly noise. (P, ...)."""
    return lengths / lengths.mean(0)


def component_scores(advantage: Tensor, weights: Tensor) -> Tensor:
    """mean_p w_p (max(E_p, O_p) - O_p), from the advantage E - O. (P, B, J), (P, B, 1) -> (B, J).

    O is the same for every class, so leaving it out changes no decision. Where the occluder wins every position
    all classes would tie at 0; there the score is a small multiple of the mean advantage, which orders them by E.
    """
    gain = advantage.clamp_min(0).mul_(weights).mean(0)
    return torch.where(gain > 0, gain, TIE_WEIGHT * advantage.mean(0))


def position_terms(advantage: Tensor, weights: Tensor) -> Tensor:
    """Each position's term of `component_scores`. (P,), (P,) -> (P,)."""
    return (advantage.relu() * weights if (advantage > 0).any() else TIE_WEIGHT * advantage) / len(advantage)


def occlusion_map(advantage: Tensor, contrast: float) -> Tensor:
    """O_p - E_p + contrast times the advantage that the best tenth of the image reaches. (P, B) -> (P, B).

    An unusual or heavily hidden object is explained less well everywhere, its visible parts included, so a position
    is judged against the same image's best ones.
    """
    return contrast * advantage.topk(math.ceil(len(advantage) / 10), dim=0).values[-1] - advantage


def class_scores(scores: Tensor, owner: Tensor, classes: int) -> Tensor:
    """Each class's best component's score. (B, J), (J,) -> (B, C)."""
    empty = scores.new_full((len(scores), classes), -torch.inf)
    return empty.scatter_reduce(1, owner.expand_as(scores), scores, "amax")


def best_components(scores: Tensor, owner: Tensor, labels: Tensor) -> Tensor:
    """The best component of each image's given class. (B, J), (J,), (B,) -> (B,)."""
    return scores.masked_fill(owner != labels[:, None], -torch.inf).argmax(1)
