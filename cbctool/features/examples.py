"""Training examples from a features artifact, or from images through a backbone."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from cbctool.data.images import Stored
from cbctool.features.backbone import Backbone
from cbctool.models.examples import Examples, Maps
from cbctool.options import Compute
from cbctool.runtime.device import free_memory, upload
from cbctool.runtime.progress import track
from cbctool.runtime.threads import ahead
from cbctool.store.collection import FEATURES, PIXELS
from cbctool.store.space import Space


class _FromArtifact(Examples):
    def __init__(self, data: Stored, space: Space, device: torch.device) -> None:
        self.data, self.device = data, device
        self.classes, self.labels = len(data.index.classes), data.index.labels
        self.shapes = [space.shapes[layer] for layer in space.layers]

    def _rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.data.collection.rows(name, self.data.rows[rows])


class FeatureExamples(_FromArtifact):
    """Streamed from the file. On a GPU they are read once and kept there if they fit the cache."""

    def __init__(self, data: Stored, space: Space, compute: Compute, device: torch.device) -> None:
        super().__init__(data, space, device)
        self.names = [FEATURES + layer for layer in space.layers]
        self.batch_size = 256 if device.type == "cuda" else 32
        self.cache: list[Tensor] | None = None
        if 2 * len(data) * sum(map(math.prod, self.shapes)) <= compute.cache * free_memory(device):
            cache = [torch.empty(len(data), *shape, dtype=torch.float16, device=device) for shape in self.shapes]
            for rows, maps in track(self.chunks(np.arange(len(data))), "Loading", len(data), lambda item: len(item[0])):
                for whole, part in zip(cache, maps):
                    whole[rows[0] : rows[-1] + 1] = part
            self.cache = cache

    def read(self, batches: Sequence[np.ndarray], epoch: int | None = None) -> Iterator[Maps]:
        def fetch(rows: np.ndarray) -> list[Tensor]:
            return [upload(self._rows(name, rows), self.device) for name in self.names]

        if cache := self.cache:
            return ([whole[upload(rows, self.device)].float() for whole in cache] for rows in batches)
        return ([part.float() for part in parts] for parts in ahead(fetch, batches))


class PixelExamples(_FromArtifact):
    """Images that pass through the backbone each time, so that they can be augmented and it can learn.

    The backbone stays in evaluation mode: batch statistics would make the result depend on the number of processes.
    """

    def __init__(
        self, data: Stored, backbone: Backbone, finetune: bool, augment: str | None, donors: np.ndarray, seed: int
    ) -> None:
        super().__init__(data, backbone.space, backbone.mean.device)
        self.network, self.backbone = backbone, backbone if finetune else None
        self.augment, self.donors, self.seed = augment, donors, seed
        self.fill = np.round(255 * np.array(backbone.space.mean)).astype(np.uint8)
        self.batch_size = 64 if self.device.type == "cuda" else 8

    def _augmented(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Up to three rectangles, each 25 to 70 % of the side, of the mean colour or of another training image."""
        side = len(image)
        for _ in range(random.integers(0, 4)):
            height, width = (side * random.uniform(0.25, 0.7, 2)).astype(int)
            (y, v), (x, u) = random.integers(0, side - height + 1, 2), random.integers(0, side - width + 1, 2)
            fill = self.fill
            if self.augment == "cutpaste":
                fill = self._rows(PIXELS, random.choice(self.donors, 1))[0, v : v + height, u : u + width]
            image[y : y + height, x : x + width] = fill
        return image

    def read(self, batches: Sequence[np.ndarray], epoch: int | None = None) -> Iterator[Maps]:
        def fetch(rows: np.ndarray) -> Tensor:
            pixels = self._rows(PIXELS, rows)
            for i, row in enumerate(rows) if epoch is not None else ():
                random = np.random.default_rng([self.seed, epoch or 0, row])
                image = pixels[i, :, ::-1].copy() if random.random() < 0.5 else pixels[i]
                pixels[i] = self._augmented(image, random) if self.augment else image
            return upload(pixels, self.device)

        for pixels in ahead(fetch, batches):
            maps = self.network(pixels)
            yield [maps[layer].float() for layer in self.network.space.layers]
