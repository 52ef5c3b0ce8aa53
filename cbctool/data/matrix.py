"""A confusion matrix from elsewhere, such as one of people's answers."""

from collections.abc import Sequence
from itertools import dropwhile

import numpy as np

from cbctool.errors import InputError, listing
from cbctool.runtime.files import StrPath
from cbctool.store.index import find_classes
from cbctool.text import number, read_rows


def read_confusion(path: StrPath, classes: Sequence[str]) -> np.ndarray:
    """A table with a row a true class and a column a predicted one, as (C, C) in the order of `classes`."""
    rows = list(dropwhile(lambda row: len(row[1]) < 2, read_rows(path)))  # a title
    if len(rows) < 3:
        raise InputError(f"{path} must have a header of predicted classes, then a row for each true class")
    (_, header), body = rows[0], rows[1:]
    width = max(len(cells) for _, cells in body) - 1
    columns, names = header[-width:], [cells[0] for _, cells in body]
    if unknown := [name for name, at in zip(columns + names, find_classes(columns + names, classes)) if at < 0]:
        raise InputError(f"{path} names {listing(dict.fromkeys(unknown))}, which the model lacks; use its class names")
    if any(len({*find_classes(side, classes)}) < len(side) for side in (columns, names)):
        raise InputError(f"{path} names a class in two rows or two columns; keep one")
    matrix, across = np.zeros((len(classes), len(classes))), find_classes(columns, classes)
    for (line, cells), row in zip(body, find_classes(names, classes)):
        values = np.array([number(cell.removesuffix("%").strip(), f"{path}, line {line}") for cell in cells[1:]])
        if len(values) != len(columns) or not (np.isfinite(values) & (values >= 0)).all():
            raise InputError(f"{path}, line {line}: expected a class and {len(columns)} counts or shares")
        matrix[row, across] = values
    return matrix
