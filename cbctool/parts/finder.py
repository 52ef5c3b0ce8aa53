"""Concepts of each class's object and of the background, and what they say of a lattice of any size.

Shapes: C classes with n concepts each, and K concepts of the background. A match is a cosine on a scale that does not
depend on the backbone: 0 between random cells, and 1 between a held-out object's median cell and its nearest concept.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.parts.settings import Finding
from cbctool.runtime.device import project

BUFFERS = ("concepts", "background", "scale", "place_weight", "place_bias", "level", "extent", "intercept")


class CellEvidence(NamedTuple):
    """What each cell of one image looks like."""

    classes: np.ndarray  # (H, W, C): the soft maximum of the matches with each class's concepts
    background: np.ndarray  # (H, W): likewise with the background's
    nearest_background: np.ndarray  # (H, W): the best of those, which only version 2 reads
    places: np.ndarray  # (H, W, 2): where in its object the cell lies, from -0.5 at the left or top to 0.5
    settings: Finding


def soft_maximum(matches: Tensor, sharpness: float) -> Tensor:
    """log sum_k exp(s m_k) / s. (..., n) -> (...)."""
    return (sharpness * matches).logsumexp(-1) / sharpness


def parts_seen(best: Tensor, share: float) -> Tensor:
    """The mean of the highest share of some concepts' best matches in an image. (..., n) -> (...)."""
    return best.topk(math.ceil(share * best.shape[-1])).values.mean(-1)


class Finder(nn.Module):
    """It reads the deepest layer."""

    concepts: Tensor  # (C, n, D)
    background: Tensor  # (K, D), where K is 0 if the training images have no background
    scale: Tensor  # (2,): the cosines that are matches of 0 and of 1
    place_weight: Tensor  # (2, D)
    place_bias: Tensor  # (2,)
    level: Tensor  # (1,): the familiarity from which an image is known; empty if no image could be held out
    extent: Tensor  # (1,): the share of the frame that nearly every training image's object filled
    intercept: Tensor  # (1,): of the log odds that a box is right

    def __init__(self, settings: Finding, state: dict[str, Tensor]) -> None:
        super().__init__()
        self.settings, self.is_version_2 = settings, "self_cropped" in state
        self.self_cropped = self.is_version_2 and bool(state["self_cropped"])  # fitted to crops that it made itself
        for name in BUFFERS:
            self.register_buffer(name, state[name])

    def _matches(self, cells: Tensor, concepts: Tensor) -> Tensor:
        """Unit vectors (..., D), and concepts (k, D) or (C, n, D) -> (..., k) or (..., C, n)."""
        chance, typical = self.scale
        cosines = project(cells, concepts.flatten(0, -2)).unflatten(-1, concepts.shape[:-1])
        return (cosines - chance) / (typical - chance)

    def familiarity(self, maps: Tensor) -> Tensor:
        """How clearly each image shows parts of each class, wherever they are. (B, H, W, D) -> (B, C)."""
        best = [self._matches(cells, self.concepts).amax(0) for cells in F.normalize(maps, dim=-1).flatten(1, 2)]
        return parts_seen(torch.stack(best), self.settings.seen)

    def is_known(self, familiarity: Tensor) -> list[bool | None]:
        """Whether images of these highest familiarities (B,) are like one of the classes. None without a level."""
        return (familiarity >= self.level).tolist() if len(self.level) else [None] * len(familiarity)

    @torch.no_grad()
    def evidence(self, lattice: Tensor) -> CellEvidence:
        """Of one image, (H, W, D)."""
        cells = F.normalize(lattice, dim=-1)
        background = self._matches(cells, self.background) if len(self.background) else torch.zeros_like(cells[..., :1])
        found = (
            soft_maximum(self._matches(cells, self.concepts), self.settings.sharpness),
            soft_maximum(background, self.settings.sharpness),
            background.amax(-1),
            F.linear(cells, self.place_weight, self.place_bias),
        )
        return CellEvidence._make([*(tensor.float().cpu().numpy() for tensor in found), self.settings])
