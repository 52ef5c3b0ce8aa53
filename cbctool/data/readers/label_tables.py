"""The tables that lie in a tree of photos: those that label them, and those that only list a split."""

import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cbctool.data.photo import Photo
from cbctool.data.readers import table
from cbctool.data.readers.columns import column
from cbctool.data.readers.splits import USUAL, split_in, split_name
from cbctool.data.readers.tree import File, Tree
from cbctool.errors import InputError
from cbctool.runtime.progress import log
from cbctool.text import Rows

SAMPLED_ROWS = 20
NOT_LABELS = re.compile(r"submission|readme|licen[cs]e", re.IGNORECASE)


class Table(NamedTuple):
    """A table whose rows name photos of the tree."""

    file: File
    header: list[str] | None
    rows: Rows
    find: table.Find

    def photos(self, boxes: bool) -> list[Photo]:
        """Its rows. Those without a split have the one that the file's name speaks of."""
        photos = table.photos_of(self.file.path, self.header, self.rows, self.find, boxes)
        return [replace(photo, split=photo.split or split_in(self.file.stem)) for photo in photos]


def tables_in(tree: Tree) -> tuple[list[Table], list[InputError]]:
    """The tables that name photos of the tree, apart from predictions, and the faults of unreadable ones."""
    tables, faults = [], []
    for file in tree.with_suffix(".csv", ".tsv", ".txt"):
        if NOT_LABELS.search(file.stem) or "ImageSets" in file.folders or tree.beside_a_photo(file):
            continue

        find = partial(tree.find, source=file)
        try:
            header, rows = table.header_and_rows(file.path, find)
            named = [any(map(find, cells)) for _, cells in rows[:: len(rows) // SAMPLED_ROWS + 1]]
        except InputError as error:
            faults += [error] * (file.suffix != ".txt")
            continue
        if any(named) and "probability" not in map(column, header or []):
            tables.append(Table(file, header, rows, find))
    return tables, faults


def listed_splits(tree: Tree) -> dict[str, str]:
    """Each photo's split by its path, from tables such as `train.txt` and `TestImages.csv`.

    Those that are called exactly so come first, and of VOC's sets those in `Main`. `trainval` only counts where neither
    `train` nor `val` names the photo. One list of some photos makes no splits.
    """
    lists = [file for file in tree.with_suffix(".txt", ".csv", ".tsv") if split_in(file.stem)]
    lists = [file for file in lists if not NOT_LABELS.search(file.stem) and not tree.beside_a_photo(file)]
    lists = [file for file in lists if split_name(file.stem) == split_in(file.stem)] or lists
    lists = [file for file in lists if "Main" in file.folders] or lists
    sources: dict[str, File] = {}
    for file in sorted(lists, key=lambda file: "trainval" in file.stem):
        find = partial(tree.find, source=file)
        try:
            header, rows = table.header_and_rows(file.path, find)
        except InputError:
            if split_name(file.stem) in USUAL:
                raise
            continue  # such as a training log
        columns = list(map(column, header or []))
        at, rows = columns.index("path") if "path" in columns else 0, [] if "probability" in columns else rows
        for photo in filter(None, (find(cells[at]) for _, cells in rows if at < len(cells))):
            other = sources.setdefault(photo.path, file)
            if split_in(other.stem) != split_in(file.stem) and "trainval" not in file.stem:
                log.warning(f"{tree.root}: taking no splits from {other.name} and {file.name}, which share photos")
                return {}
    splits = {path: split_in(file.stem) for path, file in sources.items()}
    return splits if len({*splits.values()}) > 1 or len(splits) == len(tree.photos) else {}
