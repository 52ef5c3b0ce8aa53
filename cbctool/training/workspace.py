"""The device, the other processes and the temporary files of one fitting command."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cbctool.backbones.matching import pick_layers, require_stored
from cbctool.backbones.pipeline import FeatureExtractor
from cbctool.backbones.runner import runner_for
from cbctool.data.images import Images, Selection, Stored, StoredImages, require_readable
from cbctool.data.inputs import evenly_spaced, open_data
from cbctool.data.pairing import require_unchanged
from cbctool.data.several_labels import labels_of_pictures
from cbctool.heads.base import FitContext, Head
from cbctool.option_groups.base import Options
from cbctool.option_groups.common import Compute, Extraction, Reading
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.unmixing import Unmixed
from cbctool.runtime import distributed
from cbctool.runtime.device import choose_device
from cbctool.runtime.files import StrPath, replacing, scratch
from cbctool.runtime.progress import log, track
from cbctool.store.collection import Batch, Collection, write_collection
from cbctool.store.model import ModelRecord, write_model
from cbctool.store.spec import FeatureSpec
from cbctool.training.data import TrainingData
from cbctool.training.datasets import StoredFeatures

MAX_MEASURED = 2000
MAX_OTHER_IMAGES = 2000
"""Of the data that a head's option names."""


def _deepest(spec: FeatureSpec) -> FeatureSpec:
    if len(spec.layers) > 1:
        log.info(f"this head takes one layer, so using {spec.layers[-1]}; --layer picks another")
    return spec.pick(spec.layers[-1:])


class Workspace:
    """Turns what the user named into data sets on the device. `workspace` makes one."""

    def __init__(
        self, extraction: Extraction, reading: Reading, compute: Compute, stack: ExitStack, device: torch.device
    ) -> None:
        self.extraction, self.reading, self.compute, self.stack = extraction, reading, compute, stack
        self.device = device
        stack.enter_context(distributed.process_group(self.device))

    def prepare(
        self,
        data: Selection,
        needed: FeatureSpec | None = None,
        *,
        one_layer: bool = False,
        class_token: bool = False,
        keep_images: bool = False,
    ) -> TrainingData:
        """The features of `data` in the `needed` space, or else as the options say, with any `class_token` if asked.

        Images are extracted once into a temporary file, because fitting reads them many times.
        """
        if isinstance(data, Images) and data.features is not None and not keep_images:
            require_unchanged(data)
            prepared = self.prepare(data.features, needed, one_layer=one_layer, class_token=class_token)
            return replace(prepared, source=data)
        if isinstance(data, Images):
            prepared = self._extracted(data, needed, one_layer, keep_images)
        else:
            assert isinstance(data, Stored) and data.collection.spec
            spec = needed or pick_layers(data.collection.spec, self.extraction, data.label)
            require_stored(data, spec)
            prepared = TrainingData(data, _deepest(spec) if one_layer else spec)
        return replace(prepared, spec=replace(prepared.spec, class_token=class_token and prepared.spec.class_token))

    def prepare_for(self, data: Selection, spec: FeatureSpec) -> TrainingData:
        """`prepare` for a stored head. Images keep their features, so that searching them extracts nothing."""
        prepared = self.prepare(data, spec, class_token=spec.class_token)
        if prepared.source is not None:
            prepared.source.features = prepared.features
        return prepared

    def _extracted(self, data: Images, needed: FeatureSpec | None, one_layer: bool, keep_images: bool) -> TrainingData:
        data.inspect()
        runner = runner_for(needed, self.extraction, self.device, data.value_range)
        if one_layer and len(runner.spec.layers) > 1:
            runner = runner_for(_deepest(runner.spec), self.extraction, self.device)
        data.scale_for([spec := runner.spec])
        source, label, warped = data, data.label, None
        meta = {"name": data.name, "made_by": data.made_by, "skipped": data.skipped}
        if keep_images:
            batches = track(require_readable(data.batches(spec.size, 32), label), "Decoding", len(data), len)
            collection, readable = self._stored(batches, len(data), None, meta)
            data = warped = StoredImages(collection)
            source, meta["skipped"] = source.select(readable), data.skipped
        runner.announce(len(data))
        extractor = FeatureExtractor.of(runner, self.compute.batch_size)
        batches = require_readable(extractor.batches_to_store(data), label)
        collection, readable = self._stored(batches, len(data), spec, meta)
        features = Stored(collection)
        features.label = label
        return TrainingData(features, spec, warped, runner, source.select(readable))

    def _stored(
        self, batches: Iterable[Batch], most: int, spec: FeatureSpec | None, meta: dict[str, Any]
    ) -> tuple[Collection, np.ndarray]:
        """A temporary artifact, and the positions of the images that it holds."""
        path, positions = self.stack.enter_context(scratch()) / "data.h5", []

        def noted() -> Iterator[Batch]:
            for batch in batches:
                positions.append(batch.positions)
                yield batch

        write_collection(path, noted(), most, spec and replace(spec, weights={}), meta)
        return Collection(path), np.concatenate(positions)

    def dataset(self, data: TrainingData) -> StoredFeatures:
        """The features, ready to be read in any order."""
        return StoredFeatures(data.features, data.spec, self.compute.cache, self.device)

    def context(
        self, data: TrainingData, kind: type[Head], groups: Sequence[Options], look: str, record: ModelRecord
    ) -> FitContext:
        """What a head is fitted from. Any other photos that it opens are added to those that `record` was made from."""

        @cache
        def open_features(path: Path) -> FeatureDataset:
            photos = open_data(path, Reading(skip_bad=self.reading.skip_bad))
            other = self.prepare(photos.select(evenly_spaced(len(photos), MAX_OTHER_IMAGES)), data.spec)
            record.add_photos(other.index)
            return self.dataset(other)

        stored, seed = self.dataset(data), self.compute.seed
        features: FeatureDataset = stored
        if (labels := labels_of_pictures(stored.labels, stored.first_rows)).shape[1] > 1:
            features = Unmixed(stored, labels)
            log.info(
                f"{features.is_mixed.sum()} images show other classes too; each is fitted to its own class's cells"
            )
        validation = features.thinned(MAX_MEASURED)
        return FitContext(features, validation, seed, groups, open_features, look, kind.parts_wanted(groups))

    def write(self, output: StrPath, record: ModelRecord) -> None:
        """Every process has the same model, and the first writes it."""
        if distributed.rank() == 0:
            with replacing(output) as path:
                write_model(path, record)


@contextmanager
def workspace(
    extraction: Extraction, reading: Reading, compute: Compute, device: torch.device | None = None
) -> Iterator[Workspace]:
    """A workspace that is cleared afterwards, on the `device` if the command has already chosen one."""
    with ExitStack() as stack:
        yield Workspace(extraction, reading, compute, stack, device or choose_device(compute.device))
