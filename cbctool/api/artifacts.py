"""info, combine, import and merge, which need neither images nor a device."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cbctool.api.common import check_plot, step
from cbctool.data.conditions import table_order
from cbctool.errors import InputError, UsageError
from cbctool.models.importing import import_weights
from cbctool.runtime.files import StrPath, check_output, replacing
from cbctool.runtime.progress import log
from cbctool.store.collection import Collection
from cbctool.store.container import Artifact
from cbctool.store.index import UNLABELLED, same_classes
from cbctool.store.model import CONCEPTS, GATE, IMPORTED, Model, read_model, write_model
from cbctool.store.shards import merge_shards


def _describe_collection(collection: Collection) -> dict[str, Any]:
    index = collection.index
    counts = np.bincount(index.labels[index.labels != UNLABELLED], minlength=len(index.classes))
    conditions = Counter(filter(None, index.conditions))
    return {
        "classes": index.present(),
        "n": len(index),
        "images_a_class": {name: int(count) for name, count in zip(index.classes, counts) if count},
        "splits": dict(Counter(filter(None, index.splits))),
        "conditions": {name: conditions[name] for name in sorted(conditions, key=table_order)},
        "masks": collection.masked,
        "space": collection.space.describe() if collection.space else None,
        "shard": collection.meta.get("shard"),
        "skipped": collection.meta["skipped"],
        "made_by": collection.made_by,
    }


def describe_model(model: Model) -> dict[str, Any]:
    """What `info` says of a model or of concepts."""
    layers = dict(zip(model.space.layers, model.settings.get("layers", []))) if model.space else {}
    concepts = {name.removeprefix("mu/"): len(mu) for name, mu in model.parameters.items() if model.head == CONCEPTS}
    return {
        "classes": model.classes,
        "n": model.images,
        "head": model.head,
        "parts": model.reliance.shape[1] or sum(concepts.values()),
        "mixtures": {layer: dict(zip(model.classes, own["mixtures"])) for layer, own in layers.items()} or None,
        "space": model.space.describe() if model.space else None,
        "settings": model.settings,
        "temperature": None if model.head in (CONCEPTS, GATE, IMPORTED) else model.temperature,
        "history": model.history,
        "made_by": model.made_by,
        "members": [describe_model(member) for member in model.members],
    }


def info(artifact: StrPath, *, plot: StrPath | None = None) -> dict[str, Any]:
    """Test every checksum of an artifact, and describe it.

    `plot` gets a contact sheet of images, or the training curves of a model or of concepts.
    """
    check_plot(plot, [artifact])
    opened = Artifact(artifact, "images", "features", "concepts", "model")
    opened.verify()
    collection = Collection(artifact) if opened.kind in ("images", "features") else None
    with opened.guard():
        described = (
            _describe_collection(collection) if collection else describe_model(read_model(artifact, opened.kind))
        )
    if plot:
        from cbctool.data.images import StoredImages
        from cbctool.views import plots, sheets, style

        if collection and not collection.space:
            style.save(sheets.contact_sheet(StoredImages(collection)), plot)
        elif described.get("history"):
            style.save(plots.training_curves(described["history"]), plot)
        else:
            raise InputError(f"{artifact} has nothing to plot; --plot is for images, concepts and models from train")
    return {"kind": opened.kind, "format_version": opened.version} | described


def combine(deep: StrPath, compnet: StrPath, output: StrPath, *, gate: float = 0.6) -> None:
    """Write a model that gives `deep`'s answer unless its confidence is below `gate`, and then `compnet`'s."""
    if not 0 <= gate <= 1:
        raise UsageError(f"--gate must be between 0 and 1, not {gate}")
    check_output(output, [deep, compnet])
    first, second = read_model(deep), read_model(compnet)
    if first.space is None or second.head != "compnet":
        raise InputError(
            f"cannot combine a {first.head} model with a {second.head} one; "
            "name a model from train first, and a CompNet second"
        )
    order = same_classes(first.classes, second.classes)
    model = Model(
        GATE,
        first.classes,
        images=first.images,
        settings={"gate": gate},
        reliance=second.reliance[order],
        class_weights=second.class_weights[order],
        made_by=[step("combine", gate=gate)],
        digests=np.union1d(first.digests, second.digests),
        members=[first, second],
    )
    with replacing(output) as path:
        write_model(path, model)


def import_model(source: StrPath, output: StrPath, *, classes: StrPath | None = None) -> None:
    """Write a model for graphs from another tool's checkpoint, or from the head of a timm model of that name.

    `classes` is a file with a class name a line, or "imagenet".
    """
    check_output(output, [source, classes])
    model = import_weights(source, classes)
    log.info(f"{model.settings['tool']}: {len(model.classes)} classes, {model.reliance.shape[1]} parts")
    with replacing(output) as path:
        write_model(path, replace(model, made_by=[step("import")]))


def merge(shards: Sequence[StrPath], output: StrPath) -> None:
    """Write the features of a complete set of shards, named in any order, as one artifact."""
    check_output(output, shards)
    with replacing(output) as path:
        merge_shards(shards, path)
