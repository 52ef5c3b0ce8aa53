"""Groups of options, shared by the Python functions and the command line.

A field has the name and default of its command-line option. Heads declare their own groups; this module gathers them.
"""

from dataclasses import dataclass

from cbctool.heads.cbc.options import CbcOptions
from cbctool.heads.compnet.options import CompNetLossOptions, ConceptOptions, EmOptions
from cbctool.heads.registry import HEADS
from cbctool.option_groups.base import Options, option, require_choice
from cbctool.option_groups.common import (
    Compute,
    Extraction,
    GraphFormat,
    GraphOptions,
    Looking,
    LoopOptions,
    Naming,
    OcclusionOptions,
    PlotFormat,
    Reading,
    Validation,
)

__all__ = [
    "CbcOptions",
    "Compute",
    "ConceptOptions",
    "EmOptions",
    "Extraction",
    "GraphFormat",
    "GraphOptions",
    "Looking",
    "Naming",
    "OcclusionOptions",
    "Options",
    "PlotFormat",
    "Reading",
    "TrainOptions",
    "Validation",
    "option",
]


@dataclass(frozen=True)
class TrainOptions(CompNetLossOptions, LoopOptions):
    """Gradient training."""

    def check(self) -> None:
        require_choice("head", self.head, HEADS)
        super().check()
