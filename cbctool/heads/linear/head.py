"""The linear baseline as a head."""

import warnings
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.folds import USUAL_SHARE, stratified_share
from cbctool.heads.base import Attribution, Explained, FitContext, Head, HeadOutput, PartStatistics
from cbctool.heads.objective import Objective
from cbctool.parts.calibration import calibrate
from cbctool.parts.dataset import FeatureDataset, Maps, balancing_weights
from cbctool.parts.lattice import cell_boxes
from cbctool.parts.settings import FITTING
from cbctool.runtime.device import project

MAX_IMAGES, MIN_A_CLASS = 10_000, 10
"""For logistic regression. Where there are more images, training goes on from there with all of them."""


def summary(maps: Maps) -> Tensor:
    """The class token, if there is one, and the mean cell. (B, D) or (B, 2 D)."""
    return torch.cat([one.mean((1, 2)) for one in maps], 1)


def _fitted_sample(context: FitContext) -> FeatureDataset:
    return context.data.shared_out(MAX_IMAGES, MIN_A_CLASS, context.seed)


def logistic_regression(vectors: Tensor, labels: np.ndarray, inverse_ridge: float) -> tuple[Tensor, Tensor]:
    """Weights (C, D) and biases (C,), with every class counting equally."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    regression = LogisticRegression(C=inverse_ridge, class_weight="balanced", max_iter=500)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = regression.fit(vectors.double().numpy(), labels)
    weight, bias = torch.tensor(fitted.coef_).float(), torch.tensor(fitted.intercept_).float()
    if len(bias) == 1:  # of two classes, scikit-learn gives the log odds alone
        weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
    return weight.contiguous(), bias


def _best_inverse_ridge(vectors: Tensor, data: FeatureDataset, seed: int) -> float:
    """Of the usual one and those 10 to 10,000 times smaller, the best on held-out images and their views.

    With the usual one it would learn the views' occluders by heart, and do worse than without them.
    """
    held_out = stratified_share(data.labels, data.groups, USUAL_SHARE, seed)

    def loss(inverse_ridge: float) -> float:
        model = logistic_regression(vectors[~held_out], data.labels[~held_out], inverse_ridge)
        return calibrate(F.linear(vectors[held_out], *model), data.labels[held_out])[1]

    candidates = [FITTING.inverse_ridge / 10**power for power in range(5)]
    return min(candidates, key=loss) if held_out.any() else candidates[2]


class Linear(Head):
    """score_c = w_c . unit(summary(maps) - centre) + b_c."""

    takes_class_token = True
    centre: Tensor

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__(settings, state)
        self.register_buffer("centre", state["centre"])  # (D,)
        self.weight = nn.Parameter(state["weight"])  # (C, D)
        self.bias = nn.Parameter(state["bias"])  # (C,)

    @classmethod
    def initialise(cls, context: FitContext) -> Self:
        """Multinomial logistic regression on the images and any views of them."""
        sample = _fitted_sample(context).with_views()
        summaries = torch.cat([summary(maps).cpu() for maps, _ in sample])
        centre = torch.from_numpy(balancing_weights(sample.labels)) @ summaries / len(summaries)
        vectors, inverse_ridge = F.normalize(summaries - centre), FITTING.inverse_ridge
        if len(context.data.views()):
            inverse_ridge = _best_inverse_ridge(vectors, sample, context.seed)
        weight, bias = logistic_regression(vectors, sample.labels, inverse_ridge)
        return cls({}, {"centre": centre, "weight": weight, "bias": bias})

    def is_final(self, context: FitContext) -> bool:
        return len(_fitted_sample(context)) == len(context.data)

    def objective(self, context: FitContext) -> Objective:
        return LinearObjective(self, context)

    def part_statistics(self, context: FitContext) -> PartStatistics:
        return super().part_statistics(context)._replace(weights=self.weight.detach().cpu().numpy())

    def match_parts(self, maps: Maps) -> tuple[Tensor, Tensor]:
        """Before format version 3, a class had one part: the direction of its weights."""
        if self.objects:
            return super().match_parts(maps)
        templates = F.normalize(self.weight - self.weight.mean(0), dim=-1)
        best, where = project(F.normalize(maps[0] - self.centre, dim=-1), templates).flatten(1, 2).max(1)
        return best, cell_boxes(where, *maps[0].shape[1:3])

    def explain(self, maps: Maps) -> Explained:
        centred = summary(maps) - self.centre
        scores = F.linear(F.normalize(centred), self.weight, self.bias)

        def attribute(image: int, label: int) -> Attribution:
            """The class token's term has no place in the image, so it is part of the baseline."""
            height, width, depth = maps[-1].shape[1:]
            terms = (maps[-1][image] - self.centre[-depth:]) @ self.weight[label, -depth:]
            cells = terms / (centred[image].norm().clamp_min(1e-12) * height * width)
            score = float(scores[image, label])
            return Attribution(score, score - float(cells.sum()), cells=cells.cpu().numpy())

        return Explained(HeadOutput(scores), attribute)


class LinearObjective(Objective):
    """Cross-entropy. Only the weights decay."""

    head: Linear

    def penalty(self) -> Tensor:
        return self.weight_decay * self.drift("weight")
