"""The `cbctool` program: its commands, and how a run ends."""

import atexit
import errno
import gc
import inspect
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer

from cbctool import __version__
from cbctool.cli.command import subcommand
from cbctool.errors import InputError, UsageError, cause
from cbctool.runtime.memory import spend_less_on_memory
from cbctool.runtime.signals import stop_on_signals
from cbctool.text import printable

HELP = ["-h", "--help"]
EXAMPLES = "Examples:"
COMMANDS = {
    "Make data": ("extract-features", "occlude", "audit", "split", "merge", "fetch"),
    "Make models": ("learn-vcs", "fit-em", "train", "edit", "combine", "import", "export"),
    "Use models": ("evaluate", "predict", "locate", "explain", "parts", "report", "scg", "wordnet-score", "info"),
}


def _version(asked: bool) -> None:
    if asked:
        print(f"cbctool {__version__}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Image classifiers that reason over parts.

    Train compositional networks and classification-by-components models, measure them under occlusion, and see which
    classes share parts. Commands pass HDF5 artifacts through files and pipes.

    Examples:
      cbctool train --head compnet --fresh photos/train -o model.h5
      cbctool occlude photos/test | cbctool evaluate -m model.h5
      cbctool train photos/train | cbctool scg > graph.gml
    """


def _unwrapped(function: object) -> str:
    """A docstring with each paragraph of prose on one line, for the terminal to wrap."""
    paragraphs = (inspect.getdoc(function) or "").split("\n\n")
    return "\n\n".join(text if text.startswith(EXAMPLES) else " ".join(text.split()) for text in paragraphs)


def program() -> Any:
    """The group of all commands."""
    app = typer.Typer(context_settings={"help_option_names": HELP}, rich_markup_mode="rich")
    app.callback(help=_unwrapped(_top))(_top)
    for panel, names in COMMANDS.items():
        for name in names:
            module = import_module(f"cbctool.cli.commands.{name.replace('-', '_').replace('import', 'import_model')}")
            app.command(name, help=_unwrapped(module.run), rich_help_panel=panel)(subcommand(module.run))
    group: Any = typer.main.get_command(app)
    for command in (group, *group.commands.values()):
        for parameter in command.get_params(typer.Context(command, help_option_names=HELP)):
            if getattr(parameter, "is_flag", False):
                parameter.metavar = " "  # a flag takes no value, so its type would only mislead
    return group


def _explained(error: Exception) -> tuple[int, str] | None:
    """The exit status and the message for an error that is not a fault of the program."""
    if isinstance(error, InputError):
        return 2 if isinstance(error, UsageError) else 1, str(error)
    if hasattr(error, "format_message"):  # from the option parser
        return 2, f"{' '.join(error.format_message().split()).rstrip('.')}; see --help"
    if isinstance(error, MemoryError) or any(words in str(error) for words in ("out of memory", "allocate memory")):
        return 1, "out of memory; lower --batch-size, --cache, --size or the number of concepts or components"
    for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(number) in str(error):
            return 1, f"cannot write: {os.strerror(number).lower()}; make room beside the output and under TMPDIR"
    if isinstance(error, OSError):
        return 1, f"{error.filename}: {error.strerror}" if error.filename else cause(error)
    return None


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    group = program()
    try:
        status = group.main(list(arguments) or ["--help"], "cbctool", standalone_mode=False)
    except Exception as error:
        if (explained := _explained(error)) is None:
            raise
        name = " ".join(["cbctool", *(word for word in arguments[:1] if word in group.commands)])
        lines = explained[1].split("\n") if getattr(error, "several_lines", False) else [explained[1]]
        sys.stderr.write(f"{name}: error: " + "".join(f"{printable(line)}\n" for line in lines))
        return explained[0]
    return int(status or 0) if arguments else 2


def _mute_teardown() -> None:
    """torch's Triton lists as leaks the objects that were not collected before the exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def main() -> None:
    """The entry point."""
    # OpenMP's threads spin while they wait, which makes jobs that share cores, as under `make -j`, many times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    warnings.filterwarnings("ignore", module=r"PIL\..*")  # about odd metadata, in photos that are read all the same
    for library in ("matplotlib", "fontTools"):
        logging.getLogger(library).setLevel(logging.ERROR)
    atexit.register(_mute_teardown)  # first, so that it runs last
    stop_on_signals()
    spend_less_on_memory()
    status = run(sys.argv[1:])
    gc.freeze()  # or the exit would search all of torch for garbage
    sys.exit(status)
