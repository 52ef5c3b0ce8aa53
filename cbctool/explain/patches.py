"""The training patches that a model's parts match best."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from cbctool.backbones.pipeline import FeatureExtractor
from cbctool.classifier import Classifier
from cbctool.data.images import Images, Selection
from cbctool.data.inputs import evenly_spaced
from cbctool.folds import rows_by_label
from cbctool.locating.framing import training_view
from cbctool.parts.lattice import Box, as_box, within
from cbctool.runtime.device import to_device
from cbctool.store.index import find_classes

ANY_CLASS = -1
NEAREST = 4
MAX_SEARCHED = 2000
MAX_SEARCHED_A_CLASS = 40  # if that makes more
CONTEXT = 0.34  # of the photo's side: one cell alone shows too little to recognise
PATCH_SIDE = 112
Wanted = tuple[int, int]
"""A part's number, and the class in whose images to look for it, or ANY_CLASS."""


@dataclass(frozen=True)
class Patch:
    """A place in a training image."""

    image: str
    label: str | None
    match: float
    box: Box
    pixels: Image.Image
    spot: Box
    """Where `box` is in `pixels`, in shares of their sides."""
    position: int
    """Of its image, among those that were searched."""


@dataclass
class TopPatches:
    """What one pass over the training images found."""

    patches: dict[Wanted, list[Patch]] = field(default_factory=dict)
    viewpoints: dict[tuple[int, int], list[int]] = field(default_factory=lambda: defaultdict(list))
    """For each class and viewpoint, the positions of the searched images that chose it."""


def _square_around(photo: Image.Image, box: Box) -> Box:
    """The pixels of a square around a box, with some context, inside the photo."""
    width, height = photo.size
    side = max(CONTEXT * (width * height) ** 0.5, (box[2] - box[0]) * width, (box[3] - box[1]) * height)
    side = min(side, width, height)
    left = float(np.clip((box[0] + box[2]) / 2 * width - side / 2, 0, width - side))
    top = float(np.clip((box[1] + box[3]) / 2 * height - side / 2, 0, height - side))
    return left, top, min(width, left + side), min(height, top + side)


def crop(photo: Image.Image, box: Box, side: int = PATCH_SIDE) -> Image.Image:
    """The patch that shows a box."""
    return photo.resize((side, side), Image.Resampling.BICUBIC, _square_around(photo, box))


def spot_in_crop(photo: Image.Image, box: Box) -> Box:
    """Where a box is in its patch, in shares of the patch's sides. Near a photo's border that is off centre."""
    square = np.reshape(_square_around(photo, box), (2, 2))
    corners = np.reshape(box, (2, 2)) * photo.size
    shares = (corners - square[0]) / (square[1] - square[0])
    left, top, right, bottom = shares.clip(0, 1).ravel().tolist()
    return left, top, right, bottom


def _evenly(groups: Sequence[np.ndarray], most: int) -> np.ndarray:
    """At most so many rows of each group, in order."""
    return np.sort(np.concatenate([np.zeros(0, np.int64), *(rows[evenly_spaced(len(rows), most)] for rows in groups)]))


def _searched(labels: np.ndarray, classes: int, only: np.ndarray | None) -> np.ndarray:
    """An even sample of each class that matters, so that the search does not grow with the data."""
    groups = rows_by_label(labels + 1, classes + 1)  # the first holds images of no known class
    groups = [rows for rows in (groups if only is None else [groups[label + 1] for label in only]) if len(rows)]
    return _evenly(groups, max(MAX_SEARCHED // max(1, len(groups)), MAX_SEARCHED_A_CLASS))


def model_labels(images: Selection, classes: Sequence[str]) -> np.ndarray:
    """Each image's position among a model's classes, or -1."""
    labels: np.ndarray = np.append(find_classes(images.index.classes, classes), -1)[images.index.labels]
    return labels


def sample_of_classes(images: Selection, classes: Sequence[str], labels: Sequence[int], most: int) -> np.ndarray:
    """The positions of at most so many images of each of some of a model's classes."""
    own = model_labels(images, classes)
    return _evenly([np.flatnonzero(own == label) for label in labels], most)


def searched_sample(images: Images, classes: Sequence[str]) -> Images:
    """The images that a search in all classes looks at."""
    return images.select(_searched(model_labels(images, classes), len(classes), None))


class _Candidates(NamedTuple):
    """Places where each of W wanted parts was found."""

    match: Tensor  # (n, W), minus infinity in an image of the wrong class
    image: Tensor  # (n, W)
    box: Tensor  # (n, W, 4)

    def best_with(self, more: "_Candidates") -> "_Candidates":
        """The NEAREST best of these and of `more`, for each part."""
        match, image, box = (torch.cat(pair) for pair in zip(self, more))
        order = match.argsort(dim=0, descending=True, stable=True)[:NEAREST]
        return _Candidates(match.gather(0, order), image.gather(0, order), box.take_along_dim(order[..., None], 0))


@torch.no_grad()
def find_top_patches(
    classifier: Classifier,
    backbone: FeatureExtractor,
    images: Images,
    wanted: Sequence[Wanted],
    viewpoints: bool = False,
    only_best: Container[Wanted] = (),
) -> TopPatches:
    """The NEAREST best patches for each wanted part, one an image, and if asked each image's viewpoint.

    Those of the wanted that are in `only_best` get one patch.
    """
    result, wanted = TopPatches(), list(dict.fromkeys(wanted))
    classes = classifier.record.classes
    labels = model_labels(images, classes)
    parts, owners = np.array(wanted, np.int64).reshape(-1, 2).T
    rows = _searched(labels, len(classes), None if viewpoints or ANY_CLASS in owners else np.unique(owners))
    if len(rows) == 0:
        return result
    columns = to_device(np.array(classifier.record.catalogue.columns(parts.tolist()), np.int64), backbone.device)
    sample = images.select(rows)
    backbone.check(sample)
    best = _Candidates(torch.zeros(0, len(wanted)), torch.zeros(0, len(wanted)).long(), torch.zeros(0, len(wanted), 4))
    frames: dict[int, Box] = {}
    for batch in backbone.batches(sample, "Finding patches"):
        view = training_view(classifier, backbone, sample, batch)
        maps, own = classifier.maps(view.features), labels[rows[batch.positions]]
        frames |= dict(zip(batch.positions.tolist(), view.frames))
        match, box = (tensor[:, columns].cpu() for tensor in classifier.head.match_parts(maps))
        wrong_class = torch.from_numpy((owners != ANY_CLASS) & (owners != own[:, None]))
        image = torch.from_numpy(batch.positions)[:, None].expand_as(match)
        best = best.best_with(_Candidates(match.masked_fill(wrong_class, -torch.inf), image, box))
        views = classifier.head.viewpoints(maps, to_device(own.clip(0), backbone.device)) if viewpoints else None
        for label, number, row in zip(own.tolist(), [] if views is None else views.tolist(), rows[batch.positions]):
            if label >= 0:
                result.viewpoints[label, number].append(int(row))

    photo = lru_cache(1)(lambda i: sample.picture(i).cropped(frames[i]).rgb)

    def patch(rank: int, column: int) -> Patch:
        i, box = int(best.image[rank, column]), as_box(best.box[rank, column])
        label = [*sample.index.classes, None][sample.index.labels[i]]
        match = float(best.match[rank, column])
        pixels, spot = crop(photo(i), box), spot_in_crop(photo(i), box)
        return Patch(sample.index.names[i], label, match, within(box, frames[i]), pixels, spot, int(rows[i]))

    available = best.match.isfinite().sum(0).tolist()
    amounts = [min(most, 1) if key in only_best else most for key, most in zip(wanted, available)]
    places = [(rank, column) for column, amount in enumerate(amounts) for rank in range(amount)]
    by_image = sorted(places, key=best.image.numpy().__getitem__)  # so that each photo is decoded once
    patches = {place: patch(*place) for place in by_image}
    for column, key in enumerate(wanted):
        result.patches[key] = [patches[rank, column] for rank in range(amounts[column])]
    return result
