"""Features in pieces: the shards of parallel runs, and the finished parts of an interrupted one."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cbctool.errors import InputError, listing
from cbctool.runtime.files import StrPath, replacing
from cbctool.runtime.progress import log, track
from cbctool.store.collection import Batch, Collection, write_collection
from cbctool.store.spec import FeatureSpec

SHORTEST_PART = 2.0  # seconds; later parts last a twentieth of the run so far, which keeps them few


def shard_rows(rows: int, shard: int, shards: int) -> np.ndarray:
    """Consecutive rows, so that shards in order are the whole in order."""
    return np.arange(rows * shard // shards, rows * (shard + 1) // shards)


def merge_shards(paths: Sequence[StrPath], output: StrPath) -> None:
    """Copy a complete set of shards into one features artifact, testing every checksum on the way."""
    first = Collection(paths[0], "features")
    numbers, skipped, total, classes = [], [], 0, set()
    for path in paths:
        part = Collection(path, "features")
        if not (shard := part.meta.get("shard")):
            raise InputError(
                f"{path} is not a shard, but others are; merge the shards first, and then the result with it"
            )
        if part.spec != first.spec or any(shard[key] != first.meta["shard"][key] for key in ("count", "source")):
            raise InputError(f"{path} is foreign: its images, options or number of shards differ from {paths[0]}'s")
        numbers.append(shard["number"])
        skipped += part.meta["skipped"]
        total += len(part.index)
        classes.add(tuple(part.index.classes))
    count = first.meta["shard"]["count"]
    if repeated := [number for number, times in Counter(numbers).items() if times > 1]:
        raise InputError(f"shard {listing(repeated)} of {count} is repeated; name each once")
    if len(numbers) < count:
        missing = itertools.islice((number for number in range(count) if number not in numbers), 1000)
        raise InputError(f"shard {listing(missing)} of {count} is missing; extract it and name it too")
    batches = (batch for i in np.argsort(numbers) for batch in Collection(paths[i]).batches())
    if len(classes) > 1:  # each has read only its own files
        every = sorted({name for own in classes for name in own})
        batches = (replace(batch, index=batch.index.relabelled(every)) for batch in batches)
    batches_shown = track(batches, "Merging", total + len(skipped), len)
    write_collection(output, batches_shown, total, first.spec, {"made_by": first.made_by, "name": first.meta["name"]})


def resumable(
    folder: Path, total: int, spec: FeatureSpec, extract: Callable[[int], Iterator[Batch]]
) -> Iterator[Batch]:
    """The batches of `extract(0)`, kept in `folder` as they finish; `extract(start)` makes those not yet there."""
    spec = replace(spec, weights={})
    done, parts = 0, []
    while (path := folder / f"{done}.h5").exists():
        try:
            part = Collection(path)
            part.verify()
        except InputError:
            break
        parts.append(path)
        done += len(part.index) + len(part.meta["skipped"])
    if done:
        log.info(f"resuming after {done} of {total} images")
    batches, began = extract(done), time.monotonic()

    def for_a_while(first: Batch) -> Iterator[Batch]:
        nonlocal done
        now = time.monotonic()
        deadline = now + max(SHORTEST_PART, (now - began) / 20)
        for batch in itertools.chain([first], batches):
            done += len(batch)
            yield batch
            if time.monotonic() > deadline:
                return

    for first in batches:
        parts.append(folder / f"{done}.h5")
        with replacing(parts[-1]) as partial:
            write_collection(partial, for_a_while(first), total - done, spec, {})
    for path in parts:
        yield from Collection(path).batches()
