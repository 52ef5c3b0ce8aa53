"""A wrong answer, with the parts that spoke for the predicted class and for the true one."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from cbctool.classifier import Classifier, Gate
from cbctool.data.images import Images, Selection
from cbctool.explain.attributions import leading, shown_parts
from cbctool.explain.counterparts import set_against_each_other
from cbctool.explain.patches import Patch, Wanted, crop, spot_in_crop
from cbctool.heads.base import Attribution, Part
from cbctool.locating.framing import View
from cbctool.parts.lattice import within
from cbctool.store.index import find_classes

PARTS_A_SIDE = 3


@dataclass(frozen=True)
class Side:
    """One of the two classes of a mistake."""

    label: int
    """Among the classes of the member whose parts are shown."""
    probability: float
    parts: dict[int, Patch | None]
    """Each with its place in the photo, if that is at hand."""
    are_found: bool
    """Whether the parts gave it a lead over the other class. If none did, the class's strongest stands in for them."""


@dataclass(frozen=True)
class ExplainedMistake:
    """A test image, and the case for each of two classes."""

    image: str
    condition: str
    photo: Image.Image | None
    predicted: Side
    true: Side

    def wanted(self) -> list[Wanted]:
        """What to look for in the training images."""
        return [(part, side.label) for side in (self.predicted, self.true) for part in side.parts]


@torch.no_grad()
def explain_mistake(classifier: Classifier | Gate, one: Selection, view: View) -> ExplainedMistake:
    """Of a set of one image that was classified wrongly. The parts of a gate are those of its CompNet."""
    member, classes = classifier.members[-1], classifier.record.classes
    name, (frame,) = one.index.names[0], view.frames
    probabilities = classifier(view.features).probabilities[0].cpu().numpy()
    true = int(find_classes(one.index.present(), classes)[0])
    predicted = next(label for label in np.argsort(-probabilities, kind="stable").tolist() if label != true)
    attribute = member.explain(view.features).attribute
    own_labels = find_classes([classes[predicted], classes[true]], member.record.classes).tolist()
    wholes = [attribute(0, label) for label in own_labels]
    set_against_each_other(member, *wholes)
    picture = one.picture(0) if isinstance(one, Images) else None
    looked_at = picture.cropped(frame).rgb if picture else None

    def place(part: Part) -> Patch | None:
        if looked_at is None or part.box is None:
            return None
        pixels, spot = crop(looked_at, part.box), spot_in_crop(looked_at, part.box)
        return Patch(name, classes[true], part.match, within(part.box, frame), pixels, spot, 0)

    def side(label: int, own: int, whole: Attribution) -> Side:
        parts = {part.number: place(part) for part in leading(shown_parts(whole.parts)["for"])[:PARTS_A_SIDE]}
        strongest = member.record.catalogue.numbers[int(member.record.reliance[own].argmax())]
        return Side(own, float(probabilities[label]), parts or {strongest: None}, bool(parts))

    sides = map(side, (predicted, true), own_labels, wholes)
    return ExplainedMistake(name, one.index.conditions[0], picture.rgb if picture else None, *sides)
