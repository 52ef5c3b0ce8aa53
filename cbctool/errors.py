"""The errors that are the user's to fix, and words for their messages."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad input. The message is one line that names the cause and the remedy."""

    several_lines = False


class UsageError(InputError):
    """Options that are out of range or do not go together."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, and how many more there are."""
    items = [str(name) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the closest known one, else the choices."""
    choices = list(known)
    close = difflib.get_close_matches(name, choices, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {listing(choices, 24)}"


def cause(error: BaseException) -> str:
    """The first line of a library's error."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
