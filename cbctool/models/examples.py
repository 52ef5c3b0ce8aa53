"""What fitting needs from training data, wherever that is kept."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.runtime.device import upload

Maps = Sequence[Tensor]
"""For each layer, finest first, a batch of feature maps (B, H, W, D)."""


class Examples(ABC):
    """Labelled images as feature maps, in any order and any number of times."""

    classes: int
    labels: np.ndarray  # (N,)
    shapes: list[list[int]]  # [H, W, D] of each layer
    device: torch.device
    batch_size: int
    backbone: nn.Module | None = None
    """The network that makes the maps, if it is to be trained too."""

    @abstractmethod
    def read(self, batches: Sequence[np.ndarray], epoch: int | None = None) -> Iterator[Maps]:
        """The float32 maps of each batch of rows. Training passes its epoch, which seeds any augmentation."""

    def chunks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Maps]]:
        """Rows and their maps, a batch at a time."""
        batches = batches_of(rows, self.batch_size)
        return zip(batches, self.read(batches))

    def labels_of(self, rows: np.ndarray) -> Tensor:
        """Labels on the device."""
        return upload(self.labels[rows], self.device)

    @torch.no_grad()
    def vectors(self, layer: int, amount: int, seed: int, part: int = 0, parts: int = 1) -> Tensor:
        """A random sample of about `amount` unit feature vectors (n, D), or one of several parts of that sample."""
        height, width, depth = self.shapes[layer]
        random = np.random.default_rng(seed)
        rows = np.sort(random.permutation(len(self.labels))[: max(1, amount // 16)])
        each = min(height * width, -(-amount // len(rows)))
        cells = np.stack([random.permutation(height * width)[:each] for _ in rows])[part::parts]
        sample, done = torch.empty(len(cells), each, depth, device=self.device), 0
        for chunk, maps in self.chunks(rows[part::parts]):
            chosen = upload(cells[done : done + len(chunk), :, None], self.device)
            sample[done : done + len(chunk)] = F.normalize(maps[layer].flatten(1, 2).take_along_dim(chosen, 1), dim=-1)
            done += len(chunk)
        return sample.flatten(0, 1)


def batches_of(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """The rows in order, `size` at a time."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def sample_rows(rows: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    """At most `most` of the rows, in random order."""
    return random.permutation(rows)[:most]
