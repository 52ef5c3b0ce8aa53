"""A table with a row a photo or an object: its path or id, its label, and any box, split, condition and mask."""

import math
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from cbctool.data.decoding import SUFFIXES, upright_size
from cbctool.data.photo import Box, Photo
from cbctool.data.readers.columns import CENTRED, CORNERS, FLAGS, Layout, column, layout_of
from cbctool.data.readers.splits import misspelt, split_name
from cbctool.data.readers.tree import File, Tree, composed
from cbctool.errors import InputError, listing
from cbctool.text import Rows, clean, format_table, number, read_rows

Find = Callable[[str], File | None]
"""From a name in a table to its photo."""
HEADER_ROWS = 20
ENDINGS = "|".join(suffix[1:] for suffix in SUFFIXES)
LABEL_WITH_BOXES = re.compile(r"(\S+)( \d+){4}( \1( \d+){4})*")
YES, NO = ("1", "true", "yes"), ("0", "false", "no")


def _named_like_a_photo(cell: str) -> bool:
    return os.path.splitext(cell)[1].lower() in SUFFIXES


def _spaced(line: str, find: Find) -> list[str]:
    """A line whose cells are parted by spaces, which a path and a label may hold too."""
    if len(line.split()) == 1 or _named_like_a_photo(line) or find(line):
        return [line]
    match = re.fullmatch(rf"(.+?\.(?:{ENDINGS}))\s+(.+)", line, re.IGNORECASE)
    name, rest = match.groups() if match else line.split(None, 1)
    are_columns = re.search(r"(^|\s)[\d.]+\s+[\d.]+$", rest) or column(name) in ("path", "id")
    return [name, *(rest.split() if are_columns else [rest])]


def header_and_rows(path: Path | str, find: Find) -> tuple[list[str] | None, Rows]:
    """Titles above the header, and repeats of it, are left out."""
    rows = read_rows(path)
    if all(len(cells) == 1 for _, cells in rows):
        rows = [(line, _spaced(cells[0], find)) for line, cells in rows]
    first = rows[:HEADER_ROWS]
    at = next((i for name in ("path", "id") for i, (_, cells) in enumerate(first) if name in map(column, cells)), None)
    if at is None and len(rows) > 1 and not (_named_like_a_photo(name := rows[0][1][0]) or find(name)):
        at = 0 if find(rows[1][1][0]) else None
    if at is None:
        return None, rows
    return rows[at][1], [row for row in rows[at:] if row[1] != rows[at][1]]


def _headless(rows: Rows, source: str, boxes: bool) -> list[str]:
    """A path and a label. Further columns could be anything, so they pass only where a name is the label."""
    width = max((len(cells) for _, cells in rows), default=0)
    if width > 2 and (boxes or all(cells[1].isdecimal() for _, cells in rows if len(cells) > 1)):
        raise InputError(f"{source} has {width} columns and no header; start it with one such as path,label")
    return ["path", "label", *[""] * (width - 2)]


def _label(row: dict[str, str], cells: list[str], layout: Layout, where: str) -> str | None:
    if len(marked := [name for i, name in layout.one_hot.items() if cells[i : i + 1] in (["1"], ["1.0"])]) > 1:
        raise InputError(f"{where}: the photo has the classes {listing(marked)}; a classifier takes one a row")
    label = clean(marked[0] if marked else row.get("label", ""))
    return match[1] if (match := LABEL_WITH_BOXES.fullmatch(label)) else label or None


def _split(row: dict[str, str], where: str) -> str:
    for flag in FLAGS.keys() & row.keys():
        if row[flag].lower() not in (*YES, *NO):
            raise InputError(f"{where}: '{row[flag]}' must be 1 or 0, to say which split the photo is in")
        return FLAGS[flag][row[flag].lower() in YES]
    if meant := misspelt(split := split_name(row.get("split", ""))):
        raise InputError(f"{where}: there is a split '{split}'; did you mean '{meant}'?")
    return split


def _box(row: dict[str, str], columns: Sequence[str], path: str, where: str) -> Box | None:
    cells = [row.get(name, "") for name in columns]
    if not any(cells):
        return None
    values = [number(cell, where) for cell in cells]
    if not all(map(math.isfinite, values)):
        raise InputError(f"{where}: the box ({'; '.join(cells)}) must be four plain numbers, in pixels")
    if max(values) <= 1 and columns == CENTRED:
        values = [value * side for value, side in zip(values, upright_size(path) * 2)]
    x, y, third, fourth = values
    left, top = (x - third / 2, y - fourth / 2) if columns == CENTRED else (x, y)
    box = (left, top, third, fourth) if columns == CORNERS else (left, top, left + third, top + fourth)
    if max(values) < 2 or box[2] <= max(box[0], 0) or box[3] <= max(box[1], 0):
        raise InputError(f"{where}: the box ({'; '.join(cells)}) is empty; give it as pixels, not shares")
    return box


def photos_of(path: Path | str, header: list[str] | None, rows: Rows, find: Find, boxes: bool = True) -> list[Photo]:
    """A photo for each row. Without `boxes`, any that the table has are passed over."""
    layout = layout_of(header or _headless(rows, str(path), boxes), [cells for _, cells in rows], str(path), boxes)
    photos = []

    def located(name: str) -> File:
        return find(name) or File(os.path.join(os.path.dirname(path), name), composed(name))

    for line, cells in rows:
        row, where = dict(zip(layout.columns, cells)), f"{path}, line {line}"
        if len(cells) > len(layout.columns) or not row.get("path"):
            expected = ", ".join(layout.columns)
            raise InputError(f"{where}: expected {expected}; put quotes around a name that holds a comma")
        file = located(row["path"])
        photos.append(
            Photo(
                *file,
                label=_label(row, cells, layout, where),
                split=_split(row, where),
                condition=row.get("condition", ""),
                box=_box(row, layout.box, file.path, where),
                mask=located(row["mask"]).path if row.get("mask") else None,
            )
        )
    if len({bool(photo.split) for photo in photos}) > 1:
        line = next(line for (line, _), photo in zip(rows, photos) if not photo.split)
        raise InputError(f"{path}, line {line}: the split is empty; give every row one")
    return photos


def read_file(path: Path) -> list[Photo]:
    """A list that was named. Paths are relative to its folder, else to the working one; ids are looked for below it."""
    tree = cache(lambda: Tree(path.parent))

    def find(name: str) -> File | None:
        slashed = name.replace("\\", "/")
        spellings = (name, slashed, composed(slashed), unicodedata.normalize("NFD", slashed))
        places = (os.path.join(base, spelling) for base in (path.parent, "") for spelling in spellings)
        if place := next(filter(os.path.isfile, places), None):
            return File(place, composed(slashed))
        is_partial = "/" not in slashed or os.path.isabs(name) or not _named_like_a_photo(name)
        return tree().find(name, File(str(path), path.name)) if is_partial else None

    header, rows = header_and_rows(path, find)
    if header is None and not (rows and (_named_like_a_photo(name := rows[0][1][0]) or find(name))):
        raise InputError(f"{path} is not a photo, an artifact or a list; a list starts with the header path,label")
    return photos_of(path, header, rows, find)


def format_list(photos: Sequence[Photo], folder: Path) -> str:
    """A list that `read_file` gives back when it is saved in `folder`."""
    rows = [
        {"path": os.path.relpath(photo.path, folder), "label": photo.label}
        | dict(zip(CORNERS, photo.box if photo.box and photo.crop else [None] * 4))
        | {"condition": photo.condition or None, "mask": photo.mask and os.path.relpath(photo.mask, folder)}
        | {"split": photo.split}
        for photo in photos
    ]
    columns = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    return format_table([columns, *([row[name] for name in columns] for row in rows)], ",")
