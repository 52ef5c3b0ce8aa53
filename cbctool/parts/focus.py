"""Where on the object the classes' parts lie.

The foreground takes in every thing in a photo: the rider with the bicycle, or all of a tile with its small defect. The
focus narrows that to the things which the classes are about. It never widens it, so it cannot take in the surroundings.
Shapes: N images of P cells of D numbers.
"""

from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.foreground import Foreground, discriminants, sample_cells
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
