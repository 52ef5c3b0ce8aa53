"""A sample of Fashion-MNIST: `python benchmarks/fashion.py /usr/share/datasets/fashion-mnist OUT`."""

import sys
from pathlib import Path
from runpy import run_path

import numpy as np
from PIL import Image

FIXTURES = run_path(str(Path(__file__).parent.parent / "fixtures/make_photos.py"))
PHOTOS_A_CLASS = 100


def main(source: Path, out: Path) -> None:
    """The first photos of each class, in each split."""
    for split, part in (("train", "train"), ("test", "t10k")):
        images, labels = FIXTURES["read"](source, part)
        for label, name in enumerate(FIXTURES["CLASSES"]):
            (out / split / name).mkdir(parents=True, exist_ok=True)
            for row in np.flatnonzero(labels == label)[:PHOTOS_A_CLASS]:
                Image.fromarray(images[row]).save(out / split / name / f"{row:04}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
