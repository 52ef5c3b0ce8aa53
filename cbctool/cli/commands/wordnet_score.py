"""cbctool wordnet-score."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import MODEL_HELP, Json, Output, Seed, argument, model_option
from cbctool.cli.streams import Streams, textual
from cbctool.cli.terminal import show, show_json
from cbctool.errors import UsageError
from cbctool.options import GraphOptions, Naming


def run(
    *,
    source: Annotated[Path | None, argument("GRAPH|MODEL", f"GML, GraphML, JSON or a model. {MODEL_HELP}")] = None,
    model: Annotated[Path | None, model_option("The same as MODEL.")] = None,
    output: Output = None,
    as_json: Json = False,
    sweep: Annotated[bool, typer.Option("--sweep", help="Add the score at each other threshold.")] = False,
    edges: Annotated[
        bool, typer.Option("--edges", help="Add a row an edge with its common ancestor, worst first.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the sweep and the histogram (PNG, SVG or PDF).")
    ] = None,
    seed: Seed = 0,
    options: GraphOptions,
    naming: Naming,
    streams: Streams,
) -> None:
    """Score a graph by how close its joined classes are in WordNet.

    The distance of two classes is the fewest steps from either up to an ancestor that they share. Chance is the mean
    over all pairs of the model's classes, and the p-value is from shuffling the classes. A class is found by its wnid,
    its synset's name, its ImageNet name or --synsets. An ambiguous name is never guessed: the error lists its senses
    as a mapping to edit. A graph is scored at its own threshold unless a higher one is given.

    Examples:
      cbctool wordnet-score graph.gml --synsets synsets.yaml --edges
      cbctool wordnet-score cbc.h5 --synsets synsets.yaml --sweep --plot sweep.pdf
    """
    from cbctool.views.tables import Table, records

    if source and model:
        raise UsageError("name one graph or model, not two")
    (chosen,) = streams.models([path for path in (source, model) if path], "the graph or model")
    textual(output, [chosen])
    result = api.wordnet_score(chosen, sweep=sweep, edges=edges, plot=plot, seed=seed, options=options, naming=naming)
    if as_json:
        return show_json(result, output)
    tables = [
        records([result], ["threshold", "edges", "mean_distance", "chance_distance", "p_value"], "Distance"),
        Table(["distance", "edges"], [[int(key), count] for key, count in result["histogram"].items()], "Histogram"),
    ]
    if sweep:
        tables.append(records(result["sweep"], ["threshold", "edges", "mean_distance"], "Sweep"))
    if edges:
        tables.append(records(result["rows"], ["class_a", "class_b", "distance", "ancestor", "strength"], "Edges"))
    show(tables, output)
