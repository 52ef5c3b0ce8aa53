"""The state of an unfinished training run."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cbctool.errors import InputError
from cbctool.runtime.files import replacing
from cbctool.runtime.progress import log
from cbctool.store.container import Artifact, create


class Checkpoint:
    """One file in a resume folder: torch's own serialisation of state dicts, under the container's checksums."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "checkpoint.h5"

    def save(self, state: dict[str, Any]) -> None:
        """Replace the saved state."""
        serialised = io.BytesIO()
        torch.save(state, serialised)
        with replacing(self.path) as path, create(path, "checkpoint") as writer:
            writer.arrays({"state": np.frombuffer(serialised.getbuffer(), np.uint8)})
            writer.document("meta", {"kind": "checkpoint"})

    def load(self) -> dict[str, Any] | None:
        """The saved state, if there is a sound one."""
        if not self.path.exists():
            return None
        try:
            serialised = Artifact(self.path).array("state")
        except InputError:
            log.warning("the saved state of the interrupted run is damaged; starting again")
            return None
        state: dict[str, Any] = torch.load(io.BytesIO(serialised.tobytes()), "cpu", weights_only=True)
        return state
