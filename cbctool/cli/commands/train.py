"""cbctool train."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import Output, argument, model_option
from cbctool.cli.streams import Streams, binary, something_piped
from cbctool.heads.registry import HEADS
from cbctool.options import Compute, Extraction, Looking, Options, Reading, TrainOptions, Validation


def run(
    *,
    data: Annotated[
        list[Path] | None,
        argument("DATA", "Labelled images, one or more files of their features, or both. Default: standard input."),
    ] = None,
    model: Annotated[Path | None, model_option("The CompNet to continue. Default: standard input.")] = None,
    like: Annotated[
        Path | None,
        typer.Option(
            metavar="MODEL",
            help="Train as this model was trained, and keep its parts' numbers, names and removals. Options that you "
            "type override its own.",
        ),
    ] = None,
    output: Output = None,
    options: TrainOptions,
    looking: Looking,
    validation: Validation,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
    **head_options: Options,
) -> None:
    """Train a CBC, a CompNet or the linear baseline.

    A CBC and a CompNet read the class from the object alone where there is one, and say what they chose; --look
    overrides that. Folds of the images choose the number of epochs, if any, and calibrate the probabilities; the model
    is then fitted to all of them. Every class counts equally. A CompNet continues a model from fit-em, unless --fresh
    makes one first; the options of learn-vcs and fit-em go with --fresh. With -o, an interrupted run continues from
    its last epoch when it is started again.

    --occluders adds five views of each image, in which photos of other things hide most of its object. Their features
    are kept in the user's cache folder, so another seed or head does not extract them again. Test behind other photos
    than these.

    Examples:
      cbctool train train.h5 -o cbc.h5
      cbctool train --head compnet train.h5 -m em.h5 -o compnet.h5
      cbctool train --head compnet --fresh photos/train -o model.h5
      cbctool train --head compnet --fresh photos/train --occluders other-photos -o robust.h5
      cbctool train --head linear train.h5 -o linear.h5
      cbctool train train.h5 more.h5 --like model.h5 -o newer.h5
    """
    target = binary(output)
    piped = HEADS[options.head].continues and not (model or like or options.fresh) and data and something_piped()
    start = streams.file("-", "the model (or pass --fresh)") if piped else model
    api.train(
        streams.needed(data, "the data"),
        target,
        model=start,
        like=like,
        options=options,
        looking=looking,
        validation=validation,
        extraction=extraction,
        reading=reading,
        compute=compute,
        **head_options,
    )
