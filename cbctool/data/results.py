"""Located objects in the forms that other programs and commands read."""

import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from cbctool.data.images import Images, PhotoSet
from cbctool.data.readers.columns import CORNERS
from cbctool.errors import UsageError
from cbctool.store.index import find_classes

LIST_COLUMNS = ("path", "label", *CORNERS, "probability", "hidden")


class ListRows:
    """Rows of a list of photos and boxes. Paths are absolute, since nobody knows where the list will be saved."""

    def __init__(self, sets: Sequence[Images]) -> None:
        for data in sets:
            if not isinstance(data, PhotoSet):
                raise UsageError(f"--format csv lists files, but {data.label} is an artifact; name the photos")

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        figures = round(row["probability"], 4), round(row["hidden"], 4)
        return dict(zip(LIST_COLUMNS, (os.path.abspath(row["image"]), row["label"], *row["box"], *figures)))


class CocoResults:
    """COCO's results, with the ids of the COCO file that the photos came from.

    Without one, classes count from 1 in the model's order. So do photos, unless each is named by a number of its own.
    """

    def __init__(self, sets: Sequence[Images], classes: Sequence[str]) -> None:
        names = list(dict.fromkeys(data.path(name) for data in sets for name in data.index.names))
        photos = [photo for data in sets if isinstance(data, PhotoSet) for photo in data.photos()]
        given = {photo.path: photo.coco_ids for photo in photos if photo.coco_ids}
        if given and len(given) < len(names):
            raise UsageError("--format coco takes its ids from the COCO set, so name no other photos beside it")
        stems = [int(stem) for name in names if (stem := Path(name).stem).isdecimal()]
        self.images: dict[str, int | str] = dict(zip(names, stems if len(set(stems)) == len(names) else count(1)))
        self.images |= {path: image for path, (image, _) in given.items()}
        known = next((categories for _, categories in given.values()), {})
        ids, unused = list(known.values()), count(max(known.values(), default=0) + 1)
        found = find_classes(classes, list(known))
        self.categories = {name: ids[i] if i >= 0 else next(unused) for name, i in zip(classes, found)}

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        left, top, right, bottom = row["box"]
        return {
            "image_id": self.images[row["image"]],
            "category_id": self.categories[row["label"]],
            "bbox": [left, top, right - left, bottom - top],
            "score": row["probability"],
            "file_name": row["image"],
            "label": row["label"],
        }
