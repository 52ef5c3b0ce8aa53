"""The device, the other processes and the temporary files of one fitting command."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from cbctool.backbones.loading import new_backbone, recorded_backbone
from cbctool.backbones.matching import pick_layers, require_stored
from cbctool.backbones.pipeline import FeatureExtractor
from cbctool.data.images import Images, Selection, Stored, StoredImages, require_readable
from cbctool.data.inputs import evenly_spaced, open_data
from cbctool.heads.base import FitContext
from cbctool.heads.dataset import FeatureDataset
from cbctool.option_groups.base import Options
from cbctool.option_groups.common import Compute, Extraction, Reading
from cbctool.runtime import distributed
from cbctool.runtime.device import choose_device
from cbctool.runtime.files import StrPath, replacing, scratch
from cbctool.runtime.progress import log, track
from cbctool.store.collection import Collection, write_collection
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

    def __init__(self, extraction: Extraction, reading: Reading, compute: Compute, stack: ExitStack) -> None:
        self.extraction, self.reading, self.compute, self.stack = extraction, reading, compute, stack
        self.device = choose_device(compute.device)
        stack.enter_context(distributed.process_group(self.device))

    def prepare(
        self, data: Selection, needed: FeatureSpec | None = None, *, one_layer: bool = False, keep_images: bool = False
    ) -> TrainingData:
        """The features of `data` in the `needed` space, or else as the options say.

        Images are extracted once into a temporary file, because fitting reads them many times.
        """
        if isinstance(data, Images):
            return self._extracted(data, needed, one_layer, keep_images)
        assert isinstance(data, Stored) and data.collection.spec
        spec = needed or pick_layers(data.collection.spec, self.extraction, data.label)
        require_stored(data, spec)
        return TrainingData(data, _deepest(spec) if one_layer else spec)

    def _extracted(self, data: Images, needed: FeatureSpec | None, one_layer: bool, keep_images: bool) -> TrainingData:
        data.inspect()
        backbone = recorded_backbone(needed, self.extraction) if needed else new_backbone(self.extraction)
        spec = replace(backbone.spec, shapes=needed.shapes) if needed else backbone.spec
        if one_layer and len(spec.layers) > 1:
            spec = _deepest(spec)
            backbone = recorded_backbone(spec, self.extraction)
        folder, label, warped = self.stack.enter_context(scratch()), data.label, None
        meta = {"made_by": data.made_by, "skipped": data.skipped}
        if keep_images:
            batches = track(require_readable(data.batches(spec.size, 32), label), "Decoding", len(data), len)
            write_collection(folder / "images.h5", batches, len(data), None, meta)
            data = warped = StoredImages(Collection(folder / "images.h5"))
            meta["skipped"] = data.skipped
        log.info(f"extracting {spec} from {len(data)} images")
        extractor = FeatureExtractor.of(backbone.to(self.device), self.compute.batch_size)
        batches = require_readable(extractor.batches_to_store(data), label)
        write_collection(folder / "features.h5", batches, len(data), replace(spec, weights={}), meta)
        features = Stored(Collection(folder / "features.h5"))
        features.label = label
        return TrainingData(features, spec, warped, backbone if keep_images else None)

    def dataset(self, data: TrainingData) -> FeatureDataset:
        """The features, ready to be read in any order."""
        return StoredFeatures(data.features, data.spec, self.compute.cache, self.device)

    def context(self, data: TrainingData, groups: Sequence[Options], record: ModelRecord) -> FitContext:
        """What a head is fitted from. Any other photos that it opens are added to those that `record` was made from."""

        @cache
        def open_features(path: Path) -> FeatureDataset:
            photos = open_data(path, Reading(skip_bad=self.reading.skip_bad))
            other = self.prepare(photos.select(evenly_spaced(len(photos), MAX_OTHER_IMAGES)), data.spec)
            record.digests = np.union1d(record.digests, other.index.digests)
            return self.dataset(other)

        features = self.dataset(data)
        return FitContext(features, features.thinned(MAX_MEASURED), self.compute.seed, groups, open_features)

    def write(self, output: StrPath, record: ModelRecord) -> None:
        """Every process has the same model, and the first writes it."""
        if distributed.rank() == 0:
            with replacing(output) as path:
                write_model(path, record)


@contextmanager
def workspace(extraction: Extraction, reading: Reading, compute: Compute) -> Iterator[Workspace]:
    """A workspace that is cleared afterwards."""
    with ExitStack() as stack:
        yield Workspace(extraction, reading, compute, stack)
