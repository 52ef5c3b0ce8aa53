"""How well the surroundings alone tell the class.

The background's own cells cannot say, because attention carries the object into them. So the object is painted grey,
and the backbone runs again. The paint also covers where the object of another class's photo lies, or its outline would
tell the class.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from cbctool.backbones.runner import Runner
from cbctool.data.images import Images
from cbctool.data.photo import warp
from cbctool.parts.calibration import balanced_accuracy, beats_chance, held_out_predictions
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.foreground import Foreground
from cbctool.parts.linalg import weighted_means
from cbctool.runtime.progress import track

PHOTOS, MIN_A_CLASS = 240, 5
GREY = 128
RIVALLING = 2 / 3
"""Surroundings are a shortcut if they get this share of the way from chance to the object's accuracy."""
EXAMPLES = 6


@dataclass(frozen=True)
class Surroundings:
    """Balanced accuracies of a linear discriminant on held-out photos."""

    accuracy: float
    of_object: float
    chance: float
    photos: int
    is_shortcut: bool
    examples: list[tuple[int, Image.Image]]
    """Rows and painted photos whose class was told most surely, from the classes in turn."""


def _painted(photo: Image.Image, hidden: Tensor, size: int) -> np.ndarray:
    """A photo as the backbone gets it, with grey over some cells (H, W)."""
    mask = np.asarray(Image.fromarray(hidden.numpy()).resize((size, size), Image.Resampling.NEAREST))
    return np.where(mask[..., None], np.uint8(GREY), warp(photo, size))


def _hidden(on_object: Tensor, labels: np.ndarray, seed: int) -> Tensor:
    """Each object and one of another class, with a cell around them. Masks (N, H, W) -> the same."""
    random = np.random.default_rng(seed)
    others = [random.choice(np.flatnonzero(labels != label)) for label in labels]
    return F.max_pool2d((on_object | on_object[others]).float()[:, None], 3, 1, 1)[:, 0] > 0


def _sample(data: FeatureDataset, seed: int) -> FeatureDataset:
    """Of the classes that have enough photos, or of as many of those as the sample has room for."""
    data = data.one_a_group()
    enough = np.flatnonzero(np.bincount(data.labels) >= MIN_A_CLASS)
    classes = np.random.default_rng(seed).permutation(enough)[: PHOTOS // MIN_A_CLASS]
    return data.subset(np.isin(data.labels, classes)).balanced(PHOTOS // max(1, len(classes)), seed)


@torch.no_grad()
def judge_surroundings(
    data: FeatureDataset, images: Images, foreground: Foreground, runner: Runner, layer: str, seed: int
) -> Surroundings | None:
    """None if fewer than two classes have enough photos. The rows of `data` are positions among `images`."""
    sample = _sample(data, seed)
    classes, labels = np.unique(sample.labels, return_inverse=True)
    if len(classes) < 2:
        return None
    on_object = torch.cat([foreground(maps[-1]).cpu() > 0 for maps, _ in sample])
    hidden, size, objects, around, painted = _hidden(on_object, labels, seed), runner.spec.size, [], [], []
    for batch, (maps, _) in zip(track(sample.batches(), "Hiding objects", len(sample.batches())), sample):
        photos = (images.picture(row, warped_to=size).rgb for row in sample.rows[batch])
        painted.append(np.stack([_painted(photo, cells, size) for photo, cells in zip(photos, hidden[batch])]))
        again = runner.features(painted[-1])[layer].float()
        objects.append(weighted_means(on_object[batch].flatten(1).float(), maps[-1].flatten(1, 2).cpu()))
        around.append(weighted_means((~hidden[batch]).flatten(1).float(), again.flatten(1, 2).cpu()))

    (by_object, _), (by_around, sureness) = (
        held_out_predictions(torch.cat(vectors), labels, sample.groups, seed) for vectors in (objects, around)
    )
    of_object, accuracy = (balanced_accuracy(one == labels, labels) for one in (by_object, by_around))
    chance = 1 / len(classes)
    is_shortcut = beats_chance(by_around == labels, labels, sample.groups) and accuracy - chance >= RIVALLING * (
        of_object - chance
    )
    rank_in_class = np.array([np.sum((labels == label) & (sureness > own)) for label, own in zip(labels, sureness)])
    surest, pixels = np.lexsort((-sureness, rank_in_class))[:EXAMPLES], np.concatenate(painted)
    examples = [(int(sample.rows[i]), Image.fromarray(pixels[i])) for i in surest]
    return Surroundings(accuracy, of_object, chance, len(sample), is_shortcut, examples)
