"""`audit` and the search for copies, on faults that are planted: `python benchmarks/auditing.py PHOTOS FEATURES`."""

import io
import sys
import time
from dataclasses import replace

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from cbctool.auditing.photos import audit_features
from cbctool.data.choosing import FITTING
from cbctool.data.inputs import evenly_spaced, open_data
from cbctool.options import Reading
from cbctool.runtime.device import CPU
from cbctool.store.copies import SKETCH_BYTES, are_alike, photo_numbers, sketch
from cbctool.training.datasets import StoredFeatures

CHANGED_SHARE, READ_SHARE, DRAWS = 0.05, 0.1, 3


def saved(photo: Image.Image, format: str, **options: int) -> Image.Image:
    """As it is after saving."""
    photo.save(file := io.BytesIO(), format, **options)
    return Image.open(file).convert("RGB")


CHANGES = {
    "JPEG of quality 30": lambda photo: saved(photo, "JPEG", quality=30),
    "half the size": lambda photo: saved(photo.reduce(2), "JPEG"),
    "64 x 64 pixels": lambda photo: saved(photo.resize((64, 64)), "WEBP"),
    "GIF": lambda photo: saved(photo, "GIF"),
    "grey": lambda photo: photo.convert("L").convert("RGB"),
}


def wrong_labels(features: str) -> None:
    """The share of changed labels that are among the first findings, beside scikit-learn's cross-validation."""
    source = open_data(features, Reading(), FITTING)
    truth, classes = source.index, len(source.index.classes)
    for draw in range(DRAWS):
        random, labels = np.random.default_rng(draw), truth.labels.copy()
        changed = random.choice(len(labels), round(CHANGED_SHARE * len(labels)), replace=False)
        labels[changed] = (labels[changed] + random.integers(1, classes, len(changed))) % classes
        source.index = replace(truth, labels=labels)
        data, read = StoredFeatures(source, source.collection.spec, 0, CPU), round(READ_SHARE * len(labels))
        ours = [finding.row for finding in audit_features(data, source.index, 0).findings[:read]]
        means = np.concatenate([maps[-1].mean((1, 2)) for maps, _ in data])
        held_out = cross_val_predict(LogisticRegression(max_iter=500), means, labels, method="predict_proba")
        theirs = held_out[range(len(labels)), labels].argsort()[:read]
        found, baseline = (np.isin(changed, rows).mean() for rows in (ours, theirs))
        print(f"changed labels in the first {read}: {found:.2f}, and by the baseline {baseline:.2f}")


def copies(photos: str) -> None:
    """How many changed copies are recognised, and how many different photos are taken for copies."""
    data = open_data(photos, Reading(crop=False))
    sketches, sample = np.stack([data.picture(i).sketch for i in range(len(data))]), evenly_spaced(len(data), 200)
    numbers = photo_numbers(np.arange(len(data)), sketches)
    joined = data.index.names[np.bincount(numbers)[numbers] > 1]
    print(f"taken for copies: {len(joined)} of {len(data)}", *joined)
    for name, change in CHANGES.items():
        changed = np.stack([sketch(change(data.picture(i).rgb)) for i in sample])
        print(f"{name}: {are_alike(sketches[sample], changed).mean():.3f} recognised")


def cost() -> None:
    """The search among random sketches."""
    for amount in (10_000, 100_000):
        sketches = np.random.default_rng(0).integers(1, 256, (amount, SKETCH_BYTES), np.uint8)
        start = time.perf_counter()
        photo_numbers(np.arange(amount), sketches)
        print(f"{amount} photos: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    wrong_labels(sys.argv[2])
    copies(sys.argv[1])
    cost()
