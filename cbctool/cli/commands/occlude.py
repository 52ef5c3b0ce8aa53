"""cbctool occlude."""

from pathlib import Path
from typing import Annotated

from cbctool import api
from cbctool.cli.command import Output, argument
from cbctool.cli.streams import Streams, binary
from cbctool.options import OcclusionOptions, Reading


def run(
    *,
    images: Annotated[
        list[Path] | None,
        argument("IMAGES", "A folder, a list, photos or an images artifact. Default: standard input."),
    ] = None,
    output: Output = None,
    options: OcclusionOptions,
    reading: Reading,
    streams: Streams,
) -> None:
    """Hide parts of images, and write them with masks of what was hidden.

    L1 hides 20-40 % of the object, L2 40-60 % and L3 60-80 %: of its segmentation if that is known, else of its box.
    The default is the whole grid: L0, and each level with white, noise, texture and object occluders. Objects need
    --occluders, and are never of a class that is being tested. Fences and leaves, which leave many small gaps,
    are made only if --kind names them.

    Examples:
      cbctool occlude photos/test --occluders cutouts -o grid.h5
      cbctool occlude photos/test --kind fence --kind leaves | cbctool evaluate -m model.h5
      cbctool info grid.h5 --plot sheet.png
    """
    target = binary(output)
    api.occlude(streams.needed(images, "the images"), target, options=options, reading=reading)
