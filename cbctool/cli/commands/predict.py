"""cbctool predict."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import MODEL_HELP, Json, Output, argument, model_option
from cbctool.cli.streams import Streams, textual
from cbctool.cli.terminal import is_terminal, show, tsv
from cbctool.options import (
    Compute,
    Extraction,
    Reading,
)
from cbctool.runtime.files import replacing


def run(
    *,
    data: Annotated[list[Path] | None, argument("DATA", "Images or features. Default: standard input.")] = None,
    model: Annotated[Path | None, model_option(f"The model. {MODEL_HELP}")] = None,
    output: Output = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many classes to give for each image, a row each.")] = 1,
    as_json: Json = False,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
) -> None:
    """Classify images.

    Probabilities sum to 1 over the classes, and are calibrated on folds of the training images, as if every class
    were equally likely.

    Examples:
      cbctool predict new.jpg
      cbctool predict photos/test -m model.h5 --top 3 --json
    """
    from cbctool.views.tables import records

    data_sets = streams.needed(data, "the data")
    (chosen,) = streams.models([model] if model else [])
    textual(output, [*data_sets, chosen])
    rows = api.predict(data_sets, chosen, top=top, extraction=extraction, reading=reading, compute=compute)
    if is_terminal(output) and not as_json:
        answers = list(rows)
        return show([records(answers, list(answers[0]))], output)
    with replacing(output) as path, path.open("w", encoding="utf-8") as file:  # row by row, as there may be millions
        for i, row in enumerate(rows):
            if as_json:
                file.write((",\n " if i else "[") + json.dumps(row))
            else:
                file.write(tsv([row.values()] if i else [row, row.values()]))
        file.write("]\n" if as_json else "")
