"""How a compositional network is trained."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.heads.base import FitContext
from cbctool.heads.compnet.augmentation import BANK, occlude_features
from cbctool.heads.compnet.layer import LayerOutput
from cbctool.heads.compnet.options import CompNetLossOptions
from cbctool.heads.compnet.segmenter import CellLabels, start_segmenter
from cbctool.heads.objective import USUAL, Duration, Objective, Randoms, direction_rate
from cbctool.option_groups.common import LoopOptions
from cbctool.parts.dataset import FeatureDataset, Maps
from cbctool.parts.settings import FITTING

if TYPE_CHECKING:
    from cbctool.heads.compnet.head import CompNet


class CompNetObjective(Objective):
    """Cross-entropy + g2 mean_p(1 - max_k mu_k . f_p) - g3 mean of E_p where the true class is not occluded."""

    head: "CompNet"
    duration = Duration(steps=64, min_epochs=3, max_epochs=8, patience=1)

    def __init__(self, head: "CompNet", context: FitContext) -> None:
        self.offsets = [model.add_offsets() for model in head.models]
        super().__init__(head, context)
        self.options = context.options(CompNetLossOptions)
        self.banks = [context.data.vectors(layer, BANK, context.seed) for layer in range(len(head.models))]
        is_asked = bool(context.options(LoopOptions).epochs)
        self.trains_parts = head.components is not None and (is_asked or head.object_model.look == "whole")
        if self.trains_parts:  # as in a CBC, by default only where there are no surroundings to learn
            self.duration = USUAL
        elif head.components is not None:
            head.components.requires_grad_(False)

    def parameter_groups(self) -> list[dict[str, Any]]:
        directions = [model.mu for model in self.head.models] + [self.head.components] * self.trains_parts
        logits = [model.floor for model in self.head.models] + [one for pair in self.offsets for one in pair]
        groups = [{"params": [one], "lr": direction_rate(one)} for one in directions if one is not None]
        return [*groups, {"params": logits, "lr": FITTING.rate}]

    def forward(self, maps: Maps, labels: Tensor, randoms: Randoms) -> Tensor:
        scores, generative = [], []
        hidden = occlude_features(self.head.cleaned(maps), self.banks, self.options.hide, randoms)
        for model, one in zip(self.head.models, hidden):
            output = LayerOutput(model, one)
            concept_term = (1 - output.best_cosine).mean(0)
            terms = output.terms(labels)
            visible = output.log_ratio(terms) > 0
            mixture_term = -(terms.log_likelihood * visible).sum(0) / visible.sum(0).clamp_min(1)
            generative.append(self.options.vmf_weight * concept_term + self.options.mixture_weight * mixture_term)
            scores.append(output.scores)
        entropy = F.cross_entropy(FITTING.sharpness * torch.stack(scores).sum(0), labels, reduction="none")
        if self.trains_parts:
            entropy = entropy + F.cross_entropy(
                FITTING.sharpness * self.head.part_scores(maps), labels, reduction="none"
            )
        return entropy + torch.stack(generative).mean(0)

    def penalty(self) -> Tensor:
        names = [f"layers.{i}.{name}" for i in range(len(self.head.models)) for name in ("mu", "offset")]
        return self.weight_decay * torch.stack([self.drift(name) for name in names]).sum()

    def occluded_views(self, maps: Maps, randoms: Randoms) -> Maps | None:
        """Clean images alone would choose an epoch for what is already easy."""
        return occlude_features(maps, self.banks, 1, randoms) if self.options.hide else None

    def constrain(self) -> None:
        for model in self.head.models:
            model.mu.copy_(F.normalize(model.mu, dim=-1))

    def finish(self, data: FeatureDataset) -> None:
        for model in self.head.models:
            model.fold_offsets()


class SegmenterObjective(Objective):
    """The cross-entropy of the class, and that of what each cell shows. The mixtures stay as they are."""

    head: "CompNet"
    duration = Duration(steps=300, min_epochs=2, max_epochs=8, patience=1)

    def __init__(self, head: "CompNet", context: FitContext) -> None:
        context.options(CompNetLossOptions).refuse(needs="without --occluders, whose views take its place")
        with torch.no_grad():
            self.labels = CellLabels(context.data, head.object_model.foreground)
        head.requires_grad_(False)
        head.with_segmenter(segmenter := start_segmenter(context.data, self.labels, context.seed))
        super().__init__(head, context)
        self.segmenter = segmenter
        self.log_sharpness = nn.Parameter(segmenter.bias.new_zeros(1))

    def parameter_groups(self) -> list[dict[str, Any]]:
        mu, logits = self.segmenter.mu, [self.segmenter.bias, self.segmenter.log_doubt, self.log_sharpness]
        return [{"params": [mu], "lr": 2 * direction_rate(mu)}, {"params": logits, "lr": FITTING.rate}]

    def of_rows(self, rows: np.ndarray, maps: Maps, labels: Tensor, randoms: Randoms) -> Tensor:
        segmentation = self.head.segmented(maps)
        logits = self.log_sharpness.exp() * self.segmenter.terms(segmentation).sum(1)
        of_cells = segmentation.cross_entropy(labels, *self.labels(rows, maps[-1]))
        return F.cross_entropy(logits, labels, reduction="none") + of_cells

    def penalty(self) -> Tensor:
        return self.weight_decay * self.drift("segmenter.mu")
