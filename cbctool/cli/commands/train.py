"""cbctool train."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import Output, argument, model_option, refuse_unused
from cbctool.cli.streams import Streams, binary, something_piped
from cbctool.options import (
    CbcOptions,
    Compute,
    ConceptOptions,
    EmOptions,
    Extraction,
    Reading,
    TrainOptions,
    Validation,
)


def run(
    *,
    data: Annotated[
        list[Path] | None, argument("DATA", "Labelled images or features. Default: standard input.")
    ] = None,
    model: Annotated[Path | None, model_option("The CompNet to continue. Default: standard input.")] = None,
    output: Output = None,
    options: TrainOptions,
    validation: Validation,
    cbc: CbcOptions,
    concepts: ConceptOptions,
    em: EmOptions,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
    invocation: typer.Context,
) -> None:
    """Train a CBC, a CompNet or the linear baseline.

    A share of the images is held out, and the epoch with the least loss on it is kept. A CompNet continues a model
    from fit-em, unless --fresh makes one first; the options of learn-vcs and fit-em go with --fresh. With -o, an
    interrupted run continues from its last epoch when it is started again.

    Examples:
      cbctool train train.h5 -o cbc.h5
      cbctool train --head compnet train.h5 -m em.h5 -o compnet.h5
      cbctool train --head compnet --fresh photos/train -o model.h5
      cbctool train --head linear train.h5 -o linear.h5
    """
    target = binary(output)
    if options.head != "cbc":
        refuse_unused(invocation, CbcOptions, "--head cbc")
    for group in () if options.fresh else (ConceptOptions, EmOptions):
        refuse_unused(invocation, group, "--head compnet --fresh")
    piped = options.head == "compnet" and not (model or options.fresh) and data and something_piped()
    start = streams.file("-", "the model (or pass --fresh)") if piped else model
    api.train(
        streams.needed(data, "the data"),
        target,
        model=start,
        options=options,
        cbc=cbc,
        concepts=concepts,
        em=em,
        validation=validation,
        extraction=extraction,
        reading=reading,
        compute=compute,
    )
