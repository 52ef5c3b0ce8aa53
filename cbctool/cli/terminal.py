"""How messages, progress and tables look."""

import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from cbctool.runtime import progress
from cbctool.runtime.files import StrPath, format_of, is_stdout, replacing, write_bytes
from cbctool.runtime.progress import log
from cbctool.text import format_table, printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from cbctool.views.tables import Table

TableFormat = Literal["tsv", "markdown", "latex"]
ENDINGS: dict[str, TableFormat] = {"md": "markdown", "markdown": "markdown", "tex": "latex"}


def is_terminal(output: StrPath | None) -> bool:
    """Whether an output is standard output, and that a terminal."""
    return is_stdout(output) and sys.stdout.isatty()


class _Messages(logging.Handler):
    def __init__(self, command: str) -> None:
        super().__init__()
        self.command = command

    def emit(self, record: logging.LogRecord) -> None:
        kind = "warning: " if record.levelno >= logging.WARNING else ""
        sys.stderr.write(f"{self.command}: {kind}{printable(record.getMessage())}\n")


def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def reporting(command: str, quiet: bool) -> Iterator[None]:
    """Show the library's messages, and on a terminal its progress. Warnings are shown even when quiet."""
    handler, before = _Messages(command), progress.display
    bars = _bars() if sys.stderr.isatty() and not quiet else None

    @contextmanager
    def display(description: str, total: int) -> Iterator[Callable[[int], None]]:
        assert bars
        bars.start()
        task = bars.add_task(description, total=total)
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()

    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.propagate = False
    progress.display = display if bars else before
    try:
        yield
    finally:
        log.removeHandler(handler)
        progress.display = before
        if bars and bars.live.is_started:
            bars.stop()


def _draw(table: "Table") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    from cbctool.data.conditions import is_condition
    from cbctool.views.tables import shown

    def drawn(table: "Table") -> RichTable:
        result = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for heading, numbers in zip(table.header, table.numeric_columns()):
            lines = heading.replace("-", "\n", 1) if table.keys and is_condition(heading) else heading
            text = Text("\n".join(map(printable, lines.split("\n"))))
            result.add_column(text, justify="right" if numbers else "left", overflow="fold")
        for row in table.rows:
            result.add_row(*(Text(printable(shown(cell))) for cell in row))
        return result

    console = Console(highlight=False)
    too_wide = console.measure(drawn(table), options=console.options.update(width=10_000)).maximum > console.width
    console.print(Text(f"\n{table.title}" if table.title else "", "bold"))
    console.print(drawn(table.turned() if too_wide and table.keys else table))
    if table.note:
        console.print(Text(printable(table.note), "italic"))


def tsv(rows: Iterable[Iterable[Any]], delimiter: str = "\t") -> str:
    """Rows as lines, with shares from 0 to 1 as in JSON."""

    def written(cell: Any) -> Any:
        if isinstance(cell, bool):
            return json.dumps(cell)
        return float(f"{cell:.6g}") if isinstance(cell, float) else cell

    return format_table((map(written, row) for row in rows), delimiter)


def table_format(output: StrPath | None, asked: TableFormat | None = None) -> TableFormat | None:
    """The format asked for, else that of the output's ending, else TSV. None for drawing on a terminal."""
    return asked or (None if is_terminal(output) else ENDINGS.get(format_of(output), "tsv"))


def show(tables: "Iterable[Table]", output: StrPath | None, format: TableFormat | None = None) -> None:
    """Draw tables on a terminal, or write them in their `table_format` with an empty line between them."""
    from cbctool.views import markup

    tables, format = list(tables), table_format(output, format)
    if format is None:
        for table in tables:
            _draw(table)
        return
    if format != "tsv":
        written = markup.markdown if format == "markdown" else markup.latex
        return write_bytes(output, "\n".join(map(written, tables)).encode())
    write_bytes(output, "\n".join(tsv([table.header, *table.rows]) for table in tables).encode())
    for table in tables:
        if table.note:
            log.info(table.note)


def show_rows(rows: Iterable[dict[str, Any]], output: StrPath | None, as_json: bool, delimiter: str = "\t") -> None:
    """A table or a JSON list. Except on a terminal it is written row by row, as there may be millions."""
    from cbctool.views.tables import records

    if is_terminal(output) and not as_json:
        answers = list(rows)
        return show([records(answers, list(answers[0]))], output)
    with replacing(output) as path, path.open("w", encoding="utf-8") as file:
        file.write("[" if as_json else "")
        for i, row in enumerate(rows):
            if as_json:
                file.write((",\n " if i else "") + json.dumps(row))
            else:
                file.write(tsv([row.values()] if i else [row, row.values()], delimiter))
        file.write("]\n" if as_json else "")


def show_json(value: Any, output: StrPath | None) -> None:
    """Write JSON."""
    write_bytes(output, (json.dumps(value, indent=1, allow_nan=False) + "\n").encode())
