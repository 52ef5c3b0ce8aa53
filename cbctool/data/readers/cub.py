"""CUB-200-2011, with its boxes, keypoints and official split."""

from pathlib import Path

from cbctool.data.photo import Keypoints, Photo
from cbctool.errors import InputError, cause
from cbctool.runtime.archives import is_file, is_folder
from cbctool.text import read_text

RIGHT_AS_LEFT = {11: 7, 12: 8, 13: 9}
"""An eye, a leg or a wing is one kind of keypoint on either side."""


def _by_id(path: Path) -> dict[str, str]:
    return dict(line.strip().split(None, 1) for line in read_text(path).splitlines() if line.strip())


def _keypoints(path: Path) -> dict[str, Keypoints]:
    """Each photo's visible keypoints, if the set has them."""
    found: dict[str, Keypoints] = {}
    for line in filter(str.strip, read_text(path).splitlines()) if is_file(path) else ():
        key, kind, x, y, visible = line.split()
        if float(visible):
            found[key] = (*found.get(key, ()), (RIGHT_AS_LEFT.get(int(kind), int(kind)), float(x), float(y)))
    return found


def read(root: Path) -> list[Photo] | None:
    """A folder with images.txt and image_class_labels.txt, or the folder above it."""
    root = root / "CUB_200_2011" if is_folder(root / "CUB_200_2011") else root
    if not (is_file(root / "images.txt") and is_file(root / "image_class_labels.txt")):
        return None
    photos = []
    try:
        names, labels, classes, boxes, splits = (
            _by_id(root / f"{name}.txt")
            for name in ("images", "image_class_labels", "classes", "bounding_boxes", "train_test_split")
        )
        keypoints = _keypoints(root / "parts" / "part_locs.txt")
        for key, name in names.items():
            x, y, width, height = map(float, boxes[key].split())
            split, box = "train" if splits[key] == "1" else "test", (x, y, x + width, y + height)
            photos.append(
                Photo(
                    str(root / "images" / name),
                    name,
                    classes[labels[key]],
                    split,
                    box=box,
                    keypoints=keypoints.get(key),
                )
            )
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{root}: CUB's text files disagree or are damaged ({cause(error)}); copy them again"
        ) from error
    return photos
