"""The names of splits, as folders, files and columns have them."""

import difflib
import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache

USUAL = ("train", "val", "test")
SYNONYMS = {"training": "train", "trainval": "train", "testing": "test", "valid": "val", "validation": "val"}
NUMBERED = dict(zip("012", USUAL))
"""As CelebA and Waterbirds have them. No other numbering is common enough to be certain."""


def split_name(name: str) -> str:
    """The usual name of a split."""
    return SYNONYMS.get(name.lower(), name.lower())


@lru_cache(1 << 16)
def split_in(name: str) -> str:
    """The one usual split that a name such as `training_set` or `instances_val2017` speaks of, or nothing."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    spoken = {split_name(re.sub(r"(?i)(set|data)$", "", word)) for word in words}.intersection(USUAL)
    return spoken.pop() if len(spoken) == 1 else ""


def splits_of(folders: Collection[str]) -> dict[str, str]:
    """Each folder's split. Of several that speak of the same one, those that are not called so keep their own names."""
    spoken = Counter(map(split_in, folders))
    return {name: (spoken[split_in(name)] == 1 and split_in(name)) or split_name(name) for name in folders}


def misspelt(name: str) -> str | None:
    """The usual split that a name is a slip of the hand for."""
    if name == "eval" or split_in(name):
        return None
    swapped = (split for split in USUAL if sorted(split) == sorted(name))
    return next(swapped, None) or next(iter(difflib.get_close_matches(name, USUAL, 1, 0.75)), None)
