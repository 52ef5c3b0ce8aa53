"""Fitting the model of the object: a closed form, which `parts.correction` then adjusts.

Kinds of part, such as head, wing and tail, are clustered over all classes. An image's descriptor z_k is the mean of
its cells under the heat of kind k, and a class's part is the mean descriptor of its images.
Shapes: N images of P cells of D numbers, C classes and n kinds.
"""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.correction import correct_parts
from cbctool.parts.dataset import FeatureDataset, Maps, thinned
from cbctool.parts.detection import heat
from cbctool.parts.focus import SAMPLED_A_CLASS, SAMPLED_CLASSES, fit_focus
from cbctool.parts.foreground import Foreground, core_cells, fit_foreground, object_cells
from cbctool.parts.inheritance import Inheritance
from cbctool.parts.linalg import (
    class_sums,
    refined,
    sampled_kmeans,
    scatter_of,
    shrunk_solver,
    spherical_kmeans,
    weighted_means,
    whitening,
    without_directions,
)
from cbctool.parts.objects import ObjectModel
from cbctool.parts.settings import FITTING, READING, tuning
from cbctool.runtime import distributed

MAX_CLUSTERED = 8000  # cells
ITERATIONS, CLASS_ITERATIONS = 15, 2
MAX_A_CLASS = 100
"""Images of a class that are enough for its concepts, and for the shares of its images that show a part."""


def contrasts(cells: Tensor, scores: Tensor) -> Tensor:
    """Each cell less the mean of its image's object, which leaves where on the object it is. (N, P, D) -> the same."""
    return F.normalize(cells - weighted_means(torch.sigmoid(READING.edge * scores), cells)[:, None], dim=-1)


def _core_contrasts(cells: Tensor, scores: Tensor) -> Tensor:
    return thinned(contrasts(cells, scores)[core_cells(scores)], MAX_CLUSTERED)


def _completed(inherited: Tensor, shared: Tensor) -> Tensor:
    """A class's kinds (n, D), with the shared ones (n, D) that are least like the others in place of any zeros."""
    is_new = ~inherited.any(1)
    least_alike = (shared @ inherited.T).amax(1).argsort(stable=True)
    return inherited.index_put((is_new,), shared[least_alike[: int(is_new.sum())]])


def _fit_kinds(data: FeatureDataset, objects: ObjectModel, focus: Foreground, inherited: Tensor, seed: int) -> Tensor:
    """Each class's kinds of part (C, n, D), from those that it inherits, which are zeros where it has none.

    New kinds are clusters over all classes. Each class then divides its own object equally among its kinds, since a bus
    has other parts than a bird. Where there is no object, the kinds are clusters of the cells in focus.
    """
    random, has_object = np.random.default_rng(seed), objects.foreground.has_background
    cells, scores = focus.cells_of(data.sample(SAMPLED_CLASSES * SAMPLED_A_CLASS, random))
    if has_object:
        outside = torch.sigmoid(-READING.edge * scores).view(1, -1)
        objects.background.copy_(weighted_means(outside, cells.flatten(0, 1)[None])[0])
    kinds = inherited
    if not inherited.any(2).all():
        vectors = _core_contrasts(cells, scores) if has_object else thinned(cells[core_cells(scores)], MAX_CLUSTERED)
        shared = spherical_kmeans(vectors, inherited.shape[1], random, ITERATIONS, balanced=has_object).cpu()
        kinds = torch.stack([_completed(own, shared) for own in inherited])
    if not has_object:
        return kinds.to(data.device)

    def kinds_of(label: int) -> Tensor:
        images = data.of_class(label).sample(SAMPLED_A_CLASS, np.random.default_rng([seed, label]))
        vectors = _core_contrasts(*objects.foreground.cells_of(images))
        return refined(vectors, kinds[label].to(data.device), CLASS_ITERATIONS, balanced=True).cpu()

    return torch.stack(distributed.shared_map(kinds_of, range(data.classes), "Finding kinds of part")).to(data.device)


def _within_classes(total: Tensor, between: Tensor) -> Tensor:
    """The difference of two scatters, or zeros where that is only rounding, as with one photo a class."""
    within = total - between
    return within if within.norm() > 1e-5 * total.norm() else torch.zeros_like(within)


def _fit_parts(objects: ObjectModel, data: FeatureDataset, kinds: Tensor) -> Tensor:
    """Set `leak`, `origin` and `whitening` from one pass over the images, and give the parts (C, n, D).

    The leak A is the ridge regression of an image's mean descriptor on its surroundings b *within* the classes, so it
    is not misled by surroundings that go with a class. The whitening is of what then varies within a class's part,
    and of b A over all classes, since some of that is left. Attention spreads a removed thing over all cells, so the
    whitening drops two directions for each: the thing's own, and that in which b differs where an image shows it.
    """
    has_removals = len(objects.foreground.removed) > 0

    def statistics(maps: Maps, labels: Tensor) -> list[Tensor]:
        cells, scores = objects.foreground.cells(maps[-1])
        cosines = (contrasts(cells, scores) if objects.foreground.has_background else cells) @ kinds[labels].mT
        z = heat(cosines - objects.handicaps(cells, scores)[..., None], READING.softness).mT @ cells
        b = objects.surroundings(cells, scores)
        sums = [class_sums(values, labels, data.classes) for values in (z, b)]
        shows = objects.foreground.shows_removed(maps[-1]).any(1).to(b) if has_removals else b[:, :0]
        return [*sums, scatter_of(z) / z.shape[1], scatter_of(b), b.T @ z.mean(1), shows.T @ b, shows.sum(0)]

    z_sums, b_sums, zz, bb, bz, b_showing, showing = data.summed(statistics, "Fitting the object")
    counts = torch.from_numpy(np.bincount(data.labels, minlength=data.classes)).clamp_min(1)
    z_means, b_means = z_sums / counts[:, None, None], b_sums / counts[:, None]
    zz = _within_classes(zz, z_sums.flatten(0, 1).T @ z_means.flatten(0, 1) / z_sums.shape[1])
    total_bb, bb = bb, _within_classes(bb, b_sums.T @ b_means)
    bz = _within_classes(bz, b_sums.T @ z_means.mean(1))
    leak = shrunk_solver(bb, FITTING.ridge)(bz).double()
    parts = z_means - (b_means @ leak)[:, None]
    objects.leak.copy_(leak.float())
    objects.origin.copy_(parts.mean((0, 1)).float())
    within = zz - leak.T @ bz - bz.T @ leak + leak.T @ bb @ leak
    added = leak.T @ total_bb @ leak
    noise = within + FITTING.distrust * added @ added / added.trace().clamp_min(1e-12)
    spread = (b_showing - showing[:, None] * b_sums.sum(0) / len(data))[showing < len(data)]
    kept = without_directions(torch.cat([objects.foreground.removed.cpu().double(), spread]))
    objects.whitening.copy_(kept.float() @ whitening(kept @ noise @ kept, FITTING.shrinkage) @ kept.float())
    return F.normalize((parts.float().to(data.device) - objects.origin) @ objects.whitening, dim=-1)


@torch.no_grad()
def fit_objects(
    data: FeatureDataset, seed: int, look: str = "auto", parts: int | None = None, inherited: Inheritance | None = None
) -> ObjectModel:
    """The model of the object, with the parts that it has `inherited`, or else with so many new `parts` in all.

    Its detectors and levels are left to `parts.sharing`, because training may yet move the parts.
    """
    depth = data.shapes[-1][2]
    inherited = inherited or Inheritance.none(data.classes, parts or FITTING.parts * data.classes, depth)
    if inherited.objects:
        foreground, source = copy.deepcopy(inherited.objects.foreground), inherited.objects.settings["foreground_by"]
        foreground.verdict = "reading the class from where that model read it"
    else:
        foreground, source = fit_foreground(data, seed, look)
    foreground.removed = inherited.removed.to(data.device)
    foreground.removed_levels = inherited.removed_levels.to(data.device)
    focus = foreground if foreground.has_background else fit_focus(data, foreground, seed)

    owners = inherited.owners
    shapes = {"background": [], "origin": [], "leak": [depth], "whitening": [depth]}
    state = {name: torch.zeros(*rows, depth) for name, rows in shapes.items()}
    state |= {name: torch.zeros(len(owners), depth) for name in ("kinds", "components", "detectors")}
    state |= {"owners": owners, "levels": torch.zeros(len(owners))}
    state |= foreground.state_dict(prefix="foreground.") | {"focus_weight": focus.weight, "focus_bias": focus.bias}
    objects = ObjectModel({"foreground_by": source, "tuning": tuning()}, state).to(data.device)
    objects.foreground.verdict = foreground.verdict

    slots = torch.arange(len(owners)) - torch.searchsorted(owners, owners)  # each part's place among its class's
    by_class = torch.zeros(data.classes, int(slots.max()) + 1, depth).index_put((owners, slots), inherited.kinds)
    kinds, own = _fit_kinds(data, objects, focus, by_class, seed), (objects.owners, slots.to(data.device))
    objects.kinds.copy_(kinds[own])
    objects.components.copy_(_fit_parts(objects, data, kinds)[own])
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
