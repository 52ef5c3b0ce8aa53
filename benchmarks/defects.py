"""Whether the parts shown lie on a defect: `python benchmarks/defects.py PHOTOS MASKS MODEL...`.

PHOTOS has a folder a class, and MASKS a mask for the photos of each class that it has a folder for. Of those that are
classified rightly, this counts the ones in which the box of a part that speaks for the class touches the mask.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from cbctool import load

CLASSES = ("Blowhole", "Crack")


def touches(box: list[float], mask: np.ndarray) -> bool:
    left, top, right, bottom = np.multiply(box, mask.shape[::-1] * 2)
    return bool(mask[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right))].any())


def main() -> None:
    """Print a row a model."""
    photos, masks, *models = map(Path, sys.argv[1:])
    print("model\ttouched\tright")
    for path in models:
        model, outcomes = load(path), []
        for photo in (photo for label in CLASSES for photo in sorted((photos / label).iterdir())):
            why = model.explain(photo)
            if why["label"] == photo.parent.name:
                mask = np.asarray(Image.open(masks / why["label"] / f"{photo.stem}.png").convert("L")) > 0
                parts = [part for part in why["classes"][0]["parts"] if part["side"] == "for"]
                outcomes.append(any(touches(part["box"], mask) for part in parts))
        print(path, sum(outcomes), len(outcomes), sep="\t")


if __name__ == "__main__":
    main()
