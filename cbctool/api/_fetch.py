"""fetch."""

import shutil
from pathlib import Path

from cbctool.backbones.presets import PIXELS_BACKBONE, find_preset
from cbctool.backbones.weights import hub_file
from cbctool.errors import UsageError
from cbctool.runtime.files import StrPath, replacing


def fetch(backbone: str, output: StrPath | None = None) -> Path:
    """Download a backbone's weights into the cache, copy them to `output` if it is given, and return their path."""
    name = find_preset(backbone).model
    if name == PIXELS_BACKBONE:
        raise UsageError("the pixels backbone has no weights to fetch")
    if output is None:
        return hub_file(name)
    with replacing(output) as path:
        shutil.copyfile(hub_file(name), path)
    return Path(output)
