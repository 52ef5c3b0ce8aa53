"""The options of a CBC."""

from dataclasses import dataclass
from typing import Literal

from cbctool.option_groups.base import Options, option
from cbctool.parts.settings import READING


@dataclass(frozen=True)
class CbcOptions(Options):
    """The components and reasoning of a CBC."""

    components: int | None = option(
        None, "The number of components, which are a CBC's parts. Default: 5 a class.", 1, 100_000
    )
    window: int = option(1, "The side of a component, in lattice cells.", 1, 64)
    start: Literal["clusters", "patches"] = option(
        "clusters",
        "Start from the object's parts, or from random patches of the whole image as Saralajew et al. do.",
    )
    loss: Literal["cross-entropy", "margin"] = option("cross-entropy", "The CBC's loss.")
    margin: float = option(0.1, "The margin of --loss margin.", 0, 1)
    anchor: float = option(1.0, "How firmly the reasoning is tied to its start.", 0)
    dropout: float = option(0.3, "The share of an image's windows that each training step leaves out.", 0, 0.95)
    softness: float = option(
        READING.softness, "How far below the best cosine a window still counts; 0 for the best alone.", 0, 1
    )
    centre: bool = option(True, "With --start patches, subtract the mean training feature before taking cosines.")

    def check(self) -> None:
        if self.loss != "margin":
            self.refuse("margin", needs="with --loss margin")
        if self.start != "patches":
            self.refuse("centre", needs="with --start patches")
