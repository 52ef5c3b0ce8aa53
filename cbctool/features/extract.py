"""Streams of features, whether from a backbone or from an artifact."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cbctool.data.images import Images, Selection, Stored, some_read
from cbctool.errors import InputError
from cbctool.features.backbone import Backbone, new_backbone, recorded_backbone, storable, trunk
from cbctool.features.presets import find_preset, layer_names
from cbctool.features.weights import digest_weights, read_state
from cbctool.options import Compute, Extraction
from cbctool.runtime.device import batch_size_for, upload
from cbctool.runtime.progress import track
from cbctool.runtime.threads import ahead
from cbctool.store.collection import FEATURES, MASKS, PIXELS, Batch
from cbctool.store.space import Space

ACTIVATION_BYTES = 1500  # a pixel, for the largest presets in inference


def check_options(space: Space, options: Extraction, source: str) -> None:
    """Refuse extraction options that contradict what an artifact records, rather than ignore them."""
    wrong = None
    if options.backbone and find_preset(options.backbone).model != space.backbone:
        wrong = f"--backbone {options.backbone}"
    elif options.size and options.size != space.size:
        wrong = f"--size {options.size}"
    elif options.weights and digest_weights(trunk(read_state(options.weights))) != space.weights_digest:
        wrong = f"--weights {options.weights}"
    if wrong:
        raise InputError(f"{source} has features of {space}, which {wrong} contradicts; leave that option out")


def picked(space: Space, options: Extraction, source: str) -> Space:
    """The layers of a recorded space that the options pick."""
    check_options(space, options, source)
    return space.pick(layer_names(space.backbone, options.layer))


def whole(space: Space, options: Extraction) -> Space:
    """A model's space, of which the options cannot pick a part."""
    check_options(space, options, "the model")
    if options.layer and not {*space.layers} <= {*layer_names(space.backbone, options.layer)}:
        raise InputError(f"the model needs features of {space}, which --layer contradicts; leave that option out")
    return space


def stored_space(data: Stored, needed: Space) -> Space:
    """`needed`, if the artifact holds it."""
    held = data.collection.space
    if not held or not held.holds(needed):
        raise InputError(
            f"{data.label} has features of {held}, but the model or concepts need {needed}; "
            "give images, or extract with `extract-features --like MODEL`"
        )
    return needed


def backbone_for(like: Space | None, options: Extraction, device: torch.device) -> Backbone:
    """The backbone that a space records or, without one, that the options describe."""
    return (recorded_backbone(like, options) if like else new_backbone(options)).to(device)


def extraction_batch_size(space: Space, compute: Compute, device: torch.device) -> int:
    """Small on a CPU, where activations should stay in the cache."""
    on_cpu = int(np.clip(8 * 224**2 // space.size**2, 1, 64))
    return compute.batch_size or batch_size_for(device, ACTIVATION_BYTES * space.size**2, on_cpu)


@torch.no_grad()
def run_backbone(backbone: Backbone, pixels: np.ndarray) -> dict[str, Tensor]:
    """(B, S, S, 3) uint8 -> for each layer (B, H, W, D) float16 on the backbone's device."""
    return {layer: storable(maps) for layer, maps in backbone(upload(pixels, backbone.mean.device)).items()}


def extracted(backbone: Backbone, batches: Iterable[Batch]) -> Iterator[Batch]:
    """Batches of pixels turned into batches of features for an artifact.

    On a GPU each batch is handed on only after the next has been launched, so that writing overlaps compute.
    """
    device = backbone.mean.device
    waiting: list[tuple[Batch, Tensor, torch.cuda.Event | None]] = []

    def finished() -> Batch:
        batch, sound, copied = waiting.pop(0)
        if copied:
            copied.synchronize()
        if not sound:
            raise InputError(f"{backbone.space} gives features that are not numbers; check its weights, or use the CPU")
        return replace(batch, arrays={name: np.asarray(array) for name, array in batch.arrays.items()})

    for batch in batches:
        arrays, sound = dict(batch.arrays), torch.ones((), dtype=torch.bool, device=device)
        for layer, maps in (run_backbone(backbone, arrays.pop(PIXELS)) if arrays else {}).items():
            arrays[FEATURES + layer] = maps.to("cpu", non_blocking=maps.is_cuda)
            sound &= ~maps.amax().isnan()
        sound, copied = sound.to("cpu", non_blocking=sound.is_cuda), None
        if device.type == "cuda":
            copied = torch.cuda.Event()
            copied.record()
        waiting.append((replace(batch, arrays=arrays), sound, copied))
        if len(waiting) > bool(copied):
            yield finished()
    while waiting:
        yield finished()


def extract(images: Images, backbone: Backbone, compute: Compute) -> Iterator[Batch]:
    """The features of every image, with a progress bar."""
    size = extraction_batch_size(backbone.space, compute, backbone.mean.device)
    return track(extracted(backbone, images.batches(backbone.space.size, size)), "Extracting", len(images), len)


def merged_spaces(spaces: Iterable[Space]) -> list[Space]:
    """One space for each distinct network, with all the layers that are needed of it."""
    merged: dict[str, Space] = {}
    for space in spaces:
        other = merged.setdefault(space.network, space)
        merged[space.network] = replace(other, shapes=other.shapes | space.shapes)
    return list(merged.values())


class FeatureStream:
    """The features that some models need, batch by batch on the device, keyed by fingerprint.

    From images each distinct backbone runs once. Masks are under MASKS, as bits.
    """

    def __init__(self, spaces: Sequence[Space], options: Extraction, compute: Compute, device: torch.device) -> None:
        self.spaces, self.options, self.compute, self.device = merged_spaces(spaces), options, compute, device
        self._backbones: list[Backbone] = []
        if len(self.spaces) == 1:
            whole(self.spaces[0], options)

    def backbones(self) -> list[Backbone]:
        """Loaded when images first need them."""
        self._backbones = self._backbones or [backbone_for(space, self.options, self.device) for space in self.spaces]
        return self._backbones

    def check(self, data: Selection) -> None:
        """Refuse, before any work, unreadable photos and features of another space."""
        if isinstance(data, Images):
            data.inspect()
        elif isinstance(data, Stored):
            for space in self.spaces:
                stored_space(data, space)

    def __call__(self, data: Selection, description: str = "Scoring") -> Iterator[Batch]:
        if isinstance(data, Images):
            batches = some_read(self._from_images(data), data.label)
        else:
            assert isinstance(data, Stored)
            batches = self._from_artifact(data)
        return (batch for batch in track(batches, description, len(data), len) if len(batch.index))

    def _from_images(self, images: Images) -> Iterator[Batch]:
        backbones = self.backbones()
        size = min(extraction_batch_size(space, self.compute, self.device) for space in self.spaces)
        for versions in zip(*(images.batches(space.size, size) for space in self.spaces)):
            arrays = {name: array for name, array in versions[0].arrays.items() if name == MASKS}
            for backbone, batch in zip(backbones, versions) if versions[0].arrays else ():
                maps = run_backbone(backbone, batch.arrays[PIXELS])
                arrays |= {backbone.space.fingerprint(layer): maps[layer] for layer in maps}
            yield replace(versions[0], arrays=arrays)

    def _from_artifact(self, data: Stored) -> Iterator[Batch]:
        names = {s.fingerprint(layer): FEATURES + layer for s in self.spaces for layer in stored_space(data, s).layers}
        size = self.compute.batch_size or (256 if self.device.type == "cuda" else 64)

        def read(start: int) -> Batch:
            rows = data.rows[start : start + size]
            arrays: dict[str, np.ndarray | Tensor] = {MASKS: data.collection.rows(MASKS, rows)} if data.masked else {}
            arrays |= {key: upload(data.collection.rows(name, rows), self.device) for key, name in names.items()}
            return Batch(data.index[start : start + size], arrays, positions=start + np.arange(len(rows)))

        return ahead(read, range(0, len(data), size))
