"""A folder with a picture for each image."""

import hashlib
import re
from pathlib import Path

from PIL import Image

from cbctool.errors import InputError
from cbctool.runtime.files import StrPath, check_output, format_of


def plain(text: str) -> str:
    """Text that is safe in a file's name."""
    return re.sub(r"\W+", "_", text).strip("_")[:40]


def picture_stem(name: str, photo: Image.Image) -> str:
    """A plain file name that two different images do not share."""
    digest = hashlib.sha256(name.encode(errors="replace") + photo.tobytes()).hexdigest()[:8]
    return f"{plain(Path(name).stem) or 'image'}-{digest}"


def picture_folder(output: StrPath | None) -> Path | None:
    """The folder that was named, made if need be."""
    if output is None:
        return None
    if Path(output).is_file() or (format_of(output) in ("csv", "tsv", "json") and not Path(output).is_dir()):
        raise InputError(f"{output} is a file, or named like one; name a folder for the pictures")
    Path(output).mkdir(parents=True, exist_ok=True)
    check_output(Path(output) / "picture")
    return Path(output)
