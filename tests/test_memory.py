import pytest

from cbctool.runtime import memory
from cbctool.runtime.progress import track


@pytest.mark.skipif(not memory.HAS_GLIBC, reason="not glibc")
def test_a_long_loop_hands_back_what_was_freed_between_the_things_that_it_keeps(monkeypatch):
    monkeypatch.setattr(memory, "KEPT_BYTES", 10**7)
    monkeypatch.setattr(memory.trim_memory, "trimmed_at", 0)
    for _ in track([1], "Freeing", 1):
        kept = [b"x" * 50_000 for _ in range(4000)][::100]
        before = memory.resident_bytes()
    assert len(kept) == 40 and memory.resident_bytes() < before - 10**8
