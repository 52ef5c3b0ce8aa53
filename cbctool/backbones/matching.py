"""Whether options, stored features and models agree on a feature space."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cbctool.backbones.loading import trunk
from cbctool.backbones.presets import FOLDER, find_preset, layer_names
from cbctool.backbones.sources import find_source
from cbctool.backbones.weights import digest_weights, read_state
from cbctool.data.images import Stored
from cbctool.errors import InputError
from cbctool.option_groups.common import Extraction
from cbctool.store.spec import FeatureSpec


def _is_backbone_of(spec: FeatureSpec, backbone: str) -> bool:
    """A name that picks a revision or a folder must pick the same weights."""
    if find_preset(backbone).model != spec.backbone:
        return False
    is_specific = "@" in backbone or spec.backbone.startswith(FOLDER)
    return not is_specific or _are_weights_of(spec, find_source(backbone).weights()[0])


def _are_weights_of(spec: FeatureSpec, path: Path) -> bool:
    return digest_weights(trunk(read_state(path))) == spec.weights_digest


def check_options(spec: FeatureSpec, options: Extraction, source: str) -> None:
    """Refuse extraction options that contradict what an artifact records, rather than ignore them."""
    wrong = None
    if options.backbone and not _is_backbone_of(spec, options.backbone):
        wrong = f"--backbone {options.backbone}"
    elif options.size and options.size != spec.size:
        wrong = f"--size {options.size}"
    elif options.weights and not _are_weights_of(spec, options.weights):
        wrong = f"--weights {options.weights}"
    if wrong:
        raise InputError(f"{source} has features of {spec}, which {wrong} contradicts; leave that option out")


def pick_layers(spec: FeatureSpec, options: Extraction, source: str) -> FeatureSpec:
    """The layers of a recorded space that the options pick."""
    check_options(spec, options, source)
    return spec.pick(layer_names(spec.backbone, options.layer))


def require_whole(spec: FeatureSpec, options: Extraction) -> FeatureSpec:
    """A model's space, of which the options cannot pick a part."""
    check_options(spec, options, "the model")
    if options.layer and not {*spec.layers} <= {*layer_names(spec.backbone, options.layer)}:
        raise InputError(f"the model needs features of {spec}, which --layer contradicts; leave that option out")
    return spec


def require_stored(data: Stored, needed: FeatureSpec) -> None:
    """Refuse an artifact that does not hold these features."""
    held = data.collection.spec
    if held and not held.holds(needed) and held.holds(replace(needed, class_token=False)):
        raise InputError(f"{data.label} lacks the class token; give images, or extract with `--like MODEL`")
    if not held or not held.holds(needed):
        raise InputError(
            f"{data.label} has features of {held}, but the model or concepts need {needed}; "
            "give images, or extract with `extract-features --like MODEL`"
        )


def merge_specs(specs: Iterable[FeatureSpec]) -> list[FeatureSpec]:
    """One space for each distinct network, with all the layers that are needed of it."""
    merged: dict[str, FeatureSpec] = {}
    for spec in specs:
        other = merged.setdefault(spec.network, spec)
        merged[spec.network] = replace(
            other, shapes=other.shapes | spec.shapes, class_token=other.class_token or spec.class_token
        )
    return list(merged.values())
