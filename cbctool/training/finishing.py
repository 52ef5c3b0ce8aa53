"""From a fitted head to the record that stores it, with its graph and its finder."""

from dataclasses import replace

import numpy as np
import torch

from cbctool.classifier import arrays_of
from cbctool.heads.base import FitContext, Head
from cbctool.locating.fitting import fit_finder
from cbctool.store.catalogue import Catalogue
from cbctool.store.index import Index
from cbctool.store.model import ModelRecord
from cbctool.training.fitting import Outcome


def with_outcome(record: ModelRecord, outcome: Outcome, index: Index) -> ModelRecord:
    """A record with the temperature, and with what the folds said of the images of the index."""
    record = replace(record, temperature=outcome.temperature)
    if (held_out := outcome.held_out) is None:
        return record
    rows = held_out.rows.numpy()
    folds = {"digests": index.digests[rows], "labels": index.labels[rows], "predicted": held_out.predicted.numpy()}
    return replace(record, folds=folds, importance=held_out.importance.numpy())


@torch.no_grad()
def finished(record: ModelRecord, head: Head, context: FitContext) -> ModelRecord:
    """A record that stores the head as it is now, and what it makes of the images that it was fitted to."""
    head.with_objects(head.objects or context.objects)
    reliance, images, weights = head.part_statistics(context)
    is_catalogued = len(record.catalogue.numbers) == reliance.shape[1]
    return replace(
        record,
        catalogue=record.catalogue if is_catalogued else Catalogue(),
        settings=head.settings,
        parameters=arrays_of(head),
        finder=arrays_of(fit_finder(context.data, head.object_model.foreground, context.seed)),
        reliance=np.asarray(reliance, np.float32),
        measured_on=np.asarray([] if images is None else images, np.int64),
        class_weights=np.zeros((0, 0), np.float32) if weights is None else np.asarray(weights, np.float32),
    )


def continued(record: ModelRecord, head: Head, earlier: ModelRecord) -> ModelRecord:
    """Where the images lack some of a model's classes, it keeps what can only be measured on all of them."""
    names = ("finder", "reliance", "measured_on", "class_weights", "importance", "folds", "temperature")
    kept = {name: getattr(earlier, name) for name in names}
    return replace(record, settings=head.settings, parameters=arrays_of(head), **kept)
