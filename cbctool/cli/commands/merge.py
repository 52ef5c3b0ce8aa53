"""cbctool merge."""

from pathlib import Path
from typing import Annotated

from cbctool import api
from cbctool.cli.command import Output, argument
from cbctool.cli.streams import binary


def run(
    *,
    shards: Annotated[list[Path], argument("ARTIFACT", "All the shards, in any order.")],
    output: Output = None,
) -> None:
    """Join the shards of extract-features into one features artifact.

    A shard that is missing, repeated, or from other images or options is refused.

    Examples:
      cbctool extract-features photos/train --shard 0/2 -o part0.h5
      cbctool extract-features photos/train --shard 1/2 -o part1.h5
      cbctool merge part0.h5 part1.h5 -o train.h5
    """
    api.merge(shards, binary(output))
