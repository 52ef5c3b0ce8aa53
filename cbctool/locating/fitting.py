"""A finder from labelled images and their foreground, without boxes."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.folds import USUAL_SHARE, folds, stratified_share
from cbctool.locating.calibration import USUAL_INTERCEPT, pasted_intercept
from cbctool.locating.grouping import main_box
from cbctool.parts.bank import MAX_A_CLASS, class_concepts, concepts_a_class
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.finder import Finder, parts_seen
from cbctool.parts.foreground import Foreground, core_cells, object_cells
from cbctool.parts.lattice import cell_centres, filled_share
from cbctool.parts.linalg import sampled_kmeans, scatter_of, shrunk_solver
from cbctool.parts.settings import FINDING, FITTING
from cbctool.runtime import distributed
from cbctool.runtime.device import project, to_device

CONCEPTS = 512
"""Shared out as a CompNet's are by default."""
SAMPLED_IMAGES = 400
MEASURED_BOXES = 100
PASTED_OBJECTS = 100
MEASURED_FAMILIARITIES = 1000


def _held_out_matches(
    data: FeatureDataset, label: int, foreground: Foreground, amount: int, seed: int
) -> tuple[np.ndarray, Tensor, Tensor]:
    """The positions of some of a class's images, and how they match concepts that were fitted without them.

    That is the `parts_seen` of each, and the median over its object's cells of their best cosine.
    """
    random = np.random.default_rng([seed, label])
    positions = random.permutation(np.flatnonzero(data.labels == label))[:MAX_A_CLASS]
    images = data.subset(positions)
    cells, scores = object_cells(images, foreground)
    cosines, tested = torch.zeros(*scores.shape, amount), np.zeros(len(images), bool)
    for fold in folds(images.labels, images.groups, USUAL_SHARE, seed):
        held_out = to_device(fold, data.device)
        concepts = sampled_kmeans(cells, core_cells(scores.masked_fill(held_out[:, None], -torch.inf)), amount, random)
        cosines[fold], tested = project(cells[held_out], concepts).cpu(), tested | fold
    typical = cosines.amax(2).masked_fill(scores.cpu() <= 0, torch.nan).nanmedian(1).values
    return positions[tested], parts_seen(cosines.amax(1), FINDING.seen)[tested], typical[tested]


def fit_places(cells: Tensor, on_object: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Ridge regression from a cell's feature to its place in the object: weight (2, D) and bias (2,).

    A feature also tells its place in the frame, which in a crop is nearly the same thing. The background has that place
    too, so whatever varies over its mean map is penalised. (N, P, D), (N, P) and (P, 2), on the CPU.
    """
    shares = F.normalize(on_object.float(), p=1, dim=1)[..., None]
    offsets = centres - (shares * centres).sum(1, keepdim=True)
    sides = (12 * (shares * offsets.square()).sum(1, keepdim=True)).sqrt().clamp_min(0.1)  # of a filled box
    places, features = (offsets / sides)[on_object], cells[on_object]
    mean = features.mean(0)
    features -= mean
    counts, sums = (~on_object).sum(0)[:, None], torch.einsum("np,npd->pd", (~on_object).float(), cells)
    frame = (sums - counts * sums.sum(0) / counts.sum().clamp_min(1)) / (counts + 5)
    scatter = scatter_of(features) / len(features)
    penalised = scatter + FITTING.frame_penalty * scatter_of(frame) / len(frame)
    covariance = features.T @ places / len(features)
    weight = shrunk_solver(penalised, float(scatter.trace() / penalised.trace().clamp_min(1e-9) / 2) + 1e-6)(covariance)
    slope = (weight * covariance).sum(0) / places.square().mean(0).clamp_min(1e-6)
    weight = (weight / slope.clamp_min(0.05)).T.contiguous()
    return weight, -weight @ mean


def _known_level(finder: Finder, held_out: FeatureDataset, own: Tensor) -> Tensor:
    """The familiarity that all but a few images reach, with `own` in place of that for their own class."""
    others = [
        finder.familiarity(maps[-1]).scatter(1, labels[:, None], -torch.inf).amax(1).cpu() for maps, labels in held_out
    ]
    ordered = torch.cat([own[:0], *others]).maximum(own).sort().values
    rank = max(0, int(FITTING.rare * (len(ordered) + 1)) - 1)
    return ordered[rank : rank + 1].to(held_out.device)


def _surely(foreground: Foreground) -> Foreground:
    """A foreground that leaves out the cells which only look like an object."""
    narrowed = copy.deepcopy(foreground)
    narrowed.bias -= FITTING.sure * foreground.has_background
    return narrowed


def held_out_sample(data: FeatureDataset, most: int, seed: int, allowed: np.ndarray | bool = True) -> np.ndarray:
    """A mask of at most so many of the `allowed` images of a fold."""
    fold = stratified_share(data.labels, data.groups, USUAL_SHARE, seed)
    return np.isin(np.arange(len(data)), np.random.default_rng(seed).permutation(np.flatnonzero(fold & allowed))[:most])


def without_images(
    finder: Finder, data: FeatureDataset, held_out: np.ndarray, foreground: Foreground, seed: int
) -> Finder:
    """A copy whose concepts are made without some images and their groups."""
    others, changed = data.subset(~np.isin(data.groups, data.groups[held_out])), copy.deepcopy(finder)
    changed.concepts = class_concepts(others, _surely(foreground), -1, finder.concepts.shape[1], seed)
    return changed


def _intercept(finder: Finder, data: FeatureDataset, foreground: Foreground, seed: int) -> float:
    held_out = held_out_sample(data, PASTED_OBJECTS, seed)
    if not held_out.any():
        return USUAL_INTERCEPT
    maps = torch.cat([maps[-1] for maps, _ in data.subset(held_out)])
    unseen = without_images(finder, data, held_out, foreground, seed).cpu()
    return pasted_intercept(unseen, maps.cpu(), foreground(maps).cpu(), data.labels[held_out], seed)


@torch.no_grad()
def fit_finder(data: FeatureDataset, foreground: Foreground, seed: int) -> Finder:
    """Cluster each class's object cells and all background cells."""
    margin, plain, foreground = FITTING.sure * foreground.has_background, foreground, _surely(foreground)
    amount = concepts_a_class(CONCEPTS, data.classes)
    held_out = distributed.shared_map(
        lambda label: _held_out_matches(data, label, foreground, amount, seed), range(data.classes), "Testing concepts"
    )
    images, seen, typical = zip(*held_out)
    random, (height, width, _) = np.random.default_rng(seed), data.shapes[-1]
    cells, scores = (tensor.cpu() for tensor in object_cells(data.sample(SAMPLED_IMAGES, random), foreground))
    outside, of_background = (scores <= -margin) & foreground.has_background, round(FITTING.background * CONCEPTS)
    chance = cells.mean((0, 1)).square().sum()
    matching = torch.cat([*typical, torch.ones(1)]).nanmedian().clamp_min(chance + 1e-3)
    place_weight, place_bias = fit_places(cells, scores > 0, cell_centres(height, width))
    state = {
        "concepts": class_concepts(data, foreground, -1, amount, seed),
        "background": sampled_kmeans(cells, outside, of_background, random) if outside.any() else cells[outside],
        "scale": torch.stack([chance, matching]),
        "place_weight": place_weight,
        "place_bias": place_bias,
        "level": torch.zeros(0),
        "extent": torch.zeros(1),
        "intercept": torch.zeros(1),
    }
    finder = Finder(FINDING, state).to(data.device)
    measured = random.permutation(sum(map(len, images)))[:MEASURED_FAMILIARITIES]
    own = (torch.cat(seen)[measured] - chance) / (matching - chance)
    finder.level = _known_level(finder, data.subset(np.concatenate(images)[measured]), own)
    if outside.any():
        boxes = [main_box(finder.evidence(one)) for maps, _ in data.sample(MEASURED_BOXES, random) for one in maps[-1]]
        filled = np.quantile([filled_share(box, height, width) for box in boxes], FITTING.rare)
        finder.extent.fill_(min(float(filled), 1 - FINDING.outliers))
    finder.intercept.fill_(_intercept(finder, data, plain, seed))
    return finder
