"""Objects, backgrounds and parts that are planted in feature maps and photos, so that the right answer is known."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

SIDE, DEPTH = 8, 64
DIRECTIONS = np.random.default_rng(0).normal(size=(2000, DEPTH))
THING, SCENES, NOVEL, PARTS = DIRECTIONS[0], DIRECTIONS[1:7], DIRECTIONS[7], DIRECTIONS[8:]
MIDDLE, CORNERS = [(2, 2)], [(0, 0), (0, 4), (4, 0), (4, 4)]


def scenes(classes, each, places=MIDDLE, seed=0):
    """A 4 x 4 object of four 2 x 2 parts, in one of `places`, before a scene that says nothing of its class.

    `classes` lists each class's parts. Also gives the labels, and the part in each cell, or -1.
    """
    random, labels = np.random.default_rng(seed), np.repeat(range(len(classes)), each)
    maps = SCENES[random.integers(len(SCENES), size=(len(labels), SIDE, SIDE))]
    truth = np.full(maps.shape[:3], -1)
    for image, cells, label in zip(maps, truth, labels):
        y, x = places[random.integers(len(places))]
        cells[y : y + 4, x : x + 4] = np.kron(np.reshape(classes[label], (2, 2)), np.ones((2, 2)))
        image[cells >= 0] = 0.6 * THING + PARTS[cells[cells >= 0]]
    return torch.tensor(maps + 0.3 * random.normal(size=maps.shape)).float(), labels, truth


def distinct(classes):
    return np.arange(4 * classes).reshape(-1, 4)


TAG = DIRECTIONS[-1]


def tagged_scenes(classes, each, marked, seed=0):
    """`scenes` in which a tag hides a corner of each part in nine of ten images of the `marked` class."""
    maps, labels, _ = scenes(classes, each, seed=seed)
    has_tag = (labels == marked) & (np.arange(len(labels)) % 10 != 0)
    grain = 0.1 * np.random.default_rng(seed).normal(size=(has_tag.sum(), 2, 2, DEPTH))
    maps[has_tag, 3:5, 3:5] = torch.tensor(0.6 * THING + 1.5 * TAG + grain).float()
    return maps, labels


BLUE, WHITE = (20, 20, 235), (255, 255, 255)
COLOURS = {"warm": [0, 1, 2], "cool": [1, 0, 2]}


def photo(size, objects=(), occluders=(), seed=0):
    """For the backbone `pixels`: on blue, each object's box in red or green, shaded across and downwards."""
    image = Image.new("RGB", size, BLUE)
    for name, (left, top, right, bottom) in objects:
        down, across = np.meshgrid(np.linspace(0, 90, bottom - top), np.linspace(0, 110, right - left), indexing="ij")
        pixels = np.stack([np.full_like(down, 245), across, down], -1)[..., COLOURS[name]]
        image.paste(Image.fromarray(pixels.astype(np.uint8)), (left, top))
    for box in occluders:
        image.paste(WHITE, box)
    random = np.random.default_rng(seed)
    grain = Image.fromarray(random.integers(0, 256, (size[1] // 8 + 1, size[0] // 8 + 1, 3), np.uint8))
    return Image.blend(image, grain.resize(size, Image.Resampling.NEAREST), 0.15)


def write_photos(folder, whole, each=12, seed=0):
    """A folder a class: tight crops, or photos in which the object is small. Gives each file's box."""
    random, boxes = np.random.default_rng(seed), {}
    for name in COLOURS:
        Path(folder, name).mkdir(parents=True)
        for i in range(each):
            left, top = random.integers(30, 90, 2).tolist() if whole else random.integers(16, 30, 2).tolist()
            box = (left, top, left + 100, top + 90) if whole else (left, top, left + 180, top + 180)
            photo((224, 224), [(name, box)], seed=random.integers(10**6)).save(path := Path(folder, name, f"{i}.png"))
            boxes[str(path)] = box
    return boxes
