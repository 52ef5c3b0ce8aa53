"""cbctool audit."""

from pathlib import Path
from typing import Annotated

from cbctool import api
from cbctool.cli.command import Json, Output, argument, model_option
from cbctool.cli.streams import Streams, textual
from cbctool.cli.terminal import show, show_json
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.files import format_of

COLUMNS = ["image", "kind", "label", "score", "suggested", "other", "reason"]


def run(
    *,
    data: Annotated[
        list[Path] | None, argument("DATA", "Images, their features, or both. Default: standard input.")
    ] = None,
    model: Annotated[
        Path | None, model_option("The model whose parts a mark is named by. Default: one as `train` would make it.")
    ] = None,
    output: Output = None,
    as_json: Json = False,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
) -> None:
    """Rank what is probably wrong with a data set.

    It takes all splits, and gives a row for each suspicion, the strongest first. `label`: a classifier that has not
    seen the photo takes it for another class, and the score is one minus the probability of its label. `duplicate`: a
    copy of the `other` photo, with a score of 1 if they differ in class or split and otherwise 0.5. `leak`: a
    photo that is in one group with the `other`, such as a version of it or a frame of its clip, but in another split.
    `unusual`: a photo that is far from all others. It changes no file of the data.

    Rows of the kind `shortcut` come first. One says that the surroundings alone tell the class nearly as well as the
    object does, which needs the photos, or that one mark, such as a logo or a tag, nearly decides a class. Its reason
    gives the parts that lie on the mark, and the command that deals with it.

    An output that ends in .html is a page that shows the photos.

    Examples:
      cbctool audit photos
      cbctool audit photos/train train.h5 -o audit.html
    """
    from cbctool.views.tables import records

    chosen, is_page = streams.needed(data, "the data"), format_of(output) in ("html", "htm")
    textual(output, [*chosen, *filter(None, [model])])
    rows = api.audit(
        chosen, output if is_page else None, model=model, extraction=extraction, reading=reading, compute=compute
    )
    if as_json:
        show_json(rows, None if is_page else output)
    elif not is_page:
        show([records(rows, COLUMNS)], output)
