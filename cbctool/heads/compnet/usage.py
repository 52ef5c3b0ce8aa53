"""Which classes of a CompNet use which concepts."""

import numpy as np
import torch

from cbctool.heads.compnet.layer import LayerModel


def concept_usage(model: LayerModel) -> np.ndarray:
    """Each class's mean alpha, over positions and mixture components. (C, K)."""
    weighted = model.alpha.mean(0) * model.log_weight.exp()[:, None]
    by_class = weighted.new_zeros(model.classes, weighted.shape[1]).index_add_(0, model.owner, weighted)
    concepts = model.concepts_of(torch.arange(model.classes, device=weighted.device))
    return weighted.new_zeros(model.classes, len(model.mu)).scatter_(1, concepts, by_class).cpu().numpy()
