"""CUB-200-2011, with its boxes and official split."""

from pathlib import Path

from cbctool.data.photo import Photo
from cbctool.errors import InputError, cause
from cbctool.text import read_text


def _by_id(path: Path) -> dict[str, str]:
    return dict(line.strip().split(None, 1) for line in read_text(path).splitlines() if line.strip())


def read(root: Path) -> list[Photo] | None:
    """A folder with images.txt and image_class_labels.txt, or the folder above it."""
    root = root / "CUB_200_2011" if (root / "CUB_200_2011").is_dir() else root
    if not ((root / "images.txt").is_file() and (root / "image_class_labels.txt").is_file()):
        return None
    photos = []
    try:
        names, labels, classes, boxes, splits = (
            _by_id(root / f"{name}.txt")
            for name in ("images", "image_class_labels", "classes", "bounding_boxes", "train_test_split")
        )
        for key, name in names.items():
            x, y, width, height = map(float, boxes[key].split())
            split, box = "train" if splits[key] == "1" else "test", (x, y, x + width, y + height)
            photos.append(Photo(str(root / "images" / name), name, classes[labels[key]], split, box=box))
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{root}: CUB's text files disagree or are damaged ({cause(error)}); copy them again"
        ) from error
    return photos
