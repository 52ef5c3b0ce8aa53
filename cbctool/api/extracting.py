"""extract-features and fetch."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cbctool.api.common import step
from cbctool.data.images import some_read
from cbctool.data.inputs import Paths, as_list, open_images
from cbctool.errors import InputError, UsageError
from cbctool.features.extract import backbone_for, extract, merged_spaces, picked
from cbctool.features.presets import PIXELS_BACKBONE, find_preset
from cbctool.features.weights import hub_file
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.device import choose_device
from cbctool.runtime.files import StrPath, check_output, replacing, resume_folder
from cbctool.runtime.progress import log
from cbctool.store.collection import Batch, Collection, write_collection
from cbctool.store.container import Artifact
from cbctool.store.index import digest_of
from cbctool.store.model import read_model
from cbctool.store.shards import resumable, shard_rows
from cbctool.store.space import Space


def _space_of(path: StrPath) -> Space:
    if Artifact(path, "features", "concepts", "model").kind == "features":
        spaces = [space] if (space := Collection(path).space) else []
    else:
        spaces = merged_spaces(read_model(path, "concepts", "model").spaces())
    if len(spaces) != 1:
        raise InputError(f"{path} has {len(spaces)} backbones, but --like needs one; a gate of two takes images")
    return spaces[0]


def extract_features(
    images: Paths,
    output: StrPath,
    *,
    like: StrPath | None = None,
    shard: tuple[int, int] | None = None,
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> None:
    """Write the features of `images`, in the feature space of the artifact `like` if one is named.

    `shard` is (I, N), for the I-th of N parts, from 0. An interrupted run continues when it is called again.
    """
    if shard and not 0 <= shard[0] < shard[1]:
        raise UsageError(f"--shard {shard[0]}/{shard[1]} does not exist; of N shards the numbers run from 0 to N-1")
    check_output(output, [*as_list(images), like, extraction.weights])
    data = open_images(images, reading, "extract-features")
    check_output(output, data.files())
    recorded = picked(_space_of(like), extraction, str(like)) if like else None
    meta: dict[str, Any] = {
        "name": data.name,
        "made_by": [*data.made_by, step("extract-features", reading)],
        "skipped": data.skipped,
    }
    if shard:
        meta["shard"] = {"number": shard[0], "count": shard[1], "source": data.portable_identity()}
        meta["skipped"] = data.skipped if shard[0] == 0 else []
        data = data.select(shard_rows(len(data), *shard))
    data.inspect()
    backbone = backbone_for(recorded, extraction, choose_device(compute.device))
    space = backbone.space
    log.info(f"extracting {space} from {len(data)} images")

    def from_row(start: int) -> Iterator[Batch]:
        return extract(data.select(slice(start, None)), backbone, compute)

    key = digest_of([data.identity(), space.describe(), meta])
    with resume_folder(output, key) as folder, replacing(output) as path:
        batches = resumable(folder, len(data), space, from_row) if folder else from_row(0)
        if shard:  # it may be empty, and still has its place in `merge`
            batches = iter([Batch(data.index[:0], {})]) if len(data) == 0 else batches
        else:
            batches = some_read(batches, data.label)
        write_collection(path, batches, len(data), space, meta)


def fetch(backbone: str, output: StrPath | None = None) -> Path:
    """Download a backbone's weights into the cache, copy them to `output` if it is given, and return their path."""
    name = find_preset(backbone).model
    if name == PIXELS_BACKBONE:
        raise UsageError("the pixels backbone has no weights to fetch")
    if output is None:
        return hub_file(name)
    with replacing(output) as path:
        shutil.copyfile(hub_file(name), path)
    return Path(output)
