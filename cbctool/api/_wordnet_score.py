"""wordnet-score."""

from dataclasses import replace
from typing import Any

from cbctool.errors import UsageError
from cbctool.graph.formats import read_graph
from cbctool.graph.scg import build, nothing_shared
from cbctool.graph.score import ScoredGraph
from cbctool.option_groups.base import checked
from cbctool.options import GraphOptions, Naming
from cbctool.runtime.files import StrPath, check_plot
from cbctool.runtime.progress import log
from cbctool.store.container import is_hdf5
from cbctool.store.model import read_model

SWEEP_FROM = 0.1
MAX_SWEPT_EDGES = 20_000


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
    checked("seed", seed, int, low=0)
    models = [read_model(source, parameters=False)] if is_hdf5(source) else []
    if not models and replace(options, threshold=None) != GraphOptions():
        raise UsageError(f"--top, --rule and --min-support are for models, but {source} is a graph; pass them to scg")
    scored = ScoredGraph(build(models, options) if models else read_graph(source), naming)
    threshold = None if models else options.threshold
    result = scored.summary(threshold, seed)
    if not result["edges"]:
        log.warning(nothing_shared(models, options) if models else "the graph has no edges, so it has no score")
    if edges:
        result["rows"] = scored.worst_first(threshold)
    if sweep or (plot and scored.has_strengths):
        if models:
            lowest = replace(options, threshold=min(SWEEP_FROM, result["threshold"]), top=MAX_SWEPT_EDGES)
            scored = ScoredGraph(build(models, lowest), naming)
        rows = scored.sweep()
        result["sweep"] = rows[1:] if models and len(scored.pairs) == MAX_SWEPT_EDGES else rows  # ties may be cut
    if plot:
        from cbctool.views import plots, style

        style.save(plots.taxonomy_score(result), plot)
    return result
