"""split."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cbctool.data.images import PhotoSet, require_readable
from cbctool.data.inputs import Paths, as_list, open_images
from cbctool.data.readers.table import format_list
from cbctool.errors import InputError, UsageError, listing
from cbctool.folds import stratified_share
from cbctool.option_groups.base import checked
from cbctool.options import (
    Reading,
)
from cbctool.runtime.files import (
    StrPath,
    check_output,
    regular,
    spare_artifact,
    write_bytes,
)
from cbctool.runtime.progress import log, track
from cbctool.store.index import Index

DECODED_SIDE = 96  # enough for a sketch


def split(images: Paths, output: StrPath, *, test: float = 0.2, seed: int = 0, reading: Reading = Reading()) -> None:
    """Write a CSV list that puts the share `test` of each class in the test split.

    Objects of one photo, and copies of it, stay on one side. Paths are relative to the list's folder.
    """
    if not 0 < test < 1:
        raise UsageError(f"--test must be between 0 and 1, not {test}")
    checked("seed", seed, int, low=0)
    check_output(output, as_list(images))
    spare_artifact(output)
    data = open_images(images, reading, "split")
    if not isinstance(data, PhotoSet):
        raise InputError(f"{data.label} is an artifact, but a list names photos; split the folder that it came from")
    check_output(output, data.files())
    if any(data.index.conditions):
        raise InputError(f"{data.label} holds each photo under several conditions; split the clean photos")
    data.index.require_labels(data.label)
    data.inspect()
    batches = track(require_readable(data.batches(DECODED_SIDE, 64), data.label), "Reading", len(data), len)
    indexes, positions = zip(*((batch.index, batch.positions) for batch in batches))
    data = data.select(np.concatenate(positions))
    photos, chosen = data.photos(), stratified_share(data.index.labels, Index.join(indexes).photos(), test, seed)
    if untested := sorted({*data.index.present()} - {*data.index[chosen].present()}):
        log.warning(f"too few photos to test {listing(untested)}; they are all in the train split")
    log.info(f"{(~chosen).sum()} images for training and {chosen.sum()} for testing")
    listed = [replace(photo, split="test" if tested else "train") for photo, tested in zip(photos, chosen)]
    folder = Path(output).parent if regular(output) else Path()
    write_bytes(output, format_list(listed, folder).encode())
