"""Objects, backgrounds and parts that are planted in feature maps, so that the right answer is known."""

import numpy as np
import torch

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
