"""How a process manages memory, where glibc's defaults are slow or wasteful."""

import ctypes
import gc
import mmap
import platform
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
KEPT_BYTES = 1 << 30
GARBAGE_THRESHOLD = 50_000  # new objects
HAS_GLIBC = platform.libc_ver()[0] == "glibc"


def spend_less_on_memory() -> None:
    """Reuse freed tensors' pages, and look for garbage less often. A program that imports the library is left alone.

    glibc hands each large block back to the kernel, and clearing new pages takes longer than most arithmetic on them.
    Importing torch makes a great many objects, none of which is garbage.
    """
    gc.set_threshold(GARBAGE_THRESHOLD)
    if HAS_GLIBC:
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)


def resident_bytes() -> int:
    """How much of the process is in memory now."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


class Trimmer:
    """Hands freed pages back to the kernel whenever the process has grown by KEPT_BYTES.

    Before version 2.38, glibc cannot reuse an aligned block once a small object that lives on lies beside it. A loop
    that keeps a little of each batch would then grow by a few tensors a batch.
    """

    trimmed_at = 0

    def __call__(self) -> None:
        if HAS_GLIBC and resident_bytes() > self.trimmed_at + KEPT_BYTES:
            ctypes.CDLL(None).malloc_trim(0)
            self.trimmed_at = resident_bytes()


trim_memory = Trimmer()
