"""The CBC as a head."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.models.cbc.reasoning import (
    best_windows,
    class_probabilities,
    detect,
    in_context,
    margin_loss,
    reasoning,
    windows,
)
from cbctool.models.examples import Examples, Maps
from cbctool.models.head import Evidence, Head, Part, Verdict
from cbctool.models.lattice import as_box, cell_boxes
from cbctool.options import TrainOptions

START_SHARPNESS = 20.0


class Cbc(Head):
    """Components, and each class's reasoning about them. The scores are the class probabilities p_c."""

    centre: Tensor
    epochs = (6, 30, 300)

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("centre", state["centre"])  # (D,)
        self.components = nn.Parameter(state["components"])  # (K, window, window, D)
        self.a = nn.Parameter(state["a"])  # (C, K)
        self.b = nn.Parameter(state["b"])  # (C, K)

    def patches(self, maps: Tensor) -> Tensor:
        """(B, H, W, D) -> (B, P, E)."""
        return windows(
            in_context(maps, self.settings["blur"], self.settings["context"]) - self.centre, self.components.shape[1]
        )

    def _probabilities(self, patches: Tensor) -> Tensor:
        return class_probabilities(detect(patches, self.components.flatten(1)), self.a, self.b)

    def forward(self, maps: Maps) -> Verdict:
        return Verdict(self._probabilities(self.patches(maps[0])))

    def loss(self, maps: Maps, labels: Tensor, options: TrainOptions, noise: Tensor) -> Tensor:
        patches = self.patches(maps[0])
        if (kept := math.ceil(patches.shape[1] * (1 - self.settings["dropout"]))) < patches.shape[1]:
            chosen = noise.flatten(1)[:, : patches.shape[1]].argsort(1)[:, :kept]
            patches = patches[torch.arange(len(patches), device=patches.device)[:, None], chosen]
        probabilities = self._probabilities(patches)
        if self.settings["loss"] == "margin":
            return margin_loss(probabilities, labels, self.settings["margin"])
        return F.cross_entropy(self.log_sharpness.exp() * probabilities, labels, reduction="none")

    def begin(self, examples: Examples, seed: int) -> list[tuple[Tensor, float]]:
        self.start = [tensor.detach().clone() for tensor in (self.a, self.b, self.components)]
        self.log_sharpness = nn.Parameter(self.a.new_tensor([math.log(START_SHARPNESS)]))
        # Adam moves all of a class's K numbers at once, and their sum is the class's bias: so the rates fall with K.
        parts = self.a.shape[1]
        return [
            (self.components, 0.06 / self.components[0].numel() ** 0.5),
            (self.a, min(0.005, 0.5 / parts)),
            (self.b, min(0.001, 0.05 / parts)),
            (self.log_sharpness, 0.02),
        ]

    def penalty(self, options: TrainOptions) -> Tensor:
        """The anchor gives the reasoning a fixed point, so the graph does not drift with rate times steps."""
        a, b, components = self.start
        drift = ((self.a - a).square() + (self.b - b).square()).sum(1).mean()
        moved = (self.components - components).square().sum() / len(components)
        return self.settings["anchor"] * drift + options.weight_decay * moved

    def constrain(self) -> None:
        self.a.clamp_(0, 1)
        self.b.clamp_(0, 1)
        self.components.div_(self.components.flatten(1).norm(dim=1).clamp_min(1e-12)[:, None, None, None])

    def finish(self, examples: Examples, rows: np.ndarray) -> None:
        del self.log_sharpness  # the temperature takes its place

    def reliance(self) -> tuple[np.ndarray, np.ndarray]:
        return self.a.detach().cpu().numpy(), np.zeros((0, 0), np.float32)

    def matches(self, maps: Maps) -> tuple[Tensor, Tensor]:
        best, where = best_windows(self.patches(maps[0]), F.normalize(self.components.flatten(1), dim=-1))
        _, height, width, _ = maps[0].shape
        return best, cell_boxes(where, height, width, self.components.shape[1])

    def evidence(self, maps: Maps, label: int) -> Evidence:
        """Agreement d r+ + (1 - d) r- speaks for the class, and disagreement (1 - d) r+ + d r- against it."""
        best, boxes = (tensor[0].cpu() for tensor in self.matches(maps))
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
        return Evidence(float(self(maps).scores[0, label]), parts=parts)
