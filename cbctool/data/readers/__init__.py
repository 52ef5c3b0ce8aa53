"""Data set layouts. Each reader returns None for a path that does not have its layout."""

from pathlib import Path

from cbctool.data.photo import Photo
from cbctool.data.readers import coco, cub, folders, occluded_vehicles, table, voc

READERS = (
    coco.read,
    table.read,
    cub.read,
    voc.read,
    occluded_vehicles.read_pascal,
    occluded_vehicles.read_coco,
)


def read_layout(path: Path) -> list[Photo]:
    """The photos that a folder or a list names. A folder with no other layout is read as plain folders."""
    for reader in READERS:
        if (photos := reader(path)) is not None:
            return photos
    return folders.read(path)
