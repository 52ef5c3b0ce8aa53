"""Classifier heads: from feature maps to class scores. These names are what a new head is written against."""

from typing import TYPE_CHECKING

from cbctool.lazy import lazy_exports

if TYPE_CHECKING:
    from cbctool.heads.base import Attribution, Explained, FitContext, Head, HeadOutput, Part, PartStatistics, Region
    from cbctool.heads.objective import Objective
    from cbctool.heads.registry import register_head
    from cbctool.parts.lattice import cell_boxes
    from cbctool.parts.sharing import measure_reliance

__all__ = [
    "Attribution",
    "Explained",
    "FitContext",
    "Head",
    "HeadOutput",
    "Objective",
    "Part",
    "PartStatistics",
    "Region",
    "cell_boxes",
    "measure_reliance",
    "register_head",
]
__getattr__, __dir__ = lazy_exports(
    __name__,
    dict.fromkeys(
        ["Attribution", "Explained", "FitContext", "Head", "HeadOutput", "Part", "PartStatistics", "Region"], "base"
    )
    | {"Objective": "objective", "register_head": "registry"}
    | {"cell_boxes": ".parts.lattice", "measure_reliance": ".parts.sharing"},
)
