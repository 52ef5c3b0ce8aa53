"""A CompNet's score for one image, divided among parts."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.heads.base import Part
from cbctool.heads.compnet.layer import LayerOutput, concept_cosines
from cbctool.heads.compnet.scoring import position_terms
from cbctool.heads.compnet.segmenter import Segmentation, Segmenter
from cbctool.parts.dataset import Maps
from cbctool.parts.lattice import as_box, heat_boxes, resampled
from cbctool.parts.linalg import nearest
from cbctool.parts.objects import ObjectModel


def enlarged(maps: Tensor, shape: list[int]) -> Tensor:
    """Maps (n, H, W) on a finer lattice, each with the sum that it had."""
    new = resampled(maps, shape, "nearest")
    return new * (maps.sum((1, 2), keepdim=True) / new.sum((1, 2), keepdim=True)).nan_to_num(0)


def _described(
    numbers: Tensor, terms: Tensor, heat: Tensor, matches: Tensor, found: Tensor, reach: float
) -> list[Part]:
    """Parts from each cell's term and heat for each (n, H, W). Only those that are found get a box."""
    heats = F.normalize(heat.flatten(1), p=1, eps=1e-30).view_as(heat).cpu()
    columns = (one.tolist() for one in (numbers, terms.sum((1, 2)), matches, found))
    return [
        Part(number, gain, as_box(box), match, heat=heat.numpy().copy()) if shows else Part(number, gain, None, match)
        for number, gain, match, shows, heat, box in zip(*columns, heats, heat_boxes(heats, reach))
    ]


def object_parts(objects: ObjectModel, image: Tensor, label: int, of_mixtures: Tensor, of_parts: Tensor) -> list[Part]:
    """A class's parts in a batch of one. Each has its terms (n, H, W), and the mixtures' (H, W) where it is nearest."""
    numbers = (objects.owners == label).nonzero()[:, 0]
    cosines = (objects.plain_cells(image)[0] @ objects.detectors[numbers].T).T.unflatten(1, image.shape[1:3])
    cosines = resampled(cosines, of_mixtures.shape, "nearest")
    terms = of_parts + of_mixtures * nearest(cosines[None])[0]
    at_peak = cosines == cosines.amax((1, 2), keepdim=True)  # for a part that adds nothing
    heat = terms.abs() * (cosines != 0) + 1e-12 * at_peak
    return _described(
        numbers, terms, heat, cosines.amax((1, 2)), objects.found(image)[0, numbers], objects.reading.reach
    )


def concept_parts(
    output: LayerOutput, image: Tensor, labels: Tensor, gains: Tensor, first: int, reach: float
) -> list[Part]:
    """One layer's concepts with their shares of the positions' terms (P,). One that shows nowhere gets no box.

    These are the parts of a model from before format version 3.
    """
    model = output.model
    start = model.background if model.background < model.shared + model.own else 0
    numbers = model.concepts_of(labels)[0, start:]
    cosines = concept_cosines(image, F.normalize(model.mu[numbers], dim=-1))[:, 0]
    explained = model.explained(output.code, output.best(labels))[:, 0, start:]
    concept = torch.where(explained.amax(1) > 0, explained.argmax(1), cosines.argmax(1))
    visible = (gains > 0) & (output.terms(labels).object_share[:, 0] >= 0.5)
    used = concept[gains != 0].unique()
    own = concept == used[:, None]  # (n, P)
    terms = gains * own
    matches = cosines.T[used].gather(1, terms.abs().argmax(1, keepdim=True))[:, 0]
    terms = terms.unflatten(1, image.shape[1:3])
    return _described(first + numbers[used], terms, terms.abs(), matches, (own & visible).any(1), reach)


def mixture_terms(
    layers: list[LayerOutput], maps: Maps, labels: Tensor, shape: list[int], reach: float | None
) -> tuple[Tensor, Tensor, list[Part]]:
    """In a batch of one: each cell's term of the mixtures' score (H, W), and how far it is object (H, W).

    Given a `reach`, the `concept_parts` of all layers come too.
    """
    cells, shares, parts, first = maps[0].new_zeros(shape), [], [], 0
    for output, one in zip(layers, maps):
        terms = output.terms(labels)
        share, counted = terms.object_share[:, 0], output.model.counted(terms.object_share[:, 0])
        gains = position_terms(output.log_ratio(terms)[:, 0], output.weights[:, 0, 0] * counted)
        gains = gains - gains * (1 - share / counted).nan_to_num(0)
        parts += [] if reach is None else concept_parts(output, one, labels, gains, first, reach)
        cells += enlarged(output.lattice(gains[:, None]), shape)[0]
        shares.append(resampled(output.lattice(terms.object_share), shape)[0])
        first += len(output.model.mu)
    return cells, torch.stack(shares).mean(0), parts


def segmenter_terms(
    segmenter: Segmenter, segmentation: Segmentation, label: int, height: int, shape: list[int]
) -> tuple[Tensor, Tensor]:
    """The same for the segmenter's score, whose own lattice has this height."""
    terms = segmenter.terms(segmentation)[..., label].unflatten(1, (height, -1))
    object_share = torch.sigmoid(segmentation.classes.logsumexp(-1) - segmentation.background).view_as(terms)
    return enlarged(terms, shape)[0], resampled(object_share, shape)[0]
