"""`train --occluders`: the features of occluded views, which are extracted once and kept for the next run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor

from cbctool import __version__
from cbctool.backbones.pipeline import FeatureExtractor
from cbctool.backbones.runner import runner_for
from cbctool.data.images import Images, Stored
from cbctool.data.inputs import evenly_spaced
from cbctool.data.occluded_views import VIEWS, OccludedViews, Occluders, on_own_colour
from cbctool.data.occluders import MAX_CUTOUTS, cut_out, of_other_classes
from cbctool.errors import InputError
from cbctool.metrics.localisation import hidden_shares
from cbctool.parts.dataset import FeatureDataset, Maps, Wrapped
from cbctool.parts.foreground import fit_foreground
from cbctool.parts.lattice import resampled
from cbctool.parts.settings import FITTING
from cbctool.runtime import cache
from cbctool.runtime.device import to_device
from cbctool.runtime.files import scratch
from cbctool.runtime.progress import log, muted
from cbctool.store.collection import MASKS, Collection, write_collection
from cbctool.store.index import digest_of
from cbctool.store.spec import FeatureSpec
from cbctool.training.data import TrainingData
from cbctool.training.datasets import StoredFeatures
from cbctool.training.workspace import Workspace

MAX_VIEWED, MIN_VIEWED_A_CLASS = 2000, 5
OBJECT_AREAS = (0.08, 0.8)
"""What a photo's object must cover to make a cut-out: a smaller one blurs, and a larger one has no outline."""


class WithViews(Wrapped):
    """Images, and beyond their rows those of occluded views. A subset has the views of its own images alone."""

    def __init__(self, images: FeatureDataset, views: StoredFeatures, viewed: np.ndarray) -> None:
        """`viewed` has the row of the image that each view shows."""
        super().__init__(images)
        self.stored_views = views
        self.original = np.concatenate([images.rows, viewed])
        self.source_groups, self.source_is_mixed = images.groups[self.original], images.is_mixed[self.original]

    def _of_rows(self, rows: np.ndarray) -> Self:
        chosen = self.subset(slice(0))
        chosen.rows, chosen.labels = rows, self.images.labels[self.original[rows]]
        return chosen

    def views(self) -> Self:
        first = len(self.images)
        return self._of_rows(first + np.flatnonzero(np.isin(self.original[first:], self.rows)))

    def with_views(self) -> Self:
        return self._of_rows(np.concatenate([self.rows, self.views().rows]))

    def originals(self) -> Self:
        return self._of_rows(self.original[self.rows])

    def hidden_maps(self) -> Tensor:
        masks, (height, width, _) = self.stored_views.source.collection, self.shapes[-1]
        rows = (self.rows[batch] - len(self.images) for batch in self.batches())
        shares = [hidden_shares(masks.rows(MASKS, some), height, width) for some in rows]
        return torch.from_numpy(np.concatenate(shares)).float()

    def read_rows(self, batches: Sequence[np.ndarray], epoch: int | None) -> Iterator[Maps]:
        first = len(self.images)
        images = self.images.read_rows([rows[rows < first] for rows in batches], epoch)
        views = self.stored_views.read_rows([rows[rows >= first] - first for rows in batches], epoch)
        for rows, *both in zip(batches, images, views):
            order = to_device(np.argsort(rows >= first, kind="stable").argsort(), self.device)
            yield [torch.cat(layer).index_select(0, order) for layer in zip(*both)]


def _objects_in(photos: Images, spec: FeatureSpec, work: Workspace) -> Iterator[Image.Image]:
    """Cut-outs of the photos' main objects, found as those of training photos are. None if no object stands out."""
    with muted():
        prepared = work.prepare(photos, spec.pick(spec.layers[-1:]))
    data = work.dataset(prepared)
    data.labels = np.full(len(data), -1)
    foreground, _ = fit_foreground(data, 0)
    scores = (one.cpu() for maps, _ in data if foreground.has_background for one in foreground(maps[-1]))
    assert prepared.source is not None
    for i, lattice in enumerate(scores):
        picture = prepared.source.picture(i, warped_to=spec.size)
        pieces, _ = ndimage.label(resampled(lattice[None], picture.rgb.size[::-1], "bicubic")[0].numpy() > FITTING.core)
        largest = pieces == 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax()
        if OBJECT_AREAS[0] < largest.mean() < OBJECT_AREAS[1]:
            yield cut_out(picture.rgb, Image.fromarray(largest.astype(np.uint8) * 255), spec.size)


def load_occluders(source: Images, classes: Sequence[str], spec: FeatureSpec, work: Workspace) -> Occluders:
    """A sample of the photos that are not of a trained class. Without silhouettes, the backbone cuts them out."""
    allowed = of_other_classes(source, classes)
    if not allowed.any():
        raise InputError(f"all of {source.label} is of the classes being trained; --occluders needs other things")
    source = source.select(allowed)
    source = source.select(evenly_spaced(len(source), MAX_CUTOUTS))
    photos, cutouts = [], []
    for picture in filter(None, (source.attempt(i, True, spec.size) for i in range(len(source)))):
        if picture.silhouette and picture.silhouette.getbbox():
            cutouts.append(cut_out(picture.rgb, picture.silhouette, spec.size))
            photos.append(on_own_colour(cutouts[-1]))
        else:
            photos.append(picture.rgb.resize((spec.size, spec.size), Image.Resampling.BICUBIC))
    cutouts = cutouts or list(_objects_in(source, spec, work))
    log.info(f"using {len(photos)} photos and {len(cutouts)} cut-outs from {source.label}")
    return Occluders(photos, cutouts)


def with_views(images: FeatureDataset, prepared: TrainingData, source: Images, work: Workspace) -> WithViews:
    """The images with views of a sample of them behind the photos of `source`.

    Those with several labels get views only in a class that has no others.
    """
    assert prepared.source is not None
    is_plain = ~images.is_mixed
    viewed = (
        images.subset(is_plain | ~np.isin(images.labels, images.labels[is_plain]))
        .shared_out(MAX_VIEWED, MIN_VIEWED_A_CLASS, 0)
        .rows
    )
    photos = prepared.source.select(viewed)
    runner = prepared.runner or runner_for(prepared.spec, work.extraction, work.device)
    spec = runner.spec

    def write(path: Path) -> None:
        views = OccludedViews(photos, load_occluders(source, prepared.index.classes, spec, work), spec.size)
        runner.announce(len(views))
        batches = FeatureExtractor.of(runner, work.compute.batch_size).batches_to_store(views)
        write_collection(path, batches, len(views), replace(spec, weights={}), {})

    made_of = [photos.identity(), prepared.index.digests[viewed].tolist(), photos.value_range, source.identity()]
    made_by = [__version__, VIEWS, spec.network, list(spec.outputs), work.extraction.precision]
    key = digest_of([made_of, made_by, prepared.index.classes])
    stored = Stored(cache.kept_file(key, write, Collection, work.stack.enter_context(scratch())))
    log.info(f"training on {len(stored)} occluded views of {len(viewed)} images too")
    views = StoredFeatures(stored, prepared.spec, work.compute.cache, work.device)
    return WithViews(images, views, viewed.repeat(len(VIEWS)))
