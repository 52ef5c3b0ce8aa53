"""What held-out images say of a head, on one fold and pooled over the folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cbctool.errors import InputError
from cbctool.heads.base import Head
from cbctool.heads.objective import Objective
from cbctool.parts.calibration import balanced_accuracy, beats_chance, calibrate
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.importance import importance
from cbctool.runtime import distributed
from cbctool.training.loop import DIVERGED


class Check(NamedTuple):
    """One fold after one epoch."""

    rows: np.ndarray  # (N,)
    labels: np.ndarray  # (N,)
    groups: np.ndarray  # (N,)
    scores: Tensor  # (N, C)
    occluded: tuple[Tensor, np.ndarray] | None  # the scores (V, C) and labels of occluded views
    part_terms: Tensor  # (N, K), where K is 0 if the head does not say what its parts add
    owners: Tensor  # (K,)


class Pooled(NamedTuple):
    """All folds after one epoch. It holds only what a checkpoint can."""

    temperature: float
    loss: float
    accuracy: float
    beats_chance: bool
    rows: Tensor  # (N,) of the held-out images
    predicted: Tensor  # (N,) their likeliest classes
    importance: Tensor  # (K,)


def _scores_and_terms(head: Head, data: FeatureDataset) -> tuple[Tensor, Tensor]:
    """(N, C) and (N, K) on the CPU. Processes share the work."""
    batches = data.read(data.batches()[distributed.rank() :: distributed.world_size()])
    mine = [(scores.cpu(), terms.cpu()) for scores, terms in map(head.scores_and_terms, batches)]
    scores, terms = zip(*distributed.all_gather(mine))
    return torch.cat(scores), torch.cat(terms)


def _occluded(objective: Objective, data: FeatureDataset) -> tuple[Tensor, np.ndarray] | None:
    """Of the stored views, or else of those that the objective makes. They are the same in every epoch."""
    if len(stored := data.views()):
        stored = stored.sample(len(data), np.random.default_rng(0))
        return _scores_and_terms(objective.head, stored)[0], stored.labels
    scores = []
    for batch, (maps, _) in zip(data.batches(), data):
        views = objective.occluded_views(maps, [np.random.default_rng(row) for row in data.rows[batch]])
        if views is None:
            return None
        scores.append(objective.head(views).scores.cpu())
    return torch.cat(scores), data.labels


@torch.no_grad()
def check(head: Head, data: FeatureDataset, objective: Objective | None = None) -> Check:
    """Score the images, and their occluded views if the head is being trained for any."""
    scores, terms = _scores_and_terms(head, data)
    if not scores.isfinite().all():
        raise InputError(DIVERGED)
    occluded = _occluded(objective, data) if objective else None
    owners = head.object_model.owners.cpu() if terms.shape[1] else torch.zeros(0, dtype=torch.int64)
    return Check(data.rows, data.labels, data.groups, scores, occluded, terms, owners)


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
    if occluded := [one.occluded for one in checks if one.occluded]:
        of_views, their_labels = zip(*occluded)
        loss = (loss + calibrate(torch.cat(of_views), np.concatenate(their_labels))[1]) / 2
    is_right = scores.argmax(1).numpy() == labels
    accuracy = balanced_accuracy(is_right, labels)
    rows = torch.from_numpy(np.concatenate([one.rows for one in checks]))
    terms = torch.cat([one.part_terms for one in checks])
    lost = importance(scores / temperature, terms / temperature, checks[0].owners, torch.from_numpy(labels))
    is_informed = beats_chance(is_right, labels, np.concatenate([one.groups for one in checks]))
    return Pooled(temperature, loss, accuracy, is_informed, rows, scores.argmax(1), lost)
