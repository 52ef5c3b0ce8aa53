"""Training on pictures with several labels: each label's row keeps the cells of its own class.

Otherwise a horse's parts would be learnt from its rider too. Shapes: B images of P cells, and L labels a picture.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.dataset import FeatureDataset, Maps, Wrapped
from cbctool.parts.lattice import resampled
from cbctool.parts.linalg import shrunk_solver
from cbctool.runtime.device import to_device

MAX_IMAGES, MIN_A_CLASS = 4000, 20


def class_directions(data: FeatureDataset, labels: np.ndarray) -> tuple[Tensor, Tensor]:
    """The mean cell (D,), and what each class adds to a picture's (C, D), by ridge regression on its labels."""
    means = torch.cat([maps[-1].mean((1, 2)).cpu() for maps, _ in data])
    shown = torch.zeros(len(data), data.classes).scatter_(1, torch.from_numpy(labels[data.rows]), 1)
    shares, centre = F.normalize(shown, p=1), means.mean(0)
    added = shrunk_solver(shares.T @ shares, 0.01)(shares.T @ (means - centre))
    return centre, F.normalize(added)


def own_cells(maps: Maps, cosines: Tensor) -> Maps:
    """With the cell that is least like any label in place of those that are nearer to another label than to the first.

    `cosines` (B, H, W, L) are with each label's direction. A class token belongs to no cell, and stays.
    """
    changed = []
    for layer in maps:
        own, best = (resampled(one, layer.shape[1:3]).flatten(1) for one in (cosines[..., 0], cosines.amax(-1)))
        cells = layer.flatten(1, 2)
        stand_in = cells.gather(1, best.argmin(1)[:, None, None].expand(-1, 1, cells.shape[2]))
        changed.append(torch.where((best > own.clamp_min(0))[..., None], stand_in, cells).view_as(layer))
    return changed


class Unmixed(Wrapped):
    """Images of which some show several classes."""

    def __init__(self, images: FeatureDataset, labels: np.ndarray) -> None:
        """`labels` (N, L) has each row's own label first, and that again wherever its picture has no further one."""
        super().__init__(images)
        self.all_labels, self.source_is_mixed = labels, (labels != labels[:, :1]).any(1)
        sample = images.shared_out(MAX_IMAGES, MIN_A_CLASS, 0)
        self.centre, self.directions = (one.to(self.device) for one in class_directions(sample, labels))

    def read_rows(self, batches: Sequence[np.ndarray], epoch: int | None) -> Iterator[Maps]:
        for rows, maps in zip(batches, self.images.read_rows(batches, epoch)):
            directions = F.embedding(to_device(self.all_labels[rows], self.device), self.directions)
            yield own_cells(maps, F.normalize(maps[-1] - self.centre, dim=-1) @ directions.mT[:, None])
