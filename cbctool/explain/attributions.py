"""A class's score for one image, cut down to the few terms that fit in a picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cbctool.classifier import Classifier, Gate
from cbctool.errors import InputError, suggestion
from cbctool.explain.counterparts import set_against_each_other
from cbctool.explain.patches import Patch
from cbctool.graph.names import readable
from cbctool.heads.base import Attribution, Part
from cbctool.locating.framing import View
from cbctool.parts.lattice import Box, within
from cbctool.store.index import find_classes

MAX_SHOWN = {"for": 5, "absent": 2, "against": 3}
NEGLIGIBLE = 0.1
"""An absent or opposing part is shown if it weighs at least this share of the weightiest."""


def side_of(part: Part) -> str:
    """One side for each part: found and expected, absent as expected, or otherwise against the class."""
    if part.box is None:
        return "absent" if part.negative else "against"
    return "against" if part.negative else "for"


def shown_parts(parts: list[Part]) -> dict[str, list[Part]]:
    """For each side, the parts that add most to the score or, if they are against the class, cost it most."""
    weightiest = max((part.contribution + part.against for part in parts), default=0)
    shown = {}
    for side, most in MAX_SHOWN.items():
        own = [part for part in parts if side_of(part) == side]
        if side != "for":
            own = [part for part in own if part.against > 0 or side == "absent"]
            own = [part for part in own if part.contribution + part.against >= NEGLIGIBLE * weightiest]
        own.sort(key=attrgetter("against" if side == "against" else "contribution"), reverse=True)
        shown[side] = own[:most]
    return shown


def leading(parts: list[Part]) -> list[Part]:
    """Those that give their class a lead over the other, the largest first."""
    return sorted((part for part in parts if part.lead > 0), key=attrgetter("lead"), reverse=True)


def _listed(values: np.ndarray | None) -> Any:
    return None if values is None else values.tolist()


@dataclass
class ClassExplanation:
    """One head's score for one class. The parts shown, `rest` and the baseline add up to it."""

    head: str
    label: str
    name: str
    role: str
    probability: float
    attribution: Attribution
    """Without its parts, of which there may be thousands."""
    sides: dict[str, list[Part]]
    rest: float
    """The terms that are not shown one by one: the other parts or, for a head without parts, the cells."""
    shared: float
    """How much of the score the other class has too, through like parts."""
    frame: Box
    """The part of the image that the head looked at. The attribution's boxes and lattices are of that part."""
    nearest: Mapping[int, Sequence[Patch]] = field(default_factory=dict)
    """The training patches that each part matches best, if they were looked for."""

    @classmethod
    def of(
        cls, head: str, label: str, name: str, role: str, probability: float, whole: Attribution, frame: Box
    ) -> Self:
        """An attribution, cut down to the parts that are shown."""
        sides = shown_parts(whole.parts)
        shown = {part.number for parts in sides.values() for part in parts}
        rest = sum(part.contribution for part in whole.parts if part.number not in shown)
        if not whole.parts and whole.cells is not None:
            rest = float(whole.cells.sum())
        shared = sum(part.shared for part in whole.parts)
        return cls(head, label, name, role, probability, replace(whole, parts=[]), sides, rest, shared, frame)

    @property
    def parts(self) -> list[Part]:
        """Those shown."""
        return [part for parts in self.sides.values() for part in parts]

    def _describe_part(self, part: Part) -> dict[str, Any]:
        patches = self.nearest.get(part.number, [])
        nearest = [{"image": p.image, "label": p.label, "match": p.match, "box": p.box} for p in patches]
        heat = None if part.heat is None else part.heat.astype(float).round(4).tolist()
        box = part.box and within(part.box, self.frame)
        return vars(part) | {"lead": part.lead, "side": side_of(part), "box": box, "heat": heat, "nearest": nearest}

    def describe(self) -> dict[str, Any]:
        """The numbers in the picture, as JSON."""
        attribution = self.attribution
        return {
            "head": self.head,
            "label": self.label,
            "role": self.role,
            "probability": self.probability,
            "score": attribution.score,
            "baseline": attribution.baseline,
            "rest": self.rest,
            "shared": self.shared,
            "parts": [self._describe_part(part) for part in self.parts],
            "viewpoint": attribution.viewpoint,
            "cells": _listed(attribution.cells),
            "occlusion": _listed(attribution.occlusion),
            "regions": _listed(attribution.regions),
        }


@dataclass
class Explanation:
    """One model's answer for one image, and two classes of each of its heads taken apart."""

    model: str
    label: str
    probability: float
    known: bool | None
    frame: Box
    classes: list[ClassExplanation]
    mask: str | None = None
    """Where the occlusion mask was written."""
    region_mask: str | None = None
    """Where the mask of background, object and occluder was written."""

    def describe(self) -> dict[str, Any]:
        """As JSON."""
        return vars(self) | {"classes": [one.describe() for one in self.classes]}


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


def _roles(probabilities: Tensor, asked: int | None, role: str) -> dict[int, str]:
    first, second = probabilities.argsort(descending=True, stable=True)[:2].tolist()
    return {first: "predicted"} | ({second: "runner-up"} if asked is None or asked == first else {asked: role})


@torch.no_grad()
def explain_images(
    name: str, classifier: Classifier | Gate, view: View, other: str | None = None, role: str = "asked about"
) -> list[Explanation]:
    """For each image of a batch: the predicted class beside the class `other` in its role, or else the runner-up."""
    found: list[list[ClassExplanation]] = [[] for _ in view.frames]
    predictions = []
    for head, member in named_members(name, classifier).items():
        classes, names = member.record.classes, readable(member.record.classes)
        asked = None if other is None else class_numbers([other], classes)[0]
        output, attribute = member.explain(view.features)
        predictions.append(member.calibrated(output))
        for i, (probabilities, frame) in enumerate(zip(predictions[-1].probabilities.cpu(), view.frames)):
            roles = _roles(probabilities, asked, role)
            wholes = [attribute(i, label) for label in roles]
            set_against_each_other(member, *wholes)
            for (label, its_role), whole in zip(roles.items(), wholes):
                described = head, classes[label], names[label], its_role, float(probabilities[label])
                found[i].append(ClassExplanation.of(*described, whole, frame))
    best, known = (
        classifier.combined(predictions).probabilities.cpu().max(1),
        classifier.members[-1].known(view.features),
    )
    labels = [classifier.record.classes[label] for label in best.indices.tolist()]
    return [Explanation(name, *row) for row in zip(labels, best.values.tolist(), known, view.frames, found)]
