"""cbctool explain."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import BESIDE_HELP, MODEL_HELP, Json, argument, model_option
from cbctool.cli.streams import Streams
from cbctool.cli.terminal import show, show_json
from cbctool.options import Compute, Extraction, PlotFormat, Reading


def run(
    *,
    images: Annotated[
        list[Path] | None,
        argument("IMAGES", "Photos in any layout or, with --json, their features. Default: standard input."),
    ] = None,
    model: Annotated[list[Path] | None, model_option(f"A model; repeat it to compare several. {MODEL_HELP}")] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="The folder for the pictures. Default: explanations, or none with --json.",
        ),
    ] = None,
    asked: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="Ask why not this class. Default: the runner-up.")
    ] = None,
    train: Annotated[
        list[Path] | None,
        typer.Option(metavar="IMAGES", help=f"Show each part beside its nearest patches in these. {BESIDE_HELP}"),
    ] = None,
    format: Annotated[PlotFormat, typer.Option(metavar="png|svg|pdf", help="The pictures' format.")] = "png",
    as_json: Json = False,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
) -> None:
    """Draw why a model decided as it did.

    Each image gets a picture with a column for the predicted class and one for the runner-up: the parts that speak
    for it against the other, each with its heat map, its box and its lead, and what is object and what is background.
    What like parts give both classes is one line, and counts for neither. A CompNet adds the occluder, and writes two
    masks: one of the occluder, and one whose pixels are 0 for background, 1 for object and 2 for occluder. File names
    end in a digest of the image, so no two collide.

    Examples:
      cbctool explain new.jpg -m model.h5 -o pictures
      cbctool explain new.jpg -m cbc.h5 -m em.h5 --train photos/train -o pictures
    """
    from cbctool.views.tables import Table

    chosen = streams.needed(images, "the images")
    target = folder or (None if as_json else Path("explanations"))
    results = api.explain(
        chosen,
        streams.models(model),
        target,
        asked=asked,
        train=train,
        format=format,
        extraction=extraction,
        reading=reading,
        compute=compute,
    )
    if as_json:
        return show_json(results, None)
    rows = [
        [one["image"], answer["model"], answer["label"], answer["probability"], one["picture"]]
        for one in results
        for answer in one["models"]
    ]
    show([Table(["image", "model", "label", "probability", "picture"], rows)], None)
