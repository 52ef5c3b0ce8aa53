"""How likely a box is to be right: a logistic function whose intercept is fitted for each model.

It is fitted on held-out objects that are pasted into scenes, and then on whole photos if some have boxes.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from cbctool.locating.grouping import candidates, extent
from cbctool.metrics.detection import are_right
from cbctool.parts.finder import Finder
from cbctool.parts.lattice import Box, cropped, resampled
from cbctool.parts.settings import FITTING

PASTED_SCENES, MAX_PASTED, MAX_JUDGED = 100, 5, 8
SMALLEST = 0.2  # of a scene's side
USUAL_INTERCEPT = 3.0
"""Where fitting starts, and what a model gets if none of its images can be held out."""


class Outcome(NamedTuple):
    """An answer in a scene whose objects are known."""

    evidence: float
    class_probability: float
    is_right: bool


def box_evidence(finder: Finder, familiarity: float, strength: float) -> float:
    """The log odds that a box is right, less the intercept: from its crop's familiarity and its strength a cell."""
    for_familiarity, for_strength = finder.settings.box_weights
    return for_familiarity * (familiarity - 1) + for_strength * math.log(strength)


def fit_intercept(outcomes: Sequence[Outcome], expected: float) -> float:
    """The likeliest b in p = class probability x sigmoid(b + evidence), under a unit normal prior around `expected`."""
    evidence, of_class, is_right = np.array(outcomes, float).reshape(-1, 3).T
    intercepts = expected + np.linspace(-8, 8, 1601)
    probabilities = (of_class * expit(intercepts[:, None] + evidence)).clip(1e-9, 1 - 1e-9)
    log_likelihoods = np.log(np.where(is_right > 0, probabilities, 1 - probabilities)).sum(1)
    return float(intercepts[np.argmax(log_likelihoods - (intercepts - expected) ** 2 / 2)])


def pasted_scene(
    maps: Tensor, scores: Tensor, labels: np.ndarray, side: int, random: np.random.Generator
) -> tuple[Tensor, list[Box]]:
    """A lattice (side, side, D) of one image's background with some images' objects on it, and their boxes.

    From feature maps (N, H, W, D) and their foreground scores (N, H, W). Half of the scenes have one object, a quarter
    two, and so on. Most are of one class, and smaller ones lie in front of larger ones.
    """
    backdrop = random.integers(len(maps))
    background = maps[backdrop][scores[backdrop] <= scores[backdrop].min().clamp_min(-FITTING.sure)]
    scene, boxes = background[random.integers(len(background), size=(side, side))], []
    alike = np.flatnonzero(labels == random.choice(labels))
    for share in np.sort(SMALLEST ** random.random(min(random.geometric(0.5), MAX_PASTED)))[::-1]:
        image = random.choice(alike) if random.random() < 2 / 3 else random.integers(len(maps))
        on_object = scores[image] >= scores[image].max().clamp_max(0)
        x0, y0, x1, y1 = extent(on_object.numpy()).tolist()
        around, aspect = np.s_[y0:y1, x0:x1], random.lognormal(0, 0.3)
        height, width = np.clip([share * side / aspect, share * side * aspect], 2, side).astype(int).tolist()
        top, left = random.integers(side - height + 1), random.integers(side - width + 1)
        cells = resampled(maps[image][around].permute(2, 0, 1), (height, width), "nearest-exact").permute(1, 2, 0)
        shown = resampled(on_object[around][None].float(), (height, width), "nearest-exact")[0] > 0
        scene[top : top + height, left : left + width][shown] = cells[shown]
        boxes.append((left / side, top / side, (left + width) / side, (top + height) / side))
    return scene, boxes


def _outcomes(finder: Finder, scenes: Iterable[tuple[Tensor, list[Box]]], cells: int) -> Iterator[Outcome]:
    """Whether a box is on an object of any class. A crop is the scene's cells inside it."""
    for scene, boxes in scenes:
        proposed = candidates(finder.evidence(scene))[:MAX_JUDGED]
        for candidate, is_right in zip(
            proposed, are_right([(0, one.box) for one in proposed], [(0, b) for b in boxes])
        ):
            familiarity = float(finder.familiarity(cropped(scene[None], [candidate.box])).max())
            yield Outcome(box_evidence(finder, familiarity, candidate.strength / cells), 1, is_right)


@torch.no_grad()
def pasted_intercept(finder: Finder, maps: Tensor, scores: Tensor, labels: np.ndarray, seed: int) -> float:
    """From scenes of images that the finder's concepts have not seen. All of this is on the CPU."""
    random, cells = np.random.default_rng(seed), scores[0].numel()
    side = max(2, round(finder.settings.zoom * cells**0.5))
    scenes = (pasted_scene(maps, scores, labels, side, random) for _ in range(PASTED_SCENES))
    return fit_intercept(list(_outcomes(finder, scenes, cells)), USUAL_INTERCEPT + FITTING.harder) - FITTING.harder
