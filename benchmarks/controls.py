"""Data sets that a foreground must not be misled by: `python benchmarks/controls.py DATA OUT`.

DATA is as for occlusion.mk, and also holds scenes/without. Each set under OUT has train and test folders.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SIDE = 224


def save(image: Image.Image, *parts: object) -> None:
    path = Path(*map(str, parts)).with_suffix(".jpg")
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=95)


def textures(data: Path, out: Path, random: np.random.Generator) -> None:
    """No background: each texture is a class of small crops, from its left half to train and its right to test."""
    for path in sorted((data / "textures").glob("*.jpg")):
        photo = Image.open(path).convert("RGB").resize((2 * SIDE, 2 * SIDE))
        for split, left, amount in (("train", 0, 8), ("test", SIDE, 6)):
            for i in range(amount):
                x, y = left + random.integers(SIDE - 80), random.integers(2 * SIDE - 80)
                save(photo.crop((x, y, x + 80, y + 80)), out, split, path.stem, i)


def off_centre(data: Path, out: Path, random: np.random.Generator) -> None:
    """Each vehicle fills a sixth of a photo of something else, in one of its corners."""
    scenes, side = sorted((data / "scenes/without").glob("*.jpg")), round(0.41 * SIDE)
    for split, own_scenes in (("train", scenes[::2]), ("test", scenes[1::2])):
        for folder in sorted((data / "vehicles" / split).iterdir()):
            for path in sorted(folder.iterdir())[:30]:
                scene = Image.open(random.choice(own_scenes)).convert("RGB").resize((SIDE, SIDE))
                scene.paste(Image.open(path).resize((side, side)), tuple(random.choice([0, SIDE - side], 2).tolist()))
                save(scene, out, split, folder.name, path.stem)


def lacking(data: Path, out: Path, random: np.random.Generator) -> None:
    """Two classes of cars that differ only in that one has a sticker."""
    for split in ("train", "test"):
        for i, path in enumerate(sorted((data / "vehicles" / split / "car").iterdir())[:60]):
            photo = Image.open(path).convert("RGB").resize((SIDE, SIDE))
            if i % 2:
                centre = random.integers(70, SIDE - 70, 2).tolist()
                ImageDraw.Draw(photo).regular_polygon((*centre, 34), 5, fill="yellow", outline="red", width=6)
            save(photo, out, split, "sticker" if i % 2 else "plain", path.stem)


if __name__ == "__main__":
    for make in (textures, off_centre, lacking):
        make(Path(sys.argv[1]), Path(sys.argv[2], make.__name__), np.random.default_rng(0))
