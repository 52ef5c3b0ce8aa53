"""What several commands do alike."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

from cbctool import __version__
from cbctool.data.inputs import Paths, as_list
from cbctool.errors import InputError, UsageError
from cbctool.options import Options, PlotFormat
from cbctool.runtime.files import StrPath, check_output, format_of
from cbctool.store.model import IMPORTED, Model, read_model


def step(command: str, *groups: Options, **values: Any) -> dict[str, Any]:
    """An entry of an artifact's `made_by`."""
    options = {name: value for group in groups for name, value in group.record().items()}
    return {"command": command, "version": __version__, "options": options | values}


def distinct_names(short: Sequence[str], long: Sequence[str]) -> list[str]:
    """The short names, but the long one, or at last a number, wherever two would be the same."""
    names = [name if short.count(name) == 1 else other for name, other in zip(short, long)]
    return [name if names.count(name) == 1 else f"{name} ({i + 1})" for i, name in enumerate(names)]


def named_models(paths: Paths) -> dict[str, Model]:
    """Models to apply, by what tables and pictures call them."""
    files = as_list(paths)
    if not files:
        raise UsageError("name at least one model")
    models = [read_model(path) for path in files]
    for path, model in zip(files, models):
        if model.head == IMPORTED:
            raise InputError(f"{path} holds only imported class weights; use it with scg or wordnet-score")
    short = [Path(str(path)).stem if os.path.isfile(str(path)) else model.head for path, model in zip(files, models)]
    return dict(zip(distinct_names(short, list(map(str, files))), models))


def check_plot(plot: StrPath | None, inputs: Iterable[StrPath | None]) -> None:
    """Refuse, before any work, a plot that cannot be written."""
    if plot is not None:
        if format_of(plot) not in get_args(PlotFormat):
            raise UsageError(f"--plot {plot} must end in .png, .svg or .pdf")
        check_output(plot, inputs)
