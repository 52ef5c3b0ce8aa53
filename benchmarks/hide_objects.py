"""Hide 40 to 60 % of each boxed object in whole photos behind `occlude`'s cut-outs.

Usage: hide_objects.py LIST CUTOUTS OUT [SEED]. OUT is a new folder, which gets the photos and their boxes.csv.
"""

import csv
import sys
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cbctool.data.conditions import BANDS
from cbctool.data.inputs import open_images
from cbctool.data.occluders import cover, load_cutouts, placed
from cbctool.data.scenes import objects_by_photo
from cbctool.options import Reading

ATTEMPTS = 8


def hidden(
    photo: Image.Image, boxes: np.ndarray, cutouts: list[Image.Image], random: np.random.Generator
) -> np.ndarray:
    """One object's cut-outs can fall on its neighbours, so of several attempts the one that hides least too much."""
    side, attempts = max(photo.size), []
    targets = np.zeros((len(boxes), side, side), bool)
    for target, (left, top, right, bottom) in zip(targets, boxes):
        target[top:bottom, left:right] = True
    for _ in range(ATTEMPTS if len(boxes) > 1 else 1):
        layer = np.zeros((side, side, 4), np.uint8)
        for target in targets:
            new = cover(target, BANDS["L2"], random, partial(placed, cutouts, target, random))
            layer = np.where(new[..., 3:] > 0, new, layer)
        covered = (targets & (layer[..., 3] > 0)).sum((1, 2))
        attempts.append(((covered - BANDS["L2"][1] * targets.sum((1, 2))).clip(0).sum(), layer))
    layer = min(attempts, key=lambda attempt: attempt[0])[1][: photo.height, : photo.width]
    return np.where(layer[..., 3:] > 0, layer[..., :3], np.asarray(photo))


def main(listed: str, occluders: str, out: str, seed: str = "0") -> None:
    random, data = np.random.default_rng(int(seed)), open_images(listed, Reading(), "hiding")
    cutouts = load_cutouts(open_images(occluders, Reading(), "hiding"), data.index.classes, 224, random)
    Path(out).mkdir(parents=True)
    table: list[list] = [["path", "label", "xmin", "ymin", "xmax", "ymax"]]
    for number, (path, rows) in enumerate(objects_by_photo(data).items()):
        name, boxes = f"{number:06}.jpg", np.array([row.box for row in rows], int)
        photo = hidden(Image.open(path).convert("RGB"), boxes, cutouts, random)
        Image.fromarray(photo).save(Path(out, name), quality=95)
        table += [[name, row.label, *box] for row, box in zip(rows, boxes)]
    with open(Path(out, "boxes.csv"), "w", newline="") as file:
        csv.writer(file).writerows(table)


if __name__ == "__main__":
    main(*sys.argv[1:])
