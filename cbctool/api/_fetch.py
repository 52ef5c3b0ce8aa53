"""fetch."""

import shutil
from pathlib import Path

from cbctool.backbones.presets import PIXELS_BACKBONE
from cbctool.backbones.sources import find_source
from cbctool.errors import UsageError
from cbctool.runtime.files import StrPath, replacing


def fetch(backbone: str, output: StrPath | None = None) -> Path:
    """Download a backbone's weights into the cache, copy them to `output` if it is given, and return their path."""
    source = find_source(backbone)
    if source.name == PIXELS_BACKBONE:
        raise UsageError("the pixels backbone has no weights to fetch")
    if output is None:
        return source.weights()[0]
    with replacing(output) as path:
        shutil.copyfile(source.weights()[0], path)
    return Path(output)
