"""One layer's compositional model, and what it makes of a batch.

Shapes: P positions, B images, J mixture components, and K concepts, of which S are shared and n are each class's own.
"""

import copy
import math
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from cbctool.heads.compnet.likelihoods import BernoulliLikelihood, Encoding, Likelihood, VmfLikelihood
from cbctool.heads.compnet.scoring import best_components, class_scores, component_scores, emphasis, occlusion_map
from cbctool.parts.lattice import blur
from cbctool.runtime.device import blocks, project

MAX_BLOCK = 64  # components


def lengths_of(maps: Tensor) -> Tensor:
    """|f_p|, positions first. (B, H, W, D) -> (P, B, 1)."""
    return torch.linalg.vector_norm(maps, dim=-1, keepdim=True).clamp_min(1e-12).flatten(1, 2).transpose(0, 1)


def concept_cosines(maps: Tensor, mu: Tensor) -> Tensor:
    """mu_k . f_p / |f_p|, positions first. (B, H, W, D), (K, D) -> (P, B, K)."""
    return project(maps.flatten(1, 2).transpose(0, 1) / lengths_of(maps), mu)


class ClassTerms(NamedTuple):
    """How some mixture components explain each position. (P, B, J), or (P, B) for one component an image."""

    log_likelihood: Tensor  # E_p
    object_share: Tensor  # pi_p, the share of it that is owed to concepts of the object; may be (P, B, 1)


class LayerModel(nn.Module):
    """One layer's concepts, mixture components and occluders."""

    alpha: Tensor
    owner: Tensor
    log_weight: Tensor
    beta: Tensor
    omega: Tensor

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__()
        self.settings, kappa, delta = settings, settings["kappa"], settings["delta"]
        self.likelihood: Likelihood = (
            VmfLikelihood(kappa) if delta is None else BernoulliLikelihood(delta, settings["active"])
        )
        self.rho, self.height, self.classes = settings["rho"], settings["height"], len(settings["mixtures"])
        self.owners = [label for label, count in enumerate(settings["mixtures"]) for _ in range(count)]
        self.background: int = settings["background"]  # the first concepts
        self.own: int = settings["own"]  # n
        self.shared = len(state["mu"]) - self.classes * self.own  # S
        self.mu = nn.Parameter(state["mu"])  # (K, D)
        self.floor = nn.Parameter(state["floor"])  # (1,)
        self.register_buffer("alpha", state["alpha"])  # (P, J, S + n)
        self.register_buffer("owner", state["owner"])  # (J,) each component's class
        self.register_buffer("log_weight", state["log_weight"])  # (J,) its log share of that class
        self.register_buffer("beta", state["beta"])  # (occluder models, K)
        self.register_buffer("omega", state["omega"])  # (1,) what the background counts for, beside the object
        self.offset: nn.Parameter | None = None  # (C, S + n), while training
        self.beta_offset: nn.Parameter | None = None  # like beta, while training

    def cosines(self, maps: Tensor) -> Tensor:
        """(B, H, W, D) -> (P, B, K)."""
        return concept_cosines(maps, F.normalize(self.mu, dim=-1))

    def add_offsets(self) -> tuple[nn.Parameter, nn.Parameter]:
        """Let training shift the logits of alpha, for each class and concept, and those of beta."""
        self.offset = nn.Parameter(self.mu.new_zeros(self.classes, self.alpha.shape[2]))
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

    def concepts_of(self, labels: Tensor) -> Tensor:
        """The numbers of the concepts that classes' patterns are over. (B,) -> (B, S + n)."""
        slots = torch.arange(self.shared + self.own, device=labels.device)
        return slots + (slots >= self.shared) * self.own * labels[:, None]

    def _prior(self, which: Tensor | slice) -> Tensor:
        """log(1 - rho), and each position's share of the log mixing weight."""
        return math.log(1 - self.rho) + self.log_weight[which] / len(self.alpha)

    def _share_of_code(self, code: Encoding) -> Tensor:
        """Where all concepts are shared: the share of a position's active ones that are not background. (P, B, 1)."""
        if not self.background:
            return torch.ones_like(code.best)
        on_background = code.values[..., : self.background].sum(-1, keepdim=True)
        return 1 - on_background / code.values.sum(-1, keepdim=True).clamp_min(1)

    def _from_parts(self, on_object: Tensor, on_background: Tensor, best: Tensor, prior: Tensor) -> ClassTerms:
        """From sum_k alpha_pk L_pk over a class's own concepts and over the background's, both relative to `best`."""
        total = on_object + on_background
        return ClassTerms(total.log() + self.settings["kappa"] * best + prior, on_object / total)

    def class_terms(self, code: Encoding, which: slice) -> ClassTerms:
        """E_p = log((1 - rho) p(f_p | alpha_p)) and pi_p of some components in every image. (P, B, J)."""
        alpha, prior = self.patterns(which), self._prior(which)
        if not self.own:
            return ClassTerms(self.likelihood.log_likelihood(code, alpha).add_(prior), self._share_of_code(code))
        classes = self.owners[which]
        first, count = classes[0], classes[-1] + 1 - classes[0]
        members = F.one_hot(self.owner[which] - first, count)[..., None]  # (J, count, 1)
        block_diagonal = (alpha[:, :, None, self.shared :] * members).flatten(2)  # so that the sum is one product
        sizes = [self.shared, first * self.own, count * self.own, (self.classes - first - count) * self.own]
        shared, _, own, _ = code.values.split(sizes, -1)
        on_object = own @ block_diagonal.mT
        on_background = shared @ alpha[..., : self.shared].mT if self.shared else torch.zeros_like(on_object)
        return self._from_parts(on_object, on_background, code.best, prior)

    def explained(self, code: Encoding, components: Tensor) -> Tensor:
        """alpha_pk times the code, for one component an image. (B,) -> (P, B, S + n)."""
        concepts = self.concepts_of(self.owner[components]).expand(len(self.alpha), -1, -1)
        return code.values.gather(2, concepts) * self.patterns(components)

    def terms_of_each(self, code: Encoding, components: Tensor) -> ClassTerms:
        """E_p and pi_p of one component an image. (B,) -> (P, B)."""
        # With few components, scoring them all again is quicker than gathering each image's own.
        if not self.own and (torch.compiler.is_exporting() or 2 * len(self.owner) <= len(components)):
            every = torch.broadcast_tensors(*self.class_terms(code, slice(None)))
            chosen = components[None, :, None].expand(len(self.alpha), -1, 1)
            return ClassTerms(*(values.gather(2, chosen)[..., 0] for values in every))
        prior = self._prior(components)
        if self.own:
            on_background, on_object = self.explained(code, components).split([self.shared, self.own], -1)
            return self._from_parts(on_object.sum(-1), on_background.sum(-1), code.best[..., 0], prior)
        each = Encoding(code.values[:, :, None], code.best[:, :, None])
        log_likelihood = self.likelihood.log_likelihood(each, self.patterns(components)[:, :, None])[..., 0, 0]
        return ClassTerms(log_likelihood + prior, self._share_of_code(code)[..., 0])

    def occluder_term(self, code: Encoding) -> Tensor:
        """O_p = max(log(rho p(f_p | beta)) of the best occluder model, floor). (P, B, 1)."""
        best = self.likelihood.log_likelihood(code, self.occluders()).amax(-1, keepdim=True)
        return torch.maximum(best + math.log(self.rho), self.floor)

    def counted(self, object_share: Tensor) -> Tensor:
        """pi + omega (1 - pi): how much of a position's gain goes into the score."""
        return object_share + self.omega * (1 - object_share)

    def smoothed(self, values: Tensor) -> Tensor:
        """A mean over neighbours, because occluders are connected. (P, ...) -> the same."""
        return blur(values, self.height, self.settings["coherence"])

    def scored(self, log_ratio: Tensor) -> Tensor:
        """E - O as a score takes it. A mean over neighbours would lose the cells that show between bars or leaves."""
        return self.smoothed(log_ratio) if self.settings["smooths_scores"] else log_ratio

    def blocks(self, images: int) -> list[slice]:
        """Components in blocks that bound the temporaries."""
        positions, components, concepts = self.alpha.shape
        copied = self.offset is not None or isinstance(self.likelihood, BernoulliLikelihood)
        if self.own:  # its block-diagonal patterns grow with the square of a block
            return [slice(start, start + MAX_BLOCK) for start in range(0, components, MAX_BLOCK)]
        return blocks(components, positions * max(images, concepts * copied) // 4 + 1, self.alpha.device)

    def scores(self, code: Encoding, occluder_term: Tensor, weights: Tensor) -> tuple[Tensor, Tensor | None]:
        """Every component's score (B, J) and, with object concepts, log sum_j exp E_pj over all of them (P, B)."""

        def score(block: slice) -> tuple[Tensor, Tensor | None]:
            terms = self.class_terms(code, block)
            log_ratio = self.scored(terms.log_likelihood - occluder_term)
            any_class = terms.log_likelihood.detach().logsumexp(-1) if self.own else None
            return component_scores(log_ratio, weights * self.counted(terms.object_share)), any_class

        parts = self.blocks(code.values.shape[1])
        recompute = torch.is_grad_enabled() and len(parts) > 2
        scores, any_class = zip(*(checkpoint(score, p, use_reentrant=False) if recompute else score(p) for p in parts))
        return torch.cat(scores, 1), torch.stack(any_class).logsumexp(0) if self.own else None


class LayerOutput:
    """What one layer's model makes of a batch."""

    def __init__(self, model: LayerModel, maps: Tensor) -> None:
        cosines = model.cosines(maps)
        self.model, self.code = model, model.likelihood.encode(cosines)
        self.best_cosine = cosines.max(-1).values if cosines.requires_grad else self.code.best[..., 0]
        self.weights = emphasis(lengths_of(maps)) if model.settings["emphasis"] else torch.ones_like(self.code.best)
        self.occluder = model.occluder_term(self.code)
        self.components, self.any_class = model.scores(self.code, self.occluder, self.weights)
        self.scores = class_scores(self.components, model.owner, model.classes)

    def images(self, which: slice) -> Self:
        """Of some of the images."""
        chosen = copy.copy(self)
        chosen.code, chosen.best_cosine = self.code.images(which), self.best_cosine[:, which]
        chosen.weights, chosen.occluder = self.weights[:, which], self.occluder[:, which]
        chosen.any_class = None if self.any_class is None else self.any_class[:, which]
        chosen.components, chosen.scores = self.components[which], self.scores[which]
        return chosen

    def viewpoints(self, labels: Tensor) -> Tensor:
        """`best`, numbered within each class."""
        return self.best(labels) - torch.searchsorted(self.model.owner, labels)

    def best(self, labels: Tensor) -> Tensor:
        """The best component of each image's given class, (B,)."""
        return best_components(self.components, self.model.owner, labels)

    def terms(self, labels: Tensor) -> ClassTerms:
        """E and pi under those components, (P, B)."""
        return self.model.terms_of_each(self.code, self.best(labels))

    def log_ratio(self, terms: ClassTerms) -> Tensor:
        """E - O as the score takes it. (P, B)."""
        return self.model.scored(terms.log_likelihood - self.occluder[..., 0])

    def occlusion(self, terms: ClassTerms) -> Tensor:
        """High where a position is explained badly, (B, H, W).

        With object concepts, the class and all classes together each have half a say: a cell of the object that
        merely looks like another class's is not hidden.
        """
        model = self.model
        if self.any_class is None:
            explained = model.smoothed(terms.log_likelihood - self.occluder[..., 0])
        else:
            explained = model.smoothed((terms.log_likelihood + self.any_class) / 2)
        return self.lattice(occlusion_map(explained, model.settings["contrast"], model.settings["best_share"]))

    def lattice(self, values: Tensor) -> Tensor:
        """(P, B) -> (B, H, W)."""
        return values.T.unflatten(1, (self.model.height, -1))
