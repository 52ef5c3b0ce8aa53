"""A CompNet's evidence that each class relies on each concept, (C, K)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.heads.compnet.layer import LayerModel


def _by_usage(model: LayerModel) -> Tensor:
    """u log(u / mean u), u being the class's mean alpha for a concept that all classes share."""
    weighted = (model.alpha.mean(0) * model.log_weight.exp()[:, None]).cpu()
    usage = weighted.new_zeros(model.classes, weighted.shape[1]).index_add_(0, model.owner.cpu(), weighted)
    return usage * (usage / usage.mean(0)).log()


def _by_likeness(model: LayerModel) -> Tensor:
    """The cosine between a concept and the nearest of the class's own, less its mean over the classes."""
    mu = F.normalize(model.mu, dim=-1)
    nearest = torch.stack([(own @ mu.T).amax(0) for own in mu[model.shared :].split(model.own)]).cpu()
    return nearest - nearest.mean(0)


def concept_evidence(model: LayerModel) -> Tensor:
    """No class relies on a concept of the background."""
    evidence = _by_likeness(model) if model.own else _by_usage(model)
    evidence[:, : model.background] = 0
    return evidence
