"""split."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from cbctool.backbones.presets import PIXELS_BACKBONE
from cbctool.data.choosing import EVERYTHING
from cbctool.data.images import PhotoSet, require_images, require_readable
from cbctool.data.inputs import Paths, as_list
from cbctool.data.pairing import open_images_or_features, require_unchanged
from cbctool.data.photo import Photo
from cbctool.data.readers.table import format_list
from cbctool.errors import InputError, UsageError, listing
from cbctool.folds import stratified_share
from cbctool.option_groups.base import checked
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.files import StrPath, check_output, regular, spare_artifact, write_bytes
from cbctool.runtime.progress import log, track
from cbctool.store.collection import Batch
from cbctool.store.index import Index

DECODED_SIDE = 96  # enough for a sketch


def _batches(data: PhotoSet, extraction: Extraction, compute: Compute) -> Iterator[Batch]:
    """With the gists of their features, unless the user has named every photo's group or no backbone is to be had."""
    if extraction.backbone != PIXELS_BACKBONE and not all(data.index.groups):
        from cbctool.backbones.pipeline import FeatureExtractor
        from cbctool.backbones.runner import runner_for
        from cbctool.runtime.device import choose_device

        device = choose_device(compute.device)
        try:
            runner = runner_for(None, extraction, device, data.value_range)
        except InputError as error:
            if extraction != Extraction():
                raise
            log.warning(f"near copies, such as the frames of a clip, may be parted: {error}")
        else:
            runner.announce(len(data))
            return FeatureExtractor.of(runner, compute.batch_size).batches(data, "Comparing")
    return track(require_readable(data.batches(DECODED_SIDE, 64), data.label), "Reading", len(data), len)


def _read(data: PhotoSet, extraction: Extraction, compute: Compute) -> tuple[PhotoSet, Index]:
    """The readable photos, and their index with all that tells their groups."""
    if data.features is not None:
        require_unchanged(data)
        return data, data.features.index
    data.inspect()
    indexes, positions = zip(*((batch.index, batch.positions) for batch in _batches(data, extraction, compute)))
    return data.select(np.concatenate(positions)), Index.join(indexes)


def _group_names(photos: list[Photo], index: Index) -> list[str]:
    """The user's or else, for a group of several files, that of its first, so that the list shows what was found."""
    numbers, names, files = index.grouping.numbers.tolist(), dict[int, str](), defaultdict(set)
    for number, photo, name in zip(numbers, photos, index.names):
        files[number].add(photo.path)
        names.setdefault(number, photo.group or name)
    given = zip(numbers, index.groups)
    return [group or (names[number] if len(files[number]) > 1 else "") for number, group in given]


def split(
    images: Paths,
    output: StrPath,
    *,
    test: float = 0.2,
    seed: int = 0,
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> None:
    """Write a CSV list that puts the share `test` of each class in the test split.

    Images of one group stay on one side. Near copies are found by their features, which are extracted unless `images`
    names them too. Paths are relative to the list's folder.
    """
    if not 0 < test < 1:
        raise UsageError(f"--test must be between 0 and 1, not {test}")
    checked("seed", seed, int, low=0)
    check_output(output, [*as_list(images), extraction.weights])
    spare_artifact(output)
    data = require_images(open_images_or_features(images, reading, EVERYTHING), "split")
    if not isinstance(data, PhotoSet):
        raise InputError(f"{data.label} is an artifact, but a list names photos; split the folder that it came from")
    check_output(output, data.files())
    if any(data.index.conditions):
        raise InputError(f"{data.label} holds each photo under several conditions; split the clean photos")
    data.index.require_labels(data.label)
    data, index = _read(data, extraction, compute)
    index.announce_groups(data.label)
    photos, chosen = data.photos(), stratified_share(data.index.labels, index.grouping.numbers, test, seed)
    if untested := sorted({*data.index.present()} - {*data.index[chosen].present()}):
        log.warning(f"too few photos, or groups of them, to test {listing(untested)}; they are all in the train split")
    log.info(f"{(~chosen).sum()} images for training and {chosen.sum()} for testing")
    rows = zip(photos, chosen, _group_names(photos, index))
    listed = [replace(photo, split="test" if tested else "train", group=group) for photo, tested, group in rows]
    folder = Path(output).parent if regular(output) else Path()
    write_bytes(output, format_list(listed, folder).encode())
