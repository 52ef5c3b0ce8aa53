"""cbctool info."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import Json, Output, argument
from cbctool.cli.streams import Streams, textual
from cbctool.cli.terminal import show, show_json


def run(
    *,
    artifact: Annotated[Path | None, argument("ARTIFACT", "Any artifact. Default: standard input.")] = None,
    output: Output = None,
    as_json: Json = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a contact sheet of images, or a model's training curves.")
    ] = None,
    streams: Streams,
) -> None:
    """Describe an artifact, and test its checksums.

    For a CompNet it gives each class's number of mixture components.

    Examples:
      cbctool info model.h5
      cbctool info cbc.h5 --json --plot curves.png
    """
    from cbctool.views.tables import summary_table

    textual(output, [])
    described = api.info(artifact or streams.file("-", "the artifact"), plot=plot)
    if as_json:
        return show_json(described, output)
    show([summary_table(described)], output)
