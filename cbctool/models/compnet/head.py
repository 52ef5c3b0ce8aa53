"""The compositional network as a head: a model a layer, with their class scores added."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.graph.sharing import reliance_from
from cbctool.models.compnet.hiding import BANK, hide
from cbctool.models.compnet.layer import LayerModel, Reading
from cbctool.models.compnet.scoring import occlusion_map, position_terms
from cbctool.models.examples import Examples, Maps
from cbctool.models.head import Evidence, Head, Part, Verdict
from cbctool.models.lattice import as_box, cell_boxes
from cbctool.options import TrainOptions

SHARPNESS = 10.0
"""Training's cross-entropy is of this many times the score."""
NO_FLOOR = -1e9
FALSE_ALARMS = 0.05
MOST_MEASURED = 200  # images, for the floor and the occlusion map's zero


def on_finest(maps: list[Tensor], mode: str = "bilinear") -> list[Tensor]:
    """Maps (B, H, W) of several lattices, all on the first."""
    return [maps[0], *(F.interpolate(one[:, None], maps[0].shape[1:], mode=mode)[:, 0] for one in maps[1:])]


class CompNet(Head):
    """The sum of one LayerModel a layer."""

    level: Tensor
    epochs = (3, 20, 280)

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__()
        self.settings = settings
        self.models = [
            LayerModel(own, {key.removeprefix(f"layers.{i}."): value for key, value in state.items()})
            for i, own in enumerate(settings["layers"])
        ]
        self.layers = nn.ModuleList(self.models)
        self.register_buffer("level", state["level"])  # (1,) taken off the occlusion map

    def _read(self, maps: Maps) -> list[Reading]:
        return [Reading(model, one) for model, one in zip(self.models, maps)]

    def _occlusion(self, readings: list[Reading], labels: Tensor) -> Tensor:
        maps = [one.lattice(occlusion_map(one.terms(labels)[1], one.model.contrast)) for one in readings]
        return torch.stack(on_finest(maps)).mean(0) - self.level

    def forward(self, maps: Maps) -> Verdict:
        readings = self._read(maps)
        scores = torch.stack([reading.scores for reading in readings]).sum(0)
        return Verdict(scores, self._occlusion(readings, scores.argmax(1)))

    def loss(self, maps: Maps, labels: Tensor, options: TrainOptions, noise: Tensor) -> Tensor:
        """Cross-entropy + g2 mean_p(1 - max_k mu_k . f_p) - g3 mean of E_p where the true class is not occluded."""
        scores, generative = [], []
        for model, one, bank in zip(self.models, maps, self.banks):
            reading = Reading(model, hide(one, bank, noise, options.hide))
            concept_term = (1 - reading.best_cosine).mean(0)
            object_term, advantage = reading.terms(labels)
            visible = advantage > 0
            mixture_term = -(object_term * visible).sum(0) / visible.sum(0).clamp_min(1)
            generative.append(options.vmf_weight * concept_term + options.mixture_weight * mixture_term)
            scores.append(reading.scores)
        entropy = F.cross_entropy(SHARPNESS * torch.stack(scores).sum(0), labels, reduction="none")
        return entropy + torch.stack(generative).mean(0)

    def hindered(self, maps: Maps, noise: Tensor, options: TrainOptions) -> Maps | None:
        """Clean images alone would choose an epoch for what is already easy."""
        return [hide(one, bank, noise, 1) for one, bank in zip(maps, self.banks)] if options.hide else None

    def begin(self, examples: Examples, seed: int) -> list[tuple[Tensor, float]]:
        self.start = [model.mu.detach().clone() for model in self.models]
        self.banks = [examples.vectors(layer, BANK, seed) for layer in range(len(self.models))]
        rates: list[tuple[Tensor, float]] = []
        for model in self.models:
            model.offset = nn.Parameter(model.mu.new_zeros(model.classes, len(model.mu)))
            rates += [
                (model.mu, 0.025 / model.mu.shape[1] ** 0.5),
                (model.offset, 0.02),
                (model.floor, 0.03),
            ]
            model.beta_offset = nn.Parameter(torch.zeros_like(model.beta))
            rates.append((model.beta_offset, 0.05))
        return rates

    def penalty(self, options: TrainOptions) -> Tensor:
        moved = [model.mu - start for model, start in zip(self.models, self.start)]
        moved += [model.offset for model in self.models if model.offset is not None]
        return options.weight_decay * torch.stack([tensor.square().sum(1).mean() for tensor in moved]).sum()

    def constrain(self) -> None:
        for model in self.models:
            model.mu.copy_(F.normalize(model.mu, dim=-1))

    def finish(self, examples: Examples, rows: np.ndarray) -> None:
        """Contrast shifts the occlusion map, so its zero is put back where clean images seldom pass it."""
        for model in self.models:
            for block in model.blocks(1):
                model.alpha[:, block] = model.patterns(block)
            model.beta.copy_(model.occluders())
            model.offset = model.beta_offset = None
        if self.models[0].contrast:
            maps = [self(one).occlusion for _, one in examples.chunks(rows[:: math.ceil(len(rows) / MOST_MEASURED)])]
            self.level += float(np.quantile(torch.cat(maps).cpu().numpy(), 1 - FALSE_ALARMS))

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
        return Reading(model, maps[-1]).best(labels) - torch.searchsorted(model.owner, labels)

    def evidence(self, maps: Maps, label: int) -> Evidence:
        """Each position's term of the score goes to the concept that explains that position best."""
        maps = [one[:1] for one in maps]
        readings, labels = self._read(maps), torch.tensor([label], device=maps[0].device)
        parts, cells, first = [], [], 0
        for reading, one in zip(readings, maps):
            model = reading.model
            terms = position_terms(reading.terms(labels)[1][:, 0], reading.weights[:, 0, 0])
            cosines = model.cosines(one)[:, 0]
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
