"""Pictures that annotate photos, and are not to be trained on."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from cbctool.data.conditions import CLEAN
from cbctool.data.decoding import BadPhoto, opened
from cbctool.data.photo import Photo
from cbctool.data.readers.tree import File, is_photo, walk
from cbctool.errors import InputError, listing

OF_ANNOTATIONS = re.compile(r"annot\w*|labels?|masks?|trimaps?|seg|segm\w*|ground_?truth|gt", re.IGNORECASE)
AFFIXED = (
    re.compile(r"(?P<base>.+?)[-_. ](?P<affix>[^\W\d_]+)([-_ ]?\d)?"),
    re.compile(r"(?P<affix>[^\W\d_]+)[-_. ](?P<base>.+)"),
)
LOOKED_AT = 5
FLAT = 0.8
"""The share of a mask's pixels, at the least, that equal the one beside them."""


def _flatness(file: File) -> float:
    with suppress(BadPhoto), opened(file.path) as image:
        values = np.atleast_3d(np.asarray(image))
        return float((values[:, 1:] == values[:, :-1]).all(2).mean()) if image.width > 1 else 0.0
    return 0.0


def are_flat(files: list[File], beside: list[File]) -> bool:
    """Whether some pictures are made of regions of one value, and the photos beside them are not."""

    def typical(some: list[File]) -> float:
        return float(np.median([_flatness(file) for file in some[:: -(-len(some) // LOOKED_AT)]]))

    return bool(beside) and typical(files) >= FLAT > typical(beside)


def _twins(files: list[File]) -> Iterator[tuple[str, File, File, bool]]:
    """For each file of a folder that is named after another: how, the two, and whether the other's stem is whole."""
    whole, bases = defaultdict(list), defaultdict(list)
    affixed = [(file, match) for file in files for form in AFFIXED if (match := form.fullmatch(file.stem))]
    for file in files:
        whole[file.stem].append(file)
    for file, match in affixed:
        bases[match["base"]].append((file, match["affix"]))
    for own in (own for own in whole.values() if len(own) > 1):
        yield from ((file.suffix, file, other, True) for file in own for other in own if other != file)
    for file, match in affixed:
        base, affix = match["base"], match["affix"]
        if base in whole:
            yield affix, file, whole[base][0], True
        elif OF_ANNOTATIONS.fullmatch(affix):
            yield from ((affix, file, other, False) for other, its in bases[base] if its != affix)


def beside_their_photos(files: list[File]) -> set[File]:
    """`a_mask.png` beside `a.jpg` by its name, and `a.png` beside `a.jpg` if its content is that of a mask."""
    by_folder, kinds = defaultdict(list), defaultdict(list)
    for file in files:
        by_folder[file.name.rpartition("/")[0]].append(file)
    for own in by_folder.values():
        for affix, mask, photo, is_whole in _twins(own):
            kinds[affix, is_whole].append((mask, photo))
    found: set[File] = set()
    for (affix, is_whole), pairs in kinds.items():
        masks, photos = map(list, zip(*pairs))
        if (is_whole and OF_ANNOTATIONS.fullmatch(affix)) or are_flat(masks, photos):
            found.update(masks)
    return found


def _stem(name: str) -> str:
    return str(PurePosixPath(name).with_suffix(""))


def with_masks(photos: list[Photo], root: Path, optional: bool = False) -> list[Photo]:
    """Give each photo the mask of the same stem below `root`. L0, or if `optional` a whole condition, may lack them."""
    masks = {_stem(file.name): file.path for file in walk(root) if is_photo(file)}
    photos = [replace(photo, mask=masks.get(_stem(photo.name))) for photo in photos]
    masked = {photo.condition for photo in photos if photo.mask or not optional} - {CLEAN}
    if missing := [photo.name for photo in photos if not photo.mask and photo.condition in masked]:
        raise InputError(f"{root} has no mask for {listing(missing, 3)}; it must mirror the photos' tree by stem")
    return photos
