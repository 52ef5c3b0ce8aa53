"""Models' results over labelled data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from cbctool.data.images import Images, PhotoSet, Selection, require_images
from cbctool.data.photo import warp
from cbctool.data.scenes import boxed_scenes
from cbctool.errors import listing
from cbctool.explain.attributions import shown_parts
from cbctool.explain.faithfulness import hidden, moved_at_random
from cbctool.locating.framing import View, view_of
from cbctool.metrics.detection import Detections
from cbctool.metrics.paired import Answers
from cbctool.metrics.parts import PartScores
from cbctool.metrics.tally import Tally
from cbctool.model import Model
from cbctool.parts.lattice import cells_under, finest, within
from cbctool.runtime.progress import log
from cbctool.store.collection import Batch
from cbctool.store.groups import Traces, grouping, keys_of, names_across_conditions
from cbctool.store.index import Index, find_classes
from cbctool.text import distinct_names


def _score_parts(
    model: Model,
    images: Images,
    batch: Batch,
    view: View,
    truth: np.ndarray,
    probabilities: np.ndarray,
    scores: PartScores,
    seed: int,
) -> None:
    """Measure the parts that `explain` shows for the class, in a batch's images that are classified rightly."""
    member = model.classifier.members[-1]
    maps, own_labels = member.maps(view.features), find_classes(model.classes, member.record.classes)
    height, width = finest(one.shape[1:3] for one in maps)
    attribute, tested, versions = member.head.explain(maps).attribute, [], []
    for i in np.flatnonzero(probabilities.argmax(1) == truth).tolist():
        attribution = attribute(i, int(own_labels[truth[i]]))
        shown, picture = shown_parts(attribution.parts)["for"], images.picture(batch.positions[i], silhouette=True)
        boxes = [part.box for part in shown if part.box]
        centres = np.reshape([within(box, view.frames[i]) for box in boxes], (-1, 2, 2)).mean(1)
        scores.add_places([(truth[i], part.number) for part in shown], centres, picture)
        if attribution.parts and (total := attribution.score - attribution.baseline) > 0:
            scores.add("coverage", [sum(part.contribution for part in shown) / total])
        if boxes:
            pixels, cells = warp(picture.cropped(view.frames[i]).rgb, model.size), cells_under(boxes, height, width)
            random = np.random.default_rng([seed, batch.positions[i]])
            versions += [
                hidden(pixels, cells),
                hidden(pixels, moved_at_random(boxes, cells.sum(), height, width, random)),
            ]
            tested.append(i)
    if tested:
        after = model.probabilities(model.backbone.of_images([Image.fromarray(version) for version in versions]))
        after = after.reshape(len(tested), 2, -1)[np.arange(len(tested)), :, truth[tested]]
        drop, random_drop = (probabilities[tested, truth[tested], None] - after).T
        scores.add("drop", drop)
        scores.add("random_drop", random_drop)


def _model_labels(model: Model, data: Selection) -> np.ndarray:
    """Each image's classes (N, most) as the model numbers them, or -1 for a class that it lacks."""
    present = data.index.present()
    if lacking := [name for name, number in zip(present, find_classes(present, model.classes)) if number < 0]:
        model.require_finder(f"tell its classes from {listing(lacking)}, which it lacks")
        log.warning(f"{model.name} lacks the class {listing(lacking)} of {data.label}; those images count as unknown")
    given = data.index.labels[:, None] if data.all_labels is None else data.all_labels
    labels: np.ndarray = find_classes(data.index.classes, model.classes)[given]
    return labels


def _likeliest(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Of each image's classes (B, most), the one that the model comes nearest to. So any of them is a right answer."""
    chances = np.where(labels < 0, -1, np.take_along_axis(probabilities, labels, 1))
    likeliest: np.ndarray = labels[np.arange(len(labels)), chances.argmax(1)]
    return likeliest


def _add_batch(
    tally: Tally,
    model: Model,
    batch: Batch,
    view: View,
    labels: np.ndarray,
    conditions: np.ndarray,
    number: int,
    start: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Count a batch of the set with this number, which follows `start` images. Gives its classes and probabilities."""
    member, prediction = model.classifier.members[-1], model.classifier(view.features)
    probabilities = prediction.probabilities.cpu().numpy()
    truth = _likeliest(labels, probabilities)
    own = truth >= 0
    where = np.column_stack([np.full(len(truth), number), batch.positions])
    tally.add(conditions[own], truth[own], probabilities[own], where[own], start + np.flatnonzero(own))
    if view.masks is not None and prediction.occlusion is not None:
        tally.add_maps(conditions[own], prediction.occlusion.cpu().numpy()[own], view.masks[own])
    if member.finder and tally.unknowns:
        lacking = [None if has else batch.index.classes[label] for label, has in zip(batch.index.labels, own)]
        familiarity = member.finder.familiarity(member.maps(view.features)[-1]).amax(1)
        tally.unknowns.add(lacking, familiarity.cpu().numpy(), member.finder.is_known(familiarity))
    return truth, probabilities


def _seen_in_training(model: Model, indexes: Sequence[Index]) -> int:
    """How many test images of its own classes are in a group with a photo that a model was made from."""
    own = [index[find_classes(index.classes, model.classes)[index.labels] >= 0] for index in indexes]
    return int(model.record.made_from(*own).sum())


def _warn_of_met_occluders(model: Model, data: Selection) -> None:
    def occluders(made_by: list[dict[str, Any]]) -> set[str]:
        return {one for entry in made_by for one in entry.get("occluded_by", ())}

    if any(occluders(member.record.made_by) & occluders(data.made_by) for member in model.classifier.members):
        log.warning(
            f"{model.name} was trained behind the occluders of {data.label}, so its figures flatter it; train behind "
            "other photos"
        )


def _groups(indexes: Sequence[Index], conditions: Sequence[np.ndarray]) -> np.ndarray:
    """Over all sets, each of which is a condition unless it has its own."""
    names, classes = (np.concatenate(column) for column in zip(*((one.names, one.class_keys()) for one in indexes)))
    shared = names_across_conditions(names, classes, np.concatenate(conditions))
    return grouping(Traces.join([index.traces() for index in indexes]), keys_of(shared)).numbers


@torch.no_grad()
def tally_models(
    models: Sequence[Model],
    sets: Sequence[Selection],
    parts: bool = False,
    seed: int = 0,
    answers: Answers | None = None,
) -> list[Tally]:
    """Each model's results over all sets, from one pass through each. The models share their backbone.

    With `parts`, their explanations are measured too, which needs images. `answers` gets each image's outcome.
    """
    backbone = models[0].backbone
    for data in sets:
        data.index.require_labels(data.label)
        backbone.check(require_images(data, "--parts") if parts else data)
        for model in models:
            _warn_of_met_occluders(model, data)
    labels = [[_model_labels(model, data) for data in sets] for model in models]
    tallies = [Tally(model.classes, any((one.max(1) < 0).any() for one in own)) for model, own in zip(models, labels)]
    set_names = distinct_names([data.name for data in sets], [data.label for data in sets])
    indexes, all_conditions, start = [], [], 0
    for number, data in enumerate(sets):
        for batch in backbone.batches(data):
            conditions = np.where(batch.index.conditions == "", set_names[number], batch.index.conditions)
            truths, predicted = [], []
            for model, tally, own in zip(models, tallies, labels):
                view, given = view_of(model.classifier, backbone, data, batch), own[number][batch.positions]
                truth, probabilities = _add_batch(tally, model, batch, view, given, conditions, number, start)
                truths.append(truth)
                predicted.append(probabilities.argmax(1))
                if parts and isinstance(data, Images):
                    _score_parts(model, data, batch, view, truth, probabilities, tally.parts, seed)
            if answers:
                answers.add(conditions, np.column_stack(truths), np.column_stack(predicted))
            indexes.append(batch.index)
            all_conditions.append(conditions)
            start += len(batch.index)
    groups = _groups(indexes, all_conditions)
    shown = len({*zip(groups.tolist(), np.concatenate(all_conditions))})
    if shown < start:
        log.info(f"{start - shown} images are in a group with another, and a group counts once in an interval")
    if answers:
        answers.photos = groups
    for model, tally in zip(models, tallies):
        tally.groups, tally.seen = groups, _seen_in_training(model, indexes)
        if tally.seen:
            log.warning(
                f"{tally.seen} of {tally.confusion.sum()} test images were in {model.name}'s training data, or are "
                "copies, near copies or group mates of such photos, so its figures flatter it; `cbctool split` keeps "
                "those on one side"
            )
    return tallies


def score_locating(model: Model, data: PhotoSet) -> dict[str, Any]:
    """`locate` against a set's boxes. A photo is left out if it has an object of the model's classes without a box."""
    detections = Detections()
    data.scale_for(model.backbone.specs)
    for picture, objects in boxed_scenes(data, model.classes):
        found = model.objects(picture)
        detections.add(objects, [(one.label, picture.pixel_box(one.box), one.probability) for one in found])
    return {"data": data.name} | detections.summary()
