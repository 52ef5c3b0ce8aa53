"""Plots of evaluations, taxonomy scores and training."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter

from cbctool.data.conditions import CLEAN, is_condition, level_and_kind
from cbctool.views.style import BLUE, COLOURS, DASHES, GREY, MARKERS, VERMILION, short, styled
from cbctool.views.tables import conditions_of, readable_classes

Results = Sequence[dict[str, Any]]
WIDTH = 10.0
MAX_CONFUSED = 25


def _look(i: int) -> dict[str, Any]:
    return {"color": COLOURS[i % len(COLOURS)], "marker": MARKERS[(i + i // len(COLOURS)) % len(MARKERS)], "ms": 4.5}


def _accuracy(figure: FigureBase, results: Results) -> None:
    """A panel an occluder kind, with the levels along it, and one for the inputs that have no level."""
    names = conditions_of(results)
    grid = [name for name in names if is_condition(name)]
    kinds = list(dict.fromkeys(level_and_kind(name)[1] for name in grid if name != CLEAN))
    panels = {kind or "occluded": [n for n in grid if n == CLEAN or level_and_kind(n)[1] == kind] for kind in kinds}
    if others := [name for name in names if name not in grid or not kinds]:
        panels[""] = others
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, conditions) in zip(row, panels.items()):
        for i, result in enumerate(results):
            by_name = {r["condition"]: r for r in result["conditions"]}
            own = [by_name.get(name, {"accuracy": np.nan, "interval": [np.nan] * 2}) for name in conditions]
            y, ends = 100 * np.array([r["accuracy"] for r in own]), 100 * np.array([r["interval"] for r in own]).T
            x = np.arange(len(y)) + (i - (len(results) - 1) / 2) * min(0.08, 0.4 / len(results))
            axes.errorbar(x, y, abs(ends - y), elinewidth=0.7, ls="-" if title else "", clip_on=False, **_look(i))
        ticks = [level_and_kind(name)[0] if title else short(name, 16) for name in conditions]
        axes.set_xticks(range(len(ticks)), ticks, rotation=30 if not title and len(ticks) > 1 else 0)
        axes.set(title=short(title), xlim=(-0.4, len(ticks) - 0.6), xlabel="occlusion level" if title else "")
        axes.grid(axis="y", alpha=0.25)
    row[0].set_ylim(top=100)
    row[0].set_ylabel("accuracy (%), 95 % interval")
    labels = [f"{short(result['model'])} (mean {100 * result['mean_accuracy']:.1f})" for result in results]
    handles = [Line2D([], [], **_look(i)) for i in range(len(results))]
    figure.legend(handles, labels, loc="outside upper center", ncols=min(3, len(results)))


def _roc(figure: FigureBase, results: Results) -> None:
    """A panel a level, and a curve an occluder kind."""
    (result,) = results
    levels: dict[str, list[dict[str, Any]]] = {}
    for row in result["conditions"]:
        if row["roc"]:
            levels.setdefault(level_and_kind(row["condition"])[0], []).append(row)
    kinds = list(dict.fromkeys(level_and_kind(row["condition"])[1] for rows in levels.values() for row in rows))
    for axes, (level, rows) in zip(figure.subplots(1, len(levels), squeeze=False)[0], levels.items()):
        lines, labels = [], []
        for row in rows:
            i = kinds.index(kind := level_and_kind(row["condition"])[1])
            lines += axes.plot(*row["roc"].values(), color=COLOURS[i % len(COLOURS)], ls=DASHES[i % len(DASHES)])
            labels.append(f"{short(kind, 12)} AUC {row['occluder_auc']:.3f}")
        axes.plot([0, 1], [0, 1], color=GREY, lw=0.5)
        axes.set(title=short(level), xlabel="false positive rate", ylabel="true positive rate", aspect=1)
        axes.set(xlim=(0, 1), ylim=(0, 1.01))
        axes.legend(lines, labels, loc="lower right", fontsize=7.5, frameon=True, edgecolor="none", framealpha=1)
    figure.suptitle(f"{short(result['model'])}: locating the occluder", size=10)


def _confused_classes(result: dict[str, Any]) -> list[str]:
    ranked = [pair[side] for pair in result["confusion"] for side in ("true", "predicted")]
    return sorted(list(dict.fromkeys([*ranked, *result["per_class"]]))[:MAX_CONFUSED])


def _confusion(figure: FigureBase, results: Results) -> None:
    """Shares of each true class, over all conditions. Of many classes, the most confused."""
    for axes, result in zip(figure.subplots(1, len(results), squeeze=False)[0], results):
        classes, names = _confused_classes(result), readable_classes(result)
        shares = Counter({(pair["true"], pair["predicted"]): pair["share"] for pair in result["confusion"]})
        shares.update({(name, name): share for name, share in result["per_class"].items()})
        matrix = 100 * np.array([[shares[true, predicted] for predicted in classes] for true in classes])
        axes.imshow(matrix, cmap="Blues", vmin=0, vmax=100)
        for y, x in np.argwhere(matrix >= 0.5):
            colour = "white" if matrix[y, x] > 60 else "black"
            axes.text(x, y, f"{matrix[y, x]:.0f}", ha="center", va="center", color=colour, size=7)
        labels = [short(names[name], 24) for name in classes]
        axes.set_xticks(range(len(classes)), labels, rotation=50, ha="right", rotation_mode="anchor", size=8)
        axes.set_yticks(range(len(classes)), labels, size=8)
        part = f", the {len(classes)} most confused classes" if len(classes) < len(names) else ""
        axes.set(title=f"{short(result['model'])}: confusion (%){part}", xlabel="predicted", ylabel="true")


Section = tuple[Callable[[FigureBase, Results], None], Results, float]


def _sections(results: Results) -> list[Section]:
    sections: list[Section] = [(_accuracy, results, 3.0 + 0.2 * ((len(results) - 1) // 3))]
    sections += [(_roc, [result], 3.3) for result in results if result["mean_occluder_auc"] is not None]
    classes = max(len(_confused_classes(result)) for result in results)
    across = 2 if classes <= 10 else 1
    return sections + [
        (_confusion, results[i : i + across], 2.2 + 0.23 * classes) for i in range(0, len(results), across)
    ]


@styled
def evaluation(results: Results) -> Figure:
    """Accuracy against occlusion, localisation ROC curves and confusion matrices."""
    sections = _sections(results)
    heights = [height for *_, height in sections]
    figure = Figure((WIDTH, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(sections), 1, squeeze=False, height_ratios=heights)[:, 0]
    for part, (draw, shown, _) in zip(parts, sections):
        draw(part, shown)
    return figure


@styled
def taxonomy_score(result: dict[str, Any]) -> Figure:
    """The paper's figures 3 and 4: mean distance against the threshold, and the histogram of distances."""
    rows = [row for row in result.get("sweep", []) if row["edges"]]
    figure = Figure((8.5 if rows else 4.5, 3.8), layout="constrained")
    panels = figure.subplot_mosaic("ah;ah;eh" if rows else "h")
    chance: dict[str, Any] = {"color": VERMILION, "ls": "--", "label": f"chance ({result['chance_distance']:.2f})"}
    if rows:
        thresholds, distance, edges = [row["threshold"] for row in rows], panels["a"], panels["e"]
        distance.sharex(edges)
        distance.plot(thresholds, [row["mean_distance"] for row in rows], ".-", color=BLUE, label="edges")
        distance.axhline(result["chance_distance"], **chance)
        distance.set(ylabel="mean distance", ylim=(0, 1.1 * distance.get_ylim()[1]))
        distance.tick_params(labelbottom=False)
        distance.legend(loc="lower left", ncols=2)
        edges.semilogy(thresholds, [row["edges"] for row in rows], color=GREY)
        edges.yaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        edges.set(xlabel="threshold", ylabel="edges", ylim=(0.8, None))
    histogram = panels["h"]
    histogram.bar([int(key) for key in result["histogram"]], list(result["histogram"].values()), color=BLUE)
    histogram.axvline(result["chance_distance"], **chance)
    at = "" if result["threshold"] is None else f" at threshold {result['threshold']:.3g}"
    mean = f", mean {result['mean_distance']:.2f}" if result["edges"] else ""
    histogram.set(
        xlabel=f"distance; dashed: {chance['label']}", ylabel="edges", title=f"{result['edges']} edges{at}{mean}"
    )
    histogram.margins(y=0.15)
    for axis in (histogram.xaxis, histogram.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


@styled
def training_curves(history: Results) -> Figure:
    """Each recorded figure against the epoch or, for concepts, against EM's iteration with a curve a layer."""
    along = "epoch" if "epoch" in history[0] else "iteration"
    keys = sorted({key for row in history for key, value in row.items() if value is not None} - {along, "layer"})
    layers = list(dict.fromkeys(row.get("layer", "") for row in history))
    figure = Figure((3.2 * max(1, len(keys)), 2.8), layout="constrained")
    for axes, key in zip(figure.subplots(1, max(1, len(keys)), squeeze=False)[0], keys):
        for i, layer in enumerate(layers):
            rows = [row for row in history if row.get("layer", "") == layer and row[key] is not None]
            axes.plot([row[along] for row in rows], [row[key] for row in rows], label=layer or None, **_look(i))
        if key == "validation_loss":
            best = min(reversed(history), key=lambda row: row[key])
            axes.axvline(best[along], color=VERMILION, ls="--")
            axes.set_title(f"dashed: epoch {best[along]}, which was kept", size=8)
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
        axes.set(xlabel=along, ylabel=key.replace("_", " "))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
