"""From a plain function to a subcommand, with what all of them have in common."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import MISSING, Field, fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from cbctool.cli.config import apply_config
from cbctool.cli.streams import STDIN_NAMES, Streams
from cbctool.cli.terminal import reporting
from cbctool.errors import UsageError
from cbctool.heads.registry import HEADS, keyword_groups
from cbctool.option_groups.base import Options
from cbctool.runtime.archives import require_path
from cbctool.runtime.files import check_output

OUTPUTS = ("output", "plot")
FOLDER = "folder"

Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to write. Default: standard output.")
]
Json = Annotated[bool, typer.Option("--json", help="Write JSON instead of a table.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The seed of every random choice.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show only warnings and errors.")]
Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", is_eager=True, callback=apply_config, help="YAML option defaults, with a section a command."
    ),
]
BESIDE_HELP = "Repeat it to name their stored features too, which are then not extracted again."
MODEL_HELP = "Default: standard input if something is piped, else ./model.h5."


def argument(metavar: str, help: str, **settings: Any) -> Any:
    """A positional argument."""
    return typer.Argument(metavar=metavar, help=help, show_default=False, **settings)


def model_option(help: str) -> Any:
    """-m."""
    return typer.Option("--model", "-m", metavar="FILE", help=help, show_default=False)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _metavar(kind: Any) -> str | None:
    if get_origin(kind) is Literal:
        return "|".join(get_args(kind))
    return _metavar(get_args(kind)[0]) if get_args(kind) else {int: "N", float: "X"}.get(kind)


def _option(item: Field, panel: str) -> inspect.Parameter:
    kind: Any = item.type
    default, name = None if item.default is MISSING else item.default, item.name.replace("_", "-")
    option = typer.Option(
        f"--{name}/--no-{name}" if default is True else f"--{name}",
        metavar="|".join(HEADS) if name == "head" else item.metadata["metavar"] or _metavar(kind),
        help=item.metadata["help"],
        rich_help_panel=panel,
    )
    return _keyword(item.name, Annotated[kind | None if get_origin(kind) is list else kind, option], default)


def _paths(values: dict[str, Any]) -> Iterator[Path]:
    for name, value in values.items():
        if name not in (*OUTPUTS, FOLDER):
            yield from (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, Path))


def _checked(values: dict[str, Any], config: Path | None, streams: Streams) -> dict[str, Any]:
    """Test every path before waiting on any pipe, and then turn the pipes into files."""
    for path in _paths(values):
        if str(path) not in STDIN_NAMES:
            require_path(path)
    for name in OUTPUTS:
        if values.get(name) or name == "output":
            check_output(values.get(name), [*_paths(values), config])
    if values.get("plot") and values.get("output") and values["plot"].resolve() == values["output"].resolve():
        raise UsageError("--plot and -o name the same file; give each its own")

    def opened(value: Any) -> Any:
        if isinstance(value, list):
            return [opened(item) for item in value]
        return streams.file(value) if isinstance(value, Path) else value

    return {name: value if name in (*OUTPUTS, FOLDER) else opened(value) for name, value in values.items()}


def _was_typed(invocation: typer.Context, name: str) -> bool:
    source = invocation.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def subcommand(function: Callable[..., None]) -> Callable[..., None]:
    """Give a function --quiet and --config, an option for each field of its Options parameters, and its Streams.

    A function with `**head_options` gets the groups of all registered heads. One with `typed` gets the names of the
    parameters that were typed on the command line. One with `config` declares for itself how that file is named.
    """
    declared = dict(inspect.signature(function).parameters)
    if declared.pop("head_options", None):
        declared |= {name: _keyword(name, kind, inspect.Parameter.empty) for name, kind in keyword_groups().items()}
    groups = {
        name: kind
        for name, parameter in declared.items()
        if inspect.isclass(kind := parameter.annotation) and issubclass(kind, Options)
    }

    def offered(group: type[Options]) -> list[Field]:
        """A command's own option hides a group's of the same name."""
        return [item for item in fields(group) if item.name not in declared.keys() - groups.keys()]

    def run(invocation: typer.Context, quiet: bool, config: Path | None, **values: Any) -> None:
        silent = quiet or os.environ.get("RANK", "0") != "0"
        with reporting(f"cbctool {invocation.info_name}", silent), ExitStack() as stack:
            streams = Streams(stack)
            values = _checked(values, config, streams)
            typed = frozenset(name for name in values if _was_typed(invocation, name))
            for name, group in groups.items():
                given = {item.name: values.pop(item.name) for item in offered(group)}
                values[name] = group(**{key: value for key, value in given.items() if value is not None}, typed=typed)
            supplied = {"streams": streams, "typed": typed, "config": config}
            try:
                function(**values, **{name: value for name, value in supplied.items() if name in declared})
            except BrokenPipeError:  # the reader has seen enough; Python would complain again when it flushes
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    parameters = [_keyword("invocation", typer.Context, inspect.Parameter.empty)]
    for name, parameter in declared.items():
        if name in groups:
            parameters += [_option(item, str(groups[name].__doc__).rstrip(".")) for item in offered(groups[name])]
        elif name not in ("streams", "typed"):
            parameters.append(_keyword(name, parameter.annotation, parameter.default))
    if "config" not in declared:
        parameters.append(_keyword("config", Config, None))
    parameters.append(_keyword("quiet", Quiet, False))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
