"""Like parts of two classes, such as their heads."""

from collections.abc import Sequence

import numpy as np

from cbctool.classifier import Classifier
from cbctool.heads.base import Attribution, Part


def likeness(classifier: Classifier, first: Sequence[int], second: Sequence[int]) -> np.ndarray:
    """The cosines between the detectors of some parts and those of others, which are given by their numbers."""
    assert classifier.objects
    detectors, columns = classifier.objects.detectors, classifier.record.catalogue.columns
    cosines: np.ndarray = (detectors[columns(first)] @ detectors[columns(second)].T).cpu().numpy()
    return cosines


def _pairs(classifier: Classifier, first: list[Part], second: list[Part]) -> list[tuple[Part, Part]]:
    """A part that both classes use in the same way is its own counterpart. The others are matched one to one."""
    from scipy.optimize import linear_sum_assignment  # which predicting does not need

    theirs = {(part.number, part.negative): part for part in second}
    pairs = [(part, theirs[key]) for part in first if (key := (part.number, part.negative)) in theirs]
    if classifier.objects is None:
        return pairs
    paired = {part.number for part, _ in pairs}
    sides = [[part for part in parts if not part.negative and part.number not in paired] for parts in (first, second)]
    cosines = likeness(classifier, *([part.number for part in parts] for parts in sides))
    return pairs + [(sides[0][i], sides[1][j]) for i, j in zip(*linear_sum_assignment(cosines, maximize=True))]


def set_against_each_other(classifier: Classifier, first: Attribution, second: Attribution) -> None:
    """Give the parts of two classes their counterparts, and what the two share: the lesser of their contributions."""
    for one, other in _pairs(classifier, first.parts, second.parts):
        one.counterpart, other.counterpart = other.number, one.number
        one.shared = other.shared = max(0.0, min(one.contribution, other.contribution))
