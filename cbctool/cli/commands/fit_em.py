"""cbctool fit-em."""

from pathlib import Path
from typing import Annotated

from cbctool import api
from cbctool.cli.command import Output, argument, model_option
from cbctool.cli.streams import Streams, binary
from cbctool.errors import UsageError
from cbctool.options import Compute, EmOptions, Extraction, Looking, Reading, Validation


def run(
    *,
    data: Annotated[list[Path] | None, argument("DATA", "Labelled images, or one or more files of features.")] = None,
    model: Annotated[Path | None, model_option("The concepts from learn-vcs. Default: standard input.")] = None,
    output: Output = None,
    options: EmOptions,
    looking: Looking,
    validation: Validation,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
) -> None:
    """Fit a compositional model: the foreground, each class's concepts and viewpoints, and the occluder.

    The result classifies and locates occluders as it is; train --head compnet refines it. With concepts of several
    layers there is a model a layer, and their scores are added.

    Examples:
      cbctool fit-em train.h5 -m concepts.h5 -o em.h5
      cbctool fit-em train.h5 -m concepts.h5 --kind bernoulli --mixtures 4 -o hard.h5
    """
    target = binary(output)
    if not (data or model):
        raise UsageError("name the data, as in `cbctool learn-vcs train.h5 | cbctool fit-em train.h5`")
    concepts = model or streams.file("-", "the concepts")
    api.fit_em(
        streams.needed(data, "the data"),
        concepts,
        target,
        options=options,
        looking=looking,
        validation=validation,
        extraction=extraction,
        reading=reading,
        compute=compute,
    )
