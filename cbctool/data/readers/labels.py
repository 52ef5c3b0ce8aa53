"""Whether the cells of a table's label column hold one class's name each, or several."""

import ast
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from cbctool.text import clean

WITH_BOXES = re.compile(r"(\S+)( \d+){4}( \1( \d+){4})*")
PARTINGS = (re.compile(r"\s*[;|,+]\s*"), re.compile(r"\s+"))


def label_in(cell: str) -> str:
    """ImageNet's tables have a class's boxes after its name."""
    label = clean(cell)
    return match[1] if (match := WITH_BOXES.fullmatch(label)) else label


def _listed(cell: str) -> list[str] | None:
    """The items of a list as JSON or Python writes it."""
    with suppress(ValueError, SyntaxError, MemoryError, RecursionError):
        if cell.startswith("[") and isinstance(items := ast.literal_eval(cell), list):
            return [clean(str(item)) for item in items]
    return None


def are_lists(cells: Collection[str]) -> bool:
    """Whether it is certain that they hold several labels."""
    return bool(cells) and all(_listed(cell) is not None for cell in cells)


def parting_of(cells: Collection[str]) -> re.Pattern[str]:
    """What would part several labels in these cells: a mark if any has one, else a space."""
    marks, spaces = PARTINGS
    return marks if any(marks.search(cell) for cell in cells) else spaces


def labels_in(cell: str, parting: re.Pattern[str]) -> list[str]:
    """`bus car`, `bus;car` and `['bus', 'car']` all give two."""
    parts = _listed(cell)
    return list(dict.fromkeys(filter(None, parting.split(cell.strip("[]")) if parts is None else parts)))


def seems_several(cells: Collection[str]) -> str | None:
    """One of some distinct cells that seems to hold several labels, if most of those with several parts do.

    A bar or a semicolon is sign enough. Else its parts all come up in other cells, and one of them alone. Where none
    is ever alone, the sign is that cells of different lengths are made from fewer parts than there are cells.
    """
    if marked := sorted(cell for cell in cells if "|" in cell or ";" in cell):
        return marked[0]
    parting = parting_of(cells)
    parts = {cell: labels_in(cell, parting) for cell in sorted(cells)}
    uses = Counter(part for own in parts.values() for part in own)
    alone = {own[0] for own in parts.values() if len(own) == 1}
    are_combinations = len(uses) < len(parts) and len({*map(len, parts.values())}) > 1
    longer = [cell for cell, own in parts.items() if len(own) > 1]
    made_up = [
        cell
        for cell in longer
        if all(uses[part] > 1 for part in parts[cell]) and (are_combinations or not alone.isdisjoint(parts[cell]))
    ]
    return made_up[0] if 2 * len(made_up) > len(longer) else None
