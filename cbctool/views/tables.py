"""Results as tables, for terminals, TSV and pages alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cbctool.data.conditions import GRID
from cbctool.errors import listing
from cbctool.graph.names import readable


class Share(float):
    """A number from 0 to 1 that people read as a percentage."""


@dataclass(frozen=True)
class Figures:
    """Numbers that share a cell, such as a mean and its deviation."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    """Rows under a header. None is a figure that does not apply."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    note: str = ""
    keys: int = 0
    """If it may be turned on its side, how many of its first columns name a row."""

    def numeric_columns(self) -> list[bool]:
        """For each column, whether it holds no text, and so is set flush right."""
        return [not any(isinstance(row[i], str) for row in self.rows) for i in range(len(self.header))]

    def turned(self) -> "Table":
        """The same figures with rows for columns."""
        names = ["\n".join(map(str, row[: self.keys])) for row in self.rows]
        columns = list(zip(self.header, *self.rows))[self.keys :]
        return replace(self, header=["", *names], rows=columns, keys=0)


def shown(value: Any) -> str:
    """A cell for people to read."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Share):
        return f"{100 * value:.1f}"
    if isinstance(value, float):
        return f"{value:.2g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
    return str(value)


def _coverage(conditions: list[str]) -> str:
    missing = [name for name in GRID if name not in conditions]
    extra = [name for name in conditions if name not in GRID]
    note = f"The mean is over the {len(conditions)} conditions shown"
    if len(extra) == len(conditions) or not (missing or extra):
        return f"{note}." if len(conditions) > 1 else ""
    differences = [f"{word} {listing(names, 6)}" for word, names in (("lacks", missing), ("adds", extra)) if names]
    return f"{note}: against the full grid it {' and '.join(differences)}."


def conditions_of(results: Sequence[dict[str, Any]]) -> list[str]:
    """A model has no figures for a condition that shows none of its classes."""
    return list(dict.fromkeys(row["condition"] for result in results for row in result["conditions"]))


def _share(value: float | None) -> Share | None:
    return None if value is None else Share(value)


def occlusion_table(results: Sequence[dict[str, Any]]) -> Table:
    """Kortylewski et al.'s layout: a column a condition, and for each model its accuracy and what goes with that."""
    conditions, rows, counts = conditions_of(results), [], {}
    for result in (result for result in results if result["conditions"]):
        name, by_name = result["model"], {row["condition"]: row for row in result["conditions"]}
        own = [by_name.get(condition, {}) for condition in conditions]
        rows.append([name, "accuracy", *(_share(row.get("accuracy")) for row in own), Share(result["mean_accuracy"])])
        for i, end in enumerate(("ci95_low", "ci95_high")):
            ends = (Share(row["interval"][i]) if row else None for row in own)
            rows.append([name, end, *ends, Share(result["mean_interval"][i])])
        if len(result["conditions"]) > 1:  # under its own condition, and in the last column
            worst = Share(result["worst_accuracy"])
            rows.append(
                [name, "worst_accuracy", *(worst if row.get("accuracy") == worst else None for row in own), worst]
            )
        if (balanced := result["mean_balanced_accuracy"]) is not None:
            shares = (_share(row.get("balanced_accuracy")) for row in own)
            rows.append([name, "balanced_accuracy", *shares, Share(balanced)])
        if result["mean_occluder_auc"] is not None:
            rows.append([name, "occluder_auc", *(row.get("occluder_auc") for row in own), result["mean_occluder_auc"]])
        counts[name] = tuple(row.get("n", 0) for row in own)
    if len(distinct := set(counts.values())) == 1:
        counts = {"all": distinct.pop()}
    rows += [[name, "n", *images, None] for name, images in counts.items()]
    return Table(["model", "measure", *conditions, "mean"], rows, "Accuracy (%)", _coverage(conditions), keys=2)


def unknown_table(results: Sequence[dict[str, Any]]) -> Table:
    """How well each model tells images of its classes from those of classes that it lacks."""
    rows = [
        [one["model"], own["n"], Share(own["marked_known"]), _share(own["own_marked_known"]), own["auc"]]
        for one in results
        if (own := one["unknown"])
    ]
    header = ["model", "unknown_images", "marked_known", "own_marked_known", "auc"]
    return Table(header, rows, "Classes that the model lacks (%)")


def box_probability_table(results: Sequence[dict[str, Any]]) -> Table:
    """How often the answers of `locate` are right, beside how often they claim to be."""
    rows = [
        [result["model"], row["data"], one["answers"], _share(one["stated"]), _share(one["right"])]
        for result in results
        for row in result["locate"] or []
        for one in row["calibration"]
    ]
    return Table(["model", "data", "answers", "stated", "right"], rows, "Boxes by their probability (%)")


def locate_table(results: Sequence[dict[str, Any]]) -> Table:
    """How well each model locates the objects of each set."""
    shares = ("ap50", "ap", "found", "false_alarms")
    rows = [
        [result["model"], row["data"], row["photos"], row["objects"], *(_share(row[key]) for key in shares)]
        for result in results
        for row in result["locate"] or []
    ]
    return Table(["model", "data", "photos", "objects", *shares], rows, "Locating (%)")


def readable_classes(result: dict[str, Any]) -> dict[str, str]:
    classes = sorted({*result["per_class"], *(pair["predicted"] for pair in result["confusion"])})
    return dict(zip(classes, readable(classes)))


def class_table(results: Sequence[dict[str, Any]]) -> Table:
    """Each class's accuracy under each condition."""
    conditions, rows = conditions_of(results), []
    for result in results:
        names, own = readable_classes(result), {row["condition"]: row["per_class"] for row in result["conditions"]}
        for name, share in result["per_class"].items():
            shares = (_share(own.get(condition, {}).get(name)) for condition in conditions)
            rows.append([result["model"], names[name], *shares, Share(share)])
    return Table(["model", "class", *conditions, "all"], rows, "Accuracy by class (%)")


def confusion_table(results: Sequence[dict[str, Any]], most: int | None = None) -> Table:
    """The confused pairs of classes, worst first."""
    rows = []
    for result in results:
        names = readable_classes(result)
        rows += [
            [result["model"], names[pair["true"]], names[pair["predicted"]], pair["n"], Share(pair["share"])]
            for pair in result["confusion"][:most]
        ]
    return Table(["model", "true", "predicted", "n", "share"], rows, "Confusion (share of the true class, %)")


def correlation_table(results: Sequence[dict[str, Any]]) -> Table:
    """How each model's confusion correlates with the given one."""
    rows = [[result["model"], *result["confusion_correlation"].values()] for result in results]
    return Table(["model", "correlation", "correlation_of_mistakes"], rows, "Against the given confusion matrix")


def roc_table(results: Sequence[dict[str, Any]]) -> Table:
    """The points of each localisation ROC curve."""
    rows = [
        [result["model"], row["condition"], *point]
        for result in results
        for row in result["conditions"]
        for point in zip(*(row["roc"] or {}).values())
    ]
    return Table(["model", "condition", "false_positive_rate", "true_positive_rate"], rows, "Localisation")


def parts_table(results: Sequence[dict[str, Any]]) -> Table:
    """How good each model's explanations are."""
    rows = [[measure, *(result["parts"][measure] for result in results)] for measure in results[0]["parts"]]
    return Table(["measure", *(result["model"] for result in results)], rows, "Parts, in the images classified rightly")


def part_list_table(rows: Sequence[dict[str, Any]]) -> Table:
    """What `parts` found."""
    classes = sorted({name for row in rows for name in row["classes"]})
    names = dict(zip(classes, readable(classes)))
    cells = [
        row | {"name": row["name"] or "", "classes": ", ".join(map(names.__getitem__, row["classes"]))} for row in rows
    ]
    return records(cells, list(rows[0]))


def changes_table(rows: Sequence[dict[str, Any]]) -> Table:
    """What `edit` changed."""
    cells = [
        [row["part"], row["class"], row["shows_it"], row["images"], _share(row["before"]), Share(row["after"])]
        for row in rows
    ]
    return Table(["part", "class", "shows_it", "images", "before", "after"], cells, "Accuracy on held-out images (%)")


def records(rows: Sequence[dict[str, Any]], header: Sequence[str], title: str = "") -> Table:
    """A table of some keys of JSON rows."""
    return Table(header, [[row[key] for key in header] for row in rows], title)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item not in (None, [], {}))
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def summary_table(described: dict[str, Any]) -> Table:
    """What `info` found, a line a fact."""
    return Table(["property", "value"], _facts(described))


def _facts(described: dict[str, Any]) -> list[list[str]]:
    facts = {key: value for key, value in described.items() if key not in ("history", "made_by", "members", "space")}
    names = dict(zip(described["classes"], readable(described["classes"])))
    counts = facts.pop("images_a_class", {})
    classes = [f"{shown_as} ({counts[name]})" if counts else shown_as for name, shown_as in names.items()]
    facts["classes"] = f"{len(classes)}: {listing(classes, 30)}" if classes else None
    for layer, sizes in (facts.pop("mixtures", None) or {}).items():
        facts[f"viewpoints ({layer})"] = listing((f"{names[name]} {size}" for name, size in sizes.items()), 100)
    settings = dict(facts.pop("settings", {}))
    settings.pop("tuning", None)  # --json has it
    layers = [
        {k: v for k, v in layer.items() if k not in ("mixtures", "height", "best_share")}
        for layer in settings.pop("layers", [])
    ]
    facts["settings"] = [settings, *layers] if settings else None
    if spec := described["space"]:
        facts["backbone"] = f"{spec['backbone']} at {spec['size']} px"
        for layer, shape in spec["shapes"].items():
            facts[f"layer {layer}"] = f"{' x '.join(map(str, shape))}, fingerprint {spec['fingerprints'][layer]}"
    rows = [[key, _text(value)] for key, value in facts.items() if value not in (None, [], {})]
    for entry in described["made_by"]:
        details = entry["options"] | {key: entry.get(key) for key in ("best_epoch", "skipped")}
        rows.append([f"made by {entry['command']}", _text(details)])
    for i, member in enumerate(described.get("members", []), 1):
        rows += [[f"member {i}: {key}", value] for key, value in _facts(member) if key != "classes"]
    return rows
