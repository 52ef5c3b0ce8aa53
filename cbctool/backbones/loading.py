"""The backbone that options describe, or that an artifact records."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn

from cbctool.backbones.backbone import Backbone, Pixels
from cbctool.backbones.presets import LAST, PIXELS_BACKBONE, layer_names
from cbctool.backbones.sources import Source, find_source
from cbctool.backbones.weights import digest_weights, read_state
from cbctool.errors import InputError, UsageError, listing
from cbctool.option_groups.common import DEFAULT_BACKBONE, DEFAULT_SIZE, Extraction
from cbctool.store.spec import FeatureSpec

CLASSIFIER_PREFIXES = ("head.", "head_dist.", "fc.", "classifier.", "pre_logits.")
RESIZABLE = ("vision_transformer", "deit", "eva")
"""timm's families that fit their position embeddings to an input of any shape, if asked to."""


def trunk(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Weights without those of the classifier."""
    return {name: tensor for name, tensor in state.items() if not name.startswith(CLASSIFIER_PREFIXES)}


def _create(source: Source, size: int, state: dict[str, Tensor] | None = None) -> nn.Module:
    """A timm model without its classifier. timm converts a `state` saved by other code, or for another size."""
    import timm

    arguments = source.arguments()
    if source.config().fixed_input_size or "img_size" in arguments:
        arguments["img_size"] = size
    if timm.models.is_model_in_modules(arguments["model_name"], RESIZABLE):
        arguments["dynamic_img_size"] = True
    arguments["pretrained_cfg_overlay"] = {"state_dict": dict(state), "custom_load": False} if state else None
    model = timm.create_model(pretrained=bool(state), **arguments)
    for head in CLASSIFIER_PREFIXES:
        if hasattr(model, head[:-1]):
            setattr(model, head[:-1], nn.Identity())
    return model


def _loaded(source: Source, size: int, state: dict[str, Tensor]) -> nn.Module:
    """timm leaves what a state lacks as it was initialised, and may rename the rest. What differs twice is random."""
    network = _create(source, size, state)
    if (own := network.state_dict()).keys() - state.keys():
        again = _create(source, size, state).state_dict()
        if random := [key for key in own if not torch.equal(own[key], again[key])]:
            raise ValueError(f"they lack {listing(random, 2)}")
    return network


def _normalisation(source: Source) -> tuple[list[float], list[float]]:
    """The mean and the deviation of each channel that the network takes."""
    config, channels = source.config(), source.arguments().get("in_chans", 3)
    if channels not in (1, 3):
        raise InputError(f"{source.name} takes {channels} channels, and photos have 3; name another backbone")
    if channels == 1:
        return [fmean(config.mean)], [fmean(config.std)]
    return list(config.mean), list(config.std)


def _built(source: Source, layers: list[str], size: int, weights: Path | None, class_token: bool) -> Backbone:
    """With the source's own weights, unless a file is named. Those that are not the hub's are stored in the spec."""
    name = source.name
    if name == PIXELS_BACKBONE:
        if weights:
            raise UsageError("--backbone pixels has no weights; leave out --weights")
        return Backbone(Pixels(), FeatureSpec(name, name, size, [0.5] * 3, [0.5] * 3, {}), layers)
    mean, std = _normalisation(source)
    path, revision = (weights, None) if weights else source.weights()
    state = read_state(path)
    digest = digest_weights(trunk(state))
    spec = FeatureSpec(name, digest, size, mean, std, {}, architecture=source.architecture, revision=revision)
    try:
        network = _loaded(source, size, state)
    except (RuntimeError, KeyError, AssertionError, ValueError, TypeError) as error:
        reason = " ".join(str(error).split())[:160]
        raise InputError(
            f"the weights in {weights or source.folder or 'the hub'} do not fit {name} at {size} px ({reason}); "
            "name their architecture with --backbone, or try another --size"
        ) from error
    backbone = Backbone(network, replace(spec, class_token=class_token), layers)
    if weights or source.folder:
        backbone.spec = replace(backbone.trained_spec(), weights_digest=digest)
    return backbone


def new_backbone(options: Extraction) -> Backbone:
    """The backbone that extraction options describe."""
    source = find_source(options.backbone or DEFAULT_BACKBONE)
    layers = layer_names(source.name, options.layer or [LAST])
    return _built(source, layers, options.size or DEFAULT_SIZE, options.weights, class_token=True)


def recorded_backbone(spec: FeatureSpec, options: Extraction) -> Backbone:
    """The backbone that an artifact records. `options` can only say where its weights are."""
    if spec.weights:
        network = _create(Source.of(spec), spec.size)
        network.load_state_dict({name: torch.from_numpy(array) for name, array in spec.weights.items()}, strict=True)
        return Backbone(network, spec, spec.layers)
    backbone = _built(Source.of(spec), spec.layers, spec.size, options.weights, spec.class_token)
    backbone.spec = replace(backbone.spec, value_range=spec.value_range)
    if backbone.spec != spec:
        raise InputError(f"the weights at hand give {backbone.spec}, not {spec}; pass the right ones with --weights")
    return backbone
