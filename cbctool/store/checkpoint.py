"""The state of an unfinished training run."""

from pathlib import Path
from typing import Any

import numpy as np

from cbctool.errors import InputError
from cbctool.runtime.files import replacing
from cbctool.runtime.progress import log
from cbctool.store.container import Artifact, create


class Checkpoint:
    """One file in a resume folder. Without a folder, nothing is saved."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder / "checkpoint.h5" if folder else None

    def save(self, arrays: dict[str, np.ndarray], state: dict[str, Any]) -> None:
        """Replace the saved state."""
        if self.path:
            with replacing(self.path) as path, create(path, "checkpoint") as writer:
                writer.arrays(arrays, "arrays/")
                writer.document("meta", {"kind": "checkpoint", "state": state})

    def load(self) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        """The saved state, if there is a sound one."""
        if not self.path or not self.path.exists():
            return None
        try:
            artifact = Artifact(self.path)
            return artifact.arrays("arrays/"), artifact.meta["state"]
        except InputError:
            log.warning("the saved state of the interrupted run is damaged; starting again")
            return None
