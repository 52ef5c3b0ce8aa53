"""cbctool export."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import MODEL_HELP, Output, argument, model_option
from cbctool.cli.streams import Streams, binary
from cbctool.errors import UsageError


def run(
    *,
    source: Annotated[Path | None, argument("MODEL", f"The model. {MODEL_HELP}")] = None,
    model: Annotated[Path | None, model_option("The same as MODEL.")] = None,
    output: Output = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The backbone's weights, in place of the hub's.")
    ] = None,
    streams: Streams,
) -> None:
    """Write a model, backbone included, as one ONNX file that runs without cbctool.

    Its input, pixels, is float32 (batch, 3, S, S) in [0, 1]: RGB photos warped to the model's size, at any batch size.
    Its first output is the probabilities; a CompNet adds its occlusion map. The metadata has the class names, as a
    JSON list under classes, and S under size.

    Examples:
      cbctool export model.h5 -o model.onnx
    """
    if source and model:
        raise UsageError("name one model, not two")
    target = binary(output)
    (chosen,) = streams.models([path for path in (source, model) if path])
    api.export(chosen, target, weights=weights)
