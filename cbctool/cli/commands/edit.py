"""cbctool edit."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import MODEL_HELP, Json, Output, argument, model_option
from cbctool.cli.streams import Streams, binary
from cbctool.cli.terminal import show, show_json
from cbctool.errors import UsageError
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.files import is_stdout
from cbctool.runtime.progress import log


def _number_and_name(given: str) -> tuple[int, str]:
    number, equals, name = given.partition("=")
    if not (equals and number.strip().isdecimal()):
        raise UsageError(f"--name takes a part's number and its name, as in 17='red throat', not '{given}'")
    return int(number), name


def run(
    *,
    data: Annotated[
        list[Path] | None,
        argument("DATA", "For --remove, the model's training images or their features. Default: standard input."),
    ] = None,
    model: Annotated[Path | None, model_option(f"The model. {MODEL_HELP}")] = None,
    output: Output = None,
    remove: Annotated[
        list[int] | None, typer.Option(metavar="N", help="A part to remove; repeat it for several.")
    ] = None,
    name: Annotated[
        list[str] | None,
        typer.Option(metavar="N=TEXT", help="A name for a part, or no text to take one away; repeat it for several."),
    ] = None,
    occluders: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For --remove, the occluders that the model was trained behind.")
    ] = None,
    as_json: Json = False,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
) -> None:
    """Name a model's parts, or remove a wrong one.

    --remove fits the model again, as it was trained. Wherever a photo shows what the part showed, that now counts for
    no class, and no other part can learn it. The other parts keep their numbers and names, and a part with a new number
    takes the place of each removed one. It works for a CBC and a CompNet.

    It prints the held-out accuracy before and after, apart for the images that show what was removed. Held-out images
    have a shortcut as often as the others, so the accuracy over all of them may fall while the model gets better.

    Examples:
      cbctool edit -m model.h5 --name '17=red throat' -o named.h5
      cbctool edit train.h5 -m model.h5 --remove 3 --name 3=tag -o mended.h5
    """
    from cbctool.views.tables import changes_table, shown

    target, names = binary(output), dict(map(_number_and_name, name or []))
    if as_json and is_stdout(target):
        raise UsageError("--json needs standard output for itself; name a file for the model with -o")
    images = streams.needed(data, "the training data") if remove else data
    (chosen,) = streams.models([model] if model else [])
    rows = api.edit(
        images,
        chosen,
        target,
        remove=remove or [],
        names=names,
        occluders=occluders,
        extraction=extraction,
        reading=reading,
        compute=compute,
    )
    if as_json:
        show_json(rows, None)
    elif is_stdout(target):
        table = changes_table(rows)
        for row in table.rows:
            log.info(", ".join(f"{heading}: {shown(cell)}" for heading, cell in zip(table.header, row)))
    elif rows:
        show([changes_table(rows)], None)
