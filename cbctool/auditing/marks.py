"""A mark, such as a logo, a tag or a ruler, that nearly decides a class.

A mark differs from a part of the object in three ways: it is small, it looks the same in every photo, and it has an
edge, where an object's parts shade into each other. Shapes: N images of P cells of D numbers, and n candidates.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cbctool.parts.dataset import FeatureDataset, Maps
from cbctool.parts.foreground import Foreground
from cbctool.parts.lattice import Box, as_box, cell_boxes
from cbctool.parts.linalg import sampled_kmeans
from cbctool.runtime.device import project
from cbctool.runtime.progress import track

MIN_PHOTOS, MAX_PHOTOS = 8, 30  # of a class
CLUSTERS = 32  # of a class's cells
SAME = 0.75
"""The least median, over its class's photos, of a mark's best cosine."""
MAX_AREA = 1 / 6
MAX_FRINGE = 2
"""The cells that reach a third of that cosine are at most this many times those that reach two thirds of it."""


@dataclass(frozen=True)
class Mark:
    """A direction among the cells of `Foreground.cells`, and where it was found in a sample of the images."""

    label: int
    direction: Tensor
    level: float
    found: tuple[int, int]
    """In how many of its class's images it is, of how many."""
    elsewhere: tuple[int, int]
    """Likewise for the other classes."""
    rows: np.ndarray
    """Of its class's images that show it, the clearest first."""
    boxes: list[Box]
    """Its best cell in each of those."""

    @property
    def score(self) -> float:
        """The share of its class's images that show it, less that of the others."""
        return self.found[0] / self.found[1] - self.elsewhere[0] / self.elsewhere[1]


def _candidates(cells: Tensor, random: np.random.Generator) -> Tensor:
    """The clusters of one class's cells (N, P, D) that are small, alike in its photos, and sharply bounded. (n, D)."""
    clusters = sampled_kmeans(cells, torch.ones_like(cells[..., 0], dtype=torch.bool), CLUSTERS, random)
    cosines = project(cells, clusters).cpu()
    usual = cosines.amax(1).median(0).values
    wide, narrow = ((cosines > share * usual).float().mean(1).median(0).values for share in (1 / 3, 2 / 3))
    return clusters.cpu()[(usual >= SAME) & (wide <= MAX_AREA) & (wide <= MAX_FRINGE * narrow)]


@torch.no_grad()
def find_marks(data: FeatureDataset, foreground: Foreground, seed: int) -> list[Mark]:
    """For each class, its clearest candidate that no other class's median photo matches even half as well.

    A class has none if such candidates cover most of its object, as they do on a product that always looks the same.
    """
    data = data.one_a_group().balanced(MAX_PHOTOS, seed)
    labels, counts = np.unique(data.labels, return_counts=True)
    if len(labels) < 2 or not len(searched := labels[counts >= MIN_PHOTOS].tolist()):
        return []
    by_class = [
        _candidates(foreground.cells_of(data.of_class(label))[0], np.random.default_rng([seed, label]))
        for label in track(searched, "Looking for marks", len(searched))
    ]
    owners, directions = np.repeat(searched, list(map(len, by_class))), torch.cat(by_class).to(data.device)
    if not len(owners):
        return []
    peaks = [project(foreground.cells(maps[-1])[0], directions).max(1) for maps, _ in data]
    best, where = (torch.cat(pieces).cpu().numpy() for pieces in zip(*peaks))
    medians = np.stack([np.median(best[data.labels == label], 0) for label in labels])
    is_owner = labels[:, None] == owners
    own, other = np.where(is_owner, medians, -1).max(0), np.where(is_owner, -1, medians).max(0)

    levels, is_deciding = (own + other) / 2, other < own / 2

    def is_the_object(label: int) -> bool:
        cells, scores = foreground.cells_of(data.of_class(label))
        deciding = is_deciding & (owners == label)
        covered = (project(cells, directions).cpu().numpy() > levels)[..., deciding].any(2)
        is_object = scores.cpu().numpy() > 0
        return bool(2 * np.sum(covered & is_object) > np.sum(is_object))

    def mark(i: int) -> Mark:
        level, of_class = float(levels[i]), data.labels == owners[i]
        shows = best[:, i] > level
        clearest = [image for image in np.argsort(-best[:, i]) if shows[image] and of_class[image]]
        found, elsewhere = ((int(shows[side].sum()), int(side.sum())) for side in (of_class, ~of_class))
        boxes = list(map(as_box, cell_boxes(torch.from_numpy(where[clearest, i]), *data.shapes[-1][:2])))
        return Mark(int(owners[i]), directions[i], level, found, elsewhere, data.rows[clearest], boxes)

    clearest = {owners[i]: i for i in np.argsort(own - other) if is_deciding[i]}
    return [mark(i) for label, i in clearest.items() if not is_the_object(label)]


def _marked(mark: Mark, data: FeatureDataset, foreground: Foreground) -> Iterator[tuple[Maps, Tensor]]:
    """Batches of the images that show a mark, with a mask of its cells (B, P)."""
    for maps, _ in data.subset(np.isin(data.rows, mark.rows)):
        yield maps, foreground.cells(maps[-1])[0] @ mark.direction > mark.level


@torch.no_grad()
def parts_on(
    mark: Mark, data: FeatureDataset, foreground: Foreground, match_parts: Callable[[Maps], tuple[Tensor, Tensor]]
) -> list[int]:
    """The columns of the parts that match best on the mark, in most of the images that show it."""
    height, width, _ = data.shapes[-1]
    on_mark = []
    for maps, is_mark in _marked(mark, data, foreground):
        matches, boxes = match_parts(maps)
        x, y = boxes.unflatten(2, (2, 2)).mean(2).unbind(2)
        on_mark.append((is_mark.gather(1, (y * height).long() * width + (x * width).long()) & (matches > 0)).cpu())
    columns: list[int] = (torch.cat(on_mark).float().mean(0) > 0.5).nonzero()[:, 0].tolist()
    return columns


@torch.no_grad()
def is_removed(mark: Mark, data: FeatureDataset, foreground: Foreground, models: Foreground) -> bool:
    """Whether most of the mark's cells show something that was removed from a model's foreground."""
    removed = [
        models.shows_removed(maps[-1]).any(2).cpu()[is_mark.cpu()] for maps, is_mark in _marked(mark, data, foreground)
    ]
    return bool(torch.cat(removed).float().mean() > 0.5)
