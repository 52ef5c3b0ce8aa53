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
from cbctool.store.recipe import photos_digest
from cbctool.views.configuration import configuration


def _describe_collection(collection: Collection) -> dict[str, Any]:
    index = collection.index
    conditions = Counter(filter(None, index.conditions))
    splits = Counter(filter(None, index.splits))
    return {
        "classes": index.present(),
        "n": len(index),
        "groups": len(set(index.grouping.numbers.tolist())),
        "images_a_class": index.class_counts(),
        "photos_digest": photos_digest(index.digests),
        "splits": dict(splits),
        "split_digests": {name: photos_digest(index.digests[index.splits == name]) for name in splits},
        "conditions": {name: conditions[name] for name in sorted(conditions, key=table_order)},
        "masks": collection.masked,
        "space": collection.spec.describe() if collection.spec else None,
        "shard": collection.meta.get("shard"),
        "skipped": collection.meta["skipped"],
        "made_by": collection.made_by,
    }


def info(artifact: StrPath, *, plot: StrPath | None = None, config: bool = False) -> dict[str, Any]:
    """Test every checksum of an artifact, and describe it.

    `plot` gets a contact sheet of images, or the training curves of a model or of concepts. With `config`, the key
    of that name holds the YAML that rebuilds a model or concepts.
    """
    check_plot(plot, [artifact])
    opened = Artifact(artifact, "images", "features", "concepts", "model")
    opened.verify()
    collection = Collection(artifact) if opened.kind in ("images", "features") else None
    if collection and config:
        raise InputError(f"{artifact} holds {opened.kind}; --config writes the configuration of a model or of concepts")
    with opened.guard():
        if collection:
            described = _describe_collection(collection)
        else:
            model = read_model(artifact, opened.kind)
            described = describe_model(model) | ({"config": configuration(model, str(artifact))} if config else {})
    if plot:
        from cbctool.data.images import StoredImages
        from cbctool.views import plots, sheets, style

        if collection and not collection.spec:
            style.save(sheets.contact_sheet(StoredImages(collection)), plot)
        elif plots.curve_names(described.get("history", [])):
            style.save(plots.training_curves(described["history"]), plot)
        elif described.get("history"):
            raise InputError(f"{artifact} was fitted so briefly that each curve is a single point; leave out --plot")
        else:
            raise InputError(f"{artifact} has nothing to plot; --plot is for images, concepts and models from train")
    return {"kind": opened.kind, "format_version": opened.version} | described
