"""scg and wordnet-score. They need torch only to look at training images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import networkx as nx

from cbctool.api.common import check_plot
from cbctool.data.inputs import Paths, as_list
from cbctool.errors import UsageError
from cbctool.graph.formats import WRITERS, read_graph
from cbctool.graph.scg import advice, build, restrict, statistics, weaker
from cbctool.graph.score import ScoredGraph
from cbctool.options import Compute, Extraction, GraphFormat, GraphOptions, Naming, Reading
from cbctool.runtime.files import StrPath, check_output, format_of, write_bytes
from cbctool.runtime.progress import log
from cbctool.store.container import is_hdf5
from cbctool.store.index import named_classes
from cbctool.store.model import Model, read_model

SWEEP_FROM = 0.1
MOST_SWEPT_EDGES = 20_000


def _of_classes(model: Model, wanted: Sequence[str]) -> Model:
    rows = sorted({*named_classes(wanted, model.classes)})
    weights = model.class_weights[rows] if model.class_weights.size else model.class_weights
    return replace(
        model, classes=[model.classes[i] for i in rows], reliance=model.reliance[rows], class_weights=weights
    )


def scg(
    models: Paths,
    output: StrPath | None = None,
    *,
    format: GraphFormat | None = None,
    around: str | None = None,
    radius: int = 1,
    drop_isolated: bool = False,
    train: Paths | None = None,
    options: GraphOptions = GraphOptions(),
    naming: Naming = Naming(),
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> nx.Graph:
    """Return the Shared Component Graph of one model, or of several on the same classes, and write it to `output`.

    `around` keeps the classes within `radius` edges of that one. Pages and pictures show the patches of the
    images `train` that stand behind each edge.
    """
    chosen = format or {"gv": "dot", "htm": "html"}.get(format_of(output), format_of(output))
    chosen = chosen if chosen in get_args(GraphFormat) else "gml"
    if train and (output is None or chosen in WRITERS):
        raise UsageError("--train is for pictures; choose --format html, svg, png or pdf")
    if output is not None:
        check_output(output, [*as_list(models), *as_list(train or []), naming.synsets, naming.hierarchy])
    loaded = [read_model(path, parameters=False) for path in as_list(models)]
    if reading.classes:
        loaded = [_of_classes(model, reading.classes) for model in loaded]
    whole = build(loaded, options)
    graph = restrict(whole, around, radius, drop_isolated)
    for name, figure in statistics(graph).items():
        log.info(f"{name}: {figure}")
    if not whole.edges:
        log.warning(advice(loaded, options))
    if output is None:
        return graph
    if chosen in WRITERS:
        write_bytes(output, WRITERS[chosen](graph).encode())
        return graph

    from cbctool.views import graph_figure, pages, style
    from cbctool.views.edges import kinships

    shown = weaker(loaded, options, graph) if chosen == "html" else graph
    known, patches = kinships(shown, naming), {}
    if train:
        from cbctool.api.sharing import edge_patches

        most = pages.MOST_ILLUSTRATED_EDGES if chosen == "html" else len(graph_figure.LETTERS)
        patches = edge_patches(shown, models, train, most, extraction, reading, compute)
    if chosen == "html":
        write_bytes(output, pages.graph_page(graph, shown, known, patches).encode())
    else:
        style.save(graph_figure.draw(graph, known, patches), output, chosen)
    return graph


def wordnet_score(
    source: StrPath,
    *,
    sweep: bool = False,
    edges: bool = False,
    plot: StrPath | None = None,
    seed: int = 0,
    options: GraphOptions = GraphOptions(),
    naming: Naming = Naming(),
) -> dict[str, Any]:
    """How close in WordNet, or in `naming.hierarchy`, the classes are that a graph or a model's graph joins.

    `sweep` adds the score at other thresholds, and `edges` a row an edge, worst first, as `rows`.
    `plot` gets the sweep and the histogram.
    """
    check_plot(plot, [source, naming.synsets, naming.hierarchy])
    models = [read_model(source, parameters=False)] if is_hdf5(source) else []
    if not models and replace(options, threshold=None) != GraphOptions():
        raise UsageError(f"--top, --rule and --min-support are for models, but {source} is a graph; pass them to scg")
    scored = ScoredGraph(build(models, options) if models else read_graph(source), naming)
    threshold = None if models else options.threshold
    result = scored.summary(threshold, seed)
    if not result["edges"]:
        log.warning(advice(models, options) if models else "the graph has no edges; make it with a lower --threshold")
    if edges:
        result["rows"] = scored.worst_first(threshold)
    if sweep or (plot and scored.has_strengths):
        if models:
            lowest = replace(options, threshold=min(SWEEP_FROM, result["threshold"]), top=MOST_SWEPT_EDGES)
            scored = ScoredGraph(build(models, lowest), naming)
        rows = scored.sweep()
        result["sweep"] = rows[1:] if models and len(scored.pairs) == MOST_SWEPT_EDGES else rows  # ties may be cut
    if plot:
        from cbctool.views import plots, style

        style.save(plots.taxonomy_score(result), plot)
    return result
