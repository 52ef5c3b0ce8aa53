"""Models' results over labelled data."""

from collections.abc import Sequence

import numpy as np
import torch

from cbctool.data.images import Selection
from cbctool.metrics.tally import Tally
from cbctool.model import Model
from cbctool.runtime.progress import log
from cbctool.store.collection import MASKS
from cbctool.text import distinct_names


@torch.no_grad()
def tally_models(models: Sequence[Model], sets: Sequence[Selection]) -> list[Tally]:
    """Each model's results over all sets, from one pass through each. The models share their backbone."""
    backbone = models[0].backbone
    for data in sets:
        data.index.require_labels(data.label)
        backbone.check(data)
    labels = [[data.index.relabelled(m.classes, f"the model {m.name}").labels for m in models] for data in sets]
    tallies = [Tally(model.classes) for model in models]
    set_names = distinct_names([data.name for data in sets], [data.label for data in sets])
    for number, data in enumerate(sets):
        for batch in backbone.batches(data):
            conditions = np.where(batch.index.conditions == "", set_names[number], batch.index.conditions)
            where = np.column_stack([np.full(len(conditions), number), batch.positions])
            for model, tally, truth in zip(models, tallies, labels[number]):
                prediction = model.classifier(batch.arrays)
                tally.add(conditions, truth[batch.positions], prediction.probabilities.cpu().numpy(), where)
                tally.seen += int(model.record.made_from(batch.index.digests).sum())
                if MASKS in batch.arrays and prediction.occlusion is not None:
                    tally.add_maps(conditions, prediction.occlusion.cpu().numpy(), batch.arrays[MASKS])
    for model, tally in zip(models, tallies):
        if tally.seen:
            seen = f"{tally.seen} of {tally.confusion.sum()} test images"
            log.warning(f"{seen} were in {model.name}'s training data, so its figures flatter it")
    return tallies
