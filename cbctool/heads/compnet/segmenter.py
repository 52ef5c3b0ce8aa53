"""What each cell shows: a class's object, the background or an occluder. It is learnt from occluded views.

In a transformer an occluder changes the visible cells too, so concepts of clean photos fit those badly.
Shapes: B images of P cells of D numbers, and C classes with n concepts each.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.detection import in_blocks
from cbctool.parts.foreground import Foreground
from cbctool.parts.linalg import sampled_kmeans
from cbctool.parts.settings import FINDING, FITTING
from cbctool.runtime import distributed
from cbctool.runtime.device import project, to_device

SAMPLED_A_CLASS, SAMPLED = 60, 200  # images and views, for the k-means that concepts start from


class Segmentation(NamedTuple):
    """Log probabilities of what each cell shows."""

    classes: Tensor  # (B, P, C)
    background: Tensor  # (B, P)
    occluder: Tensor  # (B, P)

    def occlusion(self) -> Tensor:
        """The log odds of the occluder. (B, P)."""
        return self.occluder - torch.logaddexp(self.classes.logsumexp(-1), self.background)

    def terms(self, doubt: Tensor) -> Tensor:
        """Each cell's term of each class's score, G_c / (max G + doubt). (B, P, C).

        G_c = mean_p log(1 + p(c) / (p(background) + p(occluder))). Dividing by the best class's keeps the scores of a
        heavily hidden object as far apart as those of a clear one, and `doubt` keeps a few cells from making it sure.
        """
        gains = F.softplus(self.classes - torch.logaddexp(self.background, self.occluder)[..., None])
        return gains / (gains.sum(1, keepdim=True).amax(2, keepdim=True) + doubt * gains.shape[1])

    def cross_entropy(self, labels: Tensor, on_object: Tensor, hidden: Tensor) -> Tensor:
        """A mean over cells, of which a share is `hidden` (B, P), and the rest is or is not `on_object`. (B,)."""
        own = self.classes.gather(2, labels[:, None, None].expand(-1, hidden.shape[1], 1))[..., 0]
        return -torch.lerp(torch.where(on_object, own, self.background), self.occluder, hidden).mean(1)


class Segmenter(nn.Module):
    """p(k | f_p) = softmax_k(kappa mu_k . unit(f_p - centre) + b_k), added up over the concepts of each kind.

    The classes' concepts come first, then those of the background, and then as many of the occluder.
    """

    centre: Tensor  # (D,)

    def __init__(self, settings: dict[str, float], state: dict[str, Tensor]) -> None:
        super().__init__()
        self.settings, self.classes, self.own = settings, int(settings["classes"]), int(settings["own"])
        self.register_buffer("centre", state["centre"])
        self.mu = nn.Parameter(state["mu"])  # (K, D)
        self.bias = nn.Parameter(state["bias"])  # (K,)
        self.log_doubt = nn.Parameter(state["log_doubt"])  # (1,)

    def _log_probabilities(self, cells: Tensor) -> Tensor:
        """(B, P, D) -> (B, P, C + 2). A cosine is at most 1, so the exponential cannot overflow."""
        directions = self.settings["kappa"] * F.normalize(self.mu, dim=-1)
        weights = (project(cells, directions) + self.bias).exp()
        own, others = weights.split([self.classes * self.own, len(self.mu) - self.classes * self.own], -1)
        sums = torch.cat([own.unflatten(-1, (self.classes, -1)).sum(-1), others.unflatten(-1, (2, -1)).sum(-1)], -1)
        return sums.log() - sums.sum(-1, keepdim=True).log()

    def forward(self, maps: Tensor) -> Segmentation:
        """From (B, H, W, D)."""
        cells = F.normalize(maps.flatten(1, 2) - self.centre, dim=-1)
        logs = in_blocks(self._log_probabilities, len(self.mu), cells)
        return Segmentation(logs[..., :-2], logs[..., -2], logs[..., -1])

    def terms(self, segmentation: Segmentation) -> Tensor:
        """`Segmentation.terms`, whose sum over the cells is the class's score."""
        return segmentation.terms(self.log_doubt.exp())


class CellLabels:
    """What the cells of images and of their views are known to show. A view has its photo's object."""

    def __init__(self, data: FeatureDataset, foreground: Foreground) -> None:
        views = data.views()
        self.foreground, self.rows = foreground, views.rows
        photos, photo_of = np.unique(views.originals().rows, return_index=True, return_inverse=True)[1:]
        on_object = [foreground(maps[-1]).flatten(1).cpu() > 0 for maps, _ in views.originals().subset(photos)]
        self.on_object, self.hidden = torch.cat(on_object)[photo_of], views.hidden_maps().flatten(1)

    def __call__(self, rows: np.ndarray, maps: Tensor) -> tuple[Tensor, Tensor]:
        """For some of the source's rows and their maps: which cells are object, and how much of each is hidden."""
        places = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
        is_view = to_device(self.rows[places] == rows, maps.device)[:, None]
        on_object, hidden = (to_device(one[places], maps.device) for one in (self.on_object, self.hidden))
        return torch.where(is_view, on_object, self.foreground(maps).flatten(1) > 0), hidden * is_view


@torch.no_grad()
def start_segmenter(data: FeatureDataset, labels: CellLabels, seed: int) -> Segmenter:
    """By k-means on the cells of each kind, in images and their views."""
    own, foreground = FITTING.concepts[0], labels.foreground

    def concepts(images: FeatureDataset, most: int, kind: int, amount: int, random: np.random.Generator) -> Tensor:
        """Of the object, the background or the occluder. A kind that no cell has is drawn from all."""
        images = images.sample(most, random)
        maps = torch.cat([maps[-1] for maps, _ in images])
        on_object, hidden = labels(images.rows, maps)
        chosen = torch.where(hidden > 0.5, 2, (~on_object).long()) == kind
        return sampled_kmeans(foreground.cells(maps)[0], chosen | ~chosen.any(), amount, random).cpu()

    images, random = data.with_views(), np.random.default_rng(seed)
    of_classes = distributed.shared_map(
        lambda label: concepts(images.of_class(label), SAMPLED_A_CLASS, 0, own, np.random.default_rng([seed, label])),
        range(data.classes),
        "Finding concepts",
    )
    mu = torch.cat([*of_classes, *(concepts(images, SAMPLED, kind, 4 * own, random) for kind in (1, 2))])
    settings = {"classes": data.classes, "own": own, "kappa": FINDING.sharpness}
    state = {"centre": foreground.centre.clone(), "mu": mu, "bias": torch.zeros(len(mu)), "log_doubt": torch.zeros(1)}
    return Segmenter(settings, state).to(data.device)
