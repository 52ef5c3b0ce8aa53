"""The CBC as a head."""

from typing import Any, Self

import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.heads.base import Attribution, FitContext, Head, HeadOutput, Part, PartStatistics
from cbctool.heads.cbc.init import init_cbc
from cbctool.heads.cbc.objective import CbcObjective
from cbctool.heads.cbc.options import CbcOptions
from cbctool.heads.cbc.reasoning import best_windows, class_probabilities, detect, in_context, reasoning, windows
from cbctool.heads.dataset import Maps
from cbctool.heads.lattice import as_box, cell_boxes


class Cbc(Head):
    """Components, and each class's reasoning about them. The scores are the class probabilities p_c."""

    centre: Tensor

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__(settings, state)
        self.register_buffer("centre", state["centre"])  # (D,)
        self.components = nn.Parameter(state["components"])  # (K, window, window, D)
        self.a = nn.Parameter(state["a"])  # (C, K)
        self.b = nn.Parameter(state["b"])  # (C, K)

    @classmethod
    def initialise(cls, context: FitContext) -> Self:
        options = context.options(CbcOptions)
        return cls(options.record(), init_cbc(context.data, options, context.seed))

    def patches(self, maps: Tensor) -> Tensor:
        """(B, H, W, D) -> (B, P, E)."""
        return windows(
            in_context(maps, self.settings["blur"], self.settings["context"]) - self.centre, self.components.shape[1]
        )

    def probabilities(self, patches: Tensor) -> Tensor:
        """(B, P, E) -> (B, C)."""
        return class_probabilities(detect(patches, self.components.flatten(1)), self.a, self.b)

    def forward(self, maps: Maps) -> HeadOutput:
        return HeadOutput(self.probabilities(self.patches(maps[0])))

    def objective(self, context: FitContext) -> CbcObjective:
        return CbcObjective(self, context)

    def part_statistics(self) -> PartStatistics:
        return PartStatistics(self.a.detach().cpu().numpy())

    def match_parts(self, maps: Maps) -> tuple[Tensor, Tensor]:
        best, where = best_windows(self.patches(maps[0]), F.normalize(self.components.flatten(1), dim=-1))
        _, height, width, _ = maps[0].shape
        return best, cell_boxes(where, height, width, self.components.shape[1])

    def attribute(self, maps: Maps, label: int) -> Attribution:
        """Agreement d r+ + (1 - d) r- speaks for the class, and disagreement (1 - d) r+ + d r- against it."""
        best, boxes = (tensor[0].cpu() for tensor in self.match_parts(maps))
        found = best.clamp(0, 1)
        positive, negative, _ = reasoning(self.a[label].cpu(), self.b[label].cpu())
        total = (positive + negative).sum().clamp_min(1e-6)
        agreement = (found * positive + (1 - found) * negative) / total
        disagreement = (positive + negative) / total - agreement
        parts = [
            Part(k, float(agreement[k]), as_box(boxes[k]), float(found[k]), float(disagreement[k]),
                 bool(negative[k] > positive[k]))
            for k in (positive + negative).nonzero()[:, 0].tolist()
        ]  # fmt: skip
        return Attribution(float(self(maps).scores[0, label]), parts=parts)
