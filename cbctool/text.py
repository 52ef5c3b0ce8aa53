"""Tables and YAML as people save them, and tables that spreadsheets open safely."""

import csv
import io
import math
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import webencodings
import yaml

from cbctool.errors import InputError, cause
from cbctool.runtime.archives import read_bytes, size_of
from cbctool.runtime.files import StrPath

Rows = list[tuple[int, list[str]]]
MAX_TABLE_BYTES = 1 << 30
MAX_YAML_BYTES = 4 << 20
MAX_YAML_DEPTH = 8
FORMULA = re.compile(r"'*\s*[=+\-@]")
YAML_PAIR = re.compile(r"^[^#\t,;\n]+: [^\t\n]+$", re.MULTILINE)
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def read_text(path: StrPath, most_bytes: int = MAX_TABLE_BYTES) -> str:
    """A UTF-8 file, or a UTF-16 one with its byte-order mark."""
    if size_of(path) > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes >> 20} MiB; is it the right file?")
    try:
        text: str = webencodings.decode(read_bytes(path), "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')") from error
    return text


def clean(name: str) -> str:
    """A name without surrounding space and with its accents composed."""
    return unicodedata.normalize("NFC", name.strip())


def case_twins(names: Iterable[str]) -> list[str]:
    """Some names that differ only in case, if there are any."""
    spellings = defaultdict(set)
    for name in names:
        spellings[name.casefold()].add(name)
    return next((sorted(own) for own in spellings.values() if len(own) > 1), [])


def number(cell: str, where: str) -> float:
    """A cell's number, which may have a decimal comma. Not a number if it is none."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise InputError(f"{where}: '{cell}' may hold a decimal comma or a thousands mark; write it with neither")
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def _unguarded(cell: str) -> str:
    """The inverse of what `format_table` does to a cell."""
    cell = cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), cell)


def read_rows(path: StrPath) -> Rows:
    """The line number and cells of each row that has any, whether tabs, commas or semicolons part them."""
    lines = io.StringIO(read_text(path), newline=None).readlines()
    head = [re.sub(r'"[^"]*"', "", line) for line in lines[:100]]
    votes = Counter({mark: sum(mark in line.strip() for line in head) for mark in "\t;,|"})
    reader = csv.reader(lines, delimiter=votes.most_common(1)[0][0], skipinitialspace=True)
    rows, start, marks = [], 1, 0
    try:
        for raw in reader:
            swallowed = [line for cell in raw for line in cell.strip().split("\n")[1:]]
            if any(line.count(reader.dialect.delimiter) >= marks for line in swallowed):
                raise InputError(
                    f"{path}, line {start}: a quote is not closed, and takes in the rows after it; close it"
                )
            start, marks = reader.line_num + 1, max(marks, len(raw) - 1)
            cells = [_unguarded(cell.strip()) for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not cells[0].lower().startswith(("sep=", "# ")):
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {cause(error)}; is it a CSV or TSV file?") from error
    return rows


def _heading(cell: str) -> str:
    """`Parent_ID` and `parent class` are `parent`, and `Sub-class` is `subclass`."""
    word = re.sub(r"[\s_-]", "", cell.lower())
    return re.sub(r"(?<=.)(name|id)$|(?<=parent).+|(?<=child).+", "", word) if word != "wnid" else word


def read_pairs(path: StrPath, headers: tuple[set[str], set[str]]) -> list[tuple[str, str]]:
    """Two columns of a table: those named in a row of `headers`, else the only two, or a YAML mapping."""
    ending = Path(path).suffix.lower()
    if ending in (".yaml", ".yml") or (ending not in (".csv", ".tsv") and YAML_PAIR.search(read_text(path))):
        mapping = read_yaml(path)
        if not all(isinstance(value, str) for value in mapping.values()):
            raise InputError(f"{path} must have one `name: value` a line, with nothing nested")
        return [(clean(key), clean(value)) for key, value in mapping.items()]
    rows, columns, width = read_rows(path), [0, 1], 2
    for at, (_, cells) in enumerate(rows[:20]):
        found = [next((i for i, cell in enumerate(cells) if _heading(cell) in names), None) for names in headers]
        if found[0] is not None and found[1] is not None:
            rows, columns, width = [row for row in rows[at:] if row[1] != cells], [found[0], found[1]], len(cells)
            break
    for line, cells in rows:
        if not max(columns) < len(cells) <= width or not all(cells[i] for i in columns):
            names = " and ".join(min(names) for names in headers)
            raise InputError(f"{path}, line {line}: expected two columns, {names}, parted by a tab or a comma")
    return [(clean(cells[columns[0]]), clean(cells[columns[1]])) for _, cells in rows]


class _Loader(yaml.BaseLoader):
    """Every scalar stays text, so that `no` and `007` remain names, and a repeated key is refused."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            key = Counter(key.value for key, _ in node.value).most_common(1)[0][0]
            raise yaml.MarkedYAMLError(problem=f"'{key}' is given twice", problem_mark=node.start_mark)
        return mapping


def read_yaml(path: StrPath) -> dict[str, Any]:
    """A YAML mapping whose leaves are all strings."""
    text, depth = read_text(path, MAX_YAML_BYTES).expandtabs(4), 0
    try:
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_YAML_DEPTH:
                raise InputError(f"{path} nests deeper than the limit of {MAX_YAML_DEPTH} levels")
        mapping = yaml.load(text, _Loader) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{where}: not valid YAML ({getattr(error, 'problem', cause(error))})") from error
    if not isinstance(mapping, dict):
        raise InputError(f"{path} must be a YAML mapping, with lines like `name: value`")
    return mapping


def printable(text: object) -> str:
    """Text with its control characters spelt out, so that it can neither break a line nor steer a terminal."""
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def sentence(text: str, end: str = ".") -> str:
    """A message as a page or a picture has it, with a capital and an end."""
    return f"{text[:1].upper()}{text[1:]}{end}"


def format_table(rows: Iterable[Iterable[object]], delimiter: str = "\t") -> str:
    """TSV with one line a row, or CSV. An apostrophe guards text that a spreadsheet would run as a formula."""

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = printable(value) if delimiter == "\t" else value.encode(errors="backslashreplace").decode()
        return "'" + text if FORMULA.match(text) else text

    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows([cell(v) for v in row] for row in rows)
    return out.getvalue()


def distinct_names(short: Sequence[str], long: Sequence[str]) -> list[str]:
    """The short names, but the long one, or at last a number, wherever two would be the same.

    Names end up in pictures, so absolute paths lose the folder that they share.
    """
    folders = {os.path.dirname(name) for name in long if os.path.isabs(name)}
    long = [os.path.relpath(name, os.path.commonpath(folders)) if os.path.isabs(name) else name for name in long]
    names = [name if short.count(name) == 1 else other for name, other in zip(short, long)]
    return [name if names.count(name) == 1 else f"{name} ({i + 1})" for i, name in enumerate(names)]
