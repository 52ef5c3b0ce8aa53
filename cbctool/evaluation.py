"""Models' results over labelled data."""

from collections.abc import Sequence

import numpy as np
import torch

from cbctool.data.images import Images, Selection, require_images
from cbctool.data.photo import warp
from cbctool.explain.attributions import shown_parts
from cbctool.explain.faithfulness import cells_under, hidden, moved_at_random
from cbctool.heads.lattice import finest
from cbctool.metrics.parts import PartScores
from cbctool.metrics.tally import Tally
from cbctool.model import Model
from cbctool.runtime.progress import log
from cbctool.store.collection import MASKS, Batch
from cbctool.store.index import find_classes
from cbctool.text import distinct_names


def _score_parts(
    model: Model,
    images: Images,
    batch: Batch,
    truth: np.ndarray,
    probabilities: np.ndarray,
    scores: PartScores,
    seed: int,
) -> None:
    """Measure the parts that `explain` shows for the class, in a batch's images that are classified rightly."""
    member = model.classifier.members[-1]
    maps, own_labels = member.maps(batch.arrays), find_classes(model.classes, member.record.classes)
    height, width = finest(one.shape[1:3] for one in maps)
    tested, versions = [], []
    for i in np.flatnonzero(probabilities.argmax(1) == truth).tolist():
        attribution = member.head.attribute([one[i : i + 1] for one in maps], int(own_labels[truth[i]]))
        shown, picture = shown_parts(attribution.parts)["for"], images.picture(batch.positions[i], silhouette=True)
        boxes = [part.box for part in shown if part.box]
        centres = np.reshape(boxes, (-1, 2, 2)).mean(1)
        scores.add_places([(truth[i], part.number) for part in shown], centres, picture)
        if attribution.parts and (total := attribution.score - attribution.baseline) > 0:
            scores.add("coverage", [sum(part.contribution for part in shown) / total])
        if boxes:
            pixels, cells = warp(picture.rgb, model.size), cells_under(boxes, height, width)
            random = np.random.default_rng([seed, batch.positions[i]])
            versions += [
                hidden(pixels, cells),
                hidden(pixels, moved_at_random(boxes, cells.sum(), height, width, random)),
            ]
            tested.append(i)
    if tested:
        after = model.predict(versions).reshape(len(tested), 2, -1)[np.arange(len(tested)), :, truth[tested]]
        drop, random_drop = (probabilities[tested, truth[tested], None] - after).T
        scores.add("drop", drop)
        scores.add("random_drop", random_drop)


@torch.no_grad()
def tally_models(models: Sequence[Model], sets: Sequence[Selection], parts: bool = False, seed: int = 0) -> list[Tally]:
    """Each model's results over all sets, from one pass through each. The models share their backbone.

    With `parts`, their explanations are measured too, which needs images.
    """
    backbone = models[0].backbone
    for data in sets:
        data.index.require_labels(data.label)
        backbone.check(require_images(data, "--parts") if parts else data)
    labels = [[data.index.relabelled(m.classes, f"the model {m.name}").labels for m in models] for data in sets]
    tallies = [Tally(model.classes) for model in models]
    set_names = distinct_names([data.name for data in sets], [data.label for data in sets])
    for number, data in enumerate(sets):
        for batch in backbone.batches(data):
            conditions = np.where(batch.index.conditions == "", set_names[number], batch.index.conditions)
            where = np.column_stack([np.full(len(conditions), number), batch.positions])
            for model, tally, truth in zip(models, tallies, labels[number]):
                prediction = model.classifier(batch.arrays)
                probabilities = prediction.probabilities.cpu().numpy()
                tally.add(conditions, truth[batch.positions], probabilities, where)
                tally.seen += int(model.record.made_from(batch.index.digests).sum())
                if MASKS in batch.arrays and prediction.occlusion is not None:
                    tally.add_maps(conditions, prediction.occlusion.cpu().numpy(), batch.arrays[MASKS])
                if parts and isinstance(data, Images):
                    _score_parts(model, data, batch, truth[batch.positions], probabilities, tally.parts, seed)
    for model, tally in zip(models, tallies):
        if tally.seen:
            seen = f"{tally.seen} of {tally.confusion.sum()} test images"
            log.warning(f"{seen} were in {model.name}'s training data, so its figures flatter it")
    return tallies
