"""merge."""

from collections.abc import Sequence

from cbctool.runtime.files import StrPath, check_output, replacing
from cbctool.store.shards import merge_shards


def merge(shards: Sequence[StrPath], output: StrPath) -> None:
    """Write the features of a complete set of shards, named in any order, as one artifact."""
    check_output(output, shards)
    with replacing(output) as path:
        merge_shards(shards, path)
