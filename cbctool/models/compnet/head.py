"""The compositional network as a head: a model a layer, with their class scores added."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from cbctool.graph.sharing import reliance_from
from cbctool.models.compnet.coding import Code, Coding, Hard, Soft
from cbctool.models.compnet.hiding import BANK, hide
from cbctool.models.compnet.scoring import best_components, blur, class_scores, component_scores, position_terms
from cbctool.models.examples import Examples, Maps
from cbctool.models.head import Evidence, Head, Part, Verdict, as_box, cell_boxes
from cbctool.options import TrainOptions
from cbctool.runtime.device import block_elements, project

SHARPNESS = 5.0
"""Training's cross-entropy is of this many times the score."""
RATES = (0.06, 0.02, 0.02, 0.05)
NO_FLOOR = -1e9


def concept_cosines(maps: Tensor, mu: Tensor) -> Tensor:
    """mu_k . f_p / |f_p|, positions first. (B, H, W, D), (K, D) -> (P, B, K)."""
    lengths = torch.linalg.vector_norm(maps, dim=-1, keepdim=True).clamp_min(1e-12)
    return project(maps, mu).div_(lengths).flatten(1, 2).transpose(0, 1)


class LayerModel(nn.Module):
    """One layer's concepts, mixture components and occluders."""

    alpha: Tensor
    owner: Tensor
    log_weight: Tensor
    beta: Tensor

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__()
        self.coding: Coding = Soft(settings["kappa"]) if settings["delta"] is None else Hard(settings["delta"])
        self.rho, self.coherence, self.height = settings["rho"], settings["coherence"], settings["height"]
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

    def patterns(self, which: Tensor | slice) -> Tensor:
        """alpha of some components, as training has changed it so far."""
        alpha = self.alpha[:, which]
        return alpha if self.offset is None else self.coding.tilt(alpha, self.offset[self.owner[which]])

    def occluders(self) -> Tensor:
        """beta, as training has changed it so far."""
        return self.beta if self.beta_offset is None else self.coding.tilt(self.beta, self.beta_offset)

    def object_term(self, code: Code, which: Tensor | slice) -> Tensor:
        """E_p = log((1 - rho) p(f_p | alpha_p)), each position bearing its share of the mixing weight. (P, B, J)."""
        prior = math.log(1 - self.rho) + self.log_weight[which] / len(self.alpha)
        return self.coding.log_likelihood(code, self.patterns(which)).add_(prior)

    def occluder_term(self, code: Code) -> Tensor:
        """O_p = max(log(rho p(f_p | beta)) of the best occluder model, floor). (P, B, 1)."""
        best = self.coding.log_likelihood(code, self.occluders()).amax(-1, keepdim=True)
        return torch.maximum(best + math.log(self.rho), self.floor)

    def own_term(self, code: Code, components: Tensor) -> Tensor:
        """E_p of one component for each image. (B,) -> (P, B, 1)."""
        each = Code(code.values[:, :, None], code.best[:, :, None])
        prior = math.log(1 - self.rho) + self.log_weight[components, None] / len(self.alpha)
        return self.coding.log_likelihood(each, self.patterns(components)[:, :, None])[..., 0] + prior

    def advantage(self, object_term: Tensor, occluder_term: Tensor) -> Tensor:
        """E - O, averaged over neighbours because occluders are connected. Its negative is the occlusion map."""
        return blur(object_term - occluder_term, self.height, self.coherence)

    def blocks(self, images: int) -> list[slice]:
        """Components in blocks that bound the temporaries."""
        positions, components, concepts = self.alpha.shape
        copied = self.offset is not None or isinstance(self.coding, Hard)
        size = max(1, 4 * block_elements(self.alpha.device) // (positions * max(images, concepts * copied)))
        return [slice(start, start + size) for start in range(0, components, size)]

    def scores(self, code: Code, occluder_term: Tensor) -> Tensor:
        """Every component's score, (B, J)."""

        def score(block: slice) -> Tensor:
            return component_scores(self.advantage(self.object_term(code, block), occluder_term))

        blocks = self.blocks(code.values.shape[1])
        if torch.is_grad_enabled() and len(blocks) > 1:
            return torch.cat([checkpoint(score, block, use_reentrant=False) for block in blocks], 1)
        return torch.cat([score(block) for block in blocks], 1)


class Reading:
    """What one layer's model makes of a batch."""

    def __init__(self, model: LayerModel, cosines: Tensor) -> None:
        self.model, self.code = model, model.coding.encode(cosines)
        self.occluder = model.occluder_term(self.code)
        self.components = model.scores(self.code, self.occluder)
        self.scores = class_scores(self.components, model.owner, model.classes)

    def best(self, labels: Tensor) -> Tensor:
        """The best component of each image's given class, (B,)."""
        return best_components(self.components, self.model.owner, labels)

    def terms(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """E and the advantage under those components, both (P, B)."""
        object_term = self.model.own_term(self.code, self.best(labels))
        return object_term[..., 0], self.model.advantage(object_term, self.occluder)[..., 0]

    def lattice(self, values: Tensor) -> Tensor:
        """(P, B) -> (B, H, W)."""
        return values.T.unflatten(1, (self.model.height, -1))


def on_finest(maps: list[Tensor], mode: str = "bilinear") -> list[Tensor]:
    """Maps (B, H, W) of several lattices, all on the first."""
    return [maps[0], *(F.interpolate(one[:, None], maps[0].shape[1:], mode=mode)[:, 0] for one in maps[1:])]


class CompNet(Head):
    """The sum of one LayerModel a layer."""

    epochs = (3, 12, 160)

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__()
        self.settings = settings
        self.models = [
            LayerModel(own, {key.removeprefix(f"layers.{i}."): value for key, value in state.items()})
            for i, own in enumerate(settings["layers"])
        ]
        self.layers = nn.ModuleList(self.models)

    def _read(self, maps: Maps) -> list[Reading]:
        return [Reading(model, model.cosines(one)) for model, one in zip(self.models, maps)]

    def _occlusion(self, readings: list[Reading], labels: Tensor) -> Tensor:
        return torch.stack(on_finest([r.lattice(-r.terms(labels)[1]) for r in readings])).mean(0)

    def forward(self, maps: Maps) -> Verdict:
        readings = self._read(maps)
        scores = torch.stack([reading.scores for reading in readings]).sum(0)
        return Verdict(scores, self._occlusion(readings, scores.argmax(1)))

    def loss(self, maps: Maps, labels: Tensor, options: TrainOptions, noise: Tensor) -> Tensor:
        """Cross-entropy + g2 mean_p(1 - max_k mu_k . f_p) - g3 mean of E_p where the true class is not occluded."""
        scores, generative = [], []
        for model, one, bank in zip(self.models, maps, self.banks):
            cosines = model.cosines(hide(one, bank, noise))
            concept_term = (1 - cosines.max(-1).values).mean(0)
            reading = Reading(model, cosines)
            object_term, advantage = reading.terms(labels)
            visible = advantage > 0
            mixture_term = -(object_term * visible).sum(0) / visible.sum(0).clamp_min(1)
            generative.append(options.vmf_weight * concept_term + options.mixture_weight * mixture_term)
            scores.append(reading.scores)
        entropy = F.cross_entropy(SHARPNESS * torch.stack(scores).sum(0), labels, reduction="none")
        return entropy + torch.stack(generative).mean(0)

    def begin(self, examples: Examples, seed: int) -> list[tuple[Tensor, float]]:
        self.start = [model.mu.detach().clone() for model in self.models]
        self.banks = [examples.vectors(layer, BANK, seed) for layer in range(len(self.models))]
        rates: list[tuple[Tensor, float]] = []
        for model in self.models:
            model.offset = nn.Parameter(model.mu.new_zeros(model.classes, len(model.mu)))
            rates += [
                (model.mu, RATES[0] / model.mu.shape[1] ** 0.5),
                (model.offset, RATES[1]),
                (model.floor, RATES[2]),
            ]
            model.beta_offset = nn.Parameter(torch.zeros_like(model.beta))
            rates.append((model.beta_offset, RATES[3]))
        return rates

    def penalty(self, options: TrainOptions) -> Tensor:
        moved = [model.mu - start for model, start in zip(self.models, self.start)]
        moved += [model.offset for model in self.models if model.offset is not None]
        return options.weight_decay * torch.stack([tensor.square().sum(1).mean() for tensor in moved]).sum()

    def constrain(self) -> None:
        for model in self.models:
            model.mu.copy_(F.normalize(model.mu, dim=-1))

    def finish(self) -> None:
        for model in self.models:
            for block in model.blocks(1):
                model.alpha[:, block] = model.patterns(block)
            model.beta.copy_(model.occluders())
            model.offset = model.beta_offset = None

    def reliance(self) -> tuple[np.ndarray, np.ndarray]:
        """The evidence for a concept is u log(u / mean u), u being the class's mean alpha for it."""
        evidence = []
        for model in self.models:
            weighted = (model.alpha.mean(0) * model.log_weight.exp()[:, None]).cpu()
            usage = weighted.new_zeros(model.classes, weighted.shape[1]).index_add_(0, model.owner.cpu(), weighted)
            evidence.append(usage * (usage / usage.mean(0)).log())
        weights = torch.cat(evidence, 1).numpy()
        return reliance_from(weights), weights

    def matches(self, maps: Maps) -> tuple[Tensor, Tensor]:
        found = [model.cosines(one).max(0) for model, one in zip(self.models, maps)]
        boxes = [cell_boxes(best.indices, *one.shape[1:3]) for best, one in zip(found, maps)]
        return torch.cat([best.values for best in found], 1), torch.cat(boxes, 1)

    def viewpoints(self, maps: Maps, labels: Tensor) -> Tensor:
        """Those of the last layer."""
        model = self.models[-1]
        return Reading(model, model.cosines(maps[-1])).best(labels) - torch.searchsorted(model.owner, labels)

    def evidence(self, maps: Maps, label: int) -> Evidence:
        """Each position's term of the score goes to the concept that explains that position best."""
        maps = [one[:1] for one in maps]
        readings, labels = self._read(maps), torch.tensor([label], device=maps[0].device)
        parts, cells, first = [], [], 0
        for reading, one in zip(readings, maps):
            model = reading.model
            terms, cosines = position_terms(reading.terms(labels)[1][:, 0]), model.cosines(one)[:, 0]
            explained = reading.code.values[:, 0] * model.patterns(reading.best(labels))[:, 0]
            concept = torch.where(explained.amax(1) > 0, explained.argmax(1), cosines.argmax(1))
            for k in concept[terms != 0].unique().tolist():
                p = terms.masked_fill(concept != k, -torch.inf).argmax()
                box = as_box(cell_boxes(p, *one.shape[1:3]))
                parts.append(Part(first + k, float(terms[concept == k].sum()), box, float(cosines[p, k])))
            cells.append(reading.lattice(terms[:, None]))
            first += len(model.mu)
        spread = on_finest(cells, "nearest")
        total = sum(new[0] * (old.sum() / new.sum()).nan_to_num(0) for old, new in zip(cells, spread))
        return Evidence(
            score=sum(float(reading.scores[0, label]) for reading in readings),
            parts=parts,
            cells=torch.as_tensor(total).cpu().numpy(),
            occlusion=self._occlusion(readings, labels)[0].cpu().numpy(),
            viewpoint=int(self.viewpoints(maps, labels)),
        )
