"""cbctool parts."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from cbctool import api
from cbctool.cli.command import MODEL_HELP, Json, Output, argument, model_option
from cbctool.cli.streams import Streams, textual
from cbctool.cli.terminal import show, show_json, show_rows
from cbctool.errors import UsageError
from cbctool.options import Compute, Extraction, PlotFormat, Reading
from cbctool.runtime.files import StrPath, format_of


def _with_a_column_a_part(rows: Iterable[dict[str, Any]], model: StrPath) -> Iterator[dict[str, Any]]:
    from cbctool.store.model import read_model

    title = read_model(model, parameters=False).catalogue.title
    for row in rows:
        scores = {title(int(number)): score for number, score in row["scores"].items()}
        yield {"image": row["image"], "label": row["label"]} | scores


def run(
    *,
    data: Annotated[
        list[Path] | None,
        argument("DATA", "Images, their features, or both. Default, where they are needed: standard input."),
    ] = None,
    model: Annotated[Path | None, model_option(f"The model. {MODEL_HELP}")] = None,
    output: Output = None,
    part: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Take only this part; repeat it for several.")
    ] = None,
    between: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Rank the parts of two classes by how well they tell the two apart."),
    ] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Write how well each part matches in each image.")] = False,
    as_json: Json = False,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
) -> None:
    """List, compare and show a model's parts.

    The most important comes first. Importance is what held-out images lose without the part: 0.1 is as if each image
    of one class lost 10 points of probability. A part's classes are its own, and then those that share it. An output
    that ends in .html, .png, .svg or .pdf shows each part in the photos of DATA: close-ups beside the whole photos.

    --between adds `auc`, the chance that an image of the part's class matches it better than one of the other class,
    `gap`, by how much on average, and `counterpart`, the other class's like part if it has one. Training images are
    held out in turn for that.

    --scores writes a row an image and a column a part, with the part's best cosine in the image. It takes all splits
    unless --split names one. Any table is written with commas if the output ends in .csv, and as JSON under .json.

    Examples:
      cbctool parts -m model.h5
      cbctool parts photos/train -m model.h5 -o parts.html
      cbctool parts photos/train train.h5 -m model.h5 --between crow raven -o why.png
      cbctool parts test.h5 -m model.h5 --scores -o scores.csv
    """
    from cbctool.data.decoding import SUFFIXES
    from cbctool.store.container import Artifact, is_hdf5
    from cbctool.views.tables import part_list_table

    if models := [path for path in data or [] if is_hdf5(path) and Artifact(path).kind == "model"]:
        raise UsageError(f"{models[0]} is a model; name it with -m")
    as_json, delimiter = as_json or format_of(output) == "json", "," if format_of(output) == "csv" else "\t"
    is_drawn = format_of(output) in ("html", "htm", *get_args(PlotFormat))
    if output and not is_drawn and output.suffix.lower() in SUFFIXES:
        raise UsageError(f"a picture cannot be written as {output.suffix}; name it .png, .svg, .pdf or .html")
    if scores and (between or is_drawn):
        raise UsageError("--scores writes a table of its own; leave out --between, and name it .tsv, .csv or .json")
    images = streams.needed(data, "the data") if scores or between or is_drawn else data
    (chosen,) = streams.models([model] if model else [])
    table = None if is_drawn else output
    textual(table, [*(images or []), chosen])
    groups: dict[str, Any] = {"extraction": extraction, "reading": reading, "compute": compute}
    if scores and images:
        matches = api.part_scores(images, chosen, part=part or [], **groups)
        written = matches if as_json else _with_a_column_a_part(matches, chosen)
        return show_rows(written, output, as_json, delimiter)
    rows = api.parts(images, chosen, output if is_drawn else None, part=part or [], between=between, **groups)
    if as_json:
        show_json(rows, table)
    elif delimiter == ",":
        listed = part_list_table(rows)
        show_rows((dict(zip(listed.header, row)) for row in listed.rows), table, False, delimiter)
    elif not is_drawn:
        show([part_list_table(rows)], table)
