"""A tree of photos as a whole: whether its folders, its annotations or its tables say what they show."""

import re
from collections import defaultdict
from dataclasses import replace

from cbctool.data.photo import Photo
from cbctool.data.readers import coco, cvat, folders, labelme, voc, yolo
from cbctool.data.readers.doubts import UnclearLabels, column_option
from cbctool.data.readers.finding import Finder
from cbctool.data.readers.label_tables import Tables
from cbctool.data.readers.shapes import CHOICES, shapes_or_tags
from cbctool.data.readers.splits import USUAL, split_in
from cbctool.data.readers.table import require_columns
from cbctool.data.readers.tree import File, Tree
from cbctool.errors import InputError, listing
from cbctool.option_groups.common import LABEL_ROLES, Reading
from cbctool.runtime.progress import log
from cbctool.store.index import class_key

MOST = 0.9
LABEL_FILES = (".json", ".xml", ".mat", ".xlsx", ".parquet", ".jsonl")
NAMED_FOR_LABELS = re.compile(r"label|annot", re.IGNORECASE)
STORAGE = re.compile(r".*(images?|imgs?|part|batch|fold(er)?|chunk|shard|set|data)[\W_]*\d+", re.IGNORECASE)
"""Folders that only divide many photos."""
Labels = dict[str, str]
"""A class for each photo's path."""


def _labels_of(photos: list[Photo]) -> Labels:
    return {photo.path: photo.label for photo in photos if photo.label}


def _key(name: str) -> str:
    return class_key(name).casefold()


def _agrees(by_folder: Labels, labels: Labels) -> bool:
    """Whether annotations tell of the folders' classes: by their names, or by a name of their own for each."""
    pairs = {(by_folder[path], label) for path, label in labels.items() if path in by_folder}
    folder_names, own_names = ({_key(pair[side]) for pair in pairs} for side in (0, 1))
    return len(pairs) == len(folder_names) == len(own_names) or 2 * len(folder_names & own_names) > len(folder_names)


class Sources:
    """All that speaks of the photos of one tree."""

    def __init__(self, tree: Tree, reading: Reading) -> None:
        self.tree, self.reading, self.levels, self.named = tree, reading, reading.levels(), reading.named_columns()
        self.placed, self.doubt = folders.read(tree, self.levels)
        tree.photos = [File(photo.path, photo.name) for photo in self.placed]
        self.by_folder = _labels_of(self.placed)
        self.classes = {*self.by_folder.values()}
        self.finder = finder = Finder(tree)
        self.named_label = next((self.named[role] for role in LABEL_ROLES if role in self.named), None)
        self.objects = [] if self.named_label and self.named_label not in CHOICES else self._objects()
        if self.objects and self.named_label:
            self.named = {role: name for role, name in self.named.items() if role not in LABEL_ROLES}
        if any(photo.condition for photo in self.objects):
            self.named.pop("condition", None)
        self.tables = Tables(finder, self.named, self.classes)

    def _objects(self) -> list[Photo]:
        """Of the first form of annotation that the tree has."""
        finder, flags = self.finder, voc.flags_in(self.named.get("condition"))
        if objects := coco.read_tree(finder) or voc.read_tree(finder, flags) or yolo.read_tree(finder):
            return objects
        return shapes_or_tags(self.tree.root, cvat.read_tree(finder) or labelme.read_tree(finder), self.named_label)

    def _unclear(self, message: str) -> UnclearLabels:
        return UnclearLabels(self.placed, message)

    def _class_option(self) -> str:
        """The `--folders` that takes the folders' classes."""
        photo = next(photo for photo in self.placed if photo.label)
        above = File(photo.path, photo.name).folders
        above = above[: [name.strip() for name in above].index(str(photo.label))]
        roles = ["split" if photo.split and split_in(name) else "*" for name in above]
        return folders.option([*roles, "class"])

    def _by_folder(self, said: dict[str, Labels]) -> list[Photo]:
        """Folders are the classes. Annotations only label the photos outside them, such as those of a flat `val`."""
        folders.report_empty_classes(self.tree, self.placed)
        others = {path: label for labels in said.values() for path, label in labels.items()}
        names = {others[path]: name for path, name in self.by_folder.items() if path in others}  # of numbers
        others = {path: label if label in self.classes else names.get(label, label) for path, label in others.items()}
        return [photo if photo.label else replace(photo, label=others.get(photo.path)) for photo in self.placed]

    def _by_annotation(self, objects: list[Photo]) -> list[Photo]:
        """Annotations are the classes. A split without any stays unlabelled; other such photos are left out."""
        placed = {photo.path: photo for photo in self.placed}
        splits = {path: one.split for path, one in placed.items() if one.split in USUAL or "split" in self.levels}

        def in_its_folders(photo: Photo) -> Photo:
            own = placed.get(photo.path, photo)
            split, condition = splits.get(photo.path, photo.split or own.split), photo.condition or own.condition
            return replace(photo, split=split, group=own.group or photo.group, condition=condition)

        objects = list(map(in_its_folders, objects))
        annotated, labelled_splits = {photo.path for photo in objects}, {one.split for one in objects if one.label}
        others = [
            replace(one, label=None, split=splits.get(path, ""))
            for path, one in placed.items()
            if path not in annotated
        ]
        unlabelled = [photo for photo in others if photo.split and photo.split not in labelled_splits]
        left_out = [photo.name for photo in others if not photo.split or photo.split in labelled_splits]
        if self.doubt and (2 * len(left_out) > len(placed) or any(photo.split == "train" for photo in unlabelled)):
            raise self._unclear(self.doubt)
        if left_out:
            log.warning(f"{self.tree.root}: leaving out {listing(left_out, 3)}, for want of an annotation")
        if unlabelled and labelled_splits == {""}:
            objects = [replace(photo, split="train") for photo in objects]
        return objects + unlabelled

    def _table_labels(self) -> dict[File, Labels]:
        """What each table with labels says. The faults of those that cannot be read are added to the others."""
        said = {}
        for file in [file for file, table in self.tables.found.items() if table.has_labels]:
            try:
                said[file] = _labels_of(self.tables.rows(file, boxes=False))
            except InputError as error:
                if self.tables.found[file].layout.roles.keys() & {"split", "group"}:  # going without those would leak
                    raise self._unclear(str(error)) from error
                self.tables.faults[file] = error
                del self.tables.found[file]
        return {file: labels for file, labels in said.items() if labels}

    def _by_tables(self, files: list[File]) -> list[Photo]:
        """Where several give a photo the same objects, it is taken once."""
        headers = [self.tables.found[file].layout.headings for file in files]
        for layout in (table.layout for table in self.tables.found.values()):
            if layout.doubt and layout.headings in headers:  # so it has labels too
                raise self._unclear(layout.doubt)
        rows: dict[str, tuple[str, list[Photo]]] = {}
        for file in files:
            own = defaultdict(list)
            for photo in self.tables.rows(file, boxes=True):
                own[photo.path].append(photo)
            for path, photos in own.items():
                source, earlier = rows.get(path, ("", photos))
                if [(p.label, p.box) for p in earlier] != [(p.label, p.box) for p in photos]:
                    raise InputError(f"{source} and {file.path} differ on {photos[0].name}; name the table to read")
                rows[path] = (file.path, photos if photos[0].split or not source else earlier)
        for fault in self.tables.faults.values():
            log.warning(f"passing over a table: {fault}")
        return self._by_annotation([photo for _, photos in rows.values() for photo in photos])

    def _unread(self) -> str | None:
        """Why a file that seems to hold labels cannot be read, if there is one, and the remedy."""
        doubts = (table.layout.doubt for table in self.tables.found.values())
        if said := next(map(str, self.tables.faults.values()), None) or next(filter(None, doubts), None):
            return said
        files = [file for file in self.tree.with_suffix(*LABEL_FILES, ".txt") if NAMED_FOR_LABELS.search(file.name)]
        files += [file for file in self.tree.with_suffix(*LABEL_FILES) if self.finder.beside_a_photo(file)]
        names = dict.fromkeys(file.name for file in files if file not in self.tables.found)
        if not names or self.named_label == "":
            return None
        return (
            f"in {self.tree.root}, {listing(names, 3)} is in no form that cbctool knows; write the labels as a CSV "
            f"list with the header path,label, or pass {column_option('label', '')} to go without"
        )

    def _refuse_other_classes(self, said: dict[File, Labels]) -> None:
        for file, labels in said.items():
            table, shared = self.tables.found[file], self.by_folder.keys() & labels.keys()
            role = table.label_role
            remedy = f"pass {column_option(role, table.layout.headings[table.layout.roles[role]])}" if role else ""
            remedy = f"{remedy or 'name the table'} to take its labels"
            if 2 * len(shared) > len(self.by_folder) and not _agrees(self.by_folder, labels):
                raise self._unclear(
                    f"{file.path} gives the photos other classes than their folders do; {remedy}, or "
                    f"{self._class_option()} to take the folders'"
                )
            if any(self.by_folder[path] != labels[path] for path in shared):
                log.info(f"taking the folders for the classes, not {file.path}; {remedy}")

    def _without_boxes(self) -> list[Photo]:
        """Class folders, unless they are only numbered batches beside labels. Else tables."""
        said = self._table_labels()
        unread = None if said else self._unread()
        are_batches = (said or unread) and all(map(STORAGE.fullmatch, self.classes))
        if "class" in self.levels or (len(self.classes) > 1 and not are_batches and not self.named_label):
            if "class" not in self.levels:
                self._refuse_other_classes(said)
                if unread:
                    log.warning(f"taking the folders for the classes, since {unread}")
            return self._by_folder(
                {file.path: labels for file, labels in said.items()} | {"": _labels_of(self.objects)}
            )
        if said:
            return self._by_tables(list(said))
        if self.named_label and not unread:
            raise self._unclear(f"the column {self.named_label} is empty in {self.tree.root}; name another")
        if message := ". Or else, ".join(filter(None, (self.doubt, unread))):
            raise self._unclear(message)
        return self.placed

    def _with_boxes(self, objects: list[Photo]) -> list[Photo]:
        """Boxes on only a share of the photos may be an extra, beside folders or a table that give the real classes."""
        photos = self._by_annotation(objects)
        share = len({photo.path for photo in photos}) / max(1, len(self.placed))
        if share < 0.5 and len(self.classes) > 1:
            raise self._unclear(
                f"{self.tree.root} has boxes for {share:.0%} of its photos, of other classes than their folders; pass "
                f"{self._class_option()} to take the folders, or --folders '*' to take the boxes"
            )
        doubts = [*self.tables.faults.values(), *(table.layout.doubt for table in self.tables.found.values())]
        if share < MOST and any(doubts) and not self._table_labels() and not self.levels:
            raise self._unclear(f"{self._unread()}. Or else, --folders '*' takes the {share:.0%} that have boxes")
        return photos

    def photos(self) -> list[Photo]:
        """Boxes come first, unless they cover only some of the photos in folders of their own classes.

        Boxes that are all of one class take that of their folder.
        """
        if self.reading.given("column") or self.tables.found:
            if self.tables.faults and not self.tables.found:
                raise next(iter(self.tables.faults.values()))
            require_columns(self.named, list(self.tables.found.values()), self.tree.root)
        objects, by_folder, classes = self.objects, self.by_folder, self.classes
        named = {photo.label for photo in objects if photo.label}
        covered = len(by_folder.keys() & {photo.path for photo in objects}) >= MOST * len(by_folder)
        if len(named) == 1 and self.doubt:
            raise self._unclear(self.doubt)
        if len(named) == 1 and len(classes) > 1 and not any(map(STORAGE.fullmatch, classes)):
            log.warning(
                f"{self.tree.root}: every box is of the class {listing(named)}, so each takes its folder's name"
            )
            objects = [replace(photo, label=photo.label and by_folder.get(photo.path)) for photo in objects]
        if "class" in self.levels:
            takes_boxes = covered and all(
                _key(one.label) == _key(by_folder.get(one.path, "")) for one in objects if one.label
            )
        else:
            takes_boxes = covered or len(classes) < 2 or not named & classes
        photos = self._with_boxes(objects) if objects and takes_boxes else self._without_boxes()
        try:
            return self.tables.completed(photos)
        except InputError as error:
            raise self._unclear(str(error)) from error


def read(tree: Tree, reading: Reading) -> list[Photo]:
    """The photos, or the objects, of a tree."""
    tree.report_others()
    return Sources(tree, reading).photos()
