"""Messages and progress. The library only reports them; the command line decides how they look."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

from cbctool.runtime.memory import trim_memory

T = TypeVar("T")
Display = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

log = logging.getLogger("cbctool")


def _no_display(description: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda amount: None)


display: Display = _no_display
"""Opens a bar for (description, total) and gives the function that advances it."""


@contextmanager
def muted() -> Iterator[None]:
    """Drop the messages of work that repeats what was already reported."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    log.addFilter(drop)
    try:
        yield
    finally:
        log.removeFilter(drop)


def track(items: Iterable[T], description: str, total: int, size: Callable[[T], int] = lambda item: 1) -> Iterator[T]:
    """Yield `items`, advancing a progress bar by the size of each. Freed memory does not pile up meanwhile."""
    with display(description, total) as advance:
        for item in items:
            yield item
            advance(size(item))
            trim_memory()
