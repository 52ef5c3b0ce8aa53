"""cbctool evaluate."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import MODEL_HELP, Json, Output, argument, model_option
from cbctool.cli.streams import Streams, textual
from cbctool.cli.terminal import TableFormat, show, show_json, table_format
from cbctool.errors import UsageError
from cbctool.options import Compute, Extraction, Reading


def run(
    *,
    data: Annotated[
        list[Path] | None, argument("DATA", "Labelled images or features. Default: standard input.")
    ] = None,
    model: Annotated[list[Path] | None, model_option(f"A model; repeat it to compare several. {MODEL_HELP}")] = None,
    output: Output = None,
    as_json: Json = False,
    format: Annotated[
        TableFormat | None,
        typer.Option(metavar="tsv|markdown|latex", help="The tables' format. Default: by -o's ending, .md or .tex."),
    ] = None,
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
        Path | None,
        typer.Option(metavar="FILE", help="Draw accuracy, differences, ROC curves and confusion (PNG, SVG or PDF)."),
    ] = None,
    panel: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Draw only accuracy, difference, roc or confusion, as wide as a paper's column. An occluder kind, a "
            "level or a model narrows it, as in accuracy:noise or roc:L3:compnet.",
        ),
    ] = None,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
    typed: frozenset[str],
) -> None:
    """Measure accuracy and occluder localisation, by condition.

    An input without conditions is one column, named after it. The mean is over the columns, and the worst accuracy
    is the lowest of them. Intervals are Wilson's, at 95 %. The AUC is over the lattice cells of all images, from the
    occlusion map of the predicted class. Where classes are uneven, the balanced accuracy is the mean of theirs.

    Models that differ only in seed form a group, with a mean and a standard deviation. Each two models or groups get
    their paired difference in accuracy. Its 95 % interval resamples the test photos, each with all its crops and
    conditions. It does not cover training again with other seeds; seed_low and seed_high are the least and the
    greatest difference between the seeds at hand.

    Images of classes that a model lacks are left out of its accuracy. Another table says how many of them and of its
    own are marked known, and the AUC between the two.

    With --no-crop on data that has boxes, locate is scored too: COCO's average precision, the share of photos whose
    likeliest answer is right, and the share of those without an object that get an answer. Its answers are also
    put in three bins by their probability, each with the share that is right.

    A picture with several labels counts once, and any of them is a right answer.

    --parts measures the parts that explain shows for the class, in the images that are classified rightly: their
    distinctiveness, their coverage of the score, the drop in probability when they are hidden and when as many random
    cells are, their share on the object where there are boxes or silhouettes, and their consistency where there are
    keypoints.

    Examples:
      cbctool evaluate grid.h5 -m compnet.h5 -m linear.h5 --plot occlusion.png
      cbctool evaluate grid.h5 -m cbc-0.h5 -m cbc-1.h5 -m linear.h5 -o tables.tex --plot gap.pdf --panel difference
      cbctool evaluate photos/test -m model.h5 --confusion --json
      cbctool evaluate photos/test -m cbc.h5 --parts
    """
    from cbctool.views import comparison, tables

    if {"as_json", "format"} <= typed:
        raise UsageError("--format only applies to tables; leave out --json")
    data_sets, models = streams.needed(data, "the data"), streams.models(model)
    textual(output, [*data_sets, *models])
    result = api.evaluate(
        data_sets,
        models,
        parts=parts,
        compare=compare,
        plot=plot,
        panel=panel if plot or "panel" in typed else None,
        extraction=extraction,
        reading=reading,
        compute=compute,
    )
    results = result.get("models", [result])
    if as_json and "format" not in typed:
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
        tables.box_probability_table: any(row["calibration"] for one in results for row in one["locate"] or []),
        tables.locate_table: any(one["locate"] for one in results),
    }
    compact = table_format(output, format) != "tsv"
    shown = [table(results) for table, asked in wanted.items() if asked]
    shown += comparison.seed_tables(result.get("groups", []), compact)
    shown += comparison.difference_tables(result.get("differences", []), compact)
    show(shown, output, format)
