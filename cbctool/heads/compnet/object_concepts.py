"""Concepts of the background, which all classes share, and of the object, which each class has to itself."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cbctool.parts.bank import class_concepts, concepts_a_class
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.foreground import Foreground, object_cells
from cbctool.parts.linalg import SAMPLED_ITERATIONS, spherical_kmeans
from cbctool.parts.settings import FITTING
from cbctool.runtime.device import project

SORTING_IMAGES = 200


class Vocabulary(NamedTuple):
    """A layer's concepts: those that all classes share, the background's first, and then each class's own."""

    shared: Tensor  # (S, D)
    background: int
    own: Tensor  # (C, n, D), where n may be 0

    def of_class(self, label: int) -> Tensor:
        """The concepts that one class's patterns are over, (S + n, D)."""
        return torch.cat([self.shared, self.own[label]])

    def all(self) -> Tensor:
        """(S + C n, D)."""
        return torch.cat([self.shared, self.own.flatten(0, 1)])


def on_background(data: FeatureDataset, layer: int, mu: Tensor, foreground: Foreground) -> Tensor:
    """A mask of the concepts whose nearest cells lie, on the whole, outside the object's core. (K, D) -> (K,)."""
    vectors, scores = (one.flatten(0, 1) for one in object_cells(data.thinned(SORTING_IMAGES), foreground, layer))
    return mu.new_zeros(len(mu)).index_add_(0, project(vectors, mu).argmax(1), scores - FITTING.core) < 0


def vocabulary_for(
    data: FeatureDataset, layer: int, mu: Tensor, foreground: Foreground | None, soft: bool, seed: int
) -> Vocabulary:
    """From the concepts of learn-vcs (K, D). The soft model keeps the background's, and learns the object's anew.

    The hard model's likelihoods compare only over one set of concepts, so there all classes share them all.
    """
    none = mu.new_zeros(data.classes, 0, mu.shape[1])
    if foreground is None:
        return Vocabulary(mu, 0, none)
    background = on_background(data, layer, mu, foreground)
    if not soft:
        return Vocabulary(torch.cat([mu[background], mu[~background]]), int(background.sum()), none)
    amount = concepts_a_class(len(mu), data.classes)
    shared, most = mu[background], math.ceil(FITTING.background * len(mu))
    if len(shared) > most:
        shared = spherical_kmeans(shared, most, np.random.default_rng(seed), SAMPLED_ITERATIONS)
    return Vocabulary(shared, len(shared), class_concepts(data, foreground, layer, amount, seed))
