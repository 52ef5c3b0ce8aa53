"""Tables that compare models: means over seeds, and paired differences.

For programs each figure has a cell of its own. For people, `compact`, it shares one with its uncertainty.
"""

from collections.abc import Sequence
from typing import Any

from cbctool.errors import listing
from cbctool.views.tables import Figures, Table, conditions_of

Results = Sequence[dict[str, Any]]
MINUS = "\N{MINUS SIGN}"
TITLES = {
    "accuracy": "Accuracy (%)",
    "balanced_accuracy": "Balanced accuracy (%)",
    "occluder_auc": "Occluder AUC",
}


def percent(share: float) -> str:
    """One decimal, or two where one would show a small figure as none."""
    return f"{100 * share:.{2 if 0 < share < 0.0005 else 1}f}"


def pair_name(pair: dict[str, Any]) -> str:
    """What a difference is of."""
    return f"{pair['model']} {MINUS} {pair['against']}"


def _by_condition(result: dict[str, Any], conditions: Sequence[str]) -> list[dict[str, Any]]:
    by_name = {row["condition"]: row for row in result["conditions"]}
    return [by_name.get(condition, {}) for condition in conditions]


def _upright(conditions: Sequence[str], rows: list[list[Any]], title: str, note: str, *more: str) -> Table:
    """Rows of a name, the conditions, their mean and `more`, with the longer side down the page."""
    header = ["model", *conditions, "mean", *more]
    if len(conditions) == 1:  # its mean would repeat it
        header, *rows = ([*row[:2], *row[3:]] for row in (header, *rows))
    table = Table(header, rows, title, note, keys=1)
    return table.turned() if len(conditions) > len(rows) else table


def _over_seeds(group: dict[str, Any], key: str, conditions: Sequence[str]) -> list[Any]:
    return [*(row.get(key) for row in _by_condition(group, conditions)), group[f"mean_{key}"]]


def _mean_and_deviation(mean: float | None, deviation: float | None, measure: str) -> Figures | None:
    values = [value for value in (mean, deviation) if value is not None]
    texts = [f"{value:.3f}" if measure == "occluder_auc" else percent(value) for value in values]
    return Figures(" ± ".join(texts)) if texts else None


def _measures(group: dict[str, Any]) -> list[str]:
    return [measure for measure in TITLES if group[f"mean_{measure}"] is not None]


def _seed_rows(group: dict[str, Any], conditions: Sequence[str]) -> list[list[Any]]:
    rows = []
    for measure in _measures(group):
        rows.append([group["model"], f"{measure}_mean", *_over_seeds(group, measure, conditions)])
        rows.append([group["model"], f"{measure}_sd", *_over_seeds(group, f"{measure}_sd", conditions)])
    if len(conditions) > 1:
        blanks = [None] * len(conditions)
        rows.append([group["model"], "worst_accuracy_mean", *blanks, group["worst_accuracy"]])
        rows.append([group["model"], "worst_accuracy_sd", *blanks, group["worst_accuracy_sd"]])
    return [*rows, [group["model"], "seeds", *[len(group["members"])] * (len(conditions) + 1)]]


def _compact_seed_row(group: dict[str, Any], measure: str, conditions: Sequence[str]) -> list[Any]:
    figures = zip(_over_seeds(group, measure, conditions), _over_seeds(group, f"{measure}_sd", conditions))
    return [group["model"], *(_mean_and_deviation(mean, deviation, measure) for mean, deviation in figures)]


def seed_tables(groups: Results, compact: bool) -> list[Table]:
    """Each group's mean and standard deviation, if any group has several seeds."""
    members = [f"{one['model']}: {listing(one['members'])}" for one in groups if len(one["members"]) > 1]
    if not members:
        return []
    conditions, note = conditions_of(groups), f"Mean and standard deviation over seeds ({'; '.join(members)})."
    if not compact:
        rows = [row for group in groups for row in _seed_rows(group, conditions)]
        return [Table(["group", "measure", *conditions, "mean"], rows, note=note)]
    tables = []
    for measure, title in TITLES.items():
        if rows := [_compact_seed_row(one, measure, conditions) for one in groups if measure in _measures(one)]:
            more = ["worst"] * (measure == "accuracy" and len(conditions) > 1)
            for row, one in zip(rows, groups) if more else ():
                row.append(_mean_and_deviation(one["worst_accuracy"], one["worst_accuracy_sd"], measure))
            tables.append(_upright(conditions, rows, f"{title} by group", note, *more))
    return tables


def _points(share: float) -> str:
    sign = "+" if share > 0 else MINUS if share < 0 else ""
    return sign + percent(abs(share))


def _seed_range(pair: dict[str, Any]) -> Figures | None:
    return Figures(" to ".join(map(_points, pair["seed_range"]))) if pair["seed_range"] else None


def _with_interval(row: dict[str, Any]) -> Figures | None:
    if not row:
        return None
    low, high = map(_points, row["interval"])
    return Figures(f"{_points(row['difference'])} [{low}, {high}]")


def _figures(row: dict[str, Any]) -> dict[str, Any]:
    if not row:
        return {}
    interval = dict(zip(("ci95_low", "ci95_high"), row["interval"]))
    seed_range = dict(zip(("seed_low", "seed_high"), row["seed_range"] or ()))
    return {"difference": row["difference"], **interval, **seed_range, "photos": row["photos"]}


def _difference_note(pairs: Results) -> str:
    photos = sorted({pair["photos"] for pair in pairs})
    amount = f"{photos[0]} to {photos[-1]}" if len(photos) > 1 else photos[0]
    return (
        f"Differences are paired, over the images of classes that both models have. The 95 % interval resamples the "
        f"{amount} test photos; it does not cover training again with other seeds."
    )


def _difference_rows(pair: dict[str, Any], conditions: Sequence[str]) -> list[list[Any]]:
    figures = [_figures(column) for column in (*_by_condition(pair, conditions), pair)]
    return [[pair["model"], pair["against"], key, *(one.get(key) for one in figures)] for key in figures[-1]]


def difference_tables(pairs: Results, compact: bool) -> list[Table]:
    """Each pair's difference in accuracy with its interval, if there is a pair."""
    if not pairs:
        return []
    conditions, note = conditions_of(pairs), _difference_note(pairs)
    if not compact:
        rows = [row for pair in pairs for row in _difference_rows(pair, conditions)]
        return [Table(["model", "against", "measure", *conditions, "mean"], rows, note=note)]
    title = "Difference in accuracy (percentage points)"
    rows = [[pair_name(pair), *map(_with_interval, [*_by_condition(pair, conditions), pair])] for pair in pairs]
    if not any(pair["seed_range"] for pair in pairs):
        return [_upright(conditions, rows, title, note)]
    rows = [[*row, _seed_range(pair)] for row, pair in zip(rows, pairs)]
    return [_upright(conditions, rows, title, note, "between seeds")]
