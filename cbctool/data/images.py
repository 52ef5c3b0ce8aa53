"""Sets of images, from photos on disk or from an images artifact, behind one interface."""

import copy
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from cbctool.data import photo as photos
from cbctool.data.decoding import BadPhoto, deep_values
from cbctool.data.depth import ValueRange, is_lost, value_range_of
from cbctool.data.photo import Photo, Picture, warp, warp_mask
from cbctool.errors import InputError
from cbctool.runtime.archives import on_disk
from cbctool.runtime.progress import log, track
from cbctool.runtime.threads import prefetch, workers
from cbctool.store.collection import MASKS, OBJECT_SIDE, OBJECTS, PIXELS, Batch, Rows
from cbctool.store.index import UNLABELLED, Index, digest_of
from cbctool.store.spec import FeatureSpec

MEASURED_PHOTOS = 100


class Selection(ABC):
    """Some rows of a source of images or features."""

    def __init__(self, label: str, index: Index, made_by: list[dict[str, Any]]) -> None:
        self.label = label
        """What messages call it."""
        self.name = Path(label).absolute().stem if os.path.isfile(label) else Path(label).absolute().name
        """What a table calls it."""
        self.root = ""
        """The folder that the index's names are relative to, as the user wrote it, if there is one."""
        self.index = index
        self.rows = np.arange(len(index))
        self.made_by = made_by
        self.skipped: list[str] = []
        """Photos that an earlier command left out."""
        self.all_labels: np.ndarray | None = None
        """(N, most), where a row stands for a picture with several labels."""

    def __len__(self) -> int:
        return len(self.index)

    @abstractmethod
    def identity(self) -> str:
        """A digest that changes when the images, or what was done to them, do."""

    def path(self, name: str) -> str:
        """An image's name as the user would write it."""
        return os.path.join(self.root, name)

    def files(self) -> Iterator[str]:
        """The files that it reads, apart from the one that was named."""
        return iter(())

    def select(self, rows: np.ndarray | slice) -> Self:
        """Fewer rows of the same source."""
        chosen = copy.copy(self)
        chosen.index, chosen.rows = self.index[rows], self.rows[rows]
        chosen.all_labels = None if self.all_labels is None else self.all_labels[rows]
        return chosen


class Stored(Selection):
    """Rows of an artifact."""

    def __init__(self, collection: Rows) -> None:
        super().__init__(collection.label, collection.index, collection.made_by)
        self.collection = collection
        self.masked, self.skipped = collection.masked, collection.meta["skipped"]
        self.outlined = OBJECTS in collection.array_names
        if not os.path.isfile(collection.label):  # it came through a pipe
            self.name = collection.meta.get("name", self.name)

    def identity(self) -> str:
        return digest_of([self.portable_identity(), self.collection.checksum()])

    def portable_identity(self) -> str:
        """Without the arrays, which each shard would otherwise have to read whole."""
        return digest_of([self.index.digest(), self.collection.meta])


class Images(Selection):
    """Images that can be decoded."""

    masked: bool
    outlined = False
    """Whether some images come with a silhouette, or with a box that they are not cropped to."""
    skip_bad = False
    features: Stored | None = None
    """Their stored features, row for row, if the user named those too."""
    value_range: ValueRange | None = None
    """The values of its deep images that become black and white. Without it, each is on its own full scale."""

    def scale_for(self, specs: Sequence[FeatureSpec]) -> None:
        """From now on, put deep images on the scale that these feature spaces were made with."""
        ranges = list(dict.fromkeys(spec.value_range for spec in specs))
        if len(ranges) > 1 and self.value_range:
            raise InputError(f"the models put the deep images of {self.label} on different scales; take one at a time")
        own, scale = self.value_range, ranges[0] if len(ranges) == 1 else None
        if own and scale and is_lost(own, scale):
            log.warning(
                f"{self.label} has values from {own[0]:g} to {own[1]:g}, and little of them is left on the model's "
                f"scale of {scale[0]:g} to {scale[1]:g}; if they are in other units, pass --value-range"
            )
        self.value_range = scale

    def select(self, rows: np.ndarray | slice) -> Self:
        chosen = super().select(rows)
        chosen.features = None if self.features is None else self.features.select(rows)
        return chosen

    def digests(self) -> np.ndarray:
        """Of each image's file."""
        return self.index.digests

    @abstractmethod
    def picture(self, i: int, silhouette: bool = False, warped_to: float = math.inf) -> Picture:
        """Image `i`, before it is warped. It may come reduced if the side that it will be `warped_to` is given."""

    def is_cropped(self, i: int) -> bool:
        """Whether image `i` is cut from its photo by a box that the data set gave."""
        return False

    def portable_identity(self) -> str:
        """Like `identity`, but the same for a copy of the images on another machine."""
        return self.identity()

    def inspect(self) -> None:
        """Stop at an unreadable photo now, not after hours of work."""

    def attempt(self, i: int, silhouette: bool = False, warped_to: float = math.inf) -> Picture | None:
        """`picture`, or None for an unreadable one that the user agreed to skip."""
        try:
            return self.picture(i, silhouette, warped_to)
        except BadPhoto as error:
            if not self.skip_bad:
                raise BadPhoto(f"{error}, or pass --skip-bad") from error
            log.warning(f"skipped: {error}")
            return None

    def row_of(self, i: int, picture: Picture) -> Index:
        """Image `i` in the index, with what reading it has told."""
        return replace(
            self.index[i : i + 1], digests=np.array([picture.digest], np.uint64), sketches=picture.sketch[None]
        )

    def batches(self, size: int, batch_size: int) -> Iterator[Batch]:
        """Every image warped to `size`, decoded on threads while the consumer works."""

        def decode(i: int) -> tuple[Index, dict[str, np.ndarray]] | None:
            if (picture := self.attempt(i, self.outlined, size)) is None:
                return None
            arrays = {PIXELS: warp(picture.rgb, size)}
            if self.masked:
                arrays[MASKS] = warp_mask(picture.mask, size)
            if self.outlined:
                arrays[OBJECTS] = picture.object_map(OBJECT_SIDE)
            return self.row_of(i, picture), arrays

        decoded = prefetch(decode, range(len(self)), workers(), depth=2 * batch_size)
        for start in range(0, len(self), batch_size):
            results = list(islice(decoded, batch_size))
            good = [result for result in results if result]
            read = np.array([result is not None for result in results])
            index = self.index[start : start + batch_size]
            yield Batch(
                Index.join([index[:0], *(row for row, _ in good)]),
                {name: np.stack([arrays[name] for _, arrays in good]) for name in (good[0][1] if good else ())},
                index.names[~read].tolist(),
                start + np.flatnonzero(read),
            )


class PhotoSet(Images):
    """Photos on disk, or in archives."""

    has_given_range = False

    def __init__(self, label: str, items: Sequence[Photo], skip_bad: bool = False) -> None:
        self.empty, items = [photo for photo in items if photo.empty], [photo for photo in items if not photo.empty]
        classes = sorted({photo.label for photo in items if photo.label})
        position: dict[str | None, int] = {name: i for i, name in enumerate(classes)}
        index = Index(
            classes,
            names=np.array(_relative([photo.name for photo in items]), object),
            labels=np.array([position.get(photo.label, UNLABELLED) for photo in items], np.int64),
            splits=np.array([photo.split for photo in items], object),
            conditions=np.array([photo.condition for photo in items], object),
            digests=np.zeros(len(items), np.uint64),
            groups=np.array([photo.group for photo in items], object),
        )
        super().__init__(label, index, [])
        self.items, self.skip_bad = items, skip_bad
        self.masked = any(photo.mask for photo in items)
        self.outlined = any(photo.silhouette or (photo.box and not photo.crop) for photo in items)

    def measure_range(self, given: ValueRange | None = None) -> None:
        """Take the user's range for good, or else that of a sample of all splits. A JPEG is never deep."""
        paths = list(dict.fromkeys(one.path for one in self.items if not one.path.lower().endswith((".jpg", ".jpeg"))))
        sample = map(deep_values, paths[:: -(-len(paths) // MEASURED_PHOTOS) or 1])
        self.has_given_range = given is not None
        self.value_range = given or value_range_of(values for values in sample if values is not None)

    def scale_for(self, specs: Sequence[FeatureSpec]) -> None:
        if not self.has_given_range:
            super().scale_for(specs)

    def photos(self) -> list[Photo]:
        """The selected photos."""
        return [self.items[row] for row in self.rows.tolist()]

    def with_other_objects(self, rows: np.ndarray) -> "PhotoSet":
        """Some of its rows, with every other object of the same files, whether or not that one was selected."""
        paths = {photo.path for photo in self.select(rows).photos()}
        chosen = PhotoSet(self.label, [photo for photo in self.items if photo.path in paths], self.skip_bad)
        chosen.value_range = self.value_range
        return chosen

    def files(self) -> Iterator[str]:
        return (on_disk(path) for photo in self.items for path in (photo.path, photo.mask) if path)

    def picture(self, i: int, silhouette: bool = False, warped_to: float = math.inf) -> Picture:
        return photos.load(self.items[self.rows[i]], silhouette, warped_to, self.value_range)

    def digests(self) -> np.ndarray:
        return np.fromiter(prefetch(photos.digest, self.photos(), workers(), 4 * workers()), np.uint64, len(self))

    def is_cropped(self, i: int) -> bool:
        photo = self.items[self.rows[i]]
        return photo.crop and photo.box is not None

    def _identity(self, attribute: str) -> str:
        def stamp(path: str | None) -> int | None:
            return getattr(os.stat(file), attribute) if path and os.path.exists(file := on_disk(path)) else None

        return digest_of([self.index.digest(), [(p.box, p.crop, stamp(p.path), stamp(p.mask)) for p in self.photos()]])

    def identity(self) -> str:
        return self._identity("st_mtime_ns") + self.portable_identity()

    def portable_identity(self) -> str:
        return self._identity("st_size")

    def inspect(self) -> None:
        if self.skip_bad:
            return
        try:
            for photo in track(self.photos(), "Checking photos", len(self)):
                photos.inspect(photo)
        except BadPhoto as error:
            raise BadPhoto(f"{error}, or pass --skip-bad") from error


def _relative(names: list[str]) -> list[str]:
    """An artifact holds no absolute path, so such names lose the folder that they share."""
    folders = {os.path.dirname(name) for name in names if os.path.isabs(name)}
    root = os.path.commonpath(folders) if folders else ""
    return [os.path.relpath(name, root) if os.path.isabs(name) else name for name in names]


class StoredImages(Stored, Images):
    """An images artifact."""

    def __init__(self, collection: Rows) -> None:
        super().__init__(collection)
        if scaled := collection.meta.get("value_range"):
            self.value_range = float(scaled[0]), float(scaled[1])

    def scale_for(self, specs: Sequence[FeatureSpec]) -> None:
        """Its pixels have been scaled already."""
        is_given = any(step["options"].get("value_range") for step in self.made_by)
        for needed in {spec.value_range for spec in specs} - {self.value_range} if self.value_range else ():
            if needed and not is_given:
                raise InputError(
                    f"{self.label} has deep images on another scale than the model's; make it again with "
                    f"--value-range={needed[0]!r},{needed[1]!r}"
                )

    def picture(self, i: int, silhouette: bool = False, warped_to: float = math.inf) -> Picture:
        row = [self.rows[i]]
        mask = self.collection.rows(MASKS, row)[0] if self.masked else None
        return Picture(
            Image.fromarray(self.collection.rows(PIXELS, row)[0]),
            int(self.index.digests[i]),
            None if mask is None else Image.fromarray(mask.astype(np.uint8) * 255),
            Image.fromarray(self.collection.rows(OBJECTS, row)[0]) if self.outlined else None,
            sketch=self.index.sketches[i],
        )


def require_images(data: Selection, purpose: str) -> Images:
    """Refuse features where pixels are needed."""
    if not isinstance(data, Images):
        raise InputError(f"{data.label} holds features, but {purpose} needs images; name the photos instead")
    return data


def require_readable(batches: Iterable[Batch], label: str) -> Iterator[Batch]:
    """The batches, and then an error if --skip-bad left nothing of them."""
    images = 0
    for batch in batches:
        images += len(batch.index)
        yield batch
    if not images:
        raise InputError(f"no photo of {label} can be read; replace them")
