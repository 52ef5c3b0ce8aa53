"""Fitting the model of the object, in closed form.

Kinds of part, such as head, wing and tail, are clustered over all classes. An image's descriptor z_k is the mean of
its cells under the heat of kind k, and a class's part is the mean descriptor of its images.
Shapes: N images of P cells of D numbers, C classes and n kinds.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.dataset import FeatureDataset, Maps
from cbctool.parts.detection import heat
from cbctool.parts.foreground import Foreground, core_cells, fit_foreground, object_cells
from cbctool.parts.linalg import (
    class_sums,
    refined,
    sampled_kmeans,
    scatter_of,
    shrunk_solver,
    spherical_kmeans,
    weighted_means,
    whitening,
)
from cbctool.parts.objects import ObjectModel
from cbctool.parts.settings import FITTING, READING, tuning
from cbctool.runtime import distributed
from cbctool.runtime.device import project, to_device

SAMPLED_CLASSES, SAMPLED_A_CLASS = 8, 12
MAX_CLUSTERED = 8000  # cells
ITERATIONS, CLASS_ITERATIONS = 15, 2
MAX_A_CLASS = 100
"""Images of a class that are enough for its concepts, and for the shares of its images that show a part."""


def _cells(data: FeatureDataset, foreground: Foreground) -> tuple[Tensor, Tensor]:
    """All of a small set's cells (N, P, D) and their scores (N, P)."""
    cells, scores = zip(*(foreground.cells(maps[-1]) for maps, _ in data))
    return torch.cat(cells), torch.cat(scores)


def contrasts(cells: Tensor, scores: Tensor) -> Tensor:
    """Each cell less the mean of its image's object, which leaves where on the object it is. (N, P, D) -> the same."""
    return F.normalize(cells - weighted_means(torch.sigmoid(READING.edge * scores), cells)[:, None], dim=-1)


def _core_contrasts(cells: Tensor, scores: Tensor) -> Tensor:
    core = contrasts(cells, scores)[core_cells(scores)]
    return core[:: len(core) // MAX_CLUSTERED + 1]


def _kinds_of_object(data: FeatureDataset, foreground: Foreground, shared: Tensor, seed: int) -> Tensor:
    """Each class divides its own object equally among the kinds (n, D), since a bus has other parts than a bird.

    Gives (C, n, D).
    """

    def kinds_of(label: int) -> Tensor:
        images = data.of_class(label).sample(SAMPLED_A_CLASS, np.random.default_rng([seed, label]))
        return refined(_core_contrasts(*_cells(images, foreground)), shared, CLASS_ITERATIONS, balanced=True).cpu()

    return torch.stack(distributed.shared_map(kinds_of, range(data.classes), "Finding kinds of part")).to(data.device)


def telling(cells: Tensor, labels: np.ndarray, random: np.random.Generator) -> Tensor:
    """Each cell's mean best cosine in other images of its class, less that in images of other classes. (N, P)."""

    def mean_best(image: int, others: np.ndarray) -> Tensor:
        theirs = cells[to_device(others, cells.device)]
        return project(theirs, cells[image]).amax(1).sum(0) / max(1, len(others))

    images, leads = np.arange(len(labels)), []
    for image, label in enumerate(labels):
        own = images[(labels == label) & (images != image)]
        leads.append(
            mean_best(image, own) - mean_best(image, random.permutation(images[labels != label])[: len(own) + 1])
        )
    return torch.stack(leads)


def unusual(cells: Tensor) -> Tensor:
    """Each cell's squared Mahalanobis distance from what its image and its place lead one to expect. (N, P)."""
    residuals = cells - cells.mean(0) - cells.mean(1, keepdim=True) + cells.mean((0, 1))
    return project(residuals, whitening(scatter_of(residuals), FITTING.shrinkage)).square().sum(-1)


def _kinds_without_object(data: FeatureDataset, foreground: Foreground, amount: int, seed: int) -> Tensor:
    """Clusters of the cells that are unusual and tell their class, such as those of a defect or a sticker. (n, D)."""
    random = np.random.default_rng(seed)
    classes = random.permutation(data.classes)[:SAMPLED_CLASSES]
    sample = data.subset(np.isin(data.labels, classes)).balanced(SAMPLED_A_CLASS, seed)
    cells, _ = _cells(sample, foreground)
    criteria = torch.stack([telling(cells, sample.labels, random), unusual(cells)])
    standardised = F.normalize(criteria - criteria.mean(2, keepdim=True), dim=2)
    best = standardised.sum(0).topk(int(FITTING.telling * cells.shape[1]) + 1).indices
    return spherical_kmeans(cells.take_along_dim(best[..., None], 1).flatten(0, 1), amount, random, ITERATIONS)


def _fit_parts(objects: ObjectModel, data: FeatureDataset, kinds: Tensor) -> Tensor:
    """Set `leak`, `origin` and `whitening` from one pass over the images, and give the parts (C, n, D).

    The leak A is the ridge regression of an image's mean descriptor on its surroundings b *within* the classes, so it
    is not misled by surroundings that go with a class. The whitening is of what then varies within a class's part,
    and of b A over all classes, since some of that is left.
    """

    def statistics(maps: Maps, labels: Tensor) -> list[Tensor]:
        cells, scores = objects.foreground.cells(maps[-1])
        cosines = (contrasts(cells, scores) if objects.foreground.has_background else cells) @ kinds[labels].mT
        z = heat(cosines - objects.handicaps(scores)[..., None], READING.softness).mT @ cells
        b = objects.surroundings(cells, scores)
        sums = [class_sums(values, labels, data.classes) for values in (z, b)]
        return [*sums, scatter_of(z) / z.shape[1], scatter_of(b), b.T @ z.mean(1)]

    z_sums, b_sums, zz, bb, bz = data.summed(statistics, "Fitting the object")
    counts = torch.from_numpy(np.bincount(data.labels, minlength=data.classes)).clamp_min(1)
    z_means, b_means = z_sums / counts[:, None, None], b_sums / counts[:, None]
    zz -= z_sums.flatten(0, 1).T @ z_means.flatten(0, 1) / z_sums.shape[1]
    total_bb, bb = bb, bb - b_sums.T @ b_means
    bz -= b_sums.T @ z_means.mean(1)
    leak = shrunk_solver(bb, FITTING.ridge)(bz).double() * objects.foreground.has_background
    parts = z_means - (b_means @ leak)[:, None]
    objects.leak.copy_(leak.float())
    objects.origin.copy_(parts.mean((0, 1)).float())
    within = zz - leak.T @ bz - bz.T @ leak + leak.T @ bb @ leak
    added = leak.T @ total_bb @ leak
    objects.whitening.copy_(
        whitening(within + FITTING.distrust * added @ added / added.trace().clamp_min(1e-12), FITTING.shrinkage)
    )
    return F.normalize((parts.float().to(data.device) - objects.origin) @ objects.whitening, dim=-1)


@torch.no_grad()
def fit_objects(data: FeatureDataset, seed: int, look: str = "auto", parts: int | None = None) -> ObjectModel:
    """The model of the object, with `parts` in all, which are dealt to the classes in turn.

    Its detectors and levels are left to `parts.sharing`, because training may yet move the parts.
    """
    foreground, source = fit_foreground(data, seed, look)
    numbers = np.arange(parts or FITTING.parts * data.classes)
    owners, kind = np.divmod(np.sort(numbers % data.classes * len(numbers) + numbers // data.classes), len(numbers))
    random, depth = np.random.default_rng(seed), data.shapes[-1][2]
    shapes = {"background": [], "origin": [], "leak": [depth], "whitening": [depth]}
    state = {name: torch.zeros(*rows, depth) for name, rows in shapes.items()}
    state |= {name: torch.zeros(len(owners), depth) for name in ("components", "detectors")}
    state |= {"owners": torch.from_numpy(owners), "levels": torch.zeros(len(owners))}
    state |= foreground.state_dict(prefix="foreground.")
    objects = ObjectModel({"foreground_by": source, "tuning": tuning()}, state).to(data.device)
    objects.foreground.verdict = foreground.verdict
    if foreground.has_background:
        cells, scores = _cells(data.sample(SAMPLED_CLASSES * SAMPLED_A_CLASS, random), foreground)
        outside = torch.sigmoid(-READING.edge * scores).view(1, -1)
        objects.background.copy_(weighted_means(outside, cells.flatten(0, 1)[None])[0])
        shared = spherical_kmeans(_core_contrasts(cells, scores), kind.max() + 1, random, ITERATIONS, balanced=True)
        kinds = _kinds_of_object(data, foreground, shared, seed)
    else:
        kinds = _kinds_without_object(data, foreground, kind.max() + 1, seed).expand(data.classes, -1, -1)
    objects.components.copy_(_fit_parts(objects, data, kinds)[objects.owners, to_device(kind, data.device)])
    return objects


def class_concepts(data: FeatureDataset, foreground: Foreground, layer: int, amount: int, seed: int) -> Tensor:
    """Clusters of each class's cells on the object: finer than its parts, for a CompNet and the finder. (C, n, D)."""

    def concepts_of(label: int) -> Tensor:
        random = np.random.default_rng([seed, label])
        vectors, scores = object_cells(data.of_class(label).sample(MAX_A_CLASS, random), foreground, layer)
        return sampled_kmeans(vectors, core_cells(scores), amount, random).cpu()

    return torch.stack(distributed.shared_map(concepts_of, range(data.classes), "Finding concepts")).to(data.device)
