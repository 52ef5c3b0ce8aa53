"""info."""

from collections import Counter
from typing import Any

from cbctool.data.conditions import table_order
from cbctool.errors import InputError
from cbctool.runtime.files import StrPath, check_plot
from cbctool.store.collection import Collection
from cbctool.store.container import Artifact
from cbctool.store.description import describe_model
from cbctool.store.model import read_model


def _describe_collection(collection: Collection) -> dict[str, Any]:
    index = collection.index
    conditions = Counter(filter(None, index.conditions))
    return {
        "classes": index.present(),
        "n": len(index),
        "images_a_class": index.class_counts(),
        "splits": dict(Counter(filter(None, index.splits))),
        "conditions": {name: conditions[name] for name in sorted(conditions, key=table_order)},
        "masks": collection.masked,
        "space": collection.spec.describe() if collection.spec else None,
        "shard": collection.meta.get("shard"),
        "skipped": collection.meta["skipped"],
        "made_by": collection.made_by,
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

        if collection and not collection.spec:
            style.save(sheets.contact_sheet(StoredImages(collection)), plot)
        elif described.get("history"):
            style.save(plots.training_curves(described["history"]), plot)
        else:
            raise InputError(f"{artifact} has nothing to plot; --plot is for images, concepts and models from train")
    return {"kind": opened.kind, "format_version": opened.version} | described
