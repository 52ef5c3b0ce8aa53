"""What a classifier looks at: the object where an image is a whole scene, and otherwise the image as it is."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cbctool.backbones.pipeline import FeatureExtractor
from cbctool.classifier import Classifier, Gate
from cbctool.data.images import Images, Selection
from cbctool.data.photo import Picture
from cbctool.locating.grouping import Candidate
from cbctool.locating.objects import Found, grouping_of, judge, locate_objects
from cbctool.locating.version2 import CROP_MARGIN
from cbctool.option_groups.common import DEFAULT_MIN_PROBABILITY
from cbctool.parts.finder import CellEvidence, Finder
from cbctool.parts.lattice import WHOLE, Box, cells_under, cropped, filled_share, grown
from cbctool.store.collection import MASKS, Batch


@dataclass
class View:
    """A batch as one classifier looks at it."""

    features: dict[str, Tensor]
    masks: np.ndarray | None
    frames: list[Box]
    """The part of each image that the features and the mask span."""

    def of_image(self, i: int) -> dict[str, Tensor]:
        """One image's features, as a batch of one."""
        return {key: maps[i : i + 1] for key, maps in self.features.items()}

    def reframe(self, i: int, frame: Box, found: Found | None = None) -> None:
        """Look at a part of an image, through the features of its crop or else through those at hand."""
        self.frames[i] = frame
        for key, maps in self.of_image(i).items():
            new = found.features[key] if found else cropped(maps, [frame])
            self.features[key] = self.features[key].slice_scatter(new, start=i, end=i + 1)
        if self.masks is not None:
            self.masks[i] = cropped(torch.from_numpy(self.masks[i, None, ..., None]), [frame])[0, ..., 0]


def _main_object(
    classifier: Classifier | Gate, backbone: FeatureExtractor, picture: Picture, proposed: list[Candidate]
) -> Found | None:
    """A finer lattice is only searched if the best object on the model's own is more likely wrong than right."""
    if proposed and (found := judge(classifier, backbone, picture, proposed[0])).probability >= 0.5:
        return found
    return next(iter(locate_objects(classifier, backbone, picture, DEFAULT_MIN_PROBABILITY)), None)


def _is_scene(finder: Finder, lattice: Tensor, evidence: CellEvidence, box: Box, crop: Tensor) -> bool:
    """Whether what lies around a box is the object's surroundings, and neither more of it nor what hides the rest.

    The crop must be about as familiar as the frame. It must gain more if the rest could be an occluder, and much more
    if the rest matches the classes too.
    """
    around = ~cells_under([box], *lattice.shape[:2])
    if not around.any():
        return False
    always, over_occluder, over_object = finder.settings.scene_gain
    needed = always + over_occluder * (1 - around.mean()) * grouping_of(finder).occluder_odds(evidence)[around].mean()
    needed += over_object * (evidence.classes.max(-1)[around].mean() >= finder.settings.floor)
    whole, cut = finder.familiarity(torch.stack([lattice, crop])).amax(1).tolist()
    return bool(cut - whole > needed)


def as_it_is(batch: Batch) -> View:
    """The whole of each image."""
    features = {key: maps for key, maps in batch.arrays.items() if isinstance(maps, Tensor)}
    return View(features, batch.arrays[MASKS].copy() if MASKS in batch.arrays else None, [WHOLE] * len(batch.index))


def training_view(classifier: Classifier, backbone: FeatureExtractor, images: Images, batch: Batch) -> View:
    """Training images as the model was fitted to them."""
    if classifier.finder is None or not classifier.finder.self_cropped:
        return as_it_is(batch)
    return view_of(classifier, backbone, images if images.features is None else images.features, batch)


@torch.no_grad()
def view_of(classifier: Classifier | Gate, backbone: FeatureExtractor, data: Selection, batch: Batch) -> View:
    """Frame each image as the training images were.

    A model that cropped those itself crops whatever it is given. Any other does so only where a photo's object is
    smaller than theirs were, and never in an occlusion grid, where what is visible is smaller than the object.
    """
    view, member = as_it_is(batch), classifier.members[-1]
    finder, images = member.finder, data if isinstance(data, Images) else None
    if finder is None or not (finder.self_cropped or (images and view.masks is None and finder.extent > 0)):
        return view
    limit = float(finder.extent)
    for i, (lattice, position) in enumerate(zip(member.maps(view.features)[-1], batch.positions.tolist())):
        if (images and images.is_cropped(position)) or (batch.index.conditions[i] and not finder.self_cropped):
            continue
        evidence, shape = finder.evidence(lattice), (len(lattice), lattice.shape[1])
        proposed = grouping_of(finder).candidates(evidence)
        if proposed and filled_share(proposed[0].box, *shape) >= limit:
            continue
        if images is None:
            view.reframe(i, grown(proposed[0].box, *shape, CROP_MARGIN) if proposed else WHOLE)
            continue
        found = _main_object(classifier, backbone, images.picture(position), proposed)
        if found is None or filled_share(found.box, *shape) >= limit:
            continue
        if finder.self_cropped or _is_scene(finder, lattice, evidence, found.box, member.maps(found.features)[-1][0]):
            view.reframe(i, found.box, found)
    return view
