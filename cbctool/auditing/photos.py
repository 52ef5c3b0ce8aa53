"""What is probably wrong with single photos: labels, copies, and photos that are unlike all others.

Shapes: N images, C classes, and descriptors of D numbers.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import expit
from scipy.stats import median_abs_deviation
from torch import Tensor

from cbctool.data.inputs import evenly_spaced
from cbctool.folds import rows_by_label
from cbctool.parts.calibration import balanced_accuracy, beats_chance, held_out_predictions
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.foreground import fit_foreground
from cbctool.parts.linalg import weighted_means
from cbctool.parts.settings import READING
from cbctool.runtime.device import CPU, blocks, project
from cbctool.runtime.progress import track
from cbctool.store.index import Index

MIN_PHOTOS = 3  # of a class whose labels are judged
NEIGHBOURS, MAX_COMPARED = 5, 10_000
UNUSUAL_DEVIATIONS = 5
HARMLESS_COPY = 0.5


@dataclass(frozen=True)
class Finding:
    """One suspicion about one image."""

    row: int
    kind: Literal["label", "duplicate", "leak", "unusual"]
    score: float
    reason: str
    suggested: str | None = None
    other: int | None = None
    """The row of the image that it is a copy of, or in a group with."""


@dataclass(frozen=True)
class Audit:
    """The findings, the most suspect first."""

    findings: list[Finding]
    accuracy: float | None
    """The share of the labels, class by class, that held-out predictions agree with. None if none could be judged."""
    is_guessing: bool
    """Whether that is no better than chance, so that no single label can be called wrong."""


def descriptors(data: FeatureDataset, seed: int) -> Tensor:
    """The mean feature of each image's object, or of all of it where a model would read that. (N, D) on the CPU."""
    foreground, _ = fit_foreground(data, seed)
    means = []
    for maps, _ in track(data, "Describing", len(data.batches())):
        weights = torch.sigmoid(READING.edge * foreground(maps[-1])).flatten(1)
        means.append(weighted_means(weights, maps[-1].flatten(1, 2)).cpu())
    return torch.cat(means)


def isolation(vectors: Tensor, photos: np.ndarray) -> np.ndarray:
    """How far each image is from its nearest other photos, in robust deviations above what is usual. (N,)."""
    distinct = np.unique(photos, return_index=True)[1]
    if len(distinct) <= 2 * NEIGHBOURS:
        return np.zeros(len(photos))
    vectors, compared = F.normalize(vectors), np.sort(distinct)[evenly_spaced(len(distinct), MAX_COMPARED)]
    references, distances = vectors[compared], np.zeros(len(photos))
    for block in blocks(len(photos), len(compared), CPU):
        cosines = project(vectors[block], references).masked_fill_(
            torch.from_numpy(photos[block, None] == photos[compared]), -1
        )
        distances[block] = 1 - cosines.topk(NEIGHBOURS).values.mean(1)
    usual = distances[distinct]
    deviations: np.ndarray = (distances - np.median(usual)) / max(median_abs_deviation(usual, scale="normal"), 1e-6)
    return deviations


def duplicates(index: Index, photos: np.ndarray) -> Iterator[Finding]:
    """A finding for each further file of a photo, and for a file that is listed in two splits.

    Several objects of one file, and its occluded versions, are no copies.
    """
    files, labels = [re.sub(r"#\w+$", "", name) for name in index.clean_names()], index.label_names()
    for rows in rows_by_label(photos, photos.max() + 1):
        listed: dict[tuple[str, str], list[int]] = {}
        for row in rows.tolist() if len(rows) > 1 else ():
            listed.setdefault((files[row], index.splits[row]), []).append(row)
        for copy in list(listed.values())[1:]:
            original = next(iter(listed.values()))
            row, other = copy[0], original[0]
            differences = [f"in the {index.splits[other] or 'unnamed'} split"] * (
                index.splits[row] != index.splits[other]
            )
            if (theirs := {labels[i] for i in original} - {None}) and (own := {labels[i] for i in copy} - {None}):
                differences += [f"labelled {labels[other]}"] * theirs.isdisjoint(own)
            reason = " and ".join(differences) or "of the same class and split"
            yield Finding(
                row, "duplicate", 1.0 if differences else HARMLESS_COPY, f"a copy of a photo {reason}", other=other
            )


def leaks(index: Index, photos: np.ndarray, groups: np.ndarray) -> Iterator[Finding]:
    """A finding for each split that a group reaches into from another, unless a copy already shows that."""
    for rows in rows_by_label(groups, groups.max() + 1):
        in_split = {index.splits[row]: row for row in reversed(rows.tolist())}
        other = in_split.pop("train" if "train" in in_split else index.splits[rows[0]])
        theirs = photos[rows[index.splits[rows] == index.splits[other]]] if in_split else []
        for split, row in in_split.items():
            if not np.isin(photos[rows[index.splits[rows] == split]], theirs).any():
                name = f"the group {index.groups[row]}" if index.groups[row] else "one group"
                reason = f"in {name} with a photo of the {index.splits[other] or 'unnamed'} split"
                yield Finding(row, "leak", 1.0, reason, other=other)


def _judged_rows(index: Index, groups: np.ndarray) -> np.ndarray:
    """Those of classes that have enough groups to hold some out, if there are two such classes."""
    by_class = rows_by_label(index.labels + 1, len(index.classes) + 1)[1:]
    enough = [rows for rows in by_class if len(np.unique(groups[rows])) >= MIN_PHOTOS]
    return np.sort(np.concatenate(enough)) if len(enough) > 1 else np.zeros(0, np.int64)


@torch.no_grad()
def audit_features(data: FeatureDataset, index: Index, seed: int) -> Audit:
    """Of features whose rows are those of the index. An unusual photo's label is not judged."""
    vectors, photos, groups = descriptors(data, seed), index.photos(), index.grouping.numbers
    findings = {
        row: Finding(row, "unusual", float(expit(deviations - UNUSUAL_DEVIATIONS)), "unlike all other photos")
        for row, deviations in enumerate(isolation(vectors, groups).tolist())
        if deviations > UNUSUAL_DEVIATIONS
    }
    accuracy, is_guessing = None, False
    if len(rows := _judged_rows(index, groups)):
        classes, labels = np.unique(index.labels[rows], return_inverse=True)
        likeliest, of_label = held_out_predictions(vectors[rows], labels, groups[rows], seed)
        accuracy = balanced_accuracy(likeliest == labels, labels)
        is_guessing = not beats_chance(likeliest == labels, labels, groups[rows])
        for i in [] if is_guessing else np.flatnonzero((likeliest != labels) & (likeliest >= 0)).tolist():
            row, suggested = int(rows[i]), index.classes[classes[likeliest[i]]]
            findings.setdefault(
                row, Finding(row, "label", 1 - float(of_label[i]), f"looks like {suggested}", suggested)
            )
    every = [*duplicates(index, photos), *leaks(index, photos, groups), *findings.values()]
    return Audit(sorted(every, key=lambda finding: -finding.score), accuracy, is_guessing)
