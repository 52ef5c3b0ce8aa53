"""Standard input and pipes as files, and the rules for which input comes from where."""

import os
import shutil
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from cbctool.cli.terminal import is_terminal
from cbctool.errors import InputError, UsageError
from cbctool.runtime.files import StrPath, check_output, scratch, spare_artifact, starts_like_hdf5
from cbctool.runtime.progress import log

STDIN = "standard input"
STDIN_NAMES = ("-", "/dev/stdin", "/dev/fd/0")
MODEL = "the model"
DEFAULT_MODEL = Path("model.h5")


@dataclass(frozen=True)
class Piped(os.PathLike):
    """A file that holds what came through a pipe, and goes by the pipe's name in messages."""

    name: str
    path: str

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.name


def something_piped() -> bool:
    """Whether standard input is anything but a terminal, /dev/null or closed."""
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


def binary(output: Path | None) -> StrPath:
    """Where a binary result goes, which must not be a terminal."""
    if is_terminal(output):
        raise UsageError("the result is binary; name a file with -o, or pipe or redirect it")
    return output or "-"


def textual(output: Path | None, inputs: Iterable[StrPath]) -> None:
    """Refuse a table that would replace one of the inputs, or what may be one of their photos."""
    from cbctool.data.decoding import SUFFIXES

    check_output(output, inputs)
    spare_artifact(output)
    if output and output.suffix.lower() in SUFFIXES:
        raise UsageError(f"{output} is named like a photo, but the result is a table; name it .tsv")


class Streams:
    """The inputs of one command. HDF5 needs to seek, so pipes are copied to temporary files."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack, self.stdin_taken = stack, False

    def _spool(self, source: BinaryIO, name: str) -> Piped:
        path = self.stack.enter_context(scratch()) / name.rpartition("/")[2]
        with path.open("wb") as sink:
            shutil.copyfileobj(source, sink, 1 << 20)
        return Piped(name, str(path))

    def _stdin(self, what: str) -> Piped:
        if self.stdin_taken:
            raise UsageError("only one input can come from standard input; name a file for the other")
        if "TORCHELASTIC_RUN_ID" in os.environ:
            raise UsageError(f"under torchrun the processes share their streams; name a file for {what}")
        if not something_piped():
            raise UsageError(f"nothing is piped; name a file for {what}, or pipe one in")
        self.stdin_taken = True
        if os.path.isfile(redirected := os.path.realpath(f"/proc/self/fd/{sys.stdin.fileno()}")):
            return Piped(STDIN, redirected)
        log.info(f"waiting for {what} on standard input")
        return self._spool(sys.stdin.buffer, STDIN)

    def file(self, path: StrPath, what: str = "the input") -> StrPath:
        """A named input as something that can be opened any number of times."""
        if os.fspath(path) in STDIN_NAMES:
            piped = self._stdin(what)
        elif Path(path).is_fifo():
            with open(path, "rb") as source:
                piped = self._spool(source, str(path))
        else:
            return path
        if os.path.getsize(piped) == 0:
            raise InputError(f"{piped} is empty: the command that should have written {what} failed; see its message")
        return piped

    def needed(self, paths: Sequence[StrPath] | None, what: str) -> Sequence[StrPath]:
        """The named inputs, else standard input."""
        return paths or [self.file("-", what)]

    def models(self, paths: Sequence[StrPath] | None, what: str = MODEL) -> Sequence[StrPath]:
        """The models to apply: those named, else a piped one, else ./model.h5."""
        if paths:
            return paths
        if something_piped() and not self.stdin_taken:
            piped = self._stdin(what)
            if os.path.getsize(piped) == 0:
                raise InputError(f"{STDIN} is empty: if a command should have written {what} it failed; else use -m")
            if what == MODEL and not starts_like_hdf5(piped):
                raise InputError(
                    f"{STDIN} is not a model; name one with -m, as any command in a `while read` loop must"
                )
            return [piped]
        if not DEFAULT_MODEL.exists():
            raise UsageError(f"no model is named or piped, and there is no ./{DEFAULT_MODEL}; name one")
        log.info(f"no model is named or piped, so reading ./{DEFAULT_MODEL}")
        return [DEFAULT_MODEL]
