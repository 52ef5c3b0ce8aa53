"""The data that a fitting command works on, whether images or features were named."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cbctool.backbones.runner import Runner
from cbctool.data.images import Images, Stored, StoredImages
from cbctool.store.index import Index, digest_of
from cbctool.store.model import ModelRecord
from cbctool.store.spec import FeatureSpec


@dataclass
class TrainingData:
    """Features in a file, and the images and their backbone too if training has to see them."""

    features: Stored
    spec: FeatureSpec
    images: StoredImages | None = None
    runner: Runner | None = None
    source: Images | None = None
    """The images that the features were extracted from, row for row."""

    @property
    def index(self) -> Index:
        """The images, labelled by the classes that are being fitted."""
        return self.features.index

    def label(self, classes: list[str] | None = None) -> None:
        """Label the images by a model's classes or, without one, by those that have images."""
        self.index.require_labels(self.features.label)
        if classes is None:
            self.index.require_two_classes(self.features.label)
        self.features.index = self.index.relabelled(classes or self.index.present())
        if self.images:
            self.images.index = self.index
        self.index.announce_groups(self.features.label)

    @property
    def name(self) -> str:
        """That of the photos, which is the same whether their features came through a file or a pipe."""
        return str(self.features.collection.meta.get("name", self.features.name))

    def _described(self) -> dict[str, Any]:
        return {"data": self.name, "labels": digest_of(self.index.label_names()), "skipped": self.features.skipped}

    def record(self, head: str, last_step: dict[str, Any], earlier: ModelRecord | None = None) -> ModelRecord:
        """A model, as yet without parameters, that records where it came from."""
        made_by = [*earlier.made_by] if earlier else []
        made_by += [entry for entry in self.features.made_by if entry not in made_by]
        record = ModelRecord(
            head,
            self.index.classes,
            self.spec,
            images=len(self.index),
            reliance=np.zeros((len(self.index.classes), 0), np.float32),
            made_by=[*made_by, last_step | self._described()],
        )
        record.catalogue = earlier.catalogue if earlier else record.catalogue
        record.add_photos(self.index, *([earlier] if earlier else []))
        return record
