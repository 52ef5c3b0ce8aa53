"""A class's score for one image, cut down to the few terms that fit in a picture."""

from dataclasses import dataclass
from typing import Any

import torch

from cbctool.models.classifier import Classifier, Features
from cbctool.models.head import Evidence, Part

MOST_PARTS = 6


@dataclass
class Case:
    """The case for one class. The parts shown, `rest` and the evidence's baseline add up to its score."""

    label: str
    name: str
    role: str
    probability: float
    evidence: Evidence
    favour: list[Part]
    against: list[Part]

    @property
    def rest(self) -> float:
        """The terms that are not shown one by one: the other parts or, for a head without parts, the cells."""
        evidence = self.evidence
        if not evidence.parts and evidence.cells is not None:
            return float(evidence.cells.sum())
        shown = {part.number for part in self.favour + self.against}
        return sum(part.contribution for part in evidence.parts if part.number not in shown)

    def describe(self) -> dict[str, Any]:
        """The numbers in the picture, as JSON."""
        evidence = self.evidence
        sides = [("for", part) for part in self.favour] + [("against", part) for part in self.against]
        return {
            "label": self.label,
            "role": self.role,
            "probability": self.probability,
            "score": evidence.score,
            "baseline": evidence.baseline,
            "rest": self.rest,
            "parts": [vars(part) | {"side": side} for side, part in sides],
            "viewpoint": evidence.viewpoint,
            "cells": None if evidence.cells is None else evidence.cells.tolist(),
            "occlusion": None if evidence.occlusion is None else evidence.occlusion.tolist(),
        }


def sides(parts: list[Part]) -> tuple[list[Part], list[Part]]:
    """The parts that add most to the score and, among the others, those that cost it most."""
    by_gain = sorted(parts, key=lambda part: -part.contribution)
    others = sorted(by_gain[MOST_PARTS // 2 :], key=lambda part: -part.against)
    against = [part for part in others[: MOST_PARTS // 2] if part.against > 0]
    return [part for part in by_gain if part not in against][: MOST_PARTS - len(against)], against


@torch.no_grad()
def cases(classifier: Classifier, features: Features, names: list[str], other: tuple[int, str] | None) -> list[Case]:
    """For the first image of a batch: the predicted class, and a class with its role, by default the runner-up."""
    probabilities = classifier(features).probabilities[0].cpu()
    first, second = probabilities.argsort(descending=True, stable=True)[:2].tolist()
    found = []
    for label, role in ((first, "predicted"), other if other and other[0] != first else (second, "runner-up")):
        evidence = classifier.head.evidence(classifier.maps(features), label)
        label_text = classifier.model.classes[label]
        found.append(
            Case(label_text, names[label], role, float(probabilities[label]), evidence, *sides(evidence.parts))
        )
    return found
