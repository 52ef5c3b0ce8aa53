"""The objects in a whole photo: the finder proposes boxes, and the classifier judges the crop of each."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from cbctool.backbones.pipeline import FeatureExtractor, Features
from cbctool.classifier import Classifier, Gate
from cbctool.data.photo import Picture
from cbctool.locating import grouping, version2
from cbctool.locating.calibration import box_evidence
from cbctool.locating.grouping import Candidate
from cbctool.parts.finder import Finder
from cbctool.parts.lattice import Box, area

MAX_OBJECTS = 50


@dataclass(frozen=True)
class Found:
    """One object."""

    box: Box
    label: int
    probability: float
    """That the box holds an object, times that of its class."""
    occlusion: np.ndarray  # (H, W) over the box, above 0 where it looks hidden
    features: Features
    """Of its crop, as a batch of one."""
    class_probability: float
    evidence: float
    """For its box; see `box_evidence`."""

    @property
    def hidden(self) -> float:
        """The share of the box that looks occluded."""
        return float((self.occlusion > 0).mean())

    def describe(self, classes: list[str], picture: Picture) -> dict[str, Any]:
        """As JSON, with the box in pixels."""
        box = list(picture.pixel_box(self.box))
        return {"label": classes[self.label], "probability": self.probability, "box": box, "hidden": self.hidden}


def grouping_of(finder: Finder) -> ModuleType:
    """The module that makes objects of this finder's cells."""
    return version2 if finder.is_version_2 else grouping


def box_probability(finder: Finder, evidence: float) -> float:
    """That a box is right."""
    return float(expit(float(finder.intercept) + evidence))


def _is_promising(finder: Finder, strength: float, threshold: float) -> bool:
    """Whether a candidate of this strength a cell would reach the threshold with a crop that is typical of a class."""
    if finder.is_version_2:
        return strength >= version2.WEAKEST
    return box_probability(finder, box_evidence(finder, 1.0, strength)) >= threshold


def _unexplained(finder: Finder, lattice: Tensor) -> np.ndarray:
    """An occlusion map for a head that has none: above 0 where a cell is neither object nor known background."""
    evidence, rules = finder.evidence(lattice), grouping_of(finder)
    return np.where(rules.object_lead(evidence) > 0, 0, rules.occluder_odds(evidence)) - 0.5


def _share_inside(inner: Box, outer: Box) -> float:
    overlap = (np.minimum(inner[2:], outer[2:]) - np.maximum(inner[:2], outer[:2])).clip(0)
    return float(overlap.prod()) / area(inner)


@torch.no_grad()
def judge(classifier: Classifier | Gate, backbone: FeatureExtractor, picture: Picture, candidate: Candidate) -> Found:
    """Classify the crop of a candidate."""
    member = classifier.members[-1]
    finder, features = member.finder, backbone.of_images([picture.cropped(candidate.box).rgb])
    assert finder
    prediction, maps = classifier(features), member.maps(features)[-1]
    best = prediction.probabilities[0].max(0)
    familiarity, strength = float(finder.familiarity(maps).max()), candidate.strength / maps[0, ..., 0].numel()
    evidence, of_class = box_evidence(finder, familiarity, strength), float(best.values)
    probability = of_class * box_probability(finder, evidence)
    hidden = prediction.occlusion
    occlusion = _unexplained(finder, maps[0]) if hidden is None else hidden[0].cpu().numpy()
    return Found(candidate.box, int(best.indices), probability, occlusion, features, of_class, evidence)


def locate_objects(
    classifier: Classifier | Gate, backbone: FeatureExtractor, picture: Picture, threshold: float
) -> list[Found]:
    """The objects whose probability reaches the threshold, the likeliest first."""
    member = classifier.members[-1]
    (spec,) = member.record.specs()
    assert member.finder
    finder, settings = member.finder, member.finder.settings
    cells = math.prod(spec.shapes[spec.layers[-1]][:2])
    scene = backbone.of_scene(picture.rgb, spec, settings)
    proposed = grouping_of(finder).candidates(finder.evidence(scene))[:MAX_OBJECTS]
    promising = [one for one in proposed if _is_promising(finder, one.strength / cells, threshold)]
    judged = [judge(classifier, backbone, picture, one) for one in promising]
    kept: list[Found] = []
    for one in sorted(judged, key=lambda one: -one.probability):
        inside = (_share_inside(one.box, other.box) for other in kept if other.label == one.label)
        if one.probability >= threshold and max(inside, default=0) < settings.contained:
            kept.append(one)
    return kept
