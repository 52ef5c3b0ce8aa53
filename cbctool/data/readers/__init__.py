"""Data set layouts."""

from pathlib import Path

from cbctool.data.photo import Photo
from cbctool.data.readers import annotated, coco, cub, occluded_vehicles, table

FIXED_LAYOUTS = (cub.read, occluded_vehicles.read_pascal, occluded_vehicles.read_coco)
"""Each returns None for a folder that does not have its layout."""


def read_layout(path: Path) -> list[Photo]:
    """The photos that a folder, a list or a COCO file names."""
    if not path.is_dir():
        return coco.read_file(path) if path.suffix.lower() == ".json" else table.read_file(path)
    for reader in FIXED_LAYOUTS:
        if (photos := reader(path)) is not None:
            return photos
    return annotated.read(path)
