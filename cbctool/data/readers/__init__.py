"""Data set layouts."""

from pathlib import Path

from cbctool.data.photo import Photo
from cbctool.data.readers import annotated, coco, cub, cvat, occluded_vehicles, shards, table
from cbctool.data.readers.boxes import on_their_photos, without_strays
from cbctool.data.readers.finding import Finder
from cbctool.data.readers.shapes import shapes_or_tags
from cbctool.data.readers.tree import File, Tree
from cbctool.data.readers.unread import refuse_unnamed_archive, refuse_unread
from cbctool.errors import InputError
from cbctool.option_groups.common import Reading
from cbctool.runtime.archives import is_folder

FIXED_LAYOUTS = (cub.read, occluded_vehicles.read_pascal, occluded_vehicles.read_coco)
"""Each returns None for a folder that does not have its layout."""


def _of_folder(path: Path, reading: Reading) -> list[Photo]:
    """A fixed layout holds unless the user says otherwise. Without loose photos, a folder's archives are folders."""
    for reader in () if reading.folders or reading.column else FIXED_LAYOUTS:
        if (photos := reader(path)) is not None:
            return photos
    tree = Tree(path)
    if packed := shards.packed_in(path):
        tree.enter(packed)
    if not tree.photos:
        refuse_unread(file.path for file in tree.others)
    return annotated.read(tree, reading)


def _of_file(path: Path, reading: Reading) -> list[Photo]:
    refuse_unread([path])
    refuse_unnamed_archive(path)
    reading.refuse("folders", needs=f"to a folder or an archive, but {path} is neither")
    named = reading.named_columns()
    if path.suffix.lower() == ".json":
        reading.refuse("column", needs=f"to tables, but {path} is none")
        return coco.read_file(path)
    if path.suffix.lower() != ".xml":
        return table.read_file(path, named)
    if not cvat.is_own(file := File(str(path), path.name)):
        raise InputError(f"{path} is not CVAT's XML; for VOC's, name the folder that holds it and the photos")
    return shapes_or_tags(path, cvat.read_file(file, Finder(Tree(path.parent))), named.get("label"))


def read_layout(path: Path, reading: Reading) -> list[Photo]:
    """The photos that a folder, an archive, a list or a file of annotations names."""
    photos = _of_folder(path, reading) if is_folder(path) else _of_file(path, reading)
    return on_their_photos(path, without_strays(path, photos), reading.box_pixels)
