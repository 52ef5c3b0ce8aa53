"""The training patches that a model's parts match best."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch
from PIL import Image

from cbctool.data.images import Images
from cbctool.data.inputs import spread
from cbctool.features.extract import FeatureStream
from cbctool.models.classifier import Classifier
from cbctool.models.lattice import Box, as_box
from cbctool.runtime.device import upload
from cbctool.store.index import find_classes, rows_by_label

ANY_CLASS = -1
NEAREST = 4
SEARCHED = 2000, 40  # images in all, or a class if that is more
CONTEXT = 0.34  # of the photo's side: one cell alone shows too little to recognise
PATCH_SIDE = 112
Wanted = tuple[int, int]
"""A part, and the class in whose images to look for it, or ANY_CLASS."""


@dataclass(frozen=True)
class Patch:
    """A place in a training image."""

    image: str
    label: str | None
    match: float
    box: Box
    pixels: Image.Image


@dataclass
class Survey:
    """What one pass over the training images found."""

    patches: dict[Wanted, list[Patch]] = field(default_factory=dict)
    viewpoints: dict[tuple[int, int], list[int]] = field(default_factory=lambda: defaultdict(list))
    """For each class and mixture component, the positions of the searched images that chose it."""


def crop(photo: Image.Image, box: Box) -> Image.Image:
    """A square around a box, with some context, inside the photo."""
    width, height = photo.size
    side = max(CONTEXT * (width * height) ** 0.5, (box[2] - box[0]) * width, (box[3] - box[1]) * height)
    side = min(side, width, height)
    left = float(np.clip((box[0] + box[2]) / 2 * width - side / 2, 0, width - side))
    top = float(np.clip((box[1] + box[3]) / 2 * height - side / 2, 0, height - side))
    region = (left, top, min(width, left + side), min(height, top + side))
    return photo.resize((PATCH_SIDE, PATCH_SIDE), Image.Resampling.BICUBIC, region)


def _searched(labels: np.ndarray, classes: int, only: np.ndarray | None) -> np.ndarray:
    """An even sample of each class that matters, so that the search does not grow with the data."""
    groups = rows_by_label(labels + 1, classes + 1)  # the first holds images of no known class
    groups = [rows for rows in (groups if only is None else [groups[label + 1] for label in only]) if len(rows)]
    most = max(SEARCHED[0] // max(1, len(groups)), SEARCHED[1])
    return np.sort(np.concatenate([rows[spread(len(rows), most)] for rows in groups] or [labels[:0]]))


@torch.no_grad()
def survey(
    classifier: Classifier, images: Images, stream: FeatureStream, wanted: Sequence[Wanted], viewpoints: bool = False
) -> Survey:
    """The NEAREST best patches for each wanted part, one an image, and if asked each image's viewpoint."""
    result, wanted, device = Survey(), list(dict.fromkeys(wanted)), stream.device
    classes = classifier.model.classes
    labels = np.append(find_classes(images.index.classes, classes), -1)[images.index.labels]
    parts, owners = np.array(wanted, np.int64).reshape(-1, 2).T
    rows = _searched(labels, len(classes), None if viewpoints or ANY_CLASS in owners else np.unique(owners))
    if len(rows) == 0:
        return result
    sample, columns = images.select(rows), upload(parts.copy(), device)
    stream.check(sample)
    best = torch.zeros(0, len(wanted), 6, device=device)  # match, position in the sample, box
    for batch in stream(sample, "Finding patches"):
        maps, own = classifier.maps(batch.arrays), labels[rows[batch.positions]]
        match, boxes = (tensor[:, columns] for tensor in classifier.head.matches(maps))
        match = match.masked_fill(upload((owners != ANY_CLASS) & (owners != own[:, None]), device), -2)
        where = upload(batch.positions.astype(np.float32), device)[:, None].expand_as(match)
        best = torch.cat([best, torch.cat([match[..., None], where[..., None], boxes], -1)])
        best = best.take_along_dim(best[..., :1].argsort(dim=0, descending=True, stable=True)[:NEAREST], 0)
        views = classifier.head.viewpoints(maps, upload(own.clip(0), device)) if viewpoints else None
        for label, view, row in zip(own.tolist(), [] if views is None else views.tolist(), rows[batch.positions]):
            if label >= 0:
                result.viewpoints[label, view].append(int(row))

    photo = lru_cache(32)(lambda i: sample.picture(i).rgb)
    for key, found in zip(wanted, best.cpu().transpose(0, 1)):
        result.patches[key] = []
        for entry in found[found[:, 0] > -2]:
            i, box = int(entry[1]), as_box(entry[2:])
            label = [*sample.index.classes, None][sample.index.labels[i]]
            name = sample.index.names[i]
            result.patches[key].append(Patch(name, label, float(entry[0]), box, crop(photo(i), box)))
    return result
