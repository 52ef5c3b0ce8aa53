"""The compositional network as a head: a model a layer, with their class scores added."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.heads.base import Attribution, Explained, FitContext, Head, HeadOutput, PartStatistics, Region
from cbctool.heads.compnet.attribution import enlarged, mixture_terms, object_parts, segmenter_terms
from cbctool.heads.compnet.concepts import Concepts, learn_concepts, start
from cbctool.heads.compnet.fitting import MAX_MEASURED, fit_layer
from cbctool.heads.compnet.layer import LayerModel, LayerOutput
from cbctool.heads.compnet.objective import CompNetObjective, SegmenterObjective
from cbctool.heads.compnet.options import ConceptOptions, EmOptions
from cbctool.heads.compnet.scoring import lead, trust_in_parts, worth
from cbctool.heads.compnet.segmenter import Segmentation, Segmenter
from cbctool.heads.compnet.usage import concept_usage
from cbctool.heads.objective import Objective
from cbctool.parts.dataset import FeatureDataset, Maps
from cbctool.parts.detection import detect_pooled, pooled_cosines
from cbctool.parts.lattice import cell_boxes, finest, resampled
from cbctool.parts.objects import within
from cbctool.parts.settings import FITTING
from cbctool.runtime.progress import log


class Outputs(NamedTuple):
    """What a CompNet makes of a batch, apart from its parts."""

    layers: list[LayerOutput]
    segmentation: Segmentation | None

    def images(self, which: slice) -> "Outputs":
        """Of some of the images."""
        segmentation = self.segmentation and Segmentation(*(one[which] for one in self.segmentation))
        return Outputs([layer.images(which) for layer in self.layers], segmentation)


class CompNet(Head):
    """The sum of one LayerModel a layer, which gives way to the object's parts where nothing looks hidden.

    Mixtures hold up under occlusion, but tell similar classes apart less well than whitened parts do.
    """

    takes_several_layers = True
    level: Tensor
    scale: Tensor

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__(settings, state)
        self.models = [LayerModel(own, within(state, f"layers.{i}.")) for i, own in enumerate(settings["layers"])]
        self.layers = nn.ModuleList(self.models)
        self.register_buffer("level", state["level"])  # (1,) taken off the occlusion map
        self.components = nn.Parameter(state["components"]) if "components" in state else None  # (K, D)
        if self.components is not None:
            self.register_buffer("scale", state["scale"])  # (1,) from the scores under occlusion to the parts'
        stored = within(state, "segmenter.")
        self.segmenter = Segmenter(settings["segmenter"], stored) if stored else None

    def with_segmenter(self, segmenter: Segmenter | None) -> None:
        """From now on let this one classify what is hidden, or else the mixtures."""
        self.segmenter = segmenter
        self.settings = self.settings | {"segmenter": segmenter and segmenter.settings}

    @property
    def reads_object_alone(self) -> bool:
        return bool(self.settings.get("reads_object"))

    @classmethod
    def initialise(cls, context: FitContext) -> Self:
        """What learn-vcs and fit-em do."""
        data, options = context.data, context.options(ConceptOptions)
        concepts = [learn_concepts(data, layer, options, context.seed) for layer in range(len(data.shapes))]
        return cls.from_concepts(concepts, context.options(EmOptions), context)

    @classmethod
    @torch.no_grad()
    def from_concepts(
        cls, concepts: list[Concepts], options: EmOptions, context: FitContext, reads_object: bool = True
    ) -> Self:
        """Fit the viewpoints and the occluder over each layer's concepts.

        Without `reads_object` it is fitted as in format version 2: to the features as they are, and without parts.
        """
        objects, reads_object = context.objects, reads_object and options.foreground
        fitted_with = {name: getattr(options, name) for name in ("foreground", "mixtures", "smoothing", "floor")}
        settings: dict[str, Any] = {"kind": options.kind, "fitted_with": fitted_with, "reads_object": reads_object}
        state, seen = {"level": torch.zeros(1)}, context
        if reads_object:
            log.info(objects.foreground.verdict)
            data, validation = (one.transformed(objects.cleaned) for one in (context.data, context.validation))
            seen = replace(context, data=data, validation=validation)
        if reads_object and options.kind == "vmf":
            state |= {"components": objects.components.clone(), "scale": torch.ones(1)}
        foreground = objects.foreground if options.foreground else None
        models = [fit_layer(seen, options, i, own, foreground) for i, own in enumerate(concepts)]
        settings["layers"] = [model.settings for model in models]
        state |= nn.ModuleList(models).state_dict(prefix="layers.")
        viewpoints = np.mean([own["mixtures"] for own in settings["layers"]])
        log.info(f"fitted {len(context.data)} images, with {viewpoints:.1f} viewpoints a class")
        head = cls(settings, state).with_objects(objects).to(context.data.device)
        head.adopt([head.measure(context.validation)])
        return head

    def refit(self, context: FitContext) -> Self:
        """The concepts are learnt again too, from the small sample. Occluder photos count if the command has them."""
        layers = self.settings["layers"]
        same = {name: layers[0][name] for name in ("rho", "coherence", "emphasis", "contrast")}
        recorded = EmOptions(kind=self.settings["kind"], **same, **self.settings["fitted_with"])
        options = next((group for group in context.groups if isinstance(group, EmOptions)), recorded)
        concepts = [
            start(context.data, i, own["dictionary"], own["kappa"], context.seed) for i, own in enumerate(layers)
        ]
        head = self.from_concepts(concepts, options, context, self.settings.get("reads_object", False))
        for new, old in zip(head.models, self.models):
            new.omega.copy_(old.omega)
        return head

    def cleaned(self, maps: Maps) -> Maps:
        """The maps that the mixtures read."""
        return self.object_model.cleaned(maps) if self.settings.get("reads_object") else maps

    def segmented(self, maps: Maps) -> Segmentation:
        """Views have taught the segmenter what surroundings add, so its maps are cleaned only of removed things."""
        assert self.segmenter is not None
        return self.segmenter.forward((self.cleaned(maps) if len(self.object_model.foreground.removed) else maps)[-1])

    def _outputs(self, maps: Maps) -> tuple[Outputs, Tensor]:
        """What the mixtures and any segmenter make of a batch, and its scores (B, C) for when much is hidden."""
        layers = [LayerOutput(model, one) for model, one in zip(self.models, self.cleaned(maps))]
        if self.segmenter is None:
            return Outputs(layers, None), torch.stack([layer.scores for layer in layers]).sum(0)
        segmentation = self.segmented(maps)
        return Outputs(layers, segmentation), self.segmenter.terms(segmentation).sum(1)

    def _detections(self, maps: Maps) -> Tensor:
        assert self.components is not None
        objects = self.object_model
        return detect_pooled(*objects.read(maps[-1]), self.components, objects.reading.softness)

    def part_scores(self, maps: Maps) -> Tensor:
        """The mean detection of each class's parts, (B, C)."""
        return self._detections(maps) @ self.object_model.shares(self.models[0].classes)

    def _occlusion(self, outputs: Outputs, labels: Tensor) -> Tensor:
        """The segmenter knows the kinds of occluder that it has met, and the mixtures notice any other."""
        maps = [layer.occlusion(layer.terms(labels)) for layer in outputs.layers]
        if outputs.segmentation is not None:
            maps = [_mean_map(maps), outputs.layers[-1].lattice(outputs.segmentation.occlusion().T)]
        return _mean_map(maps) - self.level

    def _blended(self, maps: Maps, scores: Tensor, occlusion: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From what the mixtures say: the scores (B, C), the trust in the parts (B,), and their terms (B, K)."""
        detections, shares = self._detections(maps), self.object_model.shares(scores.shape[1])
        trust = trust_in_parts(occlusion, self.object_model.reading.unhidden)
        blended = torch.lerp(self.scale * scores, detections @ shares, trust[:, None])
        return blended, trust, trust[:, None] * detections * shares.sum(1)

    def scores_and_terms(self, maps: Maps) -> tuple[Tensor, Tensor]:
        outputs, scores = self._outputs(maps)
        if self.components is None:
            return scores, scores[:, :0]
        scores, _, terms = self._blended(maps, scores, self._occlusion(outputs, scores.argmax(1)))
        return scores, terms

    def explain(self, maps: Maps) -> Explained:
        outputs, scores = self._outputs(maps)
        occlusion, trust = self._occlusion(outputs, scores.argmax(1)), None
        if self.components is not None:
            scores, trust, _ = self._blended(maps, scores, occlusion)
            occlusion = self._occlusion(outputs, scores.argmax(1))

        def attribute(image: int, label: int) -> Attribution:
            rows = slice(image, image + 1)
            own, image_maps = outputs.images(rows), [one[rows] for one in maps]
            return self._attribution(
                own, image_maps, label, float(scores[image, label]), 0 if trust is None else float(trust[image])
            )

        return Explained(HeadOutput(scores, occlusion), attribute)

    def objective(self, context: FitContext) -> Objective:
        """The hard model and --no-foreground stay as the papers have them, and take views as further images."""
        if len(context.data.views()) and self.components is not None:
            return SegmenterObjective(self, context)
        if self.segmenter is not None:
            log.warning("without --occluders, this model goes on without what its occluded views taught it")
            self.with_segmenter(None)
        return CompNetObjective(self, context)

    def measure(self, data: FeatureDataset) -> dict[str, float]:
        """The floors; the zero of a map that is not plain O - E, where clean images seldom pass it; and `scale`."""
        values = {name: value.item() for name, value in self.state_dict().items() if name.endswith("floor")}
        occlusions, leads = [], []
        for maps, labels in data.thinned(MAX_MEASURED):
            outputs, scores = self._outputs(maps)
            occlusions.append((self._occlusion(outputs, scores.argmax(1)) + self.level).cpu())
            if self.components is not None:
                leads.append(torch.stack([lead(one, labels) for one in (scores, self.part_scores(maps))], 1).cpu())
        if self.models[0].own or self.models[0].settings["contrast"]:
            values["level"] = float(np.quantile(torch.cat(occlusions).numpy(), 1 - FITTING.rare))
        if leads:
            of_mixtures, of_parts = map(worth, torch.cat(leads).T)
            values["scale"] = of_mixtures / of_parts
        return values

    def part_statistics(self, context: FitContext) -> PartStatistics:
        if self.components is not None:
            self.object_model.components.copy_(F.normalize(self.components, dim=-1))
        usages = np.concatenate([concept_usage(model) for model in self.models], 1)
        return super().part_statistics(context)._replace(weights=usages)

    def match_parts(self, maps: Maps) -> tuple[Tensor, Tensor]:
        if self.objects:
            return super().match_parts(maps)
        found = [model.cosines(one).max(0) for model, one in zip(self.models, maps)]
        boxes = [cell_boxes(best.indices, *one.shape[1:3]) for best, one in zip(found, maps)]
        return torch.cat([best.values for best in found], 1), torch.cat(boxes, 1)

    def viewpoints(self, maps: Maps, labels: Tensor) -> Tensor:
        """Those of the deepest layer."""
        return LayerOutput(self.models[-1], self.cleaned(maps)[-1]).viewpoints(labels)

    def _part_terms(self, image: Tensor, label: int) -> Tensor:
        """Each cell's term of `part_scores` for each of a class's parts, in a batch of one. (n, H, W)."""
        assert self.components is not None
        objects = self.object_model
        directions = F.normalize(self.components[objects.owners == label], dim=-1)
        detections, shares = pooled_cosines(*objects.read(image), directions, objects.reading.softness)
        return (detections * shares[0] / len(directions)).T.unflatten(1, image.shape[1:3])

    def _attribution(self, outputs: Outputs, maps: Maps, label: int, score: float, trust: float) -> Attribution:
        """What the background adds, in a model in which it counts, is the baseline."""
        labels = torch.tensor([label], device=maps[0].device)
        shape = list(finest(one.shape[1:3] for one in maps))
        if self.segmenter is None or outputs.segmentation is None:
            cells, object_share, parts = mixture_terms(
                outputs.layers, maps, labels, shape, None if self.objects else self.reach
            )
        else:
            cells, object_share = segmenter_terms(self.segmenter, outputs.segmentation, label, maps[-1].shape[1], shape)
        if self.objects:
            of_parts = cells.new_zeros(1, *shape)
            if self.components is not None:
                cells *= (1 - trust) * self.scale
                of_parts = trust * enlarged(self._part_terms(maps[-1], label), shape)
            parts = object_parts(self.objects, maps[-1], label, cells, of_parts)
            cells += of_parts.sum(0)
        occlusion = self._occlusion(outputs, labels)[0].cpu().numpy()
        on_object = object_share.cpu().numpy() > 0.5
        return Attribution(
            score=score,
            baseline=round(score - float(cells.sum()), 6),
            parts=parts,
            cells=cells.cpu().numpy(),
            occlusion=occlusion,
            regions=np.select([occlusion > 0, on_object], [Region.OCCLUDER, Region.OBJECT], Region.BACKGROUND),
            viewpoint=int(outputs.layers[-1].viewpoints(labels)),
        )


def _mean_map(maps: list[Tensor]) -> Tensor:
    """The mean of the layers' maps (B, H, W), on the finest lattice."""
    shape = finest(one.shape[1:] for one in maps)
    return torch.stack([resampled(one, shape) for one in maps]).mean(0)
