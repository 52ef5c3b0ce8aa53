"""The model of the object: its foreground, what its surroundings add to it, and each class's parts.

Shapes: B images of P cells of D numbers, and K parts.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.parts.dataset import Maps
from cbctool.parts.detection import in_blocks
from cbctool.parts.foreground import REMOVED_SCORE, Foreground
from cbctool.parts.lattice import cell_boxes, resampled
from cbctool.parts.settings import Reading
from cbctool.runtime.device import project

BUFFERS = (
    "focus_weight",
    "focus_bias",
    "background",
    "leak",
    "origin",
    "whitening",
    "kinds",
    "components",
    "owners",
    "detectors",
    "levels",
)


def within(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The entries of a state dict that belong to one of its modules."""
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}


def _filled(maps: Tensor, scores: Tensor) -> Tensor:
    """With a copy of the image's least object-like cell wherever the scores (B, h, w) say that something was removed.

    A model of places would otherwise learn where that thing tends to be. (B, H, W, D) -> the same.
    """
    cells, scores = maps.flatten(1, 2), resampled(scores, maps.shape[1:3], "nearest").flatten(1)
    is_removed = scores == REMOVED_SCORE
    stand_in = scores.masked_fill(is_removed, torch.inf).argmin(1)
    copies = cells.gather(1, stand_in[:, None, None].expand(-1, 1, cells.shape[2]))
    return torch.where(is_removed[..., None], copies, cells).view_as(maps)


class ObjectCells(NamedTuple):
    """What the class is read from."""

    cells: Tensor  # (B, P, D) of unit length
    handicaps: Tensor  # (B, P): near 0 on the object, and so large outside it that no part is read there


class ObjectModel(nn.Module):
    """It reads the deepest layer. `parts.bank.fit_objects` makes one."""

    focus_weight: Tensor  # (D,): the discriminant of the cells where parts lie; with an object it is the foreground's
    focus_bias: Tensor  # (1,)
    background: Tensor  # (D,): the mean cell of the surroundings
    leak: Tensor  # (D, D): what surroundings that differ from that mean add to the object's cells
    origin: Tensor  # (D,): the mean of all parts
    whitening: Tensor  # (D, D): by what varies within one class's part
    kinds: Tensor  # (K, D): where on its object each part lies, which a later fit starts from
    components: Tensor  # (K, D): each part after whitening, where it tells its class from the others
    owners: Tensor  # (K,): each part's class, in order
    detectors: Tensor  # (K, D): each part among the plain features, where no other class bears on it
    levels: Tensor  # (K,): the match with its detector from which a part is found

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        """`settings` has `foreground_by` and `tuning`."""
        super().__init__()
        self.settings = {name: settings[name] for name in ("foreground_by", "tuning")}
        self.reading = Reading(**settings["tuning"]["reading"])
        self.foreground = Foreground(within(state, "foreground."))
        for name in BUFFERS:
            self.register_buffer(name, state[name])

    @property
    def look(self) -> str:
        """What it reads, as --look would say it."""
        return "object" if self.foreground.has_background else "whole"

    def handicaps(self, cells: Tensor, scores: Tensor) -> Tensor:
        """-softness log sigmoid(edge x score), which weights a cell's heat by that sigmoid. (B, P).

        The score is the lower of the foreground's and the focus's.
        """
        scores = torch.minimum(scores, cells @ self.focus_weight + self.focus_bias)
        return self.reading.softness * F.softplus(-self.reading.edge * scores)

    def surroundings(self, cells: Tensor, scores: Tensor) -> Tensor:
        """b: the mean cell outside the object, less `background`, which counts as one more such cell. (B, D)."""
        if not self.foreground.has_background:
            return torch.zeros_like(cells[:, 0])
        outside = torch.sigmoid(-self.reading.edge * scores)[:, None]
        total = outside.sum(2)
        return ((outside @ cells)[:, 0] - total * self.background) / (total + 1)

    def cleaned(self, maps: Maps) -> Maps:
        """The features without what the surroundings add, f_p - |f_p - centre| b A in the deepest layer.

        That layer also loses the directions of removed things, and every layer is `_filled` where one shows.
        """
        foreground, (*others, deepest) = self.foreground, maps
        if not (foreground.has_background or len(foreground.removed)):
            return maps
        cells, scores = foreground.cells(deepest)
        lengths = torch.linalg.vector_norm(deepest - foreground.centre, dim=-1, keepdim=True)
        added = (self.surroundings(cells, scores) @ self.leak)[:, None]
        if not len(foreground.removed):
            return [*others, deepest - lengths * added[:, None]]
        for direction in foreground.removed:
            added = added + (cells @ direction - added @ direction)[..., None] * direction
        deepest = deepest.addcmul(lengths, added.view_as(deepest), value=-1)
        return [_filled(layer, scores.unflatten(1, deepest.shape[1:3])) for layer in (*others, deepest)]

    def read(self, maps: Tensor) -> ObjectCells:
        """g_p = unit((u_p - b A - origin) W). From (B, H, W, D)."""
        cells, scores = self.foreground.cells(maps)
        shift = self.surroundings(cells, scores) @ self.leak + self.origin
        whitened = F.normalize(project(cells - shift[:, None], self.whitening), dim=-1)
        return ObjectCells(whitened, self.handicaps(cells, scores))

    def shares(self, classes: int) -> Tensor:
        """(K, C): 1 / n where a part is one of the n of a class, and otherwise 0."""
        is_own = self.owners[:, None] == torch.arange(classes, device=self.owners.device)
        return F.normalize(is_own.to(self.components.dtype), p=1, dim=0)

    def plain_cells(self, maps: Tensor) -> Tensor:
        """Unit feature vectors on the object, and zeros elsewhere. (B, H, W, D) -> (B, P, D)."""
        return (F.normalize(maps, dim=-1) * (self.foreground(maps) > 0)[..., None]).flatten(1, 2)

    def matches(self, maps: Tensor) -> Tensor:
        """Each detector's best cosine on the object. (B, H, W, D) -> (B, K)."""
        cells = self.plain_cells(maps)
        return in_blocks(lambda some: project(some, self.detectors).amax(1), len(self.detectors), cells)

    def found(self, maps: Tensor) -> Tensor:
        """Which parts each image shows, for explanations and for the graph alike. (B, H, W, D) -> (B, K)."""
        return self.matches(maps) > self.levels

    def compared_cells(self, maps: Tensor) -> Tensor:
        """The cells (B, P, D) in which people are shown a part: the plain ones, or without an object the whitened.

        A detector among the plain features cannot tell a small defect from the texture around it.
        """
        if self.foreground.has_background:
            return self.plain_cells(maps)
        return self.read(maps).cells * (self.foreground(maps) > 0).flatten(1)[..., None]

    def match_parts(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Each part's best cosine with the `compared_cells` (B, K), and the box of that cell (B, K, 4)."""
        directions = self.detectors if self.foreground.has_background else self.components
        best, where = project(self.compared_cells(maps), directions).max(1)
        return best, cell_boxes(where, *maps.shape[1:3])
