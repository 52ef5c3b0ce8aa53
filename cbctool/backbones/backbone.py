"""A backbone: from pixels of any height and width to a lattice of feature vectors for each layer."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbctool.backbones.presets import find_preset
from cbctool.backbones.weights import digest_weights
from cbctool.errors import InputError, cause, listing, suggestion
from cbctool.runtime.device import computing_in, in_best_layout, mixed_precision
from cbctool.store.spec import CLASS_TOKEN, FeatureSpec

PIXEL_CELL = 16
HALF_MAX = torch.finfo(torch.float16).max


class Pixels(nn.Module):
    """No network: a cell of 16 x 16 pixels is its own 8 x 8 thumbnail."""

    def forward_features(self, images: Tensor) -> Tensor:
        size = [8 * max(1, round(side / PIXEL_CELL)) for side in images.shape[2:]]
        reduced = F.interpolate(images.cpu(), size, mode="area")  # MPS can do this only for sizes that divide
        return F.pixel_unshuffle(reduced.to(images.device), 8)


class _AllLayersSeen(Exception):
    """Stops a forward pass that has nothing more to give."""


def _spans(lattice: tuple[int, int], image: tuple[int, int]) -> bool:
    """Whether a lattice has the image's proportions, to within the rounding of its sides."""
    (rows, columns), (height, width) = lattice, image
    return abs(rows * width - columns * height) < max(height, width)


def _token_grid(network: nn.Module, tokens: int, image: tuple[int, int]) -> tuple[int, int]:
    """The rows and columns of a transformer's patch tokens. Any class and register tokens come before them."""
    counts = tokens - getattr(network, "num_prefix_tokens", 0), tokens, tokens - 1
    embedding: Any = getattr(network, "patch_embed", None)
    if hasattr(embedding, "dynamic_feat_size"):  # unlike the search below, this can be compiled for any sides
        rows, columns = embedding.dynamic_feat_size(image)
        if rows * columns in counts:
            return rows, columns
    for patches in counts:
        for rows in range(1, patches + 1) if patches > 2 else ():  # fewer are the class and distillation tokens
            if patches % rows == 0 and _spans((rows, patches // rows), image):
                return rows, patches // rows
    raise ValueError(f"its {tokens} tokens form no grid over the image")


def is_transformer(network: nn.Module) -> bool:
    """Whether it has layers of self-attention, through which a cell's feature depends on cells far from it."""
    return any("Attention" in type(module).__name__ for module in network.modules())


def _first_tensor(output: Any) -> Tensor:
    """A layer that returns several things gives its map first, and then such things as class tokens or sizes."""
    while isinstance(output, tuple | list) and output:
        output = output[0]
    if not isinstance(output, Tensor):
        raise ValueError(f"its output is a {type(output).__name__}")
    return output


def _as_lattice(network: nn.Module, output: Tensor, image: tuple[int, int]) -> Tensor:
    """Tokens (B, N, D), or maps with their channels first or last -> (B, H, W, D)."""
    if output.ndim == 3:
        rows, columns = _token_grid(network, output.shape[1], image)
        return output[:, -rows * columns :].unflatten(1, (rows, columns))
    if output.ndim != 4:
        raise ValueError(f"its output has the shape {tuple(output.shape)}")
    _, first, second, third = output.shape
    channels_last = _spans((first, second), image)
    if channels_last and _spans((second, third), image):
        channels_last = getattr(network, "output_fmt", "") == "NHWC"
    return output if channels_last else output.permute(0, 2, 3, 1)


class Backbone(nn.Module):
    """A network, its normalisation and the layers to take from it."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, spec: FeatureSpec, layers: list[str]) -> None:
        super().__init__()
        self.network: Any = network.eval().requires_grad_(False)
        self.register_buffer("mean", torch.tensor(spec.mean)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(spec.std)[:, None, None], persistent=False)
        preset, modules = find_preset(spec.backbone), dict(network.named_modules())
        self.last = preset.last if preset.last in layers else None
        self.taps = {layer: preset.modules.get(layer, layer) for layer in layers if layer != self.last}
        for layer, module in self.taps.items():
            if not module or module not in modules:
                known = [preset.last, *preset.modules, *(i["module"] for i in getattr(network, "feature_info", []))]
                raise InputError(f"{spec.backbone} has no layer '{layer}'; {suggestion(layer, known)}")
        self.spec = spec
        self.eval()
        try:
            with torch.no_grad():
                maps = self(torch.zeros(1, 3, spec.size, spec.size))
        except (RuntimeError, AssertionError, ValueError, TypeError, IndexError) as error:
            raise InputError(
                f"{spec.backbone} gives no spatial feature map at {spec.size} px ({cause(error)}); "
                "try another --size or --layer"
            ) from error
        has_token = maps.pop(CLASS_TOKEN, None) is not None
        shapes = {layer: list(one.shape[1:]) for layer, one in maps.items()}
        self.spec = replace(
            spec,
            shapes=shapes,
            transformer=is_transformer(network),
            class_token=has_token,
            offers_class_token=has_token,
        )

    @property
    def device(self) -> torch.device:
        """Where it runs."""
        return self.mean.device

    @property
    def takes_any_size(self) -> bool:
        """Whether it can run on images of other sides than its own."""
        fixed = getattr(self.network, "pretrained_cfg", {}).get("fixed_input_size", False)
        return not fixed or getattr(self.network, "dynamic_img_size", False)

    def train(self, mode: bool = True) -> Self:
        """It stays in evaluation mode: batch statistics would make a photo's features depend on its batch."""
        return super().train(False)

    @contextmanager
    def _tapped(self, outputs: dict[str, Tensor]) -> Iterator[None]:
        """Collect the inner layers that this thread computes."""
        caller = threading.get_ident()

        def hook_for(layer: str) -> Any:
            def hook(module: nn.Module, inputs: Any, output: Any) -> None:
                if threading.get_ident() != caller:
                    return
                outputs[layer] = _first_tensor(output).clone()  # an in-place activation may follow
                if not self.last and len(outputs) == len(self.taps) and not torch.compiler.is_exporting():
                    raise _AllLayersSeen  # the exporter cannot follow this, and drops unused layers itself

            return hook

        with ExitStack() as hooks, suppress(_AllLayersSeen):
            for layer, module in self.taps.items():
                hooks.enter_context(self.network.get_submodule(module).register_forward_hook(hook_for(layer)))
            yield

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """Float (B, 3, height, width) in [0, 1] -> (B, H, W, D) for each of the spec's `outputs`."""
        outputs: dict[str, Tensor] = {}
        if len(self.mean) == 1:  # a network for grey images
            images = images.mean(1, keepdim=True)
        with self._tapped(outputs):
            last = self.network.forward_features(in_best_layout((images - self.mean) / self.std))
            if self.last:
                outputs[self.last] = _first_tensor(last)
        if missing := self.taps.keys() - outputs.keys():
            raise ValueError(f"{listing(missing)} is never run")
        size = images.shape[2], images.shape[3]
        maps = {layer: _as_lattice(self.network, output, size) for layer, output in outputs.items()}
        if self.spec.class_token and self.last and getattr(self.network, "cls_token", None) is not None:
            tokens = outputs[self.last]
            return {CLASS_TOKEN: tokens[:, None, :1]} | maps if tokens.ndim == 3 else maps
        return maps

    def features(self, pixels: Tensor, mixed: bool = True) -> dict[str, Tensor]:
        """uint8 (B, height, width, 3) -> the maps that heads are fitted and applied to.

        They are computed in any `mixed` precision that the device has; images that overflow it are redone in float32.
        Unless the backbone is being trained, they are rounded to float16 as artifacts hold them, so that images and
        their stored features give one result.
        """
        learning = torch.is_grad_enabled() and any(weight.requires_grad for weight in self.parameters())
        images = unit_range(pixels, self.mean.dtype)
        precision = mixed_precision(images.device, learning) if mixed else None
        with computing_in(images.device, precision):
            maps = self(images)
        if learning:
            return maps
        stored = {layer: storable(one) for layer, one in maps.items()}
        if precision:
            finite = torch.stack([one.isfinite().flatten(1).all(1) for one in maps.values()]).all(0)
            if not finite.all():
                for layer, redone in self.features(pixels[~finite], mixed=False).items():
                    stored[layer][~finite] = redone
        return stored

    def trained_spec(self) -> FeatureSpec:
        """The spec with the weights as they are now, stored in it."""
        state = {name: tensor.detach().cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        weights = {name: tensor.numpy() for name, tensor in state.items()}
        return replace(self.spec, weights=weights, weights_digest=digest_weights(state))


def unit_range(pixels: Tensor, dtype: torch.dtype) -> Tensor:
    """uint8 (B, height, width, 3) -> (B, 3, height, width) in [0, 1]."""
    return pixels.permute(0, 3, 1, 2).to(dtype) / 255


def storable(maps: Tensor) -> Tensor:
    """As float16, with what is too large for that at its limit."""
    return maps.clamp(-HALF_MAX, HALF_MAX).to(torch.float16, memory_format=torch.contiguous_format)
