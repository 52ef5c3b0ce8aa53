"""A table with a row a photo or an object: its path or id, its label, and any box, split, group, condition and mask."""

import math
import os
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from cbctool.data.decoding import upright_size
from cbctool.data.photo import Box, Photo
from cbctool.data.readers.boxes import is_stray
from cbctool.data.readers.columns import CENTRED, CORNERS, FLAGS, Layout, position_of
from cbctool.data.readers.doubts import UnclearLabels
from cbctool.data.readers.finding import Finder
from cbctool.data.readers.labels import label_in, labels_in, parting_of, seems_several
from cbctool.data.readers.rows import Find, header_and_rows, named_like_a_photo, path_column, sample_of
from cbctool.data.readers.splits import NUMBERED, misspelt, split_name
from cbctool.data.readers.tree import File, Tree, composed
from cbctool.errors import InputError, listing, suggestion
from cbctool.option_groups.common import LABEL_ROLES
from cbctool.runtime.archives import is_file
from cbctool.runtime.progress import log
from cbctool.text import Rows, clean, format_table, number

YES, NO = ("1", "true", "yes"), ("0", "false", "no")


class Table:
    """Rows of text that name photos."""

    def __init__(
        self,
        source: str,
        header: list[str] | None,
        rows: Rows,
        path: int,
        find: Find,
        named: Mapping[str, str],
        classes: Collection[str] = (),
    ) -> None:
        """`path` is the position of the photos' column, `named` is `--column`, and `classes` are those of folders."""
        self.source, self.header, self.rows, self.find = source, header, rows, find
        self.layout = layout = Layout(source, header, [cells for _, cells in rows], path, named, classes)
        self.label_role = next((role for role in LABEL_ROLES if role in layout.roles), None)
        self.parting = parting_of(layout.values(layout.roles["labels"]) if "labels" in layout.roles else ())
        self.is_numbered = "split" in layout.roles and layout.values(layout.roles["split"]) == NUMBERED.keys()

    @property
    def has_labels(self) -> bool:
        """Whether it is certain which cells are the classes."""
        return bool(self.label_role or self.layout.one_hot)

    def has_column(self, name: str) -> bool:
        """One that a user names."""
        return position_of(name, self.header, len(self.layout.headings)) is not None

    def announce(self) -> None:
        """Say what a user may want to correct."""
        if self.is_numbered:
            log.info(f"{self.source}: taking the splits 0, 1 and 2 for train, val and test")
        if self.layout.hint:
            log.warning(f"{self.source}: {self.layout.hint}")

    def _labels(self, row: dict[str, str], cells: list[str]) -> Sequence[str | None]:
        marked = [name for i, name in self.layout.one_hot.items() if cells[i : i + 1] in (["1"], ["1.0"])]
        if "labels" in row:
            return labels_in(clean(row["labels"]), self.parting) or [None]
        return marked or [label_in(row.get(self.label_role or "label", "")) or None]

    def _split(self, cell: str, where: str) -> str:
        if (flag := FLAGS.get(self.layout.names[self.layout.roles["split"]])) is not None:
            if cell.lower() not in (*YES, *NO):
                raise InputError(f"{where}: '{cell}' must be 1 or 0, to say which split the photo is in")
            return flag[cell.lower() in YES]
        if meant := misspelt(split := split_name(cell)):
            raise InputError(f"{where}: there is a split '{split}'; did you mean '{meant}'?")
        return NUMBERED.get(split, split) if self.is_numbered else split

    def _located(self, name: str) -> File:
        return self.find(name) or File(os.path.join(os.path.dirname(self.source), name), composed(name))

    def _photos(self, box_roles: Sequence[str]) -> Iterator[tuple[int, Photo]]:
        layout = self.layout
        for line, cells in self.rows:
            row = {role: cells[at] if at < len(cells) else "" for role, at in layout.roles.items()}
            where = f"{self.source}, line {line}"
            if not row["path"]:
                raise InputError(f"{where}: the row names no photo; give it one, or delete it")
            if len(cells) > len(layout.headings):
                expected = ", ".join(layout.headings)
                raise InputError(f"{where}: expected {expected}; put quotes around a name that holds a comma")
            file = self._located(row["path"])
            box = _box(row, box_roles, file.path, where)
            for label in self._labels(row, cells):
                photo = Photo(
                    *file,
                    label=label,
                    split=self._split(row["split"], where) if "split" in row else "",
                    condition=row.get("condition", ""),
                    box=box,
                    mask=self._located(row["mask"]).path if row.get("mask") else None,
                    group=clean(row.get("group", "")),
                    declared_size=_declared_size(row, box, where) if box_roles == CORNERS else None,
                )
                yield line, photo

    def photos(self, boxes: bool = True) -> list[Photo]:
        """A photo for each row and label. Without `boxes`, any that the table has are passed over."""
        found = list(self._photos(self.layout.box() if boxes else ()))
        if len({bool(photo.split) for _, photo in found}) > 1:
            line = next(line for line, photo in found if not photo.split)
            raise InputError(f"{self.source}, line {line}: the split is empty; give every row one")
        strays = [f"line {line} ({photo.name})" for line, photo in found if is_stray(photo)]
        if strays and 2 * len(strays) > sum(photo.box is not None for _, photo in found):
            raise InputError(f"{self.source}, {strays[0]}: the box is empty; give it as pixels, not shares")
        if strays:
            log.warning(f"{self.source}: leaving out {listing(strays, 3)}, whose box has no area")
        return [photo for _, photo in found if not is_stray(photo)]


def _box(row: dict[str, str], roles: Sequence[str], path: str, where: str) -> Box | None:
    cells = [row[role] for role in roles]
    if not any(cells):
        return None
    values = [number(cell, where) for cell in cells]
    if not all(map(math.isfinite, values)):
        raise InputError(f"{where}: the box ({'; '.join(cells)}) must be four plain numbers, in pixels")
    if max(values) <= 1 and roles == CENTRED:
        values = [value * side for value, side in zip(values, upright_size(path) * 2)]
    x, y, third, fourth = values
    left, top = (x - third / 2, y - fourth / 2) if roles == CENTRED else (x, y)
    box = (left, top, third, fourth) if roles == CORNERS else (left, top, left + third, top + fourth)
    if box[2] < box[0] or box[3] < box[1]:
        raise InputError(f"{where}: the box ({'; '.join(cells)}) ends before it starts; correct it, or the headings")
    return box


def _declared_size(row: dict[str, str], box: Box | None, where: str) -> tuple[float, float] | None:
    """Beside corners, a width and a height are the photo's, unless they are the box's own."""
    width, height = (number(row.get(role, ""), where) for role in ("width", "height"))
    if box is None or not width * height > 0:
        return None
    return None if abs(box[2] - box[0] - width) <= 1 and abs(box[3] - box[1] - height) <= 1 else (width, height)


def read_table(path: str, find: Find, named: Mapping[str, str], classes: Collection[str] = ()) -> Table:
    """A text file's."""
    header, rows = header_and_rows(path, find, named)
    return Table(path, header, rows, path_column(path, header, rows, find, named), find, named, classes)


def require_columns(named: Mapping[str, str], tables: Sequence[Table], source: object) -> None:
    """Refuse a `--column` that none of the tables has."""
    for role, name in named.items():
        if name and not any(table.has_column(name) for table in tables):
            headings = dict.fromkeys(heading for table in tables for heading in table.layout.headings)
            remedy = suggestion(name, headings) if headings else "it holds no table that names its photos"
            raise InputError(f"{source} has no column '{name}' to be the {role}; {remedy}")


def photos_of(table: Table, named: Mapping[str, str]) -> list[Photo]:
    """Of a table that is all there is."""
    require_columns(named, [table], table.source)
    if table.layout.doubt:
        raise UnclearLabels(table.photos(boxes=False), table.layout.doubt)
    table.announce()
    return table.photos()


def read_file(path: Path, named: Mapping[str, str]) -> list[Photo]:
    """A list that was named. Paths are relative to its folder, else to the working one; ids are looked for below it."""
    finder = cache(lambda: Finder(Tree(path.parent)))

    def find(name: str) -> File | None:
        slashed = name.replace("\\", "/")
        spellings = (name, slashed, composed(slashed), unicodedata.normalize("NFD", slashed))
        places = (os.path.join(base, spelling) for base in (path.parent, "") for spelling in spellings)
        if place := next(filter(is_file, places), None):
            return File(place, composed(slashed))
        is_partial = "/" not in slashed or os.path.isabs(name) or not named_like_a_photo(name)
        return finder().find(name, File(str(path), path.name)) if is_partial else None

    table = read_table(str(path), find, named)
    names = sample_of(table.rows, table.layout.roles["path"])
    if table.header is None and not any(named_like_a_photo(name) or find(name) for name in names):
        raise InputError(f"{path} is not a photo, an artifact or a list; a list starts with the header path,label")
    return photos_of(table, named)


def format_list(photos: Sequence[Photo], folder: Path) -> str:
    """A list that `read_file` gives back when it is saved in `folder`."""
    rows = [
        {"path": os.path.relpath(photo.path, folder), "label": photo.label}
        | dict(zip(CORNERS, photo.box if photo.box and photo.crop else [None] * 4))
        | {"condition": photo.condition or None, "mask": photo.mask and os.path.relpath(photo.mask, folder)}
        | {"split": photo.split, "group": photo.group or None}
        for photo in photos
    ]
    columns = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    is_doubtful = seems_several({photo.label for photo in photos if photo.label})
    header = ["whole-label" if name == "label" and is_doubtful else name for name in columns]
    return format_table([header, *([row[name] for name in columns] for row in rows)], ",")
