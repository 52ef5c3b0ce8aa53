"""The CBC as a head."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.errors import InputError
from cbctool.heads.base import Attribution, Explained, FitContext, Head, HeadOutput, Part, PartStatistics, Region
from cbctool.heads.cbc.init import negative_reasoning, random_patches, random_reasoning
from cbctool.heads.cbc.objective import CbcObjective
from cbctool.heads.cbc.options import CbcOptions
from cbctool.heads.cbc.reasoning import (
    best_windows,
    class_probabilities,
    detect,
    in_context,
    own_weights,
    reasoning,
    spread_over_cells,
    window_means,
    windows,
)
from cbctool.option_groups.base import Options
from cbctool.parts.bank import MAX_A_CLASS
from cbctool.parts.dataset import FeatureDataset, Maps
from cbctool.parts.detection import detect_pooled, heat, pooled_cosines
from cbctool.parts.foreground import Foreground
from cbctool.parts.lattice import as_box, cell_boxes, heat_boxes
from cbctool.parts.objects import ObjectCells, within
from cbctool.parts.sharing import found_level, measure_parts
from cbctool.runtime.progress import log

MAX_COMPARED = 30  # images of a class, for the reasoning on absence


class Cbc(Head):
    """Components, and each class's reasoning about them. The scores are the class probabilities p_c.

    Its components are the parts of the model of the object or, as in the papers, windows of the plain features. Only
    the second kind has a `centre` and `thresholds`, and in a model of format version 2 a `foreground`.
    """

    centre: Tensor
    thresholds: Tensor

    def __init__(self, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
        super().__init__(settings, state)
        self.components = nn.Parameter(state["components"])  # (K, window, window, D)
        self.a = nn.Parameter(state["a"])  # (C, K)
        self.b = nn.Parameter(state["b"])  # (C, K)
        self.is_plain = "centre" in state
        if self.is_plain:
            self.register_buffer("centre", state["centre"])  # (D,)
            self.register_buffer("thresholds", state["thresholds"])  # (K,) from which a detection counts as found
        self.foreground = Foreground(own) if (own := within(state, "foreground.")) else None

    @property
    def has_own_parts(self) -> bool:
        return self.is_plain

    @property
    def reads_object_alone(self) -> bool:
        return not self.is_plain

    @classmethod
    def parts_wanted(cls, groups: Sequence[Options]) -> int | None:
        return next(group.components for group in groups if isinstance(group, CbcOptions))

    @classmethod
    @torch.no_grad()
    def initialise(cls, context: FitContext) -> Self:
        """Components dealt to the classes in turn, with reasoning that favours each one's own class."""
        data, options, seed = context.data, context.options(CbcOptions), context.seed
        (height, width, depth), side = data.shapes[-1], options.window
        if side > min(height, width):
            raise InputError(f"--window {side} does not fit the {height} x {width} lattice; choose a smaller one")
        if options.start == "clusters" and (options.components or data.classes) < data.classes:
            raise InputError(
                f"each of the {data.classes} classes needs a part; raise --components, or add --start patches"
            )
        objects = context.objects
        own = objects.owners.cpu() == torch.arange(data.classes)[:, None]
        if options.start == "patches":
            a, b = random_reasoning(own, seed)
            centre = objects.foreground.centre * options.centre
            components = random_patches(data, lambda maps: windows(maps - centre, side), own.sum(1).tolist(), seed)
            state = {"centre": centre, "thresholds": torch.zeros(len(components))}
        else:
            log.info(objects.foreground.verdict)
            a, b = own.float(), negative_reasoning(measure_parts(objects, data, seed, MAX_COMPARED), own)
            components, state = objects.components.repeat(1, side * side) / side, {}
        state |= {"components": components.view(-1, side, side, depth), "a": a, "b": b}
        return cls(options.record(), state).with_objects(objects).to(data.device)

    def read(self, maps: Tensor) -> ObjectCells:
        """(B, H, W, D) -> the windows (B, P, E) and their handicaps (B, P)."""
        side = self.components.shape[1]
        if self.is_plain:
            features = in_context(maps, self.settings.get("blur", 0), self.settings.get("context", 0))
            patches = windows(features - self.centre, side)
            return ObjectCells(patches, torch.zeros_like(patches[..., 0]))
        read = self.object_model.read(maps)
        if side == 1:
            return read
        cells, handicaps = (values.unflatten(1, maps.shape[1:3]) for values in read)
        return ObjectCells(windows(cells, side), window_means(handicaps, side))

    def detections(self, read: ObjectCells) -> Tensor:
        """(B, K) in [0, 1]."""
        components, softness = self.components.flatten(1), self.settings["softness"]
        if self.is_plain:
            return detect(read.cells, components, softness)
        return detect_pooled(*read, components, softness).clamp(0, 1)

    def set_thresholds(self, data: FeatureDataset) -> None:
        """Plain components are found by the same rule as parts, in the class that relies on each most."""
        data, owners = data.balanced(MAX_A_CLASS, 0), self.a.argmax(0)
        for label in owners.unique().tolist():
            own = torch.cat(
                [self.detections(self.read(maps[-1]))[:, owners == label] for maps, _ in data.of_class(label)]
            )
            self.thresholds[owners == label] = found_level(own, torch.zeros_like(own[0]))

    def is_final(self, context: FitContext) -> bool:
        """On an object, steps would learn what is left of its surroundings. Views and training options ask for them."""
        options = context.options(CbcOptions)
        is_untrained = options == CbcOptions(components=options.components, softness=options.softness)
        return is_untrained and self.object_model.foreground.has_background and not len(context.data.views())

    def objective(self, context: FitContext) -> CbcObjective:
        return CbcObjective(self, context)

    def part_statistics(self, context: FitContext) -> PartStatistics:
        """For plain components Holdijk's r+, as training left it."""
        if self.is_plain:
            self.set_thresholds(context.data)
            return PartStatistics(self.a.detach().cpu().numpy())
        self.object_model.components.copy_(F.normalize(self.components.mean((1, 2)), dim=-1))
        return super().part_statistics(context)

    def match_parts(self, maps: Maps) -> tuple[Tensor, Tensor]:
        if not self.is_plain:
            return super().match_parts(maps)
        best, where = best_windows(self.read(maps[-1]).cells, F.normalize(self.components.flatten(1), dim=-1))
        return best, cell_boxes(where, maps[-1].shape[1], maps[-1].shape[2], self.components.shape[1])

    def scores_and_terms(self, maps: Maps) -> tuple[Tensor, Tensor]:
        if self.is_plain:
            return super().scores_and_terms(maps)
        detections = self.detections(self.read(maps[-1]))
        weights = own_weights(self.a, self.b, self.object_model.owners)
        return class_probabilities(detections, self.a, self.b), detections * weights

    def explain(self, maps: Maps) -> Explained:
        read = self.read(maps[-1])
        scores = class_probabilities(self.detections(read), self.a, self.b)

        def attribute(image: int, label: int) -> Attribution:
            rows = slice(image, image + 1)
            own = ObjectCells(*(values[rows] for values in read))
            return self._attribution(maps[-1][rows], own, label, float(scores[image, label]))

        return Explained(HeadOutput(scores), attribute)

    def _evidence(self, image: Tensor, read: ObjectCells, parts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """In a batch of one, some components' matches (n,), whether each is found (n,), and its heat (P, n)."""
        directions, softness = F.normalize(self.components[parts].flatten(1), dim=-1), self.settings["softness"]
        if not self.is_plain:
            matches, shares = pooled_cosines(*read, directions, softness)
            return matches[0], self.object_model.found(image)[0, parts], shares[0]
        cosines = read.cells @ directions.T
        shares = heat(cosines, softness)[0]
        matches = (shares * cosines[0]).sum(0)
        return matches, matches >= self.thresholds[parts], shares

    def _attribution(self, image: Tensor, read: ObjectCells, label: int, score: float) -> Attribution:
        """Agreement d r+ + (1 - d) r- speaks for the class, and disagreement (1 - d) r+ + d r- against it."""
        foreground, regions = self.foreground if self.is_plain else self.object_model.foreground, None
        if foreground and foreground.has_background:
            regions = np.where(foreground(image)[0].cpu() > 0, Region.OBJECT, Region.BACKGROUND)
        positive, negative, _ = reasoning(self.a[label], self.b[label])
        used = (positive + negative).nonzero()[:, 0]
        if len(used) == 0:
            return Attribution(0.0, regions=regions)
        match, found, shares = (tensor.cpu() for tensor in self._evidence(image, read, used))
        heat_maps = spread_over_cells(shares.T, image.shape[1], image.shape[2], self.components.shape[1])
        positive, negative = positive[used].cpu(), negative[used].cpu()
        detection, total = match.clamp(0, 1), (positive + negative).sum().clamp_min(1e-6)
        agreement = (detection * positive + (1 - detection) * negative) / total
        disagreement = (positive + negative) / total - agreement
        boxes = heat_boxes(heat_maps, self.reach)
        parts = [
            Part(
                number,
                contribution=float(agreement[i]),
                box=as_box(boxes[i]) if found[i] else None,
                match=float(detection[i]),
                against=float(disagreement[i]),
                negative=bool(negative[i] > positive[i]),
                heat=heat_maps[i].numpy().copy() if found[i] else None,
            )
            for i, number in enumerate(used.tolist())
        ]
        return Attribution(score, parts=parts, regions=regions)
