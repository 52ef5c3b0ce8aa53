"""The backbone that options describe, or that an artifact records."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from cbctool.backbones.backbone import Backbone, Pixels
from cbctool.backbones.presets import PIXELS_BACKBONE, find_preset, layer_names
from cbctool.backbones.weights import digest_weights, hub_file, pretrained_config, read_state
from cbctool.errors import InputError, UsageError, cause, listing
from cbctool.option_groups.common import DEFAULT_BACKBONE, DEFAULT_SIZE, Extraction
from cbctool.store.spec import FeatureSpec

CLASSIFIER_PREFIXES = ("head.", "head_dist.", "fc.", "classifier.", "pre_logits.")
RESIZABLE = ("vision_transformer", "deit", "eva")
"""timm's families that fit their position embeddings to an input of any shape, if asked to."""


def trunk(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Weights without those of the classifier."""
    return {name: tensor for name, tensor in state.items() if not name.startswith(CLASSIFIER_PREFIXES)}


def _create(name: str, size: int, state: dict[str, Tensor] | None = None) -> nn.Module:
    """A timm model without its classifier. timm converts a `state` saved by other code, or for another size."""
    import timm

    fixed: dict[str, Any] = {"img_size": size} if pretrained_config(name).fixed_input_size else {}
    if timm.models.is_model_in_modules(name, RESIZABLE):
        fixed["dynamic_img_size"] = True
    overlay = {"state_dict": dict(state), "custom_load": False} if state else None
    model = timm.create_model(name, bool(state), pretrained_cfg_overlay=overlay, num_classes=0, **fixed)
    for head in CLASSIFIER_PREFIXES:
        if hasattr(model, head[:-1]):
            setattr(model, head[:-1], nn.Identity())
    return model


def _loaded(name: str, size: int, state: dict[str, Tensor]) -> nn.Module:
    """timm leaves what a state lacks as it was initialised, and may rename the rest. What differs twice is random."""
    network = _create(name, size, state)
    if (own := network.state_dict()).keys() - state.keys():
        again = _create(name, size, state).state_dict()
        if random := [key for key in own if not torch.equal(own[key], again[key])]:
            raise ValueError(f"they lack {listing(random, 2)}")
    return network


def new_backbone(options: Extraction) -> Backbone:
    """The backbone that extraction options describe."""
    preset, size = find_preset(options.backbone or DEFAULT_BACKBONE), options.size or DEFAULT_SIZE
    name, layers = preset.model, layer_names(preset.model, options.layer or [preset.last])
    if name == PIXELS_BACKBONE:
        if options.weights:
            raise UsageError("--backbone pixels has no weights; leave out --weights")
        return Backbone(Pixels(), FeatureSpec(name, name, size, [0.5] * 3, [0.5] * 3, {}), layers)
    config = pretrained_config(name)
    state = read_state(options.weights or hub_file(name))
    spec = FeatureSpec(name, digest_weights(trunk(state)), size, list(config.mean), list(config.std), {})
    try:
        network = _loaded(name, size, state)
    except (RuntimeError, KeyError, AssertionError, ValueError) as error:
        raise InputError(
            f"the weights in {options.weights or 'the hub'} do not fit {name} at {size} px ({cause(error)[:100]}); "
            "name their architecture with --backbone, or try another --size"
        ) from error
    backbone = Backbone(network, spec, layers)
    if options.weights:
        backbone.spec = replace(backbone.trained_spec(), weights_digest=spec.weights_digest)
    return backbone


def recorded_backbone(spec: FeatureSpec, options: Extraction) -> Backbone:
    """The backbone that an artifact records. `options` can only say where its weights are."""
    if spec.weights:
        network = _create(spec.backbone, spec.size)
        network.load_state_dict({name: torch.from_numpy(array) for name, array in spec.weights.items()}, strict=True)
        return Backbone(network, spec, spec.layers)
    backbone = new_backbone(Extraction(spec.backbone, spec.layers, spec.size, options.weights))
    if backbone.spec != spec:
        raise InputError(f"the weights at hand give {backbone.spec}, not {spec}; pass the right ones with --weights")
    return backbone
