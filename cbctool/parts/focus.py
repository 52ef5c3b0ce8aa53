"""Where the parts lie in pictures that have no object: on a small defect, a sticker, or something in a corner.

Here, and only here, the labels have a say, since the whole picture counts anyway.
Shapes: N images of P cells of D numbers.
"""

from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.foreground import Foreground, discriminants
from cbctool.parts.linalg import scatter_of, whitening
from cbctool.parts.settings import FITTING
from cbctool.runtime.device import project, to_device

SAMPLED_CLASSES, SAMPLED_A_CLASS = 8, 12


def telling(cells: Tensor, labels: np.ndarray, random: np.random.Generator) -> Tensor:
    """Each cell's mean best cosine in other images of its class, less that in images of other classes. (N, P)."""

    def mean_best(image: int, others: np.ndarray) -> Tensor:
        theirs = cells[to_device(others, cells.device)]
        return project(theirs, cells[image]).amax(1).sum(0) / max(1, len(others))

    images, leads = np.arange(len(labels)), []
    for image, label in enumerate(labels):
        own = images[(labels == label) & (images != image)]
        others = random.permutation(images[labels != label])[: len(own) + 1]
        leads.append(mean_best(image, own) - mean_best(image, others))
    return torch.stack(leads)


def unusual(cells: Tensor) -> Tensor:
    """Each cell's squared Mahalanobis distance from what its image and its place lead one to expect. (N, P)."""
    residuals = cells - cells.mean(0) - cells.mean(1, keepdim=True) + cells.mean((0, 1))
    return project(residuals, whitening(scatter_of(residuals), FITTING.shrinkage)).square().sum(-1)


@torch.no_grad()
def fit_focus(data: FeatureDataset, foreground: Foreground, seed: int) -> Foreground:
    """The discriminant that is seeded from each image's most telling and unusual cells, or else the `foreground`."""
    random = np.random.default_rng(seed)
    classes = random.permutation(data.classes)[:SAMPLED_CLASSES]
    sample = data.subset(np.isin(data.labels, classes)).balanced(SAMPLED_A_CLASS, seed)
    cells, scores = foreground.cells_of(sample)
    criteria = torch.stack([telling(cells, sample.labels, random), unusual(cells)])
    merit = F.normalize(criteria - criteria.mean(2, keepdim=True), dim=2).sum(0).masked_fill(scores < 0, -torch.inf)
    best = merit.topk(int(FITTING.least * cells.shape[1]) + 1).indices
    inside = torch.zeros_like(merit).scatter_(1, best, 1) > 0
    splits = list(islice(discriminants(cells, inside, ~inside), FITTING.rounds[0]))
    if not splits:
        return foreground
    weight, bias = splits[-1]
    return Foreground(foreground.state_dict() | {"weight": weight, "bias": bias})
