"""Training data from a features artifact, or from images through a backbone."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from cbctool.backbones.runner import Runner
from cbctool.data.images import Stored
from cbctool.data.several_labels import first_rows
from cbctool.folds import rows_by_label
from cbctool.parts.dataset import FeatureDataset, Maps
from cbctool.runtime.device import free_memory, to_device
from cbctool.runtime.progress import track
from cbctool.runtime.threads import prefetch
from cbctool.store.collection import FEATURES, OBJECTS, PIXELS
from cbctool.store.spec import FeatureSpec
from cbctool.training.augmentation import flipped, with_rectangles


class _FromArtifact(FeatureDataset):
    def __init__(self, source: Stored, spec: FeatureSpec, device: torch.device) -> None:
        self.source, self.layers, self.device = source, list(spec.outputs), device
        self.classes, self.labels, self.rows = len(source.index.classes), source.index.labels, np.arange(len(source))
        self.shapes, self.is_local = list(spec.outputs.values()), not spec.transformer
        self.source_groups, self.first_rows = source.index.grouping.numbers, first_rows(source)
        self.rows_of_picture = rows_by_label(self.first_rows, len(source)) if source.outlined else []

    def object_maps(self) -> Tensor:
        if not self.source.outlined:
            return super().object_maps()
        of_pictures = (self.rows_of_picture[first] for first in self.first_rows[self.rows])
        united = [self._stored(OBJECTS, rows).max(0) for rows in of_pictures]  # the outlines of all its objects
        return torch.from_numpy(np.stack(united) / np.float32(255))

    def _stored(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.source.collection.rows(name, self.source.rows[rows])


class StoredFeatures(_FromArtifact):
    """Streamed from the file. On a GPU they are read once and kept there if they fit the share `cache` of it."""

    def __init__(self, source: Stored, spec: FeatureSpec, cache: float, device: torch.device) -> None:
        super().__init__(source, spec, device)
        self.batch_size = 256 if device.type == "cuda" else 32
        self.cache: list[Tensor] | None = None
        if 2 * len(source) * sum(map(math.prod, self.shapes)) <= cache * free_memory(device):
            cached = [torch.empty(len(source), *shape, dtype=torch.float16, device=device) for shape in self.shapes]
            batches = self.batches()
            for rows, maps in zip(track(batches, "Loading", len(batches)), self.read(batches)):
                for whole, part in zip(cached, maps):
                    whole[rows[0] : rows[-1] + 1] = part
            self.cache = cached

    def read_rows(self, batches: Sequence[np.ndarray], epoch: int | None) -> Iterator[Maps]:
        def fetch(rows: np.ndarray) -> list[np.ndarray]:
            return [self._stored(FEATURES + layer, rows) for layer in self.layers]

        if cache := self.cache:
            return ([whole[to_device(rows, self.device)].float() for whole in cache] for rows in batches)
        return ([to_device(part, self.device).float() for part in parts] for parts in prefetch(fetch, batches))


class BackboneFeatures(_FromArtifact):
    """Images that pass through the backbone each time, so that they can be augmented and it can learn."""

    def __init__(
        self,
        source: Stored,
        runner: Runner,
        finetune: bool,
        augment: str | None,
        seed: int,
        spec: FeatureSpec | None = None,
    ) -> None:
        """`spec` is the part of the runner's space to give, by default all of it."""
        super().__init__(source, spec or runner.spec, runner.device)
        self.runner, self.backbone = runner, runner.backbone() if finetune else None
        self.augment, self.seed = augment, seed
        self.mean_colour = np.round(255 * np.array(runner.spec.mean)).astype(np.uint8)
        self.batch_size = 64 if self.device.type == "cuda" else 8

    def augmented(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Flipped at random, and with rectangles of the mean colour (cutout) or of this set's images (cutpaste)."""

        def donor() -> np.ndarray:
            if self.augment == "cutpaste":
                return self._stored(PIXELS, random.choice(self.rows, 1))[0]
            return np.broadcast_to(self.mean_colour, image.shape)

        image = flipped(image, random)
        return with_rectangles(image, donor, random) if self.augment else image

    def read_rows(self, batches: Sequence[np.ndarray], epoch: int | None) -> Iterator[Maps]:
        def fetch(rows: np.ndarray) -> np.ndarray:
            pixels = self._stored(PIXELS, rows)
            if epoch is None:
                return pixels
            randoms = (np.random.default_rng([self.seed, epoch, row, 1]) for row in rows)
            return np.stack([self.augmented(image, random) for image, random in zip(pixels, randoms)])

        for pixels in prefetch(fetch, batches):
            maps = self.runner.features(pixels)
            yield [maps[layer].float() for layer in self.layers]
