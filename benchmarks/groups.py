"""What groups do for held-out figures, on versions and clips made from real photos.

`python benchmarks/groups.py PHOTOS`, where PHOTOS has a train and a test split of at least three classes.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from cbctool import api
from cbctool.data.choosing import FITTING
from cbctool.data.images import Images
from cbctool.data.inputs import open_data, open_images
from cbctool.options import Reading

CLASSES = 25
Random = np.random.Generator
Make = Callable[[Image.Image, Random], Iterator[Image.Image]]


def cut(photo: Image.Image, share: float, left: float, top: float) -> Image.Image:
    """A window of this share of the sides. `left` and `top` run from 0 to 1."""
    x, y = left * (1 - share) * photo.width, top * (1 - share) * photo.height
    return photo.crop((x, y, x + share * photo.width, y + share * photo.height))


def alone(photo: Image.Image, random: Random) -> Iterator[Image.Image]:
    """The control."""
    yield photo


def versions(photo: Image.Image, random: Random) -> Iterator[Image.Image]:
    """As it is, mirrored, and cropped."""
    yield from (photo, photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT), cut(photo, 0.85, *random.random(2)))


def clip(photo: Image.Image, random: Random) -> Iterator[Image.Image]:
    """A slow pan."""
    return (cut(photo, 0.85, step, step) for step in np.linspace(0, 1, 20))


def write(source: Images, make: Make, most: int, folder: Path) -> None:
    """`CLASS/PHOTO/VERSION.jpg`, so that the level in the middle is the true group."""
    random = np.random.default_rng(0)
    for label, name in enumerate(source.index.classes):
        for row in np.flatnonzero(source.index.labels == label)[:most]:
            (own := folder / name / str(row)).mkdir(parents=True)
            for i, image in enumerate(make(source.picture(row).rgb, random)):
                image.save(own / f"{i}.jpg", quality=90)


def measure(photos: str, make: Make, most: int) -> str:
    """Validation with each image on its own, with the groups that are found, and with the true ones; and the test."""
    chosen = Reading(classes=open_data(photos, Reading(), FITTING).index.present()[:CLASSES])
    with tempfile.TemporaryDirectory() as scratch:
        folder, features, model = (Path(scratch, name) for name in ("photos", "features.h5", "model.h5"))
        write(open_images(photos, chosen, "this", FITTING), make, most, folder)
        api.extract_features(folder, features, reading=Reading(folders="class"))
        index = open_data(features, Reading()).index
        rows = zip(index.names, index.label_names())
        (apart := folder / "apart.csv").write_text("path,label,group\n" + "".join(f"{n},{c},{n}\n" for n, c in rows))
        figures = []
        for data, reading in (
            (apart, Reading()),
            (folder, Reading(folders="class")),
            (folder, Reading(folders="class/group")),
        ):
            api.train([data, features], model, reading=reading)
            figures.append(
                min(api.info(model)["history"], key=lambda one: one["validation_loss"])["validation_accuracy"]
            )
            apart.unlink(missing_ok=True)
        figures.append(api.evaluate(photos, model, reading=chosen)["mean_accuracy"])
    true, found = np.array([name.rpartition("/")[0] for name in index.names]), index.grouping.numbers
    mixed = sum(len({*true[found == number]}) > 1 for number in np.unique(found))
    counts = f"{len(index)}\t{len({*true})}\t{len({*found})}\t{mixed}"
    return f"{make.__name__}\t{counts}\t" + "\t".join(f"{100 * figure:.1f}" for figure in figures)


if __name__ == "__main__":
    print("images are\timages\tgroups\tfound\tmixed\tvalidation apart\tby found groups\tby true groups\ttest")
    for make, most in ((alone, 10), (versions, 10), (clip, 3)):
        print(measure(sys.argv[1], make, most), flush=True)
