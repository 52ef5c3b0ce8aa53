"""Writing files so that a failure at any point loses nothing."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, get_args
from weakref import WeakKeyDictionary

from cbctool.errors import InputError, UsageError
from cbctool.option_groups.common import PlotFormat

StrPath = str | os.PathLike[str]


HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
OPEN_FILES: WeakKeyDictionary[Any, Path] = WeakKeyDictionary()
"""Readers that keep a file open for as long as they live, and its path. Each has a `close`."""


def remove_folder(folder: Path) -> None:
    """Close what is open in it first: Windows and NFS cannot remove an open file."""
    for reader, path in list(OPEN_FILES.items()):
        if path.is_relative_to(folder.absolute()):
            reader.close()
    shutil.rmtree(folder)


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder under TMPDIR that is gone afterwards."""
    folder = Path(tempfile.mkdtemp(prefix="cbctool-"))
    try:
        yield folder
    finally:
        remove_folder(folder)


def starts_like_hdf5(path: StrPath) -> bool:
    """Whether a path is a file with HDF5's signature."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE


def is_stdout(target: StrPath | None) -> bool:
    """Whether an output means standard output, which must not be opened by name: that would empty a `>>` file."""
    return target is None or os.fspath(target) in ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


def regular(target: StrPath | None) -> Path | None:
    """The regular file, present or not, that an output names through any links. None for streams and devices."""
    if target is None or is_stdout(target) or (os.path.exists(target) and not os.path.isfile(target)):
        return None
    return Path(os.path.realpath(target))


def check_output(target: StrPath | None, inputs: Iterable[StrPath | None] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace one of the inputs."""
    if target is not None and os.path.isdir(target):
        raise InputError(f"{target} is a folder; name a file to write")
    if path := regular(target):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {target}: the folder {path.parent} does not exist; create it first")
        if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise InputError(f"cannot write {target}: permission denied; choose another place")
    written = "/dev/stdout" if target is None or is_stdout(target) else target
    for other in inputs if os.path.isfile(written) else ():
        if other and os.path.exists(other) and os.path.samefile(written, other):
            raise InputError(f"{other} is both an input and the output; write to another name")


def spare_artifact(target: StrPath | None) -> None:
    """Refuse to replace an artifact with something that is none."""
    if (path := regular(target)) and starts_like_hdf5(path):
        raise InputError(f"{target} is an artifact, and this result is not one; write to another name")


def format_of(target: StrPath | None) -> str:
    """The format that an output's ending names."""
    return Path(target or "").suffix.lower().removeprefix(".")


@contextmanager
def replacing(target: StrPath | None) -> Iterator[Path]:
    """A temporary path that becomes `target` only if the block ends well. None is standard output."""
    check_output(target)
    if (path := regular(target)) is None:
        with scratch() as folder:
            yield folder / "output"
            with (folder / "output").open("rb") as source:
                if target is None or is_stdout(target):
                    shutil.copyfileobj(source, sys.stdout.buffer, 1 << 20)
                    sys.stdout.buffer.flush()
                else:
                    with open(target, "wb") as sink:
                        shutil.copyfileobj(source, sink, 1 << 20)
        return
    partial = path.with_name(f".{path.name[:48]}.{secrets.token_hex(4)}.partial")
    try:
        partial.touch(exist_ok=False)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(target: StrPath | None, content: bytes) -> None:
    """Replace `target` with `content`, whole or not at all. It is not an artifact."""
    spare_artifact(target)
    with replacing(target) as path:
        path.write_bytes(content)


@contextmanager
def resume_folder(target: StrPath | None, key: str) -> Iterator[Path | None]:
    """`TARGET.resume/KEY`, for state that outlives an interruption and goes once the block ends well.

    None when the output is a stream. State that a run with other inputs or options left stays until a run
    succeeds, so that one mistyped option does not cost hours of work.
    """
    if (path := regular(target)) is None:
        yield None
        return
    from filelock import FileLock, Timeout

    root = path.with_name(path.name + ".resume")

    @contextmanager
    def claimed(folder: Path) -> Iterator[bool]:
        """Whether it is locked, which some network file systems cannot do."""
        with ExitStack() as held:
            try:
                held.enter_context(FileLock(folder.with_suffix(".lock"), blocking=False))
                is_locked = True
            except Timeout:
                raise
            except OSError:
                is_locked = False
            try:
                yield is_locked
            finally:
                with suppress(OSError):
                    folder.with_suffix(".lock").unlink()

    (folder := root / key).mkdir(parents=True, exist_ok=True)
    try:
        with claimed(folder) as is_locked:
            try:
                yield folder
                for other in {*root.glob("*/")} - {folder} if is_locked else ():
                    with suppress(Timeout), claimed(other):  # a run that is still going keeps its own
                        remove_folder(other)
                remove_folder(folder)
            finally:
                with suppress(OSError):  # only if nothing was saved
                    folder.rmdir()
    except Timeout as error:
        raise InputError(f"another run is making {target} from the same input; wait for it, or stop it") from error
    finally:
        with suppress(OSError):
            root.rmdir()


def check_plot(plot: StrPath | None, inputs: Iterable[StrPath | None]) -> None:
    """Refuse, before any work, a plot that cannot be written."""
    if plot is not None:
        if format_of(plot) not in get_args(PlotFormat):
            raise UsageError(f"--plot {plot} must end in .png, .svg or .pdf")
        check_output(plot, inputs)
        spare_artifact(plot)
