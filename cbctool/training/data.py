"""The data that a fitting command works on, whether images or features were named."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cbctool.backbones.backbone import Backbone
from cbctool.data.images import Stored, StoredImages
from cbctool.errors import InputError, listing
from cbctool.option_groups.common import Validation
from cbctool.store.index import Index, stratified_share
from cbctool.store.model import ModelRecord
from cbctool.store.spec import FeatureSpec

MAX_HELD_OUT = 2000
MAX_HELD_OUT_A_CLASS = 20  # if that makes more


@dataclass
class TrainingData:
    """Features in a file, and the images and their backbone too if training has to see them."""

    features: Stored
    spec: FeatureSpec
    images: StoredImages | None = None
    backbone: Backbone | None = None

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

    def held_out(self, validation: Validation, seed: int, earlier: ModelRecord | None = None) -> np.ndarray:
        """A mask of the images to validate on. A model that is continued keeps those it has never fitted."""
        index = self.index
        if earlier and validation.validation:
            unseen = np.isin(index.digests, earlier.held_out)
            if unseen.any() and not unseen.all():
                validation.refuse(needs="to a new model; this one keeps the images that fit-em held out")
                return unseen
        most = max(MAX_HELD_OUT, MAX_HELD_OUT_A_CLASS * len(index.classes))
        return stratified_share(index.labels, index.digests, min(validation.validation, most / len(index)), seed)

    def record(
        self,
        head: str,
        last_step: dict[str, Any],
        held_out: np.ndarray | None = None,
        earlier: ModelRecord | None = None,
    ) -> ModelRecord:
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
            held_out=digests[:0] if held_out is None else np.unique(self.index.digests[held_out]),
        )
