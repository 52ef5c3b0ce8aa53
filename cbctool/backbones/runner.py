"""How a backbone is run: compiled for the CPU, in mixed precision on a GPU, or in plain float32."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cbctool.backbones.backbone import Backbone
from cbctool.backbones.changes import has_hooks, snapshot
from cbctool.backbones.compiled import Compiled, can_compile, compile_backbone
from cbctool.backbones.loading import new_backbone, recorded_backbone
from cbctool.data.depth import ValueRange
from cbctool.errors import InputError
from cbctool.option_groups.common import Extraction
from cbctool.runtime.device import mixed_precision, to_device
from cbctool.runtime.progress import log
from cbctool.store.spec import FeatureSpec


class Runner(nn.Module):
    """One feature space's network, by the quickest means that the options allow. It loads only what that needs."""

    anchor: Tensor

    def __init__(self, spec: FeatureSpec, options: Extraction, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.spec = replace(spec, class_token=spec.class_token or spec.offers_class_token)
        self.options, self.loaded = options, backbone
        self.as_stored: Any = None  # a snapshot of the network, once others can reach it
        self.graphs: dict[bool, Compiled | None] = {}  # by whether they take any size
        self.register_buffer("anchor", torch.zeros(0), persistent=False)  # follows `to` before a network is loaded

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"graphs": {}}

    @property
    def device(self) -> torch.device:
        """Where the features are put."""
        return self.anchor.device

    def _network(self) -> Backbone:
        if self.loaded is None:
            self.loaded = recorded_backbone(self.spec, self.options).to(self.device)
        return self.loaded

    def backbone(self) -> Backbone:
        """The torch network. Whatever is done to it from now on shows in `features`."""
        if self.as_stored is None and can_compile(self.spec):
            self.as_stored = snapshot(self._network())
        return self._network()

    def _is_changed(self) -> bool:
        return self.as_stored is not None and (has_hooks(self) or snapshot(self._network()) != self.as_stored)

    def _graph(self, any_size: bool) -> Compiled | None:
        """A graph is of the stored weights, so it cannot stand for a network that a program has changed."""
        is_wanted = self.device.type == "cpu" and self.options.precision != "float32"
        if not (is_wanted and can_compile(self.spec)) or self._is_changed():
            return None
        if any_size not in self.graphs:
            self.graphs[any_size] = compile_backbone(self.spec, self.options, any_size)
        return self.graphs[any_size]

    def arithmetic(self) -> str:
        """What images of its own size are computed in."""
        if graph := self._graph(any_size=False):
            return graph.arithmetic
        return "float16" if self.options.precision != "float32" and mixed_precision(self.device) else "float32"

    def announce(self, images: int) -> None:
        """Say what is about to be extracted."""
        log.info(f"extracting {self.spec} from {images} images, in {self.arithmetic()}")
        if self.options.precision == "int8" and self.arithmetic() != "int8":
            log.warning("int8 is not used: it needs an x86-64 CPU, and a backbone whose features it keeps")

    @property
    def takes_any_size(self) -> bool:
        """Whether it can run on images of other sides than its own."""
        return self._graph(any_size=True) is not None or self._network().takes_any_size

    def features(self, pixels: np.ndarray) -> dict[str, Tensor]:
        """uint8 (B, height, width, 3) -> each layer's maps as `Backbone.features` gives them."""
        if graph := self._graph(any_size=pixels.shape[1:3] != (self.spec.size, self.spec.size)):
            maps = graph.features(pixels)
        else:
            maps = self._network().features(to_device(pixels, self.device), self.options.precision != "float32")
        if not any(one.requires_grad for one in maps.values()) and any(one.amax().isnan() for one in maps.values()):
            raise InputError(f"{self.spec} gives features that are not numbers; check its weights")
        return maps


def runner_for(
    spec: FeatureSpec | None, options: Extraction, device: torch.device, value_range: ValueRange | None = None
) -> Runner:
    """The network of a recorded feature space, or else the one that the options describe, for photos of this range."""
    if spec:
        return Runner(spec, options).to(device)
    backbone = new_backbone(options)
    backbone.spec = replace(backbone.spec, value_range=value_range)
    return Runner(backbone.spec, options, backbone).to(device)
