"""Groups of models that differ only in seed, and the mean and deviation of their figures."""

import re
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cbctool.store.model import ModelRecord
from cbctool.store.recipe import recipe_digest, seeds_of
from cbctool.text import distinct_names

MEASURES = ("accuracy", "balanced_accuracy", "occluder_auc")
NUMBER = re.compile(r"[-_. ]*(?:seed[-_=]?|(?<![a-z])s)?\d+", re.IGNORECASE)


class Group(NamedTuple):
    """One model, or several that differ only in seed."""

    name: str
    members: list[int]  # positions among the models


def _without_a_number(name: str) -> list[str]:
    return [(name[: match.start()] + name[match.end() :]).strip("-_./ ") for match in NUMBER.finditer(name)]


def _common_name(names: Sequence[str], head: str) -> str:
    """`vgg16-seed0` and `vgg16-seed1` are `vgg16`. Names that differ in more than a number give way to the head's."""
    if len(names) == 1:
        return names[0]
    first, *others = map(_without_a_number, names)
    return next((name for name in first if name and all(name in other for other in others)), head)


def seed_groups(names: Sequence[str], records: Sequence[ModelRecord]) -> list[Group]:
    """The groups, in the order of their first models. A repeated seed would shrink the deviation, so it stays apart."""
    recipes, seeds = [recipe_digest(one) for one in records], [seeds_of(one) for one in records]
    groups: list[list[int]] = []
    for i in range(len(records)):
        alike = (group for group in groups if all(recipes[j] == recipes[i] and seeds[j] != seeds[i] for j in group))
        if group := next(alike, None):
            group.append(i)
        else:
            groups.append([i])
    short = [_common_name([names[i] for i in group], records[group[0]].head) for group in groups]
    long = ["+".join(names[i] for i in group) for group in groups]
    return list(map(Group, distinct_names(short, long), groups))


def _mean_and_deviation(rows: Sequence[dict[str, Any]], key: str) -> dict[str, Any]:
    values = [row[key] for row in rows]
    return {
        key: None if None in values else statistics.mean(values),
        f"{key}_sd": None if None in values or len(values) == 1 else statistics.stdev(values),
    }


def _spread(rows: Sequence[dict[str, Any]], prefix: str = "") -> dict[str, Any]:
    """Each measure's mean and sample standard deviation, and the mean of the accuracies' intervals."""
    figures = {f"{prefix}interval": np.mean([row[f"{prefix}interval"] for row in rows], axis=0).tolist()}
    for measure in MEASURES:
        figures |= _mean_and_deviation(rows, prefix + measure)
    return figures


def summarise_groups(groups: Sequence[Group], results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The figures of each group that has any, from its models' `results`."""
    summaries = []
    for name, members in groups:
        own = [results[i] for i in members]
        by_condition = zip(*(result["conditions"] for result in own))
        if conditions := [{"condition": rows[0]["condition"]} | _spread(rows) for rows in by_condition]:
            models = [result["model"] for result in own]
            group = {"model": name, "members": models, "conditions": conditions}
            summaries.append(group | _spread(own, "mean_") | _mean_and_deviation(own, "worst_accuracy"))
    return summaries
