"""Calibration with few photos: `python benchmarks/calibration.py FEATURES [PHOTOS_A_CLASS...]`.

FEATURES has a train and a test split. Each head is trained on the first few training photos of each class.
"""

import sys
from pathlib import Path

import numpy as np

from cbctool import api
from cbctool.options import TrainOptions
from cbctool.runtime.files import scratch
from cbctool.store.collection import Batch, Collection, write_collection

HEADS = [TrainOptions("cbc"), TrainOptions("compnet", fresh=True), TrainOptions("linear")]


def write_first(features: Collection, amount: int, path: Path) -> None:
    """The first `amount` training images of each class."""
    index = features.index
    members = (np.flatnonzero((index.labels == c) & (index.splits == "train")) for c in range(len(index.classes)))
    chosen = [rows[:amount] for rows in members]
    batches = (
        Batch(index[rows], {name: features.rows(name, rows) for name in features.array_names}) for rows in chosen
    )
    write_collection(path, batches, sum(map(len, chosen)), features.spec, {})


def main() -> None:
    """Print a row for each amount and head."""
    source, *amounts = sys.argv[1:]
    print("photos_a_class\thead\taccuracy\tconfidence\tcalibration_error")
    for amount in map(int, amounts or (10, 30, 100)):
        with scratch() as folder:
            write_first(Collection(source, "features"), amount, folder / "train.h5")
            for options in HEADS:
                api.train(folder / "train.h5", folder / "model.h5", options=options)
                (row,) = api.evaluate(source, folder / "model.h5")["conditions"]
                figures = (f"{row[key]:.3f}" for key in ("accuracy", "confidence", "calibration_error"))
                print(amount, options.head, *figures, sep="\t", flush=True)


if __name__ == "__main__":
    main()
