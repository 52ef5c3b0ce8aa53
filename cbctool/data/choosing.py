"""Which of a set's images to take: its split, its classes, and a sample of each."""

from collections import Counter
from typing import TypeVar

import numpy as np

from cbctool.data.images import Selection, Stored
from cbctool.data.readers.splits import split_name
from cbctool.errors import InputError, listing, suggestion
from cbctool.folds import rows_by_label
from cbctool.option_groups.common import Reading
from cbctool.runtime.progress import log
from cbctool.store.index import UNLABELLED, Index, digest_of

Set = TypeVar("Set", bound=Selection)
FITTING = ("train",)
TESTING = ("test", "val")
MAX_CLASSES_SHOWN = 50
EVERYTHING: tuple[str, ...] = ()


def of_split(data: Set, reading: Reading, preferred: tuple[str, ...]) -> Set:
    if isinstance(data, Stored) and (shard := data.collection.meta.get("shard")) and shard["count"] > 1:
        part = f"{data.label} is only shard {shard['number']} of {shard['count']}"
        if preferred:
            raise InputError(f"{part}; join them all with `cbctool merge`")
        log.warning(part)
    counts = Counter(filter(None, data.index.splits))
    splits, split = sorted(counts), reading.split and split_name(reading.split)
    if split is None and splits and preferred:
        labelled = set(data.index.splits[data.index.labels != UNLABELLED])
        split = next((name for among in (labelled, splits) for name in preferred if name in among), None)
        if split is None:
            raise InputError(
                f"{data.label} has no {' or '.join(preferred)} split, only {listing(splits)}; choose one with --split"
            )
    if split not in (None, "all") and splits:
        if split not in splits:
            raise InputError(f"{data.label} has no split '{split}'; {suggestion(str(split), [*splits, 'all'])}")
        data = data.select(data.index.splits == split)
        others = "".join(f", not {name} ({counts[name]})" for name in splits[:8] if name != split)
        log.info(f"{data.label}: taking the {split} split ({len(data)} images){others}")
    elif split not in (None, "all"):
        raise InputError(f"{data.label} has no splits; leave out --split, or make some with `cbctool split`")
    return data


def _sample_of_each_class(index: Index, most: int) -> np.ndarray:
    """A mask of the same photos every time, whichever others there are, and under all of their conditions."""
    names = index.clean_names()
    drawn = np.array([digest_of(name) for name in names])
    _, group = np.unique([f"{split}/{label}" for split, label in zip(index.splits, index.labels)], return_inverse=True)
    chosen = np.zeros(len(index), bool)
    for rows in rows_by_label(group, len(set(group))):
        chosen[rows] = np.isin(drawn[rows], np.unique(drawn[rows])[:most])
    return chosen


def narrowed(data: Selection, reading: Reading, preferred: tuple[str, ...]) -> Selection:
    if reading.classes:
        data = data.select(data.index.rows_of_classes(reading.classes))
        data.index = data.index.relabelled(data.index.present())
    if reading.per_class and len(data):
        data = data.select(_sample_of_each_class(data.index, reading.per_class))
    if len(data) == 0:
        raise InputError(f"{data.label} has no images to take; check --split and --classes")
    if preferred == FITTING and (classes := data.index.class_counts()):
        described = listing((f"{name} ({count})" for name, count in classes.items()), MAX_CLASSES_SHOWN)
        log.info(f"{data.label} has {len(classes)} classes: {described}")
    return data
