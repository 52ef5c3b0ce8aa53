"""cbctool extract-features."""

import re
from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import Output, argument
from cbctool.cli.streams import Streams, binary
from cbctool.errors import UsageError
from cbctool.options import Compute, Extraction, Reading


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise UsageError(f"--shard must be I/N, such as 0/4, not '{text}'")
    return int(match[1]), int(match[2])


def run(
    *,
    images: Annotated[
        list[Path] | None,
        argument(
            "IMAGES", "A folder, an archive, shards, a list, photos or an images artifact. Default: standard input."
        ),
    ] = None,
    output: Output = None,
    like: Annotated[
        Path | None, typer.Option(metavar="ARTIFACT", help="Use this artifact's backbone, layers and size.")
    ] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Take only part I of N, from 0; see merge.")] = None,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
) -> None:
    """Run a backbone over images, and write their feature maps.

    Each image, or its box, is warped to a square. The features keep every image's class, split, group, condition and
    mask.
    With -o, an interrupted run continues when it is started again.

    Examples:
      cbctool extract-features photos/train -o train.h5
      cbctool extract-features photos/test --like train.h5 -o test.h5
      cbctool extract-features photos/train --backbone vgg16 --layer pool4 --layer pool5 -o vgg.h5
    """
    target, part = binary(output), _shard(shard)
    api.extract_features(
        streams.needed(images, "the images"),
        target,
        like=like,
        shard=part,
        extraction=extraction,
        reading=reading,
        compute=compute,
    )
