"""A CSV or TSV list with the columns path and label, and optionally a box, split, condition and mask."""

import math
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from cbctool.data.photo import SUFFIXES, Box, Photo
from cbctool.data.readers.folders import composed, split_name
from cbctool.errors import InputError
from cbctool.text import clean, format_table, read_rows

ALIASES = {
    "path": ("file", "filename", "filepath", "image", "imagepath", "photo"),
    "label": ("class", "classname", "category"),
    "split": ("set", "subset"),
    "xmin": ("x1", "left"),
    "ymin": ("y1", "top"),
    "xmax": ("x2", "right"),
    "ymax": ("y2", "bottom"),
    "width": ("w",),
    "height": ("h",),
}
COLUMNS = {alias: name for name, aliases in ALIASES.items() for alias in aliases}
CORNERS = ("xmin", "ymin", "xmax", "ymax")
EXTENT = ("x", "y", "width", "height")


def _column(heading: str) -> str:
    word = re.sub(r"[\s_-]", "", heading.lower())
    return COLUMNS.get(word, word)


def read(path: Path) -> list[Photo] | None:
    """The rows of a list. Paths are relative to the list's folder, else to the working one."""
    if not path.is_file():
        return None
    rows = read_rows(path)
    at = next((i for i, (_, cells) in enumerate(rows[:20]) if "path" in map(_column, cells)), None)
    if at is not None:
        header = rows[at][1]
        columns, rows = list(map(_column, header)), [row for row in rows[at:] if row[1] != header]
    elif rows and os.path.splitext(rows[0][1][0])[1].lower() in SUFFIXES and all(len(c) <= 2 for _, c in rows):
        columns = ["path", "label"]
    else:
        raise InputError(f"{path} is not a photo, an artifact or a list; a list starts with the header path,label")
    box = next((names for names in (CORNERS, EXTENT, (*CORNERS[:2], *EXTENT[2:])) if {*names} <= {*columns}), ())
    if not box and {*columns} & {*CORNERS, "x", "y", "box", "bbox"}:
        raise InputError(f"{path}: a box needs the columns {','.join(CORNERS)} or {','.join(EXTENT)}")
    if repeated := [name for name in ("path", "label", "split", *box) if columns.count(name) > 1]:
        raise InputError(f"{path} has two columns for the {repeated[0]}; rename or remove one")
    photos = []
    for line, cells in rows:
        row, where = dict(zip(columns, cells)), f"{path}, line {line}"
        if len(cells) > len(columns) or not row.get("path"):
            raise InputError(f"{where}: expected {', '.join(columns)}; put quotes around a name that holds a comma")
        photos.append(
            Photo(
                path=_locate(row["path"], path.parent),
                name=composed(row["path"].replace("\\", "/")),
                label=clean(row.get("label", "")) or None,
                split=split_name(row.get("split", "")),
                condition=row.get("condition", ""),
                box=_box(row, box, where),
                mask=_locate(row["mask"], path.parent) if row.get("mask") else None,
            )
        )
    if "split" in columns and len({bool(photo.split) for photo in photos}) > 1:
        line = next(line for (line, _), photo in zip(rows, photos) if not photo.split)
        raise InputError(f"{path}, line {line}: the split is empty; give every row one")
    return photos


def _locate(name: str, folder: Path) -> str:
    slashed = name.replace("\\", "/")
    spellings = (name, slashed, composed(slashed), unicodedata.normalize("NFD", slashed))
    places = (os.path.join(base, spelling) for base in (folder, "") for spelling in spellings)
    return next(filter(os.path.exists, places), os.path.join(folder, name))


def _box(row: dict[str, str], columns: Sequence[str], where: str) -> Box | None:
    cells = [row.get(name, "") for name in columns]
    if not any(cells):
        return None
    for cell in cells:
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
            raise InputError(f"{where}: '{cell}' may hold a decimal comma or a thousands mark; write it with neither")
    try:
        left, top, third, fourth = (float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) for cell in cells)
    except ValueError as error:
        raise InputError(f"{where}: the box ({'; '.join(cells)}) must be four plain numbers, in pixels") from error
    box = (left, top, third, fourth) if columns == CORNERS else (left, top, left + third, top + fourth)
    if not all(map(math.isfinite, box)) or box[2] <= max(box[0], 1) or box[3] <= max(box[1], 1):
        raise InputError(f"{where}: the box ({'; '.join(cells)}) is empty; give it as pixels, not shares")
    return box


def format_list(photos: Sequence[Photo], folder: Path) -> str:
    """A list that `read` gives back when it is saved in `folder`."""
    rows = [
        {"path": os.path.relpath(photo.path, folder), "label": photo.label}
        | dict(zip(CORNERS, photo.box if photo.box and photo.crop else [None] * 4))
        | {"condition": photo.condition or None, "mask": photo.mask and os.path.relpath(photo.mask, folder)}
        | {"split": photo.split}
        for photo in photos
    ]
    columns = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    return format_table([columns, *([row[name] for name in columns] for row in rows)], ",")
