"""Parts as they are shown: close-ups from photos, each beside the whole photo that it is from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from cbctool.data.images import Images
from cbctool.explain.between import Difference
from cbctool.explain.patches import TopPatches, Wanted, crop, spot_in_crop
from cbctool.graph.names import readable
from cbctool.parts.lattice import Box
from cbctool.store.model import ModelRecord
from cbctool.views.style import YELLOW, file_title, reduced

SIDE = 160  # pixels
A_CLASS_IN_A_PAIR = 3


@dataclass(frozen=True)
class Sighting:
    """One place in one photo, with a frame drawn around it in both pictures."""

    image: str
    close_up: Image.Image
    whole: Image.Image


@dataclass(frozen=True)
class Card:
    """One part, and for each class that is shown a caption and its sightings."""

    number: int
    title: str
    figures: str
    sides: list[tuple[str, list[Sighting]]]


def _framed(picture: Image.Image, box: Box) -> Image.Image:
    """The frame lies outside the box, so that it hides nothing in it."""
    picture, corners = picture.convert("RGB"), np.multiply(box, picture.size * 2)
    for margin, colour, width in ((4, "black", 1), (3, YELLOW, 2)):
        ImageDraw.Draw(picture).rectangle((corners + np.multiply(margin, (-1, -1, 1, 1))).tolist(), None, colour, width)
    return picture


def sighting(images: Images, position: int, box: Box) -> Sighting:
    """A box in one of some images."""
    photo = images.picture(position, warped_to=4 * SIDE).rgb
    close_up = _framed(crop(photo, box, SIDE), spot_in_crop(photo, box))
    return Sighting(file_title(images.index.names[position]), close_up, _framed(reduced(photo, SIDE), box))


def _sightings(images: Images, found: TopPatches, wanted: Wanted, most: int | None = None) -> list[Sighting]:
    return [sighting(images, patch.position, patch.box) for patch in found.patches.get(wanted, [])[:most]]


def _importance(model: ModelRecord, part: int) -> list[str]:
    (column,) = model.catalogue.columns([part])
    return [f"importance {model.importance[column]:.3f}"] if len(model.importance) else []


def part_cards(model: ModelRecord, wanted: Sequence[Wanted], images: Images, found: TopPatches) -> list[Card]:
    """Each wanted part, as it looks in the class that it was looked for in."""
    names = [*readable(model.classes), "any class"]
    return [
        Card(
            part,
            f"Part {model.catalogue.title(part)}",
            ", ".join(_importance(model, part)),
            [(names[label], _sightings(images, found, (part, label)))],
        )
        for part, label in wanted
    ]


def side_by_side(difference: Difference, pair: tuple[int, int]) -> list[Wanted]:
    """In the order of the pair: the part in its own class, and in the other its counterpart or else the same part."""
    theirs = difference.part if difference.counterpart is None else difference.counterpart
    return [(difference.part if label == difference.label else theirs, label) for label in pair]


def without_repeats(differences: Sequence[Difference], pair: tuple[int, int]) -> list[Difference]:
    """Two parts that are each other's counterparts make one picture, under the more telling."""
    pictures: dict[tuple[Wanted, ...], Difference] = {}
    for difference in differences:
        pictures.setdefault(tuple(side_by_side(difference, pair)), difference)
    return list(pictures.values())


def pair_cards(
    model: ModelRecord, differences: Sequence[Difference], pair: tuple[int, int], images: Images, found: TopPatches
) -> list[Card]:
    """Each part beside its counterpart."""
    names, title = readable(model.classes), model.catalogue.title

    def caption(difference: Difference, part: int, label: int) -> str:
        is_borrowed = label != difference.label and difference.counterpart is None
        return f"{names[label]}, {'where it comes nearest to ' * is_borrowed}part {title(part)}"

    return [
        Card(
            one.part,
            f"Part {title(one.part)} of {names[one.label]}",
            ", ".join([f"AUC {one.auc:.2f}", *_importance(model, one.part)]),
            [
                (caption(one, part, label), _sightings(images, found, (part, label), A_CLASS_IN_A_PAIR))
                for part, label in side_by_side(one, pair)
            ],
        )
        for one in differences
    ]
