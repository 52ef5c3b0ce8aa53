"""One layer's compositional model, and what it makes of a batch."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from cbctool.heads.compnet.likelihoods import BernoulliLikelihood, Encoding, Likelihood, VmfLikelihood
from cbctool.heads.compnet.scoring import best_components, class_scores, component_scores, emphasis
from cbctool.heads.lattice import blur
from cbctool.runtime.device import blocks, project


def lengths_of(maps: Tensor) -> Tensor:
    """|f_p|, positions first. (B, H, W, D) -> (P, B, 1)."""
    return torch.linalg.vector_norm(maps, dim=-1, keepdim=True).clamp_min(1e-12).flatten(1, 2).transpose(0, 1)


def concept_cosines(maps: Tensor, mu: Tensor) -> Tensor:
    """mu_k . f_p / |f_p|, positions first. (B, H, W, D), (K, D) -> (P, B, K)."""
    return project(maps, mu).flatten(1, 2).transpose(0, 1).div_(lengths_of(maps))


class LayerModel(nn.Module):
    """One layer's concepts, mixture components and occluders."""

    alpha: Tensor
    owner: Tensor
    log_weight: Tensor
    beta: Tensor

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__()
        self.settings = settings
        self.likelihood: Likelihood = (
            VmfLikelihood(settings["kappa"]) if settings["delta"] is None else BernoulliLikelihood(settings["delta"])
        )
        self.rho, self.coherence, self.height = settings["rho"], settings["coherence"], settings["height"]
        self.emphasis, self.contrast = settings["emphasis"], settings["contrast"]
        self.classes = len(settings["mixtures"])
        self.mu = nn.Parameter(state["mu"])  # (K, D)
        self.floor = nn.Parameter(state["floor"])  # (1,)
        self.register_buffer("alpha", state["alpha"])  # (P, J, K)
        self.register_buffer("owner", state["owner"])  # (J,) each component's class
        self.register_buffer("log_weight", state["log_weight"])  # (J,) its log share of that class
        self.register_buffer("beta", state["beta"])  # (occluder models, K)
        self.offset: nn.Parameter | None = None  # (C, K), while training
        self.beta_offset: nn.Parameter | None = None  # like beta, while training

    def cosines(self, maps: Tensor) -> Tensor:
        """(B, H, W, D) -> (P, B, K)."""
        return concept_cosines(maps, F.normalize(self.mu, dim=-1))

    def add_offsets(self) -> tuple[nn.Parameter, nn.Parameter]:
        """Let training shift the logits of alpha, for each class and concept, and those of beta."""
        self.offset = nn.Parameter(self.mu.new_zeros(self.classes, len(self.mu)))
        self.beta_offset = nn.Parameter(torch.zeros_like(self.beta))
        return self.offset, self.beta_offset

    @torch.no_grad()
    def fold_offsets(self) -> None:
        """Put the offsets into alpha and beta, which changes no score."""
        for block in self.blocks(1):
            self.alpha[:, block] = self.patterns(block)
        self.beta.copy_(self.occluders())
        self.offset = self.beta_offset = None

    def patterns(self, which: Tensor | slice) -> Tensor:
        """alpha of some components, as training has changed it so far."""
        alpha = self.alpha[:, which]
        return alpha if self.offset is None else self.likelihood.shift_logits(alpha, self.offset[self.owner[which]])

    def occluders(self) -> Tensor:
        """beta, as training has changed it so far."""
        return self.beta if self.beta_offset is None else self.likelihood.shift_logits(self.beta, self.beta_offset)

    def object_term(self, code: Encoding, which: Tensor | slice) -> Tensor:
        """E_p = log((1 - rho) p(f_p | alpha_p)), each position bearing its share of the mixing weight. (P, B, J)."""
        prior = math.log(1 - self.rho) + self.log_weight[which] / len(self.alpha)
        return self.likelihood.log_likelihood(code, self.patterns(which)).add_(prior)

    def occluder_term(self, code: Encoding) -> Tensor:
        """O_p = max(log(rho p(f_p | beta)) of the best occluder model, floor). (P, B, 1)."""
        best = self.likelihood.log_likelihood(code, self.occluders()).amax(-1, keepdim=True)
        return torch.maximum(best + math.log(self.rho), self.floor)

    def own_term(self, code: Encoding, components: Tensor) -> Tensor:
        """E_p of one component for each image. (B,) -> (P, B, 1)."""
        # With few components, scoring them all again is quicker than gathering each image's own.
        if torch.compiler.is_exporting() or 2 * len(self.owner) <= len(components):
            every = self.object_term(code, slice(None))
            return every.gather(2, components[None, :, None].expand(len(every), -1, 1))
        each = Encoding(code.values[:, :, None], code.best[:, :, None])
        prior = math.log(1 - self.rho) + self.log_weight[components, None] / len(self.alpha)
        return self.likelihood.log_likelihood(each, self.patterns(components)[:, :, None])[..., 0] + prior

    def log_ratio(self, object_term: Tensor, occluder_term: Tensor) -> Tensor:
        """E - O, averaged over neighbours because occluders are connected. E is overwritten."""
        return blur(object_term.sub_(occluder_term), self.height, self.coherence)

    def blocks(self, images: int) -> list[slice]:
        """Components in blocks that bound the temporaries."""
        positions, components, concepts = self.alpha.shape
        copied = self.offset is not None or isinstance(self.likelihood, BernoulliLikelihood)
        return blocks(components, positions * max(images, concepts * copied) // 4 + 1, self.alpha.device)

    def scores(self, code: Encoding, occluder_term: Tensor, weights: Tensor) -> Tensor:
        """Every component's score, (B, J)."""

        def score(block: slice) -> Tensor:
            return component_scores(self.log_ratio(self.object_term(code, block), occluder_term), weights)

        parts = self.blocks(code.values.shape[1])
        if torch.is_grad_enabled() and len(parts) > 1:
            return torch.cat([checkpoint(score, block, use_reentrant=False) for block in parts], 1)
        return torch.cat([score(block) for block in parts], 1)


class LayerOutput:
    """What one layer's model makes of a batch."""

    def __init__(self, model: LayerModel, maps: Tensor) -> None:
        cosines = model.cosines(maps)
        self.model, self.code = model, model.likelihood.encode(cosines)
        self.best_cosine = cosines.max(-1).values if cosines.requires_grad else self.code.best[..., 0]
        self.weights = emphasis(lengths_of(maps)) if model.emphasis else torch.ones_like(self.code.best)
        self.occluder = model.occluder_term(self.code)
        self.components = model.scores(self.code, self.occluder, self.weights)
        self.scores = class_scores(self.components, model.owner, model.classes)

    def best(self, labels: Tensor) -> Tensor:
        """The best component of each image's given class, (B,)."""
        return best_components(self.components, self.model.owner, labels)

    def terms(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """E and the log ratio under those components, both (P, B)."""
        object_term = self.model.own_term(self.code, self.best(labels))
        return object_term[..., 0], self.model.log_ratio(object_term.clone(), self.occluder)[..., 0]

    def lattice(self, values: Tensor) -> Tensor:
        """(P, B) -> (B, H, W)."""
        return values.T.unflatten(1, (self.model.height, -1))
