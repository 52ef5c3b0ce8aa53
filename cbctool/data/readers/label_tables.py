"""The tables that lie in a tree of photos: those that say something of each, and those that only list a split."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from cbctool.data.photo import Photo
from cbctool.data.readers.finding import Finder
from cbctool.data.readers.rows import sample_of
from cbctool.data.readers.splits import USUAL, split_in, split_name
from cbctool.data.readers.table import Table, read_table
from cbctool.data.readers.tree import File
from cbctool.errors import InputError
from cbctool.runtime.progress import log

NOT_LABELS = re.compile(r"submission|readme|licen[cs]e", re.IGNORECASE)
TRAIN_AND_VAL = re.compile(r"train[\W_]*val", re.IGNORECASE)


def _split_of(file: File) -> str:
    return "train" if TRAIN_AND_VAL.search(file.stem) and "test" not in file.stem.lower() else split_in(file.stem)


class Tables:
    """Those that name photos of a tree, apart from predictions."""

    def __init__(self, finder: Finder, named: Mapping[str, str], classes: Collection[str]) -> None:
        """`named` is `--column`, and `classes` are those of the folders."""
        self.tree, self.named = finder.tree, named
        self.found: dict[File, Table] = {}
        self.faults: dict[File, InputError] = {}
        """Of those that cannot be read. A text file that is not named for a split may be anything, such as a log."""
        for file in self.tree.with_suffix(".csv", ".tsv", ".txt", ".jsonl"):
            is_of_one = finder.beside_a_photo(file) or (
                file.suffix == ".txt" and Path(file.path).parent in finder.annotation_folders and not _split_of(file)
            )
            of_one_class = "ImageSets" in file.folders and split_name(file.stem) not in USUAL
            if is_of_one or of_one_class or NOT_LABELS.search(file.stem):
                continue
            find = partial(finder.find, source=file)
            try:
                table = read_table(file.path, find, named, classes)
                names_photos = any(map(find, sample_of(table.rows, table.layout.roles["path"])))
            except InputError as error:
                if file.suffix != ".txt" or split_name(file.stem) in USUAL:
                    self.faults[file] = error
                continue
            if names_photos and "probability" not in table.layout.names:
                self.found[file] = table

    def rows(self, file: File, boxes: bool) -> list[Photo]:
        """Those without a split have the one that the file's name speaks of."""
        photos = self.found[file].photos(boxes)
        return [replace(photo, split=photo.split or _split_of(file)) for photo in photos]

    def _listed_splits(self) -> dict[str, str]:
        """Each photo's split by its path, from tables such as `train.txt` and `TestImages.csv`.

        Those that are called exactly so come first, and of VOC's sets those in `Main`. `trainval` only counts where
        neither `train` nor `val` names the photo. Beside a lone `test.txt` or `val.txt`, the other photos are for
        training. Any other list of only some photos makes no splits.
        """
        for file, fault in self.faults.items():
            if split_name(file.stem) in USUAL:
                raise fault
        lists = [file for file in self.found if _split_of(file)]
        lists = [file for file in lists if split_name(file.stem) == _split_of(file)] or lists
        lists = [file for file in lists if "Main" in file.folders] or lists
        sources: dict[str, File] = {}
        for file in sorted(lists, key=lambda file: bool(TRAIN_AND_VAL.search(file.stem))):
            table = self.found[file]
            at = table.layout.roles["path"]
            for photo in filter(None, (table.find(cells[at]) for _, cells in table.rows if at < len(cells))):
                other = sources.setdefault(photo.path, file)
                if _split_of(other) != _split_of(file) and not TRAIN_AND_VAL.search(file.stem):
                    shared = f"{other.name} and {file.name}, which share photos"
                    log.warning(f"{self.tree.root}: taking no splits from {shared}; keep one set of such lists")
                    return {}
        splits = {path: _split_of(file) for path, file in sources.items()}
        if len({*splits.values()}) > 1 or len(splits) in (0, len(self.tree.photos)):
            return splits
        if all(split_name(file.stem) in ("val", "test") for file in lists):
            return {photo.path: "train" for photo in self.tree.photos} | splits
        log.warning(f"{self.tree.root}: taking no splits from {lists[0].name} alone; list the other photos too")
        return {}

    def _column(self, role: str) -> dict[str, str]:
        """What the tables with such a column say of each photo, by its path."""
        said: dict[str, tuple[str, File]] = {}
        for file, table in self.found.items():
            for photo in table.photos(boxes=False) if role in table.layout.roles else ():
                value, other = said.setdefault(photo.path, (getattr(photo, role), file))
                if other != file and value != getattr(photo, role):
                    raise InputError(
                        f"{other.path} and {file.path} differ on the {role} of {photo.name}; name the table to read, "
                        f"or pass --column {role}= to take neither"
                    )
        return {path: value for path, (value, _) in said.items()}

    def completed(self, photos: list[Photo]) -> list[Photo]:
        """Photos with the groups, conditions and splits that the tables give them.

        A photo that its folder holds out stays so. Where the tables give splits, one that they lack is `unlisted`.
        """
        for table in self.found.values():
            table.announce()
        groups, conditions, splits = map(self._column, ("group", "condition", "split"))
        if not splits and not any(photo.split for photo in photos):
            splits = self._listed_splits()

        def split_of(photo: Photo) -> str:
            is_open = photo.split in ("", "train") or "split" in self.named
            return splits.get(photo.path, photo.split or "unlisted") if splits and is_open else photo.split

        if not (groups or conditions or splits):
            return photos
        return [
            replace(
                photo,
                split=split_of(photo),
                group=photo.group or groups.get(photo.path, ""),
                condition=photo.condition or conditions.get(photo.path, ""),
            )
            for photo in photos
        ]
