"""evaluate and predict."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cbctool.api.common import check_plot, distinct_names, named_models
from cbctool.data.images import Selection
from cbctool.data.inputs import TESTING, Paths, as_list, open_each
from cbctool.data.matrix import read_confusion
from cbctool.errors import UsageError
from cbctool.features.extract import FeatureStream
from cbctool.graph.names import class_wnids, readable
from cbctool.metrics.accuracy import confusion_correlation
from cbctool.metrics.tally import Tally
from cbctool.models.classifier import Classifier, Gate, load_classifier
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.device import choose_device
from cbctool.runtime.files import StrPath
from cbctool.runtime.progress import log
from cbctool.store.collection import MASKS, unpack_masks
from cbctool.store.model import Model

Classifiers = Mapping[str, Classifier | Gate]


def ready(models: Mapping[str, Model], extraction: Extraction, compute: Compute) -> tuple[Classifiers, FeatureStream]:
    """Models on the device, and the source of the features that they need."""
    device = choose_device(compute.device)
    spaces = [space for model in models.values() for space in model.spaces()]
    classifiers = {name: load_classifier(model, device) for name, model in models.items()}
    return classifiers, FeatureStream(spaces, extraction, compute, device)


def tallies_of(classifiers: Classifiers, stream: FeatureStream, sets: Sequence[Selection]) -> dict[str, Tally]:
    """Each model's results over all sets, from one pass through each."""
    for data in sets:
        data.index.require_labels(data.label)
        stream.check(data)
    labels = {
        name: [data.index.relabelled(classifier.model.classes, f"the model {name}").labels for data in sets]
        for name, classifier in classifiers.items()
    }
    tallies = {name: Tally(classifier.model.classes) for name, classifier in classifiers.items()}
    own_names = distinct_names([data.name for data in sets], [data.label for data in sets])
    for number, data in enumerate(sets):
        for batch in stream(data):
            conditions = np.where(batch.index.conditions == "", own_names[number], batch.index.conditions)
            where = np.column_stack([np.full(len(conditions), number), batch.positions])
            masks = unpack_masks(batch.arrays[MASKS]) if MASKS in batch.arrays else None
            for name, classifier in classifiers.items():
                tally, (probabilities, occlusion) = tallies[name], classifier(batch.arrays)
                tally.add(conditions, labels[name][number][batch.positions], probabilities.cpu().numpy(), where)
                tally.seen += int(classifier.model.made_from(batch.index.digests).sum())
                if masks is not None and occlusion is not None:
                    tally.add_maps(conditions, occlusion.cpu().numpy(), masks)
    for name, tally in tallies.items():
        if tally.seen:
            total = tally.confusion.sum()
            log.warning(
                f"{tally.seen} of {total} test images were in {name}'s training data, so its figures flatter it"
            )
    return tallies


def evaluate(
    data: Paths,
    models: Paths,
    *,
    compare: StrPath | None = None,
    plot: StrPath | None = None,
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> dict[str, Any]:
    """Accuracy and occluder localisation by condition, as `evaluate --json` gives them; for several, {"models": [...]}.

    `compare` is a confusion matrix to correlate each model's with. `plot` gets accuracy, ROC curves and confusion.
    """
    check_plot(plot, [*as_list(data), *as_list(models), compare])
    loaded, sets = named_models(models), open_each(data, reading, TESTING)
    check_plot(plot, (file for one in sets for file in one.files()))
    others = {name: read_confusion(compare, model.classes) for name, model in loaded.items()} if compare else {}
    tallies = tallies_of(*ready(loaded, extraction, compute), sets)
    results = [
        {"model": name}
        | tally.summary()
        | {"confusion_correlation": confusion_correlation(tally.confusion, others[name]) if others else None}
        for name, tally in tallies.items()
    ]
    if plot:
        from cbctool.views import plots, style

        style.save(plots.evaluation(results), plot)
    return results[0] if len(results) == 1 else {"models": results}


def predict(
    data: Paths,
    model: StrPath,
    *,
    top: int = 1,
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> Iterator[dict[str, Any]]:
    """Yield `image`, `label` and `probability` for the `top` classes of each image.

    Where classes are wnids, `name` is the readable one.
    """
    if top < 1:
        raise UsageError(f"--top must be at least 1, not {top}")
    loaded, sets = named_models(model), open_each(data, reading)
    classifiers, stream = ready(loaded, extraction, compute)
    (classifier,) = classifiers.values()
    classes = classifier.model.classes
    names, by_wnid = readable(classes), any(class_wnids(classes))
    for one in sets:
        stream.check(one)
    for one in sets:
        for batch in stream(one):
            probabilities = classifier(batch.arrays).probabilities.cpu().numpy()
            for image, row in zip(batch.index.names, probabilities):
                for label in np.argsort(-row, kind="stable")[:top]:
                    answer = {"image": one.path(image), "label": classes[label], "probability": float(row[label])}
                    yield answer | ({"name": names[label]} if by_wnid else {})
