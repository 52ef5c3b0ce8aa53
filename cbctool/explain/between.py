"""What tells two classes apart: their parts, ranked on photos that those were not made from."""

from dataclasses import dataclass
from itertools import repeat

import numpy as np
import torch

from cbctool.classifier import Classifier
from cbctool.errors import InputError
from cbctool.explain.counterparts import likeness
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.sharing import fit_detectors
from cbctool.runtime.device import project, to_device

MAX_A_CLASS = 200


@dataclass(frozen=True)
class Difference:
    """One part of one of two classes."""

    part: int
    label: int
    """Its own class."""
    auc: float
    """The chance that a photo of that class matches it better than a photo of the other."""
    gap: float
    """By how much, on average."""
    counterpart: int | None
    """The other class's part that is most like it, if that holds in both directions."""


def _counterparts(classifier: Classifier, parts: list[int], theirs: list[int]) -> list[int | None]:
    if classifier.objects is None:
        return [None] * len(parts)
    cosines = likeness(classifier, parts, theirs)
    return [theirs[j] if cosines[:, j].argmax() == i else None for i, j in enumerate(cosines.argmax(1))]


def _matches(classifier: Classifier, images: FeatureDataset, columns: np.ndarray) -> np.ndarray:
    chosen = to_device(columns, images.device)
    return torch.cat([classifier.head.match_parts(maps)[0][:, chosen] for maps, _ in images]).cpu().numpy()


def _left_out_matches(
    classifier: Classifier, own: FeatureDataset, other: FeatureDataset, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For training photos: each of the own class meets detectors that were made from the others alone."""
    objects = classifier.objects
    if objects is None or len(np.unique(own.groups)) < 2:
        raise InputError(
            "the model was trained on these photos, and they cannot be held out; name others, such as a test set"
        )
    components = objects.components[to_device(columns, own.device)]
    detectors, matches = fit_detectors(objects, own, components, objects.compared_cells)
    theirs = torch.cat([project(objects.compared_cells(maps[-1]), detectors).amax(1) for maps, _ in other])
    return matches.cpu().numpy(), theirs.cpu().numpy()


@torch.no_grad()
def tell_apart(
    classifier: Classifier, data: FeatureDataset, labels: np.ndarray, seen: np.ndarray, pair: tuple[int, int]
) -> list[Difference]:
    """The parts of both classes, the most telling first.

    `labels` are the images' classes in the model, and `seen` marks the images that it was made from. Those are left
    out if they are fewer than half in both classes.
    """
    is_new = all(seen[labels == label].mean() < 0.5 for label in pair)
    images = {label: data.subset((labels == label) & ~(seen & is_new)).thinned(MAX_A_CLASS) for label in pair}
    numbers = np.array(classifier.record.catalogue.numbers)
    found: list[Difference] = []
    for label, rival in (pair, pair[::-1]):
        columns, theirs = (np.flatnonzero(classifier.owners == one) for one in (label, rival))
        if len(columns) == 0:
            continue
        if is_new:
            own, other = (_matches(classifier, images[one], columns) for one in (label, rival))
        else:
            own, other = _left_out_matches(classifier, images[label], images[rival], columns)
        aucs = (1 + np.sign(own[:, None] - other, dtype=float).mean((0, 1))) / 2
        parts = numbers[columns].tolist()
        counterparts = _counterparts(classifier, parts, numbers[theirs].tolist())
        gaps = (own.mean(0) - other.mean(0)).tolist()
        found += map(Difference, parts, repeat(label), aucs.tolist(), gaps, counterparts)
    return sorted(found, key=lambda one: (-one.auc, -one.gap))
