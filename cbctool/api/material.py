"""The data that fitting commands work on, whether images or features were named."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from cbctool.data.images import Images, Selection, Stored, StoredImages, some_read
from cbctool.errors import InputError, listing
from cbctool.features.backbone import Backbone
from cbctool.features.examples import FeatureExamples
from cbctool.features.extract import backbone_for, extract, picked, stored_space
from cbctool.options import Compute, Extraction, Validation
from cbctool.runtime import ranks
from cbctool.runtime.device import choose_device
from cbctool.runtime.files import StrPath, replacing, scratch
from cbctool.runtime.progress import log, track
from cbctool.store.collection import Collection, write_collection
from cbctool.store.index import Index, stratified_share
from cbctool.store.model import Model, write_model
from cbctool.store.space import Space

MOST_HELD_OUT = 2000, 20  # images in all, or a class if that is more


@dataclass
class Material:
    """Features in a file, and the images too if training has to see them."""

    features: Stored
    space: Space
    pixels: tuple[StoredImages, Backbone] | None = None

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
        if self.pixels:
            self.pixels[0].index = self.index

    def hold_out(
        self, validation: Validation, seed: int, earlier: Model | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows to fit and the rows to validate on. A model that is continued keeps those it has never fitted."""
        index = self.index
        most = max(MOST_HELD_OUT[0], MOST_HELD_OUT[1] * len(index.classes))
        held = np.isin(index.digests, earlier.held_out if earlier and validation.validation else [])
        if held.all() or not held.any():
            held = stratified_share(index.labels, index.digests, min(validation.validation, most / len(index)), seed)
        return np.flatnonzero(~held), np.flatnonzero(held)

    def model(self, head: str, held_out: np.ndarray, earlier: Model | None, last_step: dict) -> Model:
        """A model, as yet without parameters, that records where it came from."""
        digests = np.union1d(self.index.digests, earlier.digests) if earlier else np.unique(self.index.digests)
        made_by = [*earlier.made_by] if earlier else []
        made_by += [entry for entry in self.features.made_by if entry not in made_by]
        return Model(
            head,
            self.index.classes,
            self.space,
            images=len(self.index),
            reliance=np.zeros((len(self.index.classes), 0), np.float32),
            made_by=[*made_by, last_step | {"skipped": self.features.skipped}],
            digests=digests,
            held_out=np.unique(self.index.digests[held_out]),
        )


class Workshop:
    """The device, the other processes and the temporary files of one fitting command."""

    def __init__(self, compute: Compute, stack: ExitStack) -> None:
        self.compute, self.stack = compute, stack
        self.device: torch.device = choose_device(compute.device)
        stack.enter_context(ranks.joined(self.device))

    def material(
        self, data: Selection, needed: Space | None, extraction: Extraction, pixels: bool = False, single: bool = False
    ) -> Material:
        """The features of `data` in the `needed` space, or else as the options say; if `single`, of one layer.

        Images are extracted once into a temporary file, because fitting reads them many times.
        """

        def narrowed(space: Space) -> Space:
            if single and len(space.layers) > 1:
                log.info(f"this head takes one layer, so using {space.layers[-1]}; --layer picks another")
            return space.pick(space.layers[-1:]) if single else space

        if not isinstance(data, Images):
            assert isinstance(data, Stored) and data.collection.space
            space = stored_space(data, needed) if needed else picked(data.collection.space, extraction, data.label)
            return Material(data, narrowed(space))
        data.inspect()
        backbone = backbone_for(needed, extraction, self.device)
        if (space := narrowed(backbone.space)) != backbone.space:
            backbone = backbone_for(space, extraction, self.device)
        folder = self.stack.enter_context(scratch())
        meta, label, warped = {"made_by": data.made_by, "skipped": data.skipped}, data.label, None
        if pixels:
            batches = track(some_read(data.batches(space.size, 32), label), "Decoding", len(data), len)
            write_collection(folder / "images.h5", batches, len(data), None, meta)
            data = warped = StoredImages(Collection(folder / "images.h5"))
            meta["skipped"] = data.skipped
        log.info(f"extracting {space} from {len(data)} images")
        batches = some_read(extract(data, backbone, self.compute), label)
        write_collection(folder / "features.h5", batches, len(data), replace(space, weights={}), meta)
        features = Stored(Collection(folder / "features.h5"))
        features.label = label
        return Material(features, space, (warped, backbone) if warped else None)

    def examples(self, material: Material) -> FeatureExamples:
        """The features, ready to be read in any order."""
        return FeatureExamples(material.features, material.space, self.compute, self.device)

    def write(self, output: StrPath, model: Model) -> None:
        """Every process has the same model, and the first writes it."""
        if ranks.rank() == 0:
            with replacing(output) as path:
                write_model(path, model)


@contextmanager
def workshop(compute: Compute) -> Iterator[Workshop]:
    """A workshop that is cleared afterwards."""
    with ExitStack() as stack:
        yield Workshop(compute, stack)
