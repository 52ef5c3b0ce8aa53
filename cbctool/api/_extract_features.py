"""extract-features."""

from collections.abc import Iterator
from typing import Any

from cbctool.backbones.matching import merge_specs, pick_layers
from cbctool.backbones.pipeline import FeatureExtractor
from cbctool.backbones.runner import runner_for
from cbctool.data.images import require_readable
from cbctool.data.inputs import Paths, as_list, open_images, open_own_shards
from cbctool.errors import InputError, UsageError
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.device import choose_device
from cbctool.runtime.files import StrPath, check_output, replacing, resume_folder
from cbctool.store.collection import Batch, Collection, write_collection
from cbctool.store.container import Artifact
from cbctool.store.index import digest_of
from cbctool.store.model import read_model
from cbctool.store.provenance import step
from cbctool.store.shards import resumable, shard_rows
from cbctool.store.spec import FeatureSpec


def _spec_of(path: StrPath) -> FeatureSpec:
    if Artifact(path, "features", "concepts", "model").kind == "features":
        specs = [spec] if (spec := Collection(path).spec) else []
    else:
        specs = merge_specs(read_model(path, "concepts", "model").specs())
    if len(specs) != 1:
        raise InputError(f"{path} has {len(specs)} backbones, but --like needs one; a gate of two takes images")
    return specs[0]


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
    own_files = open_own_shards(images, reading, *shard) if shard else None
    data = own_files[0] if own_files else open_images(images, reading, "extract-features")
    check_output(output, data.files())
    recorded = pick_layers(_spec_of(like), extraction, str(like)) if like else None
    meta: dict[str, Any] = {
        "name": data.name,
        "made_by": [*data.made_by, step("extract-features", reading, precision=extraction.precision)],
        "skipped": data.skipped,
    }
    if shard:
        source = own_files[1] if own_files else data.portable_identity()
        meta["shard"] = {"number": shard[0], "count": shard[1], "source": source}
        meta["skipped"] = data.skipped if shard[0] == 0 else []
        data = data if own_files else data.select(shard_rows(len(data), *shard))
    data.inspect()
    runner = runner_for(recorded, extraction, choose_device(compute.device), data.value_range)
    extractor, spec = FeatureExtractor.of(runner, compute.batch_size), runner.spec
    runner.announce(len(data))

    def from_row(start: int) -> Iterator[Batch]:
        return extractor.batches_to_store(data.select(slice(start, None)))

    key = digest_of([data.identity(), spec.describe(), meta])
    with resume_folder(output, key) as folder, replacing(output) as path:
        batches = resumable(folder, len(data), spec, from_row) if folder else from_row(0)
        if shard:  # it may be empty, and still has its place in `merge`
            batches = iter([Batch(data.index[:0], {})]) if len(data) == 0 else batches
        else:
            batches = require_readable(batches, data.label)
        write_collection(path, batches, len(data), spec, meta)
