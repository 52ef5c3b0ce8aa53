"""The names of occlusion conditions: `L0`, `L1-white` to `L3-leaves`, or a bare level."""

import re
from typing import get_args

from cbctool.option_groups.common import Kind

KINDS: tuple[str, ...] = get_args(Kind)
GRID_KINDS = KINDS[:4]
"""Those of Kortylewski et al.'s tables."""
BANDS = {"L1": (0.2, 0.4), "L2": (0.4, 0.6), "L3": (0.6, 0.8)}
"""The share of the object that each level hides, from the first number up to but not including the second."""
CLEAN = "L0"
GRID = [CLEAN, *(f"{level}-{kind}" for level in BANDS for kind in GRID_KINDS)]


def is_condition(name: str) -> bool:
    """Whether a folder's name is that of a condition."""
    return re.fullmatch(r"L[0-3](-\w+)?", name) is not None


def level_and_kind(condition: str) -> tuple[str, str]:
    """`L2-noise` -> (L2, noise). Any other name is its own level, of no kind."""
    level, _, kind = condition.partition("-") if is_condition(condition) else (condition, "", "")
    return level, kind


def table_order(condition: str) -> tuple[str, int, str]:
    """A sort key that gives the order of Kortylewski et al.'s occlusion tables."""
    level, kind = level_and_kind(condition)
    return level, KINDS.index(kind) if kind in KINDS else len(KINDS), kind
