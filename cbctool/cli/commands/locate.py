"""cbctool locate."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cbctool import api
from cbctool.cli.command import MODEL_HELP, Json, argument, model_option
from cbctool.cli.streams import Streams
from cbctool.cli.terminal import show_rows
from cbctool.errors import UsageError
from cbctool.option_groups.common import DEFAULT_MIN_PROBABILITY, BoxFormat
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.files import replacing
from cbctool.text import format_table


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """With a column for each edge of the box."""
    edges = dict(zip(("left", "top", "right", "bottom"), row["box"] or [None] * 4))
    return {
        name: cell for key, value in row.items() for name, cell in (edges if key == "box" else {key: value}).items()
    }


def run(
    *,
    images: Annotated[
        list[Path] | None,
        argument("IMAGES", "Folders, lists, photos or an images artifact. Default: standard input."),
    ] = None,
    model: Annotated[Path | None, model_option(f"The model. {MODEL_HELP}")] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="Draw each photo's boxes and occlusion maps in this folder."
        ),
    ] = None,
    threshold: Annotated[
        float, typer.Option(metavar="X", help="The least probability of an object that is given.")
    ] = DEFAULT_MIN_PROBABILITY,
    format: Annotated[
        BoxFormat | None,
        typer.Option(metavar="coco|csv", help="Write COCO's results, or a list that the other commands read."),
    ] = None,
    as_json: Json = False,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
) -> None:
    """Find the objects of a model's classes in whole photos.

    Each object gets a row with its class, its probability, its box and the share of that box which looks hidden. The
    box is left, top, right and bottom, in pixels of the upright photo. The probability is that both class and box are
    right. A photo with no object gets one row without a label, except under --format.

    Boxes that the data set gives are ignored. --format coco keeps the ids of a COCO set.

    Examples:
      cbctool locate new.jpg -m model.h5 -o pictures
      cbctool locate photos/test -m model.h5 --format csv > objects.csv
    """
    from cbctool.data.results import LIST_COLUMNS

    if as_json and format == "csv":
        raise UsageError("--json and --format csv are two forms of the result; choose one")
    chosen = streams.needed(images, "the images")
    (applied,) = streams.models([model] if model else [])
    rows = api.locate(
        chosen,
        applied,
        folder,
        threshold=threshold,
        format=format,
        extraction=extraction,
        reading=reading,
        compute=compute,
    )
    if format != "csv":
        return show_rows(rows if as_json or format else map(_flat, rows), None, as_json or format == "coco")
    with replacing(None) as path, path.open("w", encoding="utf-8") as file:
        file.write(format_table([LIST_COLUMNS], ","))
        file.writelines(format_table([list(row.values())], ",") for row in rows)
