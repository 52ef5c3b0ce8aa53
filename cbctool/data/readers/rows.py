"""A table's header and rows, and the column that names the photos."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cbctool.data.decoding import SUFFIXES
from cbctool.data.readers.columns import ALIASES, column, position_of
from cbctool.data.readers.doubts import column_option
from cbctool.data.readers.splits import USUAL, split_name
from cbctool.data.readers.tree import File
from cbctool.errors import InputError, cause
from cbctool.runtime.files import StrPath
from cbctool.text import Rows, read_rows, read_text

Find = Callable[[str], File | None]
"""From a name in a table to its photo."""
HEADER_ROWS = SAMPLED_ROWS = 20
PATH_AND_REST = re.compile(rf"(.+?\.(?:{'|'.join(suffix[1:] for suffix in SUFFIXES)}))\s+(.+)", re.IGNORECASE)


def named_like_a_photo(cell: str) -> bool:
    """By its ending."""
    return os.path.splitext(cell)[1].lower() in SUFFIXES


def _path_and_rest(line: str, find: Find) -> list[str]:
    """Of a line whose cells are parted by spaces, which a path may hold too."""
    if len(line.split()) == 1 or named_like_a_photo(line) or find(line):
        return [line]
    return list(match.groups()) if (match := PATH_AND_REST.fullmatch(line)) else line.split(None, 1)


def _are_names(rests: set[str]) -> bool:
    """Whether what follows the paths is names with spaces in them, and cannot be columns.

    It can if every line has as many words, and one of them is a number or a split, or varies apart from another.
    """
    words = [rest.split() for rest in rests]
    if len({*map(len, words)}) > 1:
        return not any(re.search(r"(^|\s)[\d.]+\s+[\d.]+$", rest) for rest in rests)
    columns = [{*one} for one in zip(*words)]
    is_data = any(all(re.fullmatch(r"-?[\d.]+", word) or split_name(word) in USUAL for word in one) for one in columns)
    return not is_data and all(len(one) == len(rests) for one in columns)


def _spaced(rows: Rows, find: Find, named: Mapping[str, str]) -> Rows:
    parted = [(line, _path_and_rest(cells[0], find)) for line, cells in rows]
    has_header = bool(parted) and column(parted[0][1][0]) in ("path", "id")
    if has_header and len(" ".join(parted[0][1]).split()) == 2:
        return parted
    is_whole = "whole-label" in named or "labels" in named
    are_columns = has_header or any(named.values()) or not _are_names({rest for _, one in parted for rest in one[1:]})
    if is_whole or not are_columns:
        return parted
    return [(line, [cells[0], *" ".join(cells[1:]).split()]) for line, cells in parted]


def _header_row(rows: Rows, find: Find, named: Mapping[str, str]) -> int | None:
    """It comes before the first row that names a photo, so that a class may be called `photo`."""
    headings = {name.casefold() for name in named.values() if not name.isdecimal()} - {""}
    above = []
    for _, cells in rows[:HEADER_ROWS]:
        is_known = column(cells[0]) in ALIASES or cells[0].casefold() in headings
        if any(map(named_like_a_photo, cells)) or (not is_known and find(cells[0])):
            break
        above.append(cells)
    for wanted in ("path", "id"):
        if found := [at for at, cells in enumerate(above) if wanted in map(column, cells)]:
            return found[0]
    if found := [at for at, cells in enumerate(above) if headings.intersection(map(str.casefold, cells))]:
        return found[0]
    if len(above) == 1 or (above and len(rows) > 1 and any(map(find, rows[1][1])) and not any(map(find, above[0]))):
        return 0 if len(rows) > 1 else None
    return None


def cell_of(value: Any) -> str:
    """A value of JSON or Parquet as a table's text. What is nested says nothing."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False) if all(isinstance(one, str | int) for one in value) else ""
    return "" if value is None or isinstance(value, dict | bytes) else str(value)


def tabled(records: Sequence[tuple[int, Mapping[str, str]]]) -> tuple[list[str], Rows]:
    """Numbered records as rows, under all of their keys."""
    header = list(dict.fromkeys(key for _, record in records for key in record))
    return header, [(line, [record.get(key, "") for key in header]) for line, record in records]


def _json_lines(path: StrPath) -> tuple[list[str], Rows]:
    records = []
    for line, text in enumerate(read_text(path).split("\n"), 1):
        try:
            records += [(line, {key: cell_of(one) for key, one in json.loads(text).items()})] if text.strip() else []
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"{path}, line {line} is not a JSON object ({cause(error)}); correct it") from error
    return tabled(records)


def header_and_rows(path: StrPath, find: Find, named: Mapping[str, str]) -> tuple[list[str] | None, Rows]:
    """Titles above the header, and repeats of it, are left out."""
    if os.fspath(path).lower().endswith(".jsonl"):
        return _json_lines(path)
    rows = read_rows(path)
    if all(len(cells) == 1 for _, cells in rows):
        rows = _spaced(rows, find, named)
    if (at := _header_row(rows, find, named)) is None:
        return None, rows
    return rows[at][1], [row for row in rows[at:] if row[1] != rows[at][1]]


def sample_of(rows: Rows, at: int) -> list[str]:
    """Some cells of one column."""
    return [cells[at] for _, cells in rows[:: len(rows) // SAMPLED_ROWS + 1] if at < len(cells) and cells[at]]


def path_column(source: str, header: list[str] | None, rows: Rows, find: Find, named: Mapping[str, str]) -> int:
    """The one that is named or headed so, or else the first whose cells are photos."""
    width = len(header) if header else max((len(cells) for _, cells in rows), default=1)
    if named.get("path") and (at := position_of(named["path"], header, width)) is not None:
        return at
    names = list(map(column, header or []))
    headed = [i for wanted in ("path", "id") for i, name in enumerate(names) if name == wanted]
    others = [i for i in range(width) if i not in headed and names[i : i + 1] not in (["label"], ["mask"])]
    paths = [i for i in headed if names[i] == "path" and any(map(named_like_a_photo, sample_of(rows, i)))]
    if header and len({tuple(map(find, sample_of(rows, i))) for i in paths if len(paths) > 1}) > 1:
        options = (column_option("path", header[i]) for i in paths)
        raise InputError(f"{source} has two columns for the path; pass {' or '.join(options)}")
    with_endings = (i for i in (*headed, *others) if any(map(named_like_a_photo, sample_of(rows, i))))
    for tried in (paths, list(with_endings), (*headed, *others)):
        if (at := next((i for i in tried if any(map(find, sample_of(rows, i)))), None)) is not None:
            return at
        if tried is paths and paths:
            return paths[0]
    return next(iter(headed), 0)
