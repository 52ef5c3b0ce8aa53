"""The compositional network as a head: a model a layer, with their class scores added."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from cbctool.heads.base import Attribution, FitContext, Head, HeadOutput, Part, PartStatistics
from cbctool.heads.compnet.concepts import Concepts, learn_concepts
from cbctool.heads.compnet.fitting import MAX_MEASURED, fit_layer
from cbctool.heads.compnet.layer import LayerModel, LayerOutput
from cbctool.heads.compnet.objective import CompNetObjective
from cbctool.heads.compnet.options import ConceptOptions, EmOptions
from cbctool.heads.compnet.scoring import occlusion_map, position_terms
from cbctool.heads.dataset import FeatureDataset, Maps
from cbctool.heads.lattice import as_box, cell_boxes, finest, resampled
from cbctool.heads.reliance import reliance_from
from cbctool.runtime.progress import log

FALSE_ALARMS = 0.05


class CompNet(Head):
    """The sum of one LayerModel a layer."""

    takes_several_layers = True
    level: Tensor

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__(settings, state)
        self.models = [
            LayerModel(own, {key.removeprefix(f"layers.{i}."): value for key, value in state.items()})
            for i, own in enumerate(settings["layers"])
        ]
        self.layers = nn.ModuleList(self.models)
        self.register_buffer("level", state["level"])  # (1,) taken off the occlusion map

    @classmethod
    def initialise(cls, context: FitContext) -> Self:
        """What learn-vcs and fit-em do."""
        data, options = context.everything, context.options(ConceptOptions)
        return cls.from_concepts(
            [learn_concepts(data, i, options, context.seed) for i in range(len(data.shapes))], context
        )

    @classmethod
    @torch.no_grad()
    def from_concepts(cls, concepts: list[Concepts], context: FitContext) -> Self:
        """Fit the spatial patterns and the occluder over each layer's concepts."""
        options = context.options(EmOptions)
        background = context.open_features(options.background) if options.background else None
        settings: dict[str, Any] = {"kind": options.kind, "layers": []}
        state = {"level": torch.zeros(1)}
        for i, own in enumerate(concepts):
            model = fit_layer(context, i, own, background)
            settings["layers"].append(model.settings)
            state |= model.state_dict(prefix=f"layers.{i}.")
        head = cls(settings, state).to(context.data.device)
        head.level_occlusion_map(context.validation)
        components = np.mean([own["mixtures"] for own in settings["layers"]])
        log.info(f"fitted {len(context.data)} images, with {components:.1f} components a class")
        return head

    def _outputs(self, maps: Maps) -> list[LayerOutput]:
        return [LayerOutput(model, one) for model, one in zip(self.models, maps)]

    def _occlusion(self, outputs: list[LayerOutput], labels: Tensor) -> Tensor:
        maps = [one.lattice(occlusion_map(one.terms(labels)[1], one.model.contrast)) for one in outputs]
        shape = finest(one.shape[1:] for one in maps)
        return torch.stack([resampled(one, shape) for one in maps]).mean(0) - self.level

    def forward(self, maps: Maps) -> HeadOutput:
        outputs = self._outputs(maps)
        scores = torch.stack([output.scores for output in outputs]).sum(0)
        return HeadOutput(scores, self._occlusion(outputs, scores.argmax(1)))

    def objective(self, context: FitContext) -> CompNetObjective:
        return CompNetObjective(self, context)

    @torch.no_grad()
    def level_occlusion_map(self, clean: FeatureDataset) -> None:
        """Contrast shifts the occlusion map, so its zero is put back where clean images seldom pass it."""
        if self.models[0].contrast:
            found = torch.cat([self(maps).occlusion for maps, _ in clean.thinned(MAX_MEASURED)])
            self.level += float(np.quantile(found.cpu().numpy(), 1 - FALSE_ALARMS))

    def part_statistics(self) -> PartStatistics:
        """The evidence for a concept is u log(u / mean u), u being the class's mean alpha for it."""
        evidence = []
        for model in self.models:
            weighted = (model.alpha.mean(0) * model.log_weight.exp()[:, None]).cpu()
            usage = weighted.new_zeros(model.classes, weighted.shape[1]).index_add_(0, model.owner.cpu(), weighted)
            evidence.append(usage * (usage / usage.mean(0)).log())
        weights = torch.cat(evidence, 1).numpy()
        return PartStatistics(reliance_from(weights), weights)

    def match_parts(self, maps: Maps) -> tuple[Tensor, Tensor]:
        found = [model.cosines(one).max(0) for model, one in zip(self.models, maps)]
        boxes = [cell_boxes(best.indices, *one.shape[1:3]) for best, one in zip(found, maps)]
        return torch.cat([best.values for best in found], 1), torch.cat(boxes, 1)

    def viewpoints(self, maps: Maps, labels: Tensor) -> Tensor:
        """Those of the deepest layer."""
        model = self.models[-1]
        return LayerOutput(model, maps[-1]).best(labels) - torch.searchsorted(model.owner, labels)

    def attribute(self, maps: Maps, label: int) -> Attribution:
        """Each position's term of the score goes to the concept that explains that position best."""
        maps = [one[:1] for one in maps]
        outputs, labels = self._outputs(maps), torch.tensor([label], device=maps[0].device)
        parts, cells, first = [], [], 0
        for output, one in zip(outputs, maps):
            model = output.model
            terms = position_terms(output.terms(labels)[1][:, 0], output.weights[:, 0, 0])
            cosines = model.cosines(one)[:, 0]
            explained = output.code.values[:, 0] * model.patterns(output.best(labels))[:, 0]
            concept = torch.where(explained.amax(1) > 0, explained.argmax(1), cosines.argmax(1))
            for k in concept[terms != 0].unique().tolist():
                p = terms.masked_fill(concept != k, -torch.inf).argmax()
                box = as_box(cell_boxes(p, *one.shape[1:3]))
                parts.append(Part(first + k, float(terms[concept == k].sum()), box, float(cosines[p, k])))
            cells.append(output.lattice(terms[:, None]))
            first += len(model.mu)
        shape = finest(one.shape[1:] for one in cells)
        enlarged = [resampled(one, shape, "nearest") for one in cells]
        total = sum(new[0] * (old.sum() / new.sum()).nan_to_num(0) for old, new in zip(cells, enlarged))
        return Attribution(
            score=sum(float(output.scores[0, label]) for output in outputs),
            parts=parts,
            cells=torch.as_tensor(total).cpu().numpy(),
            occlusion=self._occlusion(outputs, labels)[0].cpu().numpy(),
            viewpoint=int(self.viewpoints(maps, labels)),
        )
