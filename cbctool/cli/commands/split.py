"""cbctool split."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import Output, Seed, argument
from cbctool.cli.streams import Streams
from cbctool.options import Compute, Extraction, Reading


def run(
    *,
    images: Annotated[
        list[Path] | None,
        argument("IMAGES", "A folder, an archive or a list, and any stored features of it. Default: standard input."),
    ] = None,
    output: Output = None,
    test: Annotated[float, typer.Option(metavar="SHARE", help="The share of each class to test on.")] = 0.2,
    seed: Seed = 0,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
) -> None:
    """Write a CSV list that divides labelled photos into train and test.

    Every class is divided in the same proportion, and a group stays on one side: the objects of one photo, its copies
    and near copies, and the photos that --column or --folders put together. The list names the groups.

    Near copies, such as the frames of a clip, are found by their features. These are extracted, unless they are named
    too or every photo has a group. --backbone pixels goes without them, and is quick.

    Any command reads the list: those that fit take its train split, and evaluate and occlude its test split.

    Examples:
      cbctool split photos/train --test 0.25 -o list.csv
      cbctool split clips --folders class/group -o list.csv
      cbctool train list.csv | cbctool evaluate list.csv
    """
    named = streams.needed(images, "the images")
    api.split(named, output or "-", test=test, seed=seed, extraction=extraction, reading=reading, compute=compute)
