"""What fitting needs from training data, wherever that is kept."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from cbctool.folds import rows_by_label
from cbctool.runtime import distributed
from cbctool.runtime.device import normalize_, to_device
from cbctool.runtime.progress import track

Maps = Sequence[Tensor]
"""For each layer, the deepest last, a batch of feature maps (B, H, W, D)."""
Rows = TypeVar("Rows", Tensor, np.ndarray)
VECTORS_AN_IMAGE = 16


def thinned(rows: Rows, most: int) -> Rows:
    """At most this many of the rows, evenly spaced."""
    return rows[:: max(1, math.ceil(len(rows) / most))]


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each image, with a mean of 1, under which every class that is present counts equally."""
    counts = np.bincount(labels)
    return (len(labels) / (np.count_nonzero(counts) * counts[labels])).astype(np.float32)


class FeatureDataset(ABC):
    """Labelled images as feature maps, in any order and any number of times."""

    classes: int
    labels: np.ndarray  # (N,)
    rows: np.ndarray  # (N,) each image's row in the source
    source_groups: np.ndarray | None = None  # the number of the group of each row of the source
    source_is_mixed: np.ndarray | None = None  # whether each row of the source shows other classes too
    shapes: list[list[int]]  # [H, W, D] of each layer
    device: torch.device
    batch_size: int
    is_local = True
    """Whether a cell's feature comes from its surroundings alone, and not by attention from the whole image."""
    backbone: nn.Module | None = None
    """The network that makes the maps, if it is to be trained too."""
    transform: Callable[[Maps], Maps] | None = None

    @abstractmethod
    def read_rows(self, batches: Sequence[np.ndarray], epoch: int | None) -> Iterator[Maps]:
        """The float32 maps of each batch of the source's rows."""

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[tuple[Maps, Tensor]]:
        """Maps and labels, a batch at a time and in order."""
        batches = self.batches()
        return zip(self.read(batches), map(self.labels_of, batches))

    def batches(self) -> list[np.ndarray]:
        """The positions of the images, a batch at a time."""
        return [
            np.arange(start, min(start + self.batch_size, len(self))) for start in range(0, len(self), self.batch_size)
        ]

    def read(self, batches: Sequence[np.ndarray], epoch: int | None = None) -> Iterator[Maps]:
        """The maps of each batch of positions. Training passes its epoch, which seeds any augmentation."""
        maps = self.read_rows([self.rows[batch] for batch in batches], epoch)
        return map(self.transform, maps) if self.transform else maps

    def transformed(self, transform: Callable[[Maps], Maps]) -> Self:
        """The same images, whose maps pass through a function as they are read."""
        changed = copy.copy(self)
        changed.transform = transform
        return changed

    @property
    def groups(self) -> np.ndarray:
        """(N,): images with the same number are held out together."""
        return self.rows if self.source_groups is None else self.source_groups[self.rows]

    @property
    def is_mixed(self) -> np.ndarray:
        """(N,): which images have several labels."""
        return np.zeros(len(self), bool) if self.source_is_mixed is None else self.source_is_mixed[self.rows]

    @torch.no_grad()
    def summed(self, statistics: Callable[[Maps, Tensor], list[Tensor]], description: str) -> list[Tensor]:
        """The sums of a function of maps and labels over all batches, which the processes take in turn.

        They are in float64 on the CPU, so that they do not depend on how many processes there are.
        """
        totals = [torch.zeros(one.shape, dtype=torch.float64) for one in statistics(*next(iter(self.subset(slice(1)))))]
        mine = self.batches()[distributed.rank() :: distributed.world_size()]
        for batch, maps in zip(track(mine, description, len(mine)), self.read(mine)):
            for total, one in zip(totals, statistics(maps, self.labels_of(batch))):
                total += one.cpu()
        distributed.all_reduce(*totals)
        return totals

    def labels_of(self, positions: np.ndarray) -> Tensor:
        """Labels on the device."""
        return to_device(self.labels[positions], self.device)

    def object_maps(self) -> Tensor:
        """The share of each cell that an image's box or silhouette covers, (N, S, S) on the CPU; all 0 if unknown."""
        return torch.zeros(len(self), 1, 1)

    def views(self) -> Self:
        """The occluded views of these images, of which there are none without --occluders."""
        return self.subset(slice(0))

    def with_views(self) -> Self:
        """The images, and then their `views`."""
        return self

    def originals(self) -> Self:
        """For each view, the image that it shows."""
        return self

    def hidden_maps(self) -> Tensor:
        """For each view, the share of each cell of the deepest layer that is hidden. (N, H, W) on the CPU."""
        return torch.zeros(len(self), *self.shapes[-1][:2])

    def outlined(self) -> Self:
        """The images whose box or silhouette leaves some of them out."""
        maps = (self.subset(batch).object_maps().flatten(1) for batch in self.batches())
        return self.subset(np.concatenate([(one.amax(1) > 0) & (one.amin(1) == 0) for one in maps]))

    def subset(self, which: np.ndarray | slice) -> Self:
        """Some of the images."""
        chosen = copy.copy(self)
        chosen.labels, chosen.rows = self.labels[which], self.rows[which]
        return chosen

    def thinned(self, most: int) -> Self:
        """At most this many of the images, evenly spaced."""
        return self.subset(thinned(np.arange(len(self)), most))

    def sample(self, most: int, random: np.random.Generator) -> Self:
        """At most this many of the images, in random order."""
        return self.subset(random.permutation(len(self))[:most])

    def one_a_group(self) -> Self:
        """The first image of each class in each of the `groups`, in order."""
        return self.subset(np.sort(np.unique(np.column_stack([self.groups, self.labels]), True, axis=0)[1]))

    def of_class(self, label: int) -> Self:
        """The images of one class."""
        return self.subset(self.labels == label)

    def balanced(self, most_a_class: int, seed: int) -> Self:
        """A random sample with at most this many images of each class, in order."""
        random = np.random.default_rng(seed)
        members = rows_by_label(self.labels, self.classes)
        return self.subset(np.sort(np.concatenate([random.permutation(own)[:most_a_class] for own in members])))

    def shared_out(self, total: int, least_a_class: int, seed: int) -> Self:
        """`balanced`, with each class's share of about so many images in all."""
        return self.balanced(max(least_a_class, total // self.classes), seed)

    @torch.no_grad()
    def vectors(self, layer: int, amount: int, seed: int, part: int = 0, parts: int = 1) -> Tensor:
        """A random sample of about `amount` unit feature vectors (n, D), or one of several parts of that sample."""
        height, width, _ = self.shapes[layer]
        random = np.random.default_rng(seed)
        images = np.sort(random.permutation(len(self))[: max(1, amount // VECTORS_AN_IMAGE)])
        each = min(height * width, -(-amount // len(images)))
        cells = np.stack([random.permutation(height * width)[:each] for _ in images])[part::parts]
        return normalize_(self.subset(images[part::parts]).cells(layer, cells)).flatten(0, 1)

    @torch.no_grad()
    def cells(self, layer: int, numbers: np.ndarray) -> Tensor:
        """Some cells of each image, which are numbered row by row. (N, n) -> (N, n, D)."""
        height, width, depth = self.shapes[layer]
        sample = torch.empty(*numbers.shape, depth, device=self.device)
        for batch, (maps, _) in zip(self.batches(), self):
            in_batch = numbers[batch] + height * width * np.arange(len(batch))[:, None]
            chosen = maps[layer].flatten(0, 2).index_select(0, to_device(in_batch.ravel(), self.device))
            sample[batch[0] : batch[-1] + 1] = chosen.unflatten(0, in_batch.shape)
        return sample


class Wrapped(FeatureDataset):
    """All images of another data set, which a subclass changes or adds to as they are read."""

    def __init__(self, images: FeatureDataset) -> None:
        self.images = images
        self.classes, self.labels, self.rows, self.shapes = images.classes, images.labels, images.rows, images.shapes
        self.source_groups, self.source_is_mixed = images.source_groups, images.source_is_mixed
        self.device, self.batch_size, self.is_local = images.device, images.batch_size, images.is_local

    def object_maps(self) -> Tensor:
        return self.images.subset(self.originals().rows).object_maps()
