"""cbctool evaluate."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import MODEL_HELP, Json, Output, argument, model_option
from cbctool.cli.streams import Streams, textual
from cbctool.cli.terminal import show, show_json
from cbctool.options import Compute, Extraction, Reading


def run(
    *,
    data: Annotated[
        list[Path] | None, argument("DATA", "Labelled images or features. Default: standard input.")
    ] = None,
    model: Annotated[list[Path] | None, model_option(f"A model; repeat it to compare several. {MODEL_HELP}")] = None,
    output: Output = None,
    as_json: Json = False,
    per_class: Annotated[bool, typer.Option("--per-class", help="Add each class's accuracy.")] = False,
    confusion: Annotated[
        bool, typer.Option("--confusion", help="Add the confused pairs of classes, worst first.")
    ] = False,
    compare: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Correlate the confusion matrix with this one (CSV, true by predicted)."),
    ] = None,
    roc: Annotated[bool, typer.Option("--roc", help="Add each condition's localisation ROC curve.")] = False,
    parts: Annotated[bool, typer.Option("--parts", help="Measure the explanations too. Needs images.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw accuracy, ROC curves and confusion (PNG, SVG or PDF).")
    ] = None,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
) -> None:
    """Measure accuracy and occluder localisation, by condition.

    An input without conditions is one column, named after it. The mean is over the columns. Intervals are Wilson's,
    at 95 %. The AUC is over the lattice cells of all images, from the occlusion map of the predicted class.
    Where classes are uneven, the balanced accuracy is the mean of theirs.

    Images of classes that a model lacks are left out of its accuracy. A second table says how many of them and of its
    own are marked known, and the AUC between the two.

    With --no-crop on data that has boxes, locate is scored too: COCO's average precision, the share of photos whose
    likeliest answer is right, and the share of those without an object that get an answer.

    --parts measures the parts that explain shows for the class, in the images that are classified rightly: their
    distinctiveness, their coverage of the score, the drop in probability when they are hidden and when as many random
    cells are, their share on the object where there are boxes or silhouettes, and their consistency where there are
    keypoints.

    Examples:
      cbctool evaluate grid.h5 -m compnet.h5 -m linear.h5 --plot occlusion.png
      cbctool evaluate photos/test -m model.h5 --confusion --json
      cbctool evaluate photos/test -m cbc.h5 --parts
    """
    from cbctool.views import tables

    data_sets, models = streams.needed(data, "the data"), streams.models(model)
    textual(output, [*data_sets, *models])
    result = api.evaluate(
        data_sets,
        models,
        parts=parts,
        compare=compare,
        plot=plot,
        extraction=extraction,
        reading=reading,
        compute=compute,
    )
    results = result.get("models", [result])
    if as_json:
        for one in results:
            one["confusion"] = one["confusion"] if confusion else None
            for row in one["conditions"]:
                row["roc"] = row["roc"] if roc else None
        return show_json(result, output)
    wanted = {
        tables.occlusion_table: any(one["conditions"] for one in results),
        tables.class_table: per_class,
        tables.confusion_table: confusion,
        tables.correlation_table: compare,
        tables.roc_table: roc,
        tables.parts_table: parts,
        tables.unknown_table: any(one["unknown"] for one in results),
        tables.locate_table: any(one["locate"] for one in results),
    }
    show((table(results) for table, asked in wanted.items() if asked), output)
