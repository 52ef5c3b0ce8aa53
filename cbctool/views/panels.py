"""The single charts of an evaluation, and the names by which each can be had alone."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cbctool.data.conditions import CLEAN, is_condition, level_and_kind
from cbctool.errors import InputError, listing
from cbctool.option_groups.base import require_choice
from cbctool.text import distinct_names
from cbctool.views.comparison import pair_name, percent
from cbctool.views.style import COLOURS, DASHES, GREY, MARKERS, short
from cbctool.views.tables import conditions_of, readable_classes

Results = Sequence[dict[str, Any]]
CONDITION_LINE = 22  # characters
MAX_CONFUSED = 25
MAX_CONFUSED_IN_A_COLUMN = 10
WHY_MISSING = {
    "accuracy": "it would have a single point at most; give several models, conditions or inputs",
    "difference": "it would have a single point at most; give two models that differ in more than seed, and several "
    "conditions or a third model",
    "roc": "it needs a CompNet, and data with occlusion masks",
    "confusion": "it would have a single cell at most; give images of several of the model's classes",
}
"""The kinds of panel, and why an evaluation may have none of a kind."""


@dataclass(frozen=True)
class Panel:
    """One chart."""

    kind: str
    tags: tuple[str, ...]
    """What tells it from others of its kind: an occluder kind, a level, a model."""
    draw: Callable[[Axes, bool], None]
    """Takes the axes, and whether they are as narrow as a paper's column."""
    legend: Sequence[tuple[str, str]] = ()
    """Each series' name, and what a sheet adds to it."""
    rows: int = 0
    """How many classes or conditions it lists."""

    @property
    def name(self) -> str:
        """What --panel takes."""
        return ":".join([self.kind, *self.tags])

    def answers_to(self, name: str) -> bool:
        """Whether a name is its kind, alone or with any of its tags."""
        endings = ["", *self.tags, ":".join(self.tags), ":".join(reversed(self.tags))]
        kind, _, ending = name.partition(":")
        return kind == self.kind and ending in endings


def look(i: int, size: float = 4.5) -> dict[str, Any]:
    """The colour and marker of the i-th series."""
    return {"color": COLOURS[i % len(COLOURS)], "marker": MARKERS[(i + i // len(COLOURS)) % len(MARKERS)], "ms": size}


def _points(rows: Sequence[dict[str, Any]], conditions: Sequence[str], key: str) -> tuple[np.ndarray, np.ndarray]:
    """In percent, each condition's figure (C,) and how far its interval reaches down and up (2, C)."""
    by_name = {row["condition"]: row for row in rows}
    own = [by_name.get(name, {key: np.nan, "interval": [np.nan] * 2}) for name in conditions]
    values, ends = np.array([row[key] for row in own]), np.array([row["interval"] for row in own]).T
    return 100 * values, 100 * abs(ends - values)


def _dodged(places: int, i: int, series: int, step: float) -> np.ndarray:
    """The places of the i-th series, shifted so that its bars miss those of the others."""
    return np.arange(places) + (i - (series - 1) / 2) * min(step, 0.6 / series)


def _labels(names: Sequence[str], most: int) -> list[str]:
    """Names of bounded length that still differ from each other."""
    labels = [short(name, most) for name in names]
    return distinct_names(labels, labels)


def _set_conditions(axes: Axes, names: Sequence[str]) -> None:
    """Along the x axis, slanted and with long names on several lines."""
    labels = [textwrap.fill(label, CONDITION_LINE) for label in _labels(names, 2 * CONDITION_LINE)]
    slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if len(names) > 1 else {}
    axes.set_xticks(range(len(labels)), labels, **slant)


def _draw_accuracy(series: Results, title: str, conditions: Sequence[str], axes: Axes, narrow: bool) -> None:
    for i, result in enumerate(series):
        y, reach = _points(result["conditions"], conditions, "accuracy")
        x = _dodged(len(y), i, len(series), 0.08)
        axes.errorbar(x, y, reach, elinewidth=0.7, ls="-" if title else "", clip_on=False, **look(i))
    if title:
        axes.set_xticks(range(len(conditions)), [level_and_kind(name)[0] for name in conditions])
    else:
        _set_conditions(axes, conditions)
    axes.set(title=short(title), xlim=(-0.4, len(conditions) - 0.6), xlabel="occlusion level" if title else "")
    axes.set_ylabel("accuracy (%),\n95 % interval" if narrow else "accuracy (%), 95 % interval")
    axes.grid(axis="y", alpha=0.25)


def _accuracy_label(result: dict[str, Any]) -> tuple[str, str]:
    name, mean = short(result["model"]), percent(result["mean_accuracy"])
    if (deviation := result.get("mean_accuracy_sd")) is None:
        return name, f" (mean {mean})"
    return f"{name}, {len(result['members'])} seeds", f" (mean {mean} ± {percent(deviation)})"


def _accuracy(series: Results) -> Iterator[Panel]:
    """A panel an occluder kind, with the levels along it, and one for the inputs that have no level."""
    names = conditions_of(series)
    grid = [name for name in names if is_condition(name)]
    kinds = list(dict.fromkeys(level_and_kind(name)[1] for name in grid if name != CLEAN))
    titled = {kind or "occluded": [n for n in grid if n == CLEAN or level_and_kind(n)[1] == kind] for kind in kinds}
    titled[""] = [name for name in names if name not in grid or not kinds]
    legend = [_accuracy_label(result) for result in series]
    for title, conditions in titled.items():
        if sum(row["condition"] in conditions for result in series for row in result["conditions"]) > 1:
            yield Panel("accuracy", (title or "other",), partial(_draw_accuracy, series, title, conditions), legend)


def _draw_difference(pairs: Results, conditions: Sequence[str], axes: Axes, narrow: bool) -> None:
    """The conditions run along a sheet, and down a column."""
    has_mean = len(conditions) > 1
    places = [*conditions, ""] if has_mean else conditions
    for i, pair in enumerate(pairs):
        values, reach = _points([*pair["conditions"], pair | {"condition": ""}], places, "difference")
        at = _dodged(len(places), i, len(pairs), 0.3 if narrow else 0.15)
        if narrow:
            axes.errorbar(values, at, xerr=reach, elinewidth=0.9, ls="", **look(i, 3.5))
        else:
            axes.errorbar(at, values, reach, elinewidth=0.9, ls="", **look(i))
    names, limits = [name or "mean" for name in places], (-0.5, len(places) - 0.5)
    label = "difference in accuracy (points),\npaired 95 % interval"
    if narrow:
        axes.set(yticks=range(len(names)), yticklabels=_labels(names, CONDITION_LINE), ylim=limits[::-1], xlabel=label)
    else:
        _set_conditions(axes, names)
        axes.set(xlim=limits, ylabel=label)
    zero, divider = (axes.axvline, axes.axhline) if narrow else (axes.axhline, axes.axvline)
    zero(0, color=GREY, lw=0.7)
    if has_mean:
        divider(len(conditions) - 0.5, color=GREY, lw=0.5, ls=":")
    axes.grid(axis="x" if narrow else "y", alpha=0.25)


def _difference(differences: Results) -> Iterator[Panel]:
    """The first model against each of the others."""
    pairs = [pair for pair in differences if pair["model"] == differences[0]["model"]]
    if sum(len(pair["conditions"]) for pair in pairs) > 1:
        conditions, legend = conditions_of(pairs), [(short(pair_name(pair), 40), "") for pair in pairs]
        yield Panel("difference", (), partial(_draw_difference, pairs, conditions), legend, len(conditions) + 1)


def _panel_and_curve(condition: str) -> tuple[str, str]:
    """A level and an occluder kind. Conditions with other names share one panel."""
    return level_and_kind(condition) if is_condition(condition) else ("other", condition)


def _draw_roc(title: str, rows: Results, kinds: Sequence[str], axes: Axes, narrow: bool) -> None:
    lines, labels, names = [], [], _labels(kinds, CONDITION_LINE)
    for row in rows:
        i = kinds.index(_panel_and_curve(row["condition"])[1])
        lines += axes.plot(*row["roc"].values(), color=COLOURS[i % len(COLOURS)], ls=DASHES[i % len(DASHES)])
        labels.append(f"{names[i]} AUC {row['occluder_auc']:.3f}")
    axes.plot([0, 1], [0, 1], color=GREY, lw=0.5)
    axes.set(title=title, xlabel="false positive rate", ylabel="true positive rate", aspect=1)
    axes.set(xlim=(0, 1), ylim=(0, 1.01))
    axes.legend(lines, labels, loc="lower right", fontsize=7.5, frameon=True, edgecolor="none", framealpha=1)


def _roc(result: dict[str, Any]) -> Iterator[Panel]:
    """A panel a level, and a curve an occluder kind."""
    levels: dict[str, list[dict[str, Any]]] = {}
    for row in result["conditions"]:
        if row["roc"]:
            levels.setdefault(_panel_and_curve(row["condition"])[0], []).append(row)
    kinds = list(dict.fromkeys(_panel_and_curve(row["condition"])[1] for rows in levels.values() for row in rows))
    for level, rows in levels.items():
        title = f"{short(result['model'])}:\nlocating the occluder" + f", {level}" * is_condition(level)
        yield Panel("roc", (level, result["model"]), partial(_draw_roc, title, rows, kinds))


def _confused_classes(result: dict[str, Any], most: int) -> list[str]:
    ranked = [pair[side] for pair in result["confusion"] for side in ("true", "predicted")]
    return sorted(list(dict.fromkeys([*ranked, *result["per_class"]]))[:most])


def _draw_confusion(result: dict[str, Any], axes: Axes, narrow: bool) -> None:
    """Shares of each true class, over all conditions. Of many classes, the most confused."""
    classes = _confused_classes(result, MAX_CONFUSED_IN_A_COLUMN if narrow else MAX_CONFUSED)
    names = readable_classes(result)
    shares = Counter({(pair["true"], pair["predicted"]): pair["share"] for pair in result["confusion"]})
    shares.update({(name, name): share for name, share in result["per_class"].items()})
    matrix = 100 * np.array([[shares[true, predicted] for predicted in classes] for true in classes])
    axes.imshow(matrix, cmap="Blues", vmin=0, vmax=100)
    for y, x in np.argwhere(matrix >= 0.5):
        colour = "white" if matrix[y, x] > 60 else "black"
        axes.text(x, y, f"{matrix[y, x]:.0f}", ha="center", va="center", color=colour, size=6 if narrow else 7)
    labels, size = [short(names[name], 16 if narrow else 24) for name in classes], 7 if narrow else 8
    axes.set_xticks(range(len(classes)), labels, rotation=50, ha="right", rotation_mode="anchor", size=size)
    axes.set_yticks(range(len(classes)), labels, size=size)
    title = f"{short(result['model'], 14 if narrow else 28)}: confusion (%)"
    if len(classes) < len(names):
        title += f",\nthe {len(classes)} most confused classes"
    axes.set_title(title, size=8 if narrow else 10)
    axes.set(xlabel="predicted", ylabel="true")


def _confusion(result: dict[str, Any]) -> Iterator[Panel]:
    if (classes := len(_confused_classes(result, MAX_CONFUSED))) > 1:
        yield Panel("confusion", (result["model"],), partial(_draw_confusion, result), rows=classes)


def available(results: Results, groups: Results = (), differences: Results = ()) -> list[Panel]:
    """The panels that have more than one point. Accuracy is that of the `groups` of seeds, if they are given."""
    by_model = [panel for panels in (_roc, _confusion) for result in results for panel in panels(result)]
    return [*_accuracy(groups or results), *_difference(differences), *by_model]


def check_name(name: str) -> None:
    """Refuse, before any work, a name that is of no kind of panel."""
    require_choice("panel", name.partition(":")[0], WHY_MISSING)


def choose(panels: Sequence[Panel], name: str) -> list[Panel]:
    """The panels that answer to a name."""
    kind = name.partition(":")[0]
    if not (of_kind := [panel for panel in panels if panel.kind == kind]):
        raise InputError(f"there is no {kind} panel: {WHY_MISSING[kind]}")
    if not (chosen := [panel for panel in of_kind if panel.answers_to(name)]):
        raise InputError(f"there is no panel '{name}'; choose from {listing((one.name for one in of_kind), 24)}")
    return chosen
