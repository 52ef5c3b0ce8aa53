"""How well images of a model's classes are told from those of classes that it lacks."""

from collections import Counter
from typing import Any

import numpy as np

from cbctool.metrics.localisation import Roc


class Unknowns:
    """Counts of images and of those marked known, by the name of a lacking class, or None for the model's own."""

    def __init__(self) -> None:
        self.images: Counter[str | None] = Counter()
        self.marked: Counter[str | None] = Counter()
        self.roc = Roc()

    def add(self, lacking: list[str | None], familiarity: np.ndarray, known: list[bool | None]) -> None:
        """Count a batch."""
        self.images.update(lacking)
        self.marked.update(name for name, marked in zip(lacking, known) if marked)
        self.roc.add(familiarity, np.array([name is None for name in lacking]))

    def summary(self) -> dict[str, Any] | None:
        """The figures, as `evaluate` returns them. None if the model has every class."""
        if not (classes := sorted(name for name in self.images if name is not None)):
            return None
        own, others = self.images[None], self.images.total() - self.images[None]
        return {
            "n": others,
            "marked_known": (self.marked.total() - self.marked[None]) / others,
            "own_marked_known": self.marked[None] / own if own else None,
            "auc": self.roc.auc(),
            "per_class": {name: self.marked[name] / self.images[name] for name in classes},
        }
