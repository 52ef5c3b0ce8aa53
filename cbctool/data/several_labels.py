"""Pictures with several labels. A set has a row for each, as it has for each object of a photo that is not cropped."""

import re
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from cbctool.data.images import PhotoSet, Selection, Stored
from cbctool.store.index import UNLABELLED

OBJECT_NUMBER = re.compile(r"#[^#/.]*$")
SAME = 0.999
"""The cosine above which two rows of one photo are the same picture, and not two crops of it."""


def _signatures(data: Stored, rows: list[int]) -> np.ndarray:
    """Unit vectors that differ between two crops."""
    vectors = data.index.gists[rows].astype(np.float32)
    if not vectors.any():
        vectors = data.collection.rows(data.collection.array_names[0], data.rows[rows]).astype(np.float32)
        vectors = vectors.reshape(len(rows), -1) - vectors.mean()
    unit: np.ndarray = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return unit


def first_rows(data: Selection) -> np.ndarray:
    """For each row, the first one that shows the same picture."""
    index, rows_of = data.index, defaultdict(list)
    keys: list[Hashable]
    if isinstance(data, PhotoSet):
        keys = [(one.path, one.crop and one.box, one.condition, one.mask) for one in data.photos()]
    else:
        keys = [*zip(index.digests.tolist(), (OBJECT_NUMBER.sub("", name) for name in index.names), index.conditions)]
    for row, key in enumerate(keys):
        rows_of[key].append(row)
    first = np.arange(len(data))
    for rows in (rows for rows in rows_of.values() if len(rows) > 1):
        first[rows] = rows[0]
        if isinstance(data, Stored):
            vectors = _signatures(data, rows)
            first[rows] = np.array(rows)[((vectors @ vectors.T > SAME) | np.eye(len(rows), dtype=bool)).argmax(1)]
    return first


def labels_of_pictures(labels: np.ndarray, first: np.ndarray) -> np.ndarray:
    """(N, most): each row's label and then the others of its picture. Its own fills any gap."""
    shared = np.flatnonzero(np.bincount(first, minlength=len(first))[first] > 1)
    of_picture: dict[int, list[int]] = defaultdict(list)
    for picture, label in np.unique(np.column_stack([first, labels])[shared], axis=0).tolist():
        of_picture[picture] += [label] * (label != UNLABELLED)
    table = labels[:, None].repeat(max([1, *map(len, of_picture.values())]), 1)
    for row in shared[labels[shared] != UNLABELLED]:
        others = [label for label in of_picture[first[row]] if label != labels[row]]
        table[row, 1 : 1 + len(others)] = others
    return table


def once_a_picture(data: Selection) -> Selection:
    """To test on: a photo with five cars and a bus counts once, and either answer is right."""
    first = first_rows(data)
    is_first = first == np.arange(len(data))
    if is_first.all():
        return data
    data = data.select(slice(None))
    data.all_labels = labels_of_pictures(data.index.labels, first)
    return data.select(is_first)
