"""In what share of each class's images each part is found.

A part's detector and level come from the images of its own class, among the plain features. So whether another class
shows the part does not depend on which further classes there are.
Shapes: C classes, K parts of which a class owns n, and B images of P cells of D numbers.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.bank import MAX_A_CLASS, fit_objects
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.detection import heat
from cbctool.parts.linalg import class_sums
from cbctool.parts.objects import ObjectModel
from cbctool.parts.settings import FITTING
from cbctool.runtime import distributed
from cbctool.runtime.device import project, to_device

MODE_ITERATIONS = 3


class Matches(NamedTuple):
    """How the images of each class match the detectors, on the CPU. No image was part of a detector that it met."""

    found: Tensor  # (C, K): how many show the part
    means: Tensor  # (C, K)
    variances: Tensor  # (C, K)
    images: Tensor  # (C,)


def chance_level(cells: int, numbers: int) -> float:
    """sqrt(1 - P^(-4 / D)): the best of P random directions in D dimensions passes it less than once in P times."""
    return math.sqrt(1 - max(2, cells) ** (-4 / numbers))


def found_level(own: Tensor, average: Tensor) -> Tensor:
    """level = max(mean - max(leeway[0] x deviation, leeway[1] x (mean - average)), average + specific x (1 - average)).

    The first term is the lower end of what is usual in the owner's images (B, n). The deviation is that of its
    steadiest part, since the others also vary by being out of view. The second term keeps a part that is little more
    like its own images than like an average cell (n,) from being found everywhere.
    """
    mean, deviation = own.mean(0), own.std(0, correction=0).min()
    usual = mean - torch.maximum(FITTING.leeway[0] * deviation, FITTING.leeway[1] * (mean - average))
    return torch.maximum(usual, average + FITTING.specific * (1 - average))


def _near_mode(peaks: Tensor) -> Tensor:
    """Each image's peak for each part, weighted by mean shift so that their sum is their mode. (B, n, D) -> the same.

    The plain mean of unrelated things would be a little like each of them, and so be found in all.
    """
    unit = F.normalize(peaks, dim=-1).transpose(0, 1)  # (n, B, D)
    closeness = unit @ unit.mT / FITTING.bandwidth
    densest = closeness.logsumexp(2).argmax(1)
    weights = closeness.take_along_dim(densest[:, None, None], 1).softmax(2)
    for _ in range(MODE_ITERATIONS):
        weights = (F.normalize(weights @ unit, dim=-1) @ unit.mT / FITTING.bandwidth).softmax(2)
    return peaks * weights.permute(2, 0, 1)


def fit_detectors(
    objects: ObjectModel, images: FeatureDataset, components: Tensor, cells_of: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """The usual cell under the heat of a class's components (n, D), and each of its images' best cosine with that of
    the *other* images (B, n). `cells_of` makes the cells (B, P, D) from maps.
    """
    softness, plain, peaks = objects.reading.softness, [], []
    for maps, _ in images:
        whitened, handicaps = objects.read(maps[-1])
        plain.append(cells_of(maps[-1]))
        peaks.append(heat(project(whitened, components) - handicaps[..., None], softness).mT @ plain[-1])
    cells = torch.cat(plain)
    first = F.normalize(_near_mode(torch.cat(peaks)).sum(0), dim=-1)
    each = _near_mode(heat(project(cells, first), softness).mT @ cells)  # where the detector itself peaks
    groups = to_device(np.unique(images.groups, return_inverse=True)[1], each.device)
    others = F.normalize(each.sum(0) - class_sums(each, groups, len(each))[groups], dim=-1, eps=1e-5)
    return F.normalize(each.sum(0), dim=-1), (cells @ others.mT).amax(1)


@torch.no_grad()
def measure_parts(objects: ObjectModel, data: FeatureDataset, seed: int, most: int = MAX_A_CLASS) -> Matches:
    """Set the detectors and levels from at most so many groups of each class, and look for every part in those."""
    data, owners = data.one_a_group().balanced(most, seed), objects.owners.cpu()

    def detectors_of(label: int) -> tuple[Tensor, ...]:
        components = objects.components[to_device(owners == label, data.device)]
        return tuple(one.cpu() for one in fit_detectors(objects, data.of_class(label), components, objects.plain_cells))

    owning = owners.unique().tolist()
    detectors, own = zip(*distributed.shared_map(detectors_of, owning, "Finding parts"))
    objects.detectors.copy_(torch.cat(detectors))
    average = data.vectors(-1, 4096, seed).mean(0).cpu()
    levels = torch.cat([found_level(matches, one @ average) for matches, one in zip(own, detectors)])
    height, width, depth = data.shapes[-1]
    objects.levels.copy_(levels.clamp_min(chance_level(height * width, depth)))

    def matches_of(label: int) -> tuple[Tensor, ...]:
        matches = torch.cat([objects.matches(maps[-1]) for maps, _ in data.of_class(label)]).cpu()
        if label in owning:
            matches[:, owners == label] = own[owning.index(label)]
        variances, means = torch.var_mean(matches, 0, correction=0)
        return (matches > objects.levels.cpu()).sum(0), means, variances, torch.tensor(len(matches))

    counted = distributed.shared_map(matches_of, range(data.classes), "Looking for shared parts")
    return Matches(*map(torch.stack, zip(*counted)))


def measure_sharing(objects: ObjectModel, data: FeatureDataset, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """found / (images + 1) for each class and part (C, K), and the images (C,).

    One image more counts as lacking the part, so that a small sample counts for less.
    """
    matches = measure_parts(objects, data, seed)
    return (matches.found / (matches.images[:, None] + 1)).numpy(), matches.images.numpy()


@torch.no_grad()
def measure_reliance(
    data: FeatureDataset, seed: int, layers: Sequence[tuple[Tensor, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """`measure_sharing` for a head with parts of its own in the deepest layer.

    `layers` has one pair: their directions among the features (K, D), and the class that owns each, in order.
    """
    ((directions, owners),) = layers
    objects = fit_objects(data, seed)
    centred = F.normalize(directions, dim=-1) - objects.origin
    objects.components = F.normalize(centred @ objects.whitening, dim=-1)
    objects.owners, objects.detectors = torch.as_tensor(owners), torch.zeros_like(directions)
    objects.levels = directions.new_zeros(len(directions))
    return measure_sharing(objects, data, seed)
