"""Moving the parts of classes that are confused with each other apart.

Class means know nothing of which classes are alike, which costs accuracy where there are many.
Shapes: B images of P cells of D numbers, C classes and K parts.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.dataset import FeatureDataset, Maps
from cbctool.parts.detection import image_blocks, pooled_cosines
from cbctool.parts.linalg import row_space
from cbctool.parts.objects import ObjectModel
from cbctool.parts.settings import FITTING
from cbctool.runtime.device import to_device, weighted_sums

PASSES = 3
MAX_IMAGES, MIN_A_CLASS = 4000, 10


def _loss_and_pull(
    objects: ObjectModel, shares: Tensor, maps: Tensor, targets: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """The weighted cross-entropy where a class scores the mean detection of its parts, and what lowers it (K, D).

    That is the sum over images of weight x (target - probability of the part's class) x the cells under its heat.
    `shares` (K, C) are those of `objects`, and `targets` (B, C) are one-hot.
    """
    cells, handicaps = objects.read(maps)
    detections, heat = pooled_cosines(cells, handicaps, objects.components, objects.reading.softness)
    logits = FITTING.sharpness * detections @ shares
    errors = weights[:, None] * (targets - logits.softmax(1))
    pull = weighted_sums((heat * errors[:, None, objects.owners]).flatten(0, 1), cells.flatten(0, 1))
    return weights @ F.cross_entropy(logits, targets, reduction="none"), pull


@torch.no_grad()
def correct_parts(objects: ObjectModel, data: FeatureDataset, seed: int) -> None:
    """Two steps on all images at once, in which each class counts equally. One that raises the loss is halved.

    The parts stay among the combinations of themselves, so they take up no direction that only the surroundings have.
    """
    data = data.shared_out(MAX_IMAGES, MIN_A_CLASS, seed)
    counts = to_device(np.bincount(data.labels, minlength=data.classes), data.device)
    shares = objects.shares(data.classes)

    def statistics(maps: Maps, labels: Tensor) -> list[Tensor]:
        batch = maps[-1], F.one_hot(labels, data.classes).float(), 1 / counts[labels]
        some = image_blocks(maps[-1].flatten(1, 2), len(objects.owners))
        losses, pulls = zip(*(_loss_and_pull(objects, shares, *(one[block] for one in batch)) for block in some))
        return [torch.stack(losses).sum(), torch.stack(pulls).sum(0)]

    best, lowest, onto_span = objects.components.clone(), math.inf, row_space(objects.components)
    step = torch.zeros_like(best)
    for _ in range(PASSES):
        objects.components.copy_(F.normalize(best + step, dim=-1))
        loss, pull = data.summed(statistics, "Correcting the parts")
        if loss < lowest:
            best, lowest = objects.components.clone(), float(loss)
            step = FITTING.correction * pull.float().to(data.device) @ onto_span
        else:
            step = step / 2
    objects.components.copy_(best)
