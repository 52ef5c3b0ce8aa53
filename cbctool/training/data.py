"""The data that a fitting command works on, whether images or features were named."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from cbctool.backbones.backbone import Backbone
from cbctool.data.images import Images, Stored, StoredImages
from cbctool.errors import InputError, listing
from cbctool.heads.lattice import Box, cropped
from cbctool.store.collection import FEATURES, Batch
from cbctool.store.index import Index
from cbctool.store.model import ModelRecord
from cbctool.store.spec import FeatureSpec


@dataclass
class TrainingData:
    """Features in a file, and the images and their backbone too if training has to see them."""

    features: Stored
    spec: FeatureSpec
    images: StoredImages | None = None
    backbone: Backbone | None = None
    source: Images | None = None
    """The images that the features were extracted from, row for row."""

    @property
    def index(self) -> Index:
        """The images, labelled by the classes that are being fitted."""
        return self.features.index

    def label(self, classes: list[str] | None = None) -> None:
        """Label the images by a model's classes or, without one, by those that have images."""
        self.index.require_labels(self.features.label)
        if classes is None and len(present := self.index.present()) < 2:
            raise InputError(f"{self.features.label} has only the class {listing(present)}; a classifier needs two")
        self.features.index = self.index.relabelled(classes or self.index.present())
        if self.images:
            self.images.index = self.index

    def record(self, head: str, last_step: dict[str, Any], earlier: ModelRecord | None = None) -> ModelRecord:
        """A model, as yet without parameters, that records where it came from."""
        digests = np.union1d(self.index.digests, earlier.digests) if earlier else np.unique(self.index.digests)
        made_by = [*earlier.made_by] if earlier else []
        made_by += [entry for entry in self.features.made_by if entry not in made_by]
        return ModelRecord(
            head,
            self.index.classes,
            self.spec,
            images=len(self.index),
            reliance=np.zeros((len(self.index.classes), 0), np.float32),
            made_by=[*made_by, last_step | {"skipped": self.features.skipped}],
            digests=digests,
        )


def cropped_features(data: TrainingData, boxes: Sequence[Box]) -> Iterator[Batch]:
    """Where there are no photos to crop, each image's lattices are stretched so that its box fills them."""
    stored = data.features
    for i, box in enumerate(boxes):
        arrays = {
            FEATURES + layer: stored.collection.rows(FEATURES + layer, stored.rows[i : i + 1])
            for layer in data.spec.layers
        }
        yield Batch(
            stored.index[i : i + 1],
            {name: cropped(torch.from_numpy(maps), [box]).numpy() for name, maps in arrays.items()},
        )
