"""Overlap reading and decoding with compute."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


@cache
def cores() -> int:
    """How many cores this process may use, under its affinity and its container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


def workers() -> int:
    """Threads for reading and decoding. More than these only wait for Python's lock."""
    return min(32, cores())


def prefetch(function: Callable[[T], U], items: Iterable[T], threads: int = 1, depth: int = 2) -> Iterator[U]:
    """`map(function, items)` in order, worked out on threads at most `depth` items ahead of the consumer."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[U]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
