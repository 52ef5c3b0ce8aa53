"""cbctool fetch."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import argument
from cbctool.cli.streams import binary
from cbctool.runtime.progress import log


def run(
    *,
    backbone: Annotated[str, argument("BACKBONE", "A preset such as dinov2, or any name that timm takes.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Copy the weights to this file.")
    ] = None,
) -> None:
    """Download a backbone's weights from the Hugging Face hub.

    Once they are cached, no command needs the network. For a machine that has none, carry the file that -o writes
    and name it with --weights.

    Examples:
      cbctool fetch resnet18 -o resnet18.safetensors
      cbctool extract-features photos/train --backbone resnet18 --weights resnet18.safetensors -o train.h5
    """
    path = api.fetch(backbone, output and binary(output))
    log.info(f"the weights are in {path}")
