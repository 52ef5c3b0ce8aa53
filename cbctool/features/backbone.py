"""Backbones: from pixels to a lattice of feature vectors for each layer."""

import math
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.errors import InputError, UsageError, cause, listing, suggestion
from cbctool.features.presets import PIXELS_BACKBONE, find_preset, layer_names
from cbctool.features.weights import digest_weights, hub_file, pretrained_config, read_state
from cbctool.options import DEFAULT_BACKBONE, DEFAULT_SIZE, Extraction
from cbctool.store.space import Space

HEADS = ("head.", "head_dist.", "fc.", "classifier.", "pre_logits.")
PIXEL_CELL = 16
HALF_MAX = torch.finfo(torch.float16).max


class Pixels(nn.Module):
    """No network: a cell of 16 x 16 pixels is its own 8 x 8 thumbnail."""

    def forward_features(self, images: Tensor) -> Tensor:
        cells = max(1, round(images.shape[-1] / PIXEL_CELL))
        return F.pixel_unshuffle(F.interpolate(images, size=cells * 8, mode="area"), 8)


class _Enough(Exception):
    """Stops a forward pass once every wanted layer has been seen."""


def trunk(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Weights without those of the classifier."""
    return {name: tensor for name, tensor in state.items() if not name.startswith(HEADS)}


def _create(name: str, size: int, state: dict[str, Tensor] | None = None) -> nn.Module:
    """A timm model without its classifier. timm converts a `state` saved by other code, or for another size."""
    import timm

    fixed: dict[str, Any] = {"img_size": size} if pretrained_config(name).fixed_input_size else {}
    overlay = {"state_dict": dict(state), "custom_load": False} if state else None
    model = timm.create_model(name, bool(state), pretrained_cfg_overlay=overlay, num_classes=0, **fixed)
    for head in HEADS:
        if hasattr(model, head[:-1]):
            setattr(model, head[:-1], nn.Identity())
    return model


class Backbone(nn.Module):
    """A network, its preprocessing and the layers to take from it."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, space: Space, layers: list[str]) -> None:
        super().__init__()
        self.network: Any = network.eval().requires_grad_(False).to(memory_format=torch.channels_last)
        self.register_buffer("mean", 255 * torch.tensor(space.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(space.std), persistent=False)
        preset, modules = find_preset(space.backbone), dict(network.named_modules())
        self.last = preset.last if preset.last in layers else None
        self.taps = {layer: preset.modules.get(layer, layer) for layer in layers if layer != self.last}
        for layer, module in self.taps.items():
            if not module or module not in modules:
                known = [preset.last, *preset.modules, *(i["module"] for i in getattr(network, "feature_info", []))]
                raise InputError(f"{space.backbone} has no layer '{layer}'; {suggestion(layer, known)}")
        try:
            with torch.no_grad():
                maps = self(torch.zeros(1, space.size, space.size, 3, dtype=torch.uint8))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(
                f"{space.backbone} gives no spatial feature map at {space.size} px ({cause(error)}); "
                "try another --size or --layer"
            ) from error
        self.space = replace(space, shapes={layer: list(maps[layer].shape[1:]) for layer in layers})

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        """(B, S, S, 3) uint8 -> for each layer (B, H, W, D), in mixed precision on a GPU."""
        images = ((pixels - self.mean) / self.std).permute(0, 3, 1, 2)  # channels last
        outputs: dict[str, Tensor] = {}

        def tap(layer: str) -> Any:
            def hook(module: nn.Module, inputs: Any, output: Tensor) -> None:
                outputs[layer] = output.clone()  # an in-place activation may follow
                if not self.last and len(outputs) == len(self.taps):
                    raise _Enough

            return self.network.get_submodule(self.taps[layer]).register_forward_hook(hook)

        handles = [tap(layer) for layer in self.taps]
        # float16 rounds eight times more finely than bfloat16, whose range only gradients need.
        precision = torch.bfloat16 if torch.is_grad_enabled() else torch.float16
        try:
            with suppress(_Enough), torch.autocast("cuda", precision) if pixels.is_cuda else nullcontext():
                last = self.network.forward_features(images)
                if self.last:
                    outputs[self.last] = last
        finally:
            for handle in handles:
                handle.remove()
        if missing := self.taps.keys() - outputs.keys():
            raise ValueError(f"{listing(missing)} is never run")
        return {layer: self._lattice(output) for layer, output in outputs.items()}

    def _lattice(self, output: Tensor) -> Tensor:
        if output.ndim == 3:  # tokens; the few beyond a square are class and register tokens, which come first
            side = math.isqrt(output.shape[1] - getattr(self.network, "num_prefix_tokens", 0))
            return output[:, -side * side :].unflatten(1, (side, side))
        if output.ndim != 4:
            raise ValueError(f"its output has the shape {tuple(output.shape)}")
        _, first, second, third = output.shape
        cube = first == second == third
        last = getattr(self.network, "output_fmt", "") == "NHWC" if cube else first == second
        return output if last else output.permute(0, 2, 3, 1)

    def trained_space(self) -> Space:
        """The space with the weights as they are now, stored in it."""
        state = {name: tensor.detach().cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        weights = {name: tensor.numpy() for name, tensor in state.items()}
        return replace(self.space, weights=weights, weights_digest=digest_weights(state))


def new_backbone(options: Extraction) -> Backbone:
    """The backbone that extraction options describe."""
    preset, size = find_preset(options.backbone or DEFAULT_BACKBONE), options.size or DEFAULT_SIZE
    name, layers = preset.model, layer_names(preset.model, options.layer or [preset.last])
    if name == PIXELS_BACKBONE:
        if options.weights:
            raise UsageError("--backbone pixels has no weights; leave out --weights")
        return Backbone(Pixels(), Space(name, name, size, [0.5] * 3, [0.5] * 3, {}), layers)
    config = pretrained_config(name)
    state = read_state(options.weights or hub_file(name))
    space = Space(name, digest_weights(trunk(state)), size, list(config.mean), list(config.std), {})
    try:
        network = _create(name, size, state)
    except (RuntimeError, KeyError, AssertionError, ValueError) as error:
        raise InputError(
            f"the weights in {options.weights or 'the hub'} do not fit {name} at {size} px; "
            "name their architecture with --backbone, or try another --size"
        ) from error
    backbone = Backbone(network, space, layers)
    if options.weights:
        backbone.space = replace(backbone.trained_space(), weights_digest=space.weights_digest)
    return backbone


def recorded_backbone(space: Space, options: Extraction) -> Backbone:
    """The backbone that an artifact records. `options` can only say where its weights are."""
    if space.weights:
        network = _create(space.backbone, space.size)
        network.load_state_dict({name: torch.from_numpy(array) for name, array in space.weights.items()}, strict=True)
        return Backbone(network, space, space.layers)
    backbone = new_backbone(Extraction(space.backbone, space.layers, space.size, options.weights))
    if backbone.space != space:
        raise InputError(f"the weights at hand give {backbone.space}, not {space}; pass the right ones with --weights")
    return backbone


def storable(features: Tensor) -> Tensor:
    """Features as artifacts hold them. Every path rounds alike, so images and their features give one result."""
    return features.clamp(-HALF_MAX, HALF_MAX).to(torch.float16, memory_format=torch.contiguous_format)
