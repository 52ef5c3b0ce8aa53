"""The one way from images or stored features to the feature maps that heads are fitted and applied to."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from cbctool.backbones.backbone import Backbone, storable, unit_range
from cbctool.backbones.changes import has_hooks
from cbctool.backbones.matching import merge_specs, require_stored, require_whole
from cbctool.backbones.presets import PIXELS_BACKBONE
from cbctool.backbones.resize import warp
from cbctool.backbones.runner import Runner
from cbctool.data import photo
from cbctool.data.images import Images, Selection, Stored, require_readable
from cbctool.data.pairing import require_unchanged
from cbctool.option_groups.common import Extraction
from cbctool.parts.settings import Finding
from cbctool.runtime.device import batch_size_for, to_device
from cbctool.runtime.progress import track
from cbctool.runtime.threads import prefetch
from cbctool.store.collection import FEATURES, MASKS, PIXELS, Batch
from cbctool.store.near_copies import gists_of, no_gists
from cbctool.store.spec import FeatureSpec

ACTIVATION_BYTES = 1500  # a pixel, for the largest presets in inference
MAX_ASPECT = 32
Features = Mapping[str, Tensor]
"""Batches of feature maps (B, H, W, D), by fingerprint."""


def scene_lattice(side: int, aspect: float, zoom: float) -> tuple[int, int]:
    """Cells along a photo's short and long sides, for a model whose own lattice has this side."""
    aspect = min(aspect, MAX_ASPECT)
    short = max(side, round(zoom * side / aspect**0.5))
    return short, round(short * aspect)


def tiles(short: int, long: int, aspect: float, step: float) -> Iterator[tuple[slice, slice]]:
    """Overlapping windows along a lattice, each with the part of it that is kept: the cells nearest to its middle.

    A transformer mixes all that it sees, so an object in a long panorama would be lost in the rest.
    """
    length = min(long, math.ceil(aspect * short))
    starts = np.linspace(0, long - length, 1 + math.ceil((long - length) / (step * length))).round().astype(int)
    edges = [0, *((starts[:-1] + starts[1:] + length) // 2), long]
    for start, first, last in zip(starts, edges, edges[1:]):
        yield slice(start, start + length), slice(first - start, last - start)


class FeatureExtractor(nn.Module):
    """The backbones that some models need. Each distinct one is loaded once, and only if there are pixels to run."""

    def __init__(self, specs: Sequence[FeatureSpec], options: Extraction, batch_size: int | None = None) -> None:
        super().__init__()
        self.specs, self.batch_size = merge_specs(specs), batch_size
        self.runners = [Runner(spec, options) for spec in self.specs]
        self.networks = nn.ModuleList(self.runners)
        if len(self.specs) == 1:
            require_whole(self.specs[0], options)

    @classmethod
    def of(cls, runner: Runner, batch_size: int | None = None) -> "FeatureExtractor":
        """The extractor for one backbone."""
        extractor = cls([runner.spec], Extraction(), batch_size)
        extractor.runners[0] = extractor.networks[0] = runner
        return extractor

    @property
    def device(self) -> torch.device:
        """Where the features are put."""
        return self.runners[0].device

    def backbones(self) -> list[Backbone]:
        """One for each of `specs`."""
        return [runner.backbone() for runner in self.runners]

    def forward(self, images: Tensor) -> Features:
        """Float (B, 3, H, W) in [0, 1], warped to each backbone's size -> unrounded features, with gradients."""
        return {
            backbone.spec.fingerprint(layer): maps
            for backbone in self.backbones()
            for layer, maps in backbone(warp(images.to(backbone.mean), backbone.spec.size)).items()
        }

    def _of_pixels(self, runner: Runner, pixels: np.ndarray) -> Features:
        """uint8 (B, S, S, 3). A program's hooks on this module see every image, as they do when it is called."""
        if not has_hooks(self):
            return {runner.spec.fingerprint(layer): maps for layer, maps in runner.features(pixels).items()}
        features = self(unit_range(to_device(pixels, self.device), torch.float32))
        return {key: storable(features[key]) for key in map(runner.spec.fingerprint, runner.spec.outputs)}

    @torch.no_grad()
    def of_images(self, images: Sequence[Image.Image]) -> Features:
        """The features that `batches` would give for some decoded images."""
        features: dict[str, Tensor] = {}
        for runner in self.runners:
            features |= self._of_pixels(runner, np.stack([photo.warp(image, runner.spec.size) for image in images]))
        return features

    @torch.no_grad()
    def of_scene(self, image: Image.Image, spec: FeatureSpec, settings: Finding) -> Tensor:
        """A space's deepest layer over a whole photo, on a finer lattice of the photo's own proportions. (H, W, D)."""
        (runner,) = (one for one in self.runners if one.spec.holds(spec))
        layer, across = spec.layers[-1], image.width >= image.height
        if has_hooks(self) or not runner.takes_any_size:
            return self.of_images([image])[spec.fingerprint(layer)][0].float()
        side = spec.shapes[layer][0]
        stride = round(spec.size / side)
        short, long = scene_lattice(side, max(image.size) / min(image.size), settings.zoom)
        size = (long * stride, short * stride) if across else (short * stride, long * stride)
        pixels = np.array(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3))
        axis, kept = int(across), []
        for window, part in tiles(short, long, settings.zoom**2, settings.tile_step):
            tile = pixels.take(range(window.start * stride, window.stop * stride), axis)
            lattice = runner.features(tile[None])[layer][0]
            kept.append(lattice[:, part] if across else lattice[part])
        return torch.cat(kept, axis).float()

    def check(self, data: Selection) -> None:
        """Refuse, before any work, unreadable photos and features of another space. Deep photos get its scale."""
        if isinstance(data, Images):
            data.scale_for(self.specs)
        if isinstance(data, Images) and data.features is not None:
            self.check(data.features)
            require_unchanged(data)
        elif isinstance(data, Images):
            data.inspect()
        elif isinstance(data, Stored):
            for spec in self.specs:
                require_stored(data, spec)

    def batches(self, data: Selection, description: str = "Scoring") -> Iterator[Batch]:
        """The data's float16 features on the device, by fingerprint, and its masks under MASKS."""
        batches: Iterator[Batch]
        if isinstance(data, Images):
            data.scale_for(self.specs)
        if isinstance(data, Images) and data.features is not None:
            batches = self._from_artifact(data.features)
        elif isinstance(data, Images):
            batches = require_readable(self._from_images(data), data.label)
        else:
            assert isinstance(data, Stored)
            batches = self._from_artifact(data)
        return (batch for batch in track(batches, description, len(data), len) if len(batch.index))

    def batches_to_store(self, images: Images) -> Iterator[Batch]:
        """The features of its one backbone as an artifact holds them, with the names of skipped photos."""
        (spec,) = self.specs
        images.scale_for(self.specs)
        names = {spec.fingerprint(layer): FEATURES + layer for layer in spec.outputs}
        for batch in track(self._from_images(images), "Extracting", len(images), len):
            arrays = {names.get(key, key): torch.as_tensor(one).cpu().numpy() for key, one in batch.arrays.items()}
            yield replace(batch, arrays=arrays)

    def images_a_batch(self) -> int:
        """Few on a CPU, where activations should stay in the cache, but several for each thread."""
        pixels = max(spec.size for spec in self.specs) ** 2
        on_cpu = int(np.clip(8 * torch.get_num_threads() * 224**2 // pixels, 1, 256))
        return self.batch_size or batch_size_for(self.device, ACTIVATION_BYTES * pixels, on_cpu)

    @torch.no_grad()
    def _from_images(self, images: Images) -> Iterator[Batch]:
        size = self.images_a_batch()
        for warped in zip(*(images.batches(spec.size, size) for spec in self.specs)):
            arrays = {name: array for name, array in warped[0].arrays.items() if name != PIXELS}
            if len(index := warped[0].index):
                for runner, batch in zip(self.runners, warped):
                    arrays |= self._of_pixels(runner, batch.arrays[PIXELS])
                index = replace(index, gists=self._gists(arrays))
            yield replace(warped[0], index=index, arrays=arrays)

    def _gists(self, features: Features) -> np.ndarray:
        """From the first backbone's deepest layer. The mean of raw pixels would tell only an image's colour."""
        spec = self.specs[0]
        if spec.backbone == PIXELS_BACKBONE:
            return no_gists()
        return gists_of(features[spec.fingerprint(spec.layers[-1])].mean((1, 2), dtype=torch.float32).cpu().numpy())

    def _from_artifact(self, data: Stored) -> Iterator[Batch]:
        self.check(data)
        names = {spec.fingerprint(layer): FEATURES + layer for spec in self.specs for layer in spec.outputs}
        size = self.batch_size or (256 if self.device.type == "cuda" else 64)

        def read(start: int) -> Batch:
            rows = data.rows[start : start + size]
            arrays = {key: data.collection.rows(name, rows) for key, name in names.items()}
            masks = {MASKS: data.collection.rows(MASKS, rows)} if data.masked else {}
            return Batch(data.index[start : start + size], arrays | masks, positions=start + np.arange(len(rows)))

        for batch in prefetch(read, range(0, len(data), size)):
            batch.arrays |= {key: to_device(batch.arrays[key], self.device) for key in names}
            yield batch
