"""Which cells show the object and which its surroundings. Labels never decide that, or a shortcut would be the object.

A linear discriminant is fitted between cells that are probably object and cells that are probably not. It relabels
all cells and is fitted again, a few times.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.parts.calibration import beats_chance, held_out_predictions
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.lattice import cell_centres, resampled
from cbctool.parts.linalg import scatter_of, shrunk_solver, weighted_means
from cbctool.parts.settings import FITTING
from cbctool.runtime.device import normalize_

Source = Literal["outlines", "place", "none"]
"""Where the seeds came from. With none, the whole picture is read."""
NO_OBJECT = "no object stands out from its surroundings"
ONLY_SURROUNDINGS = "only the object's surroundings tell the classes apart"
MAX_IMAGES, MIN_IMAGES_A_CLASS = 600, 4
MAX_CELLS = 40_000
REMOVED_SCORE = -2.0
"""Below that of the surroundings, whose mean is -1."""


class Foreground(nn.Module):
    """score_p = w . unit(f_p - centre) + b, above 0 on the object. Without a background, w = 0 and b = 1.

    A cell that shows something which the user has removed is never object.
    """

    centre: Tensor  # (D,)
    weight: Tensor  # (D,)
    bias: Tensor  # (1,)
    removed: Tensor  # (R, D): a direction t for each removed thing
    removed_levels: Tensor  # (R,): a cell shows the thing where t . unit(f_p) is above this

    def __init__(self, state: dict[str, Tensor], verdict: str = "") -> None:
        """`verdict` tells the user what fitting chose, and why."""
        super().__init__()
        self.verdict = verdict
        nothing = {"removed": state["centre"].new_zeros(0, len(state["centre"])), "removed_levels": state["bias"][:0]}
        for name, tensor in (nothing | state).items():
            self.register_buffer(name, tensor)
        self.has_background = bool(self.weight.any())

    def shows_removed(self, maps: Tensor) -> Tensor:
        """Which cells show each removed thing. (B, H, W, D) -> (B, P, R)."""
        lengths = torch.linalg.vector_norm(maps, dim=-1, keepdim=True)
        return (maps @ self.removed.T > lengths * self.removed_levels).flatten(1, 2)

    def cells(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """(B, H, W, D) -> u_p = unit(f_p - centre) (B, P, D), and the scores (B, P)."""
        cells = F.normalize(maps.flatten(1, 2) - self.centre, dim=-1)
        scores = cells @ self.weight + self.bias
        if len(self.removed):
            scores = scores.masked_fill(self.shows_removed(maps).any(2), REMOVED_SCORE)
        return cells, scores

    def cells_of(self, images: FeatureDataset) -> tuple[Tensor, Tensor]:
        """`cells` for all of a small set's deepest layer."""
        cells, scores = zip(*(self.cells(maps[-1]) for maps, _ in images))
        return torch.cat(cells), torch.cat(scores)

    def forward(self, maps: Tensor) -> Tensor:
        """(B, H, W, D) -> (B, H, W)."""
        return self.cells(maps)[1].unflatten(1, maps.shape[1:3])


def core_cells(scores: Tensor) -> Tensor:
    """A mask of the cells that are well inside the object or, if a class has few such, of its likeliest."""
    likeliest = scores.flatten().topk(math.ceil(FITTING.least * scores.numel())).values[-1]
    return scores >= likeliest.clamp_max(FITTING.core)


@dataclass(frozen=True)
class _Sample:
    """n random cells from each of N images, on the CPU."""

    images: FeatureDataset
    centre: Tensor  # (D,)
    cells: Tensor  # (N, n, D), centred and of unit length
    inside: Tensor  # (N, n): the seeds of the object
    outside: Tensor  # (N, n): those of the surroundings


def _sample(data: FeatureDataset, seed: int, outlined: bool) -> _Sample:
    """Seeds are an outline's two sides or else, since photographers put the object there, the middle and the border."""
    is_labelled = data.labels.min() >= 0
    images = data.shared_out(MAX_IMAGES, MIN_IMAGES_A_CLASS, seed) if is_labelled else data.thinned(MAX_IMAGES)
    height, width, _ = data.shapes[-1]
    numbers = np.random.default_rng(seed).random((len(images), height * width)).argsort(1)
    numbers = numbers[:, : MAX_CELLS // len(images) + 1]
    cells = images.cells(-1, numbers).cpu()
    centre = cells.mean((0, 1))
    if outlined:
        covered = F.adaptive_avg_pool2d(images.object_maps(), (height, width))
        covered = covered.flatten(1).gather(1, torch.from_numpy(numbers))
        inside, outside = covered > covered.amax(1, keepdim=True) / 2, covered == 0
    else:
        offsets = (cell_centres(height, width) - 0.5).abs()
        inside, outside = (offsets.amax(1) < FITTING.middle)[numbers], (offsets == offsets.amax(0)).any(1)[numbers]
    return _Sample(images, centre, normalize_(cells.sub_(centre)), inside, outside)


def discriminants(
    cells: Tensor, inside: Tensor, outside: Tensor, outlined: bool = False
) -> Iterator[tuple[Tensor, Tensor]]:
    """w and b in each round, under which the two sides have mean scores of 1 and -1. It ends if a side empties.

    It starts from cells (N, n, D) and two masks (N, n). An outline is believed, so relabelling only shrinks its inside.
    """
    cells, inside, outside = cells.flatten(0, 1), inside.flatten(), outside.flatten()
    allowed = ~outside if outlined else torch.ones_like(outside)
    solve = shrunk_solver(scatter_of(cells - cells.mean(0)) / len(cells))
    while inside.any() and outside.any():
        object_mean, background_mean = F.normalize(torch.stack([inside, outside]).float(), p=1, dim=1) @ cells
        weight = solve((object_mean - background_mean)[:, None])[:, 0]
        weight *= 2 / (weight @ (object_mean - background_mean)).clamp_min(1e-12)
        bias = -weight @ (object_mean + background_mean) / 2
        inside = allowed & (cells @ weight + bias > 0)
        outside = ~inside
        if inside.any() and outside.any():
            yield weight, bias[None]


def separation(scores: Tensor) -> float:
    """How many deviations lie between the mean of the positive scores and that of the others."""
    sides = scores[scores > 0], scores[scores <= 0]
    variance = sum((side - side.mean()).square().sum() for side in sides) / scores.numel()
    return float((sides[0].mean() - sides[1].mean()) / max(variance, 1e-12) ** 0.5)


def _tells_the_classes(sample: _Sample, chosen: Tensor, seed: int) -> bool:
    """Whether the mean of an image's chosen cells tells its class better than chance, on held-out images."""
    images = sample.images
    if images.labels.min() < 0 or images.labels.max() == 0:
        return False
    likeliest, _ = held_out_predictions(
        weighted_means(chosen.float(), sample.cells), images.labels, images.groups, seed
    )
    return beats_chance(likeliest == images.labels, images.labels, images.groups)


def _objection(sample: _Sample, scores: Tensor, seed: int) -> str | None:
    """Why the whole picture should be read instead, if it should."""
    on_object = scores > 0
    is_central = on_object[sample.inside].float().mean() > max(0.5, float(on_object[sample.outside].float().mean()))
    if not (is_central and separation(scores) > FITTING.separation):
        return NO_OBJECT
    if not _tells_the_classes(sample, on_object, seed) and _tells_the_classes(sample, ~on_object, seed):
        return ONLY_SURROUNDINGS
    return None


@torch.no_grad()
def fit_foreground(data: FeatureDataset, seed: int, look: str = "auto") -> tuple[Foreground, Source]:
    """The foreground of the deepest layer. `look` is as the option: with auto, a split by place has to prove itself."""
    outlined = data.outlined()
    source: Source = "outlines" if len(outlined) else "place"
    sample = _sample(outlined if len(outlined) else data, seed, source == "outlines")
    first, last = FITTING.rounds
    rounds = discriminants(sample.cells, sample.inside, sample.outside, source == "outlines")
    splits = [] if look == "whole" else list(islice(rounds, last))
    objection = "--look says so" if look == "whole" else NO_OBJECT if len(splits) < last else None
    if not objection and look == "auto" and source == "place":
        objection = _objection(sample, sample.cells @ splits[first - 1][0] + splits[first - 1][1], seed)
    if objection:
        weight, bias, source = torch.zeros_like(sample.centre), torch.ones(1), "none"
        verdict = f"reading the class from the whole picture, because {objection}"
    else:
        weight, bias = splits[-1]
        seeds = f"the outlines of {len(outlined)} images" if len(outlined) else "its place in the middle"
        share = 100 * (sample.cells @ weight + bias > 0).float().mean()
        verdict = f"reading the class from the object alone, which covers {share:.0f} % and was learnt from {seeds}"
    return Foreground({"centre": sample.centre, "weight": weight, "bias": bias}, verdict).to(data.device), source


def object_cells(data: FeatureDataset, foreground: Foreground, layer: int = -1) -> tuple[Tensor, Tensor]:
    """A layer's unit feature vectors (N, P, D), and their scores by the deepest layer's foreground (N, P)."""
    height, width, depth = data.shapes[layer]
    vectors = torch.empty(len(data), height * width, depth, device=data.device)
    scores = torch.empty(vectors.shape[:2], device=data.device)
    for batch, (maps, _) in zip(data.batches(), data):
        rows = slice(batch[0], batch[-1] + 1)
        scores[rows] = resampled(foreground(maps[-1]), (height, width)).flatten(1)
        F.normalize(maps[layer].flatten(1, 2), dim=-1, out=vectors[rows])
    return vectors, scores
