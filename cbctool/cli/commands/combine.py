"""cbctool combine."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import Output, argument
from cbctool.cli.streams import Streams, binary


def run(
    *,
    deep: Annotated[Path, argument("DEEP", "The model that answers when it is sure.")],
    compnet: Annotated[
        Path | None, argument("COMPNET", "The CompNet that answers otherwise. Default: standard input.")
    ] = None,
    output: Output = None,
    gate: Annotated[float, typer.Option(metavar="X", help="The probability from which DEEP counts as sure.")] = 0.6,
    streams: Streams,
) -> None:
    """Put a deep net and a compositional model behind a confidence gate.

    The result is a model like any other. Its occlusion maps and its graph are the CompNet's. If the two have
    different backbones, it needs images and not features.

    Examples:
      cbctool combine linear.h5 em.h5 --gate 0.7 -o gated.h5
    """
    target = binary(output)
    api.combine(deep, compnet or streams.file("-", "the CompNet"), target, gate=gate)
