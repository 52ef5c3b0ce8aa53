"""cbctool scg."""

from pathlib import Path
from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import BESIDE_HELP, MODEL_HELP, Output, argument, model_option
from cbctool.cli.streams import Streams, binary
from cbctool.cli.terminal import show
from cbctool.options import Compute, Extraction, GraphFormat, GraphOptions, Naming, Reading
from cbctool.runtime.files import check_output


def run(
    *,
    models: Annotated[list[Path] | None, argument("MODEL", f"One model, or several seeds of it. {MODEL_HELP}")] = None,
    model: Annotated[list[Path] | None, model_option("The same as MODEL.")] = None,
    output: Output = None,
    format: Annotated[
        GraphFormat | None,
        typer.Option(
            metavar="NAME", help="gml, graphml, dot, json, html, svg, png or pdf. Default: by -o's ending, else gml."
        ),
    ] = None,
    around: Annotated[str | None, typer.Option(metavar="CLASS", help="Keep only this class's neighbourhood.")] = None,
    radius: Annotated[int, typer.Option(min=1, metavar="N", help="How many edges that neighbourhood reaches.")] = 1,
    drop_isolated: Annotated[bool, typer.Option("--drop-isolated", help="Leave out classes without an edge.")] = False,
    components: Annotated[
        bool, typer.Option("--components", help="Write, instead of the graph, the classes that share each part.")
    ] = False,
    train: Annotated[
        list[Path] | None,
        typer.Option(metavar="IMAGES", help=f"Show the patches of these behind each edge. {BESIDE_HELP}"),
    ] = None,
    options: GraphOptions,
    naming: Naming,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
    streams: Streams,
) -> None:
    """Write the Shared Component Graph: which classes rely on the same parts.

    At threshold 0.8, two classes are joined when one part is found in more than 80 % of the training photos of each.
    An edge has its counts and a 95 % interval. An empty graph is an answer, and names the pair that comes nearest.
    Statistics go to standard error. With several models, each edge has its support: the share of them that have it.

    The html format is one offline page with a key, a search, a table of the edges and a threshold to move.

    Examples:
      cbctool scg cbc.h5 --threshold 0.8 > graph.gml
      cbctool scg cbc.h5 --train photos/train -o graph.html
      cbctool scg cbc.h5 --top 20 --components
    """
    target = binary(output) if format in ("png", "pdf") else output or "-"
    chosen = streams.models([*(models or []), *(model or [])])
    check_output(output, chosen)
    graph = api.scg(
        chosen,
        None if components else target,
        format=format,
        around=around,
        radius=radius,
        drop_isolated=drop_isolated,
        train=train,
        options=options,
        naming=naming,
        extraction=extraction,
        reading=reading,
        compute=compute,
    )
    if components:
        from cbctool.graph.scg import edge_part_names, sharers
        from cbctool.views.tables import Table

        named = {
            (edge.get("model", 0), part): name
            for *_, edge in graph.edges(data=True)
            for part, name in edge_part_names(edge).items()
        }
        header = ["model", "component", "class", *["name"] * bool(named)]
        rows = [[*key, label, named.get(key, "")] for key, labels in sharers(graph).items() for label in labels]
        show([Table(header, [row[: len(header)] for row in rows])], output)
