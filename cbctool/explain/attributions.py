"""A class's score for one image, cut down to the few terms that fit in a picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from cbctool.backbones.pipeline import Features
from cbctool.classifier import Classifier, Gate
from cbctool.errors import InputError, suggestion
from cbctool.explain.patches import Patch
from cbctool.graph.names import readable
from cbctool.heads.base import Attribution, Part
from cbctool.store.index import find_classes

MAX_PARTS = 6


@dataclass
class ClassExplanation:
    """One head's score for one class. The parts shown, `rest` and the attribution's baseline add up to it."""

    head: str
    label: str
    name: str
    role: str
    probability: float
    attribution: Attribution
    favour: list[Part]
    against: list[Part]
    nearest: Mapping[int, Sequence[Patch]] = field(default_factory=dict)
    """The training patches that each part matches best, if they were looked for."""

    @property
    def rest(self) -> float:
        """The terms that are not shown one by one: the other parts or, for a head without parts, the cells."""
        attribution = self.attribution
        if not attribution.parts and attribution.cells is not None:
            return float(attribution.cells.sum())
        shown = {part.number for part in self.favour + self.against}
        return sum(part.contribution for part in attribution.parts if part.number not in shown)

    def describe(self) -> dict[str, Any]:
        """The numbers in the picture, as JSON."""
        attribution = self.attribution

        def nearest(part: Part) -> list[dict[str, Any]]:
            patches = self.nearest.get(part.number, [])
            return [{"image": p.image, "label": p.label, "match": p.match, "box": p.box} for p in patches]

        sides = [("for", part) for part in self.favour] + [("against", part) for part in self.against]
        return {
            "head": self.head,
            "label": self.label,
            "role": self.role,
            "probability": self.probability,
            "score": attribution.score,
            "baseline": attribution.baseline,
            "rest": self.rest,
            "parts": [vars(part) | {"side": side, "nearest": nearest(part)} for side, part in sides],
            "viewpoint": attribution.viewpoint,
            "cells": None if attribution.cells is None else attribution.cells.tolist(),
            "occlusion": None if attribution.occlusion is None else attribution.occlusion.tolist(),
        }


@dataclass
class Explanation:
    """One model's answer for one image, and two classes of each of its heads taken apart."""

    model: str
    label: str
    probability: float
    classes: list[ClassExplanation]
    mask: str | None = None
    """Where the occlusion mask was written."""

    def describe(self) -> dict[str, Any]:
        """As JSON."""
        return vars(self) | {"classes": [one.describe() for one in self.classes]}


def sides(parts: list[Part]) -> tuple[list[Part], list[Part]]:
    """The parts that add most to the score and, among the others, those that cost it most."""
    by_gain = sorted(parts, key=lambda part: -part.contribution)
    others = sorted(by_gain[MAX_PARTS // 2 :], key=lambda part: -part.against)
    against = [part for part in others[: MAX_PARTS // 2] if part.against > 0]
    return [part for part in by_gain if part not in against][: MAX_PARTS - len(against)], against


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """Classes by their own names or their readable ones."""
    shown, own = readable(classes), find_classes(names, classes)
    found = np.where(own >= 0, own, find_classes(names, shown))
    if missing := [name for name, number in zip(names, found) if number < 0]:
        raise InputError(f"the model has no class '{missing[0]}'; {suggestion(missing[0], shown)}")
    return found.tolist()


def named_members(name: str, classifier: Classifier | Gate) -> dict[str, Classifier]:
    """The heads to explain. A gate's two stand side by side."""
    if isinstance(classifier, Gate):
        return {f"{name}/deep": classifier.deep, f"{name}/compnet": classifier.compnet}
    return {name: classifier}


@torch.no_grad()
def explain_image(
    name: str, classifier: Classifier | Gate, features: Features, other: str | None = None, role: str = "asked about"
) -> Explanation:
    """For a batch of one image: the predicted class beside the class `other` in its role, or else the runner-up."""
    found = []
    for head, member in named_members(name, classifier).items():
        classes, names = member.record.classes, readable(member.record.classes)
        probabilities = member(features).probabilities[0].cpu()
        first, second = probabilities.argsort(descending=True, stable=True)[:2].tolist()
        asked = first if other is None else class_numbers([other], classes)[0]
        roles = {first: "predicted"} | ({second: "runner-up"} if asked == first else {asked: role})
        for label, its_role in roles.items():
            attribution = member.head.attribute(member.maps(features), label)
            favour, against = sides(attribution.parts)
            probability = float(probabilities[label])
            found.append(
                ClassExplanation(
                    head, classes[label], names[label], its_role, probability, attribution, favour, against
                )
            )
    best = classifier(features).probabilities[0].max(0)
    return Explanation(name, classifier.record.classes[best.indices], float(best.values), found)
