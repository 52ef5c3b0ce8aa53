"""Fitting the model of the object: a closed form, which `parts.correction` then adjusts.

Kinds of part, such as head, wing and tail, are clustered over all classes. An image's descriptor z_k is the mean of
its cells under the heat of kind k, and a class's part is the mean descriptor of its images.
Shapes: N images of P cells of D numbers, C classes and n kinds.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.correction import correct_parts
from cbctool.parts.dataset import FeatureDataset, Maps, thinned
from cbctool.parts.detection import heat
from cbctool.parts.focus import SAMPLED_A_CLASS, SAMPLED_CLASSES, fit_focus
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
from cbctool.runtime.device import to_device

MAX_CLUSTERED = 8000  # cells
ITERATIONS, CLASS_ITERATIONS = 15, 2
MAX_A_CLASS = 100
"""Images of a class that are enough for its concepts, and for the shares of its images that show a part."""


def contrasts(cells: Tensor, scores: Tensor) -> Tensor:
    """Each cell less the mean of its image's object, which leaves where on the object it is. (N, P, D) -> the same."""
    return F.normalize(cells - weighted_means(torch.sigmoid(READING.edge * scores), cells)[:, None], dim=-1)


def _core_contrasts(cells: Tensor, scores: Tensor) -> Tensor:
    return thinned(contrasts(cells, scores)[core_cells(scores)], MAX_CLUSTERED)


def _kinds_of_object(data: FeatureDataset, foreground: Foreground, shared: Tensor, seed: int) -> Tensor:
    """Each class divides its own object equally among the kinds (n, D), since a bus has other parts than a bird.

    Gives (C, n, D).
    """

    def kinds_of(label: int) -> Tensor:
        images = data.of_class(label).sample(SAMPLED_A_CLASS, np.random.default_rng([seed, label]))
        return refined(_core_contrasts(*foreground.cells_of(images)), shared, CLASS_ITERATIONS, balanced=True).cpu()

    return torch.stack(distributed.shared_map(kinds_of, range(data.classes), "Finding kinds of part")).to(data.device)


def _kinds_in_focus(cells: Tensor, scores: Tensor, amount: int, random: np.random.Generator) -> Tensor:
    """Where there is no object, all classes have the same kinds: clusters of the cells in focus. (n, D)."""
    return spherical_kmeans(thinned(cells[core_cells(scores)], MAX_CLUSTERED), amount, random, ITERATIONS)


def _fit_parts(objects: ObjectModel, data: FeatureDataset, kinds: Tensor) -> Tensor:
    """Set `leak`, `origin` and `whitening` from one pass over the images, and give the parts (C, n, D).

    The leak A is the ridge regression of an image's mean descriptor on its surroundings b *within* the classes, so it
    is not misled by surroundings that go with a class. The whitening is of what then varies within a class's part,
    and of b A over all classes, since some of that is left.
    """

    def statistics(maps: Maps, labels: Tensor) -> list[Tensor]:
        cells, scores = objects.foreground.cells(maps[-1])
        cosines = (contrasts(cells, scores) if objects.foreground.has_background else cells) @ kinds[labels].mT
        z = heat(cosines - objects.handicaps(cells)[..., None], READING.softness).mT @ cells
        b = objects.surroundings(cells, scores)
        sums = [class_sums(values, labels, data.classes) for values in (z, b)]
        return [*sums, scatter_of(z) / z.shape[1], scatter_of(b), b.T @ z.mean(1)]

    z_sums, b_sums, zz, bb, bz = data.summed(statistics, "Fitting the object")
    counts = torch.from_numpy(np.bincount(data.labels, minlength=data.classes)).clamp_min(1)
    z_means, b_means = z_sums / counts[:, None, None], b_sums / counts[:, None]
    zz -= z_sums.flatten(0, 1).T @ z_means.flatten(0, 1) / z_sums.shape[1]
    total_bb, bb = bb, bb - b_sums.T @ b_means
    bz -= b_sums.T @ z_means.mean(1)
    leak = shrunk_solver(bb, FITTING.ridge)(bz).double()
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
    focus = foreground if foreground.has_background else fit_focus(data, foreground, seed)
    state |= foreground.state_dict(prefix="foreground.") | {"focus_weight": focus.weight, "focus_bias": focus.bias}
    objects = ObjectModel({"foreground_by": source, "tuning": tuning()}, state).to(data.device)
    objects.foreground.verdict = foreground.verdict
    cells, scores = focus.cells_of(data.sample(SAMPLED_CLASSES * SAMPLED_A_CLASS, random))
    if foreground.has_background:
        outside = torch.sigmoid(-READING.edge * scores).view(1, -1)
        objects.background.copy_(weighted_means(outside, cells.flatten(0, 1)[None])[0])
        shared = spherical_kmeans(_core_contrasts(cells, scores), kind.max() + 1, random, ITERATIONS, balanced=True)
        kinds = _kinds_of_object(data, foreground, shared, seed)
    else:
        kinds = _kinds_in_focus(cells, scores, kind.max() + 1, random).expand(data.classes, -1, -1)
    objects.components.copy_(_fit_parts(objects, data, kinds)[objects.owners, to_device(kind, data.device)])
    if foreground.has_background:  # otherwise the heads train them
        correct_parts(objects, data, seed)
    return objects


def concepts_a_class(total: int, classes: int) -> int:
    """A class's share of so many concepts, within bounds."""
    return int(np.clip(total // classes, *FITTING.concepts))


def class_concepts(data: FeatureDataset, foreground: Foreground, layer: int, amount: int, seed: int) -> Tensor:
    """Clusters of each class's cells on the object: finer than its parts, for a CompNet and the finder. (C, n, D)."""

    def concepts_of(label: int) -> Tensor:
        random = np.random.default_rng([seed, label])
        vectors, scores = object_cells(data.of_class(label).sample(MAX_A_CLASS, random), foreground, layer)
        return sampled_kmeans(vectors, core_cells(scores), amount, random).cpu()

    return torch.stack(distributed.shared_map(concepts_of, range(data.classes), "Finding concepts")).to(data.device)
