"""From the object and occluder terms to class scores."""

import math

import torch
from torch import Tensor

TIE_WEIGHT = 1e-3


def emphasis(lengths: Tensor) -> Tensor:
    """w_p = |f_p| / mean_p |f_p|. Where a backbone responds weakly, the direction of f_p is mostly noise. (P, ...)."""
    return lengths / lengths.mean(0)


def component_scores(log_ratio: Tensor, weights: Tensor) -> Tensor:
    """mean_p w_p (max(E_p, O_p) - O_p), from the log ratio E - O. (P, B, J) twice -> (B, J).

    O is the same for every class, so leaving it out changes no decision. Where the occluder wins every position
    all classes would tie at 0; there the score is a small multiple of the mean log ratio, which orders them by E.
    """
    gain = log_ratio.clamp_min(0).mul(weights).mean(0)
    return torch.where(gain > 0, gain, TIE_WEIGHT * log_ratio.mean(0))


def position_terms(log_ratio: Tensor, weights: Tensor) -> Tensor:
    """Each position's term of `component_scores`. (P,), (P,) -> (P,)."""
    return (log_ratio.relu() * weights if (log_ratio > 0).any() else TIE_WEIGHT * log_ratio) / len(log_ratio)


def occlusion_map(log_ratio: Tensor, contrast: float, best_share: float) -> Tensor:
    """O_p - E_p + contrast times the log ratio that the best share of the image reaches. (P, B) -> (P, B).

    An unusual or heavily hidden object is explained less well everywhere, its visible parts included, so a position
    is judged against the same image's best ones.
    """
    return contrast * log_ratio.topk(math.ceil(round(len(log_ratio) * best_share, 6)), dim=0).values[-1] - log_ratio


def class_scores(scores: Tensor, owner: Tensor, classes: int) -> Tensor:
    """Each class's best component's score. (B, J), (J,) -> (B, C)."""
    empty = scores.new_full((scores.shape[0], classes), -torch.inf)
    return empty.scatter_reduce(1, owner.expand_as(scores), scores, "amax")


def best_components(scores: Tensor, owner: Tensor, labels: Tensor) -> Tensor:
    """The best component of each image's given class. (B, J), (J,), (B,) -> (B,)."""
    return scores.masked_fill(owner != labels[:, None], -torch.inf).argmax(1)


def trust_in_parts(occlusion: Tensor, unhidden: float) -> Tensor:
    """t = clip(2 - h / unhidden, 0, 1), where h is the share of an image that looks hidden. (B, H, W) -> (B,).

    One cell is let off, since on a coarse lattice a single false alarm is a large share.
    """
    hidden = (occlusion > 0).to(occlusion.dtype).flatten(1)
    return (2 - (hidden.sum(1) - 1) / hidden.shape[1] / unhidden).clamp(0, 1)


def lead(scores: Tensor, labels: Tensor) -> Tensor:
    """How far the true class's score is above the mean of all classes'. (B, C), (B,) -> (B,)."""
    return scores.gather(1, labels[:, None])[:, 0] - scores.mean(1)


def worth(leads: Tensor) -> float:
    """E[x] / E[x^2], the factor that brings leads x (N,) nearest to 1. Scores that tell nothing get hardly any."""
    square = leads.square().mean().clamp_min(1e-12)
    return float(leads.mean().clamp_min(0.01 * square.sqrt()) / square)
