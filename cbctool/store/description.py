"""What `info` and reports say of a model."""

from typing import Any

from cbctool.store.model import CONCEPTS, GATE, IMPORTED, ModelRecord
from cbctool.store.recipe import photos_digest


def describe_model(model: ModelRecord) -> dict[str, Any]:
    """What `info` says of a model or of concepts."""
    layers = dict(zip(model.spec.layers, model.settings.get("layers", []))) if model.spec else {}
    concepts = {name.removeprefix("mu/"): len(mu) for name, mu in model.parameters.items() if model.head == CONCEPTS}
    return {
        "classes": model.classes,
        "n": model.images,
        "photos_digest": photos_digest(model.digests) if len(model.digests) else None,
        "head": model.head,
        "parts": model.reliance.shape[1] or sum(concepts.values()),
        "part_names": {str(number): name for number, name in model.catalogue.names.items()},
        "removed_parts": model.catalogue.removed,
        "mixtures": {layer: dict(zip(model.classes, own["mixtures"])) for layer, own in layers.items()} or None,
        "space": model.spec.describe() if model.spec else None,
        "settings": model.settings,
        "temperature": None if model.head in (CONCEPTS, GATE, IMPORTED) else model.temperature,
        "history": model.history,
        "made_by": model.made_by,
        "members": [describe_model(member) for member in model.members],
    }
