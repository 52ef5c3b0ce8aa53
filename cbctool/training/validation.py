"""What held-out images say of a head, on one fold and pooled over the folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cbctool.errors import InputError
from cbctool.heads.base import Head
from cbctool.heads.objective import Objective
from cbctool.parts.calibration import beats_chance, calibrate, scores_of
from cbctool.parts.dataset import FeatureDataset, balancing_weights
from cbctool.training.loop import DIVERGED


class Check(NamedTuple):
    """One fold after one epoch."""

    labels: np.ndarray  # (N,)
    scores: Tensor  # (N, C)
    occluded_scores: Tensor | None  # (N, C)


class Pooled(NamedTuple):
    """All folds after one epoch."""

    temperature: float
    loss: float
    accuracy: float
    beats_chance: bool


def _occluded_scores(objective: Objective, data: FeatureDataset) -> Tensor | None:
    """Each image's view is the same in every epoch."""
    scores = []
    for batch, (maps, _) in zip(data.batches(), data):
        views = objective.occluded_views(maps, [np.random.default_rng(row) for row in data.rows[batch]])
        if views is None:
            return None
        scores.append(objective.head(views).scores.cpu())
    return torch.cat(scores)


@torch.no_grad()
def check(head: Head, data: FeatureDataset, objective: Objective | None = None) -> Check:
    """Score the images, and their occluded views if the head is being trained for any."""
    scores = scores_of(head, data)
    if not scores.isfinite().all():
        raise InputError(DIVERGED)
    occluded = _occluded_scores(objective, data) if objective else None
    return Check(data.labels, scores, occluded)


@torch.no_grad()
def measure(head: Head, data: FeatureDataset) -> dict[str, float]:
    """Set those of a head's values that come from held-out images, and give them."""
    head.adopt([values := head.measure(data)])
    return values


def pool(checks: Sequence[Check]) -> Pooled:
    """The loss is the calibrated cross-entropy, half of it on the occluded views if there are any."""
    labels = np.concatenate([one.labels for one in checks])
    scores = torch.cat([one.scores for one in checks])
    temperature, loss = calibrate(scores, labels)
    if occluded := [one.occluded_scores for one in checks if one.occluded_scores is not None]:
        loss = (loss + calibrate(torch.cat(occluded), labels)[1]) / 2
    is_right = scores.argmax(1).numpy() == labels
    accuracy = float(np.average(is_right, weights=balancing_weights(labels)))
    return Pooled(temperature, loss, accuracy, beats_chance(is_right, labels))
