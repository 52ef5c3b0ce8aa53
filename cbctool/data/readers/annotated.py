"""A tree of photos as a whole: whether its folders or its annotations say what they show."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from cbctool.data.photo import Photo
from cbctool.data.readers import coco, folders, voc, yolo
from cbctool.data.readers.label_tables import Table, listed_splits, tables_in
from cbctool.data.readers.splits import USUAL
from cbctool.data.readers.tree import File, Tree
from cbctool.errors import InputError, listing
from cbctool.runtime.progress import log
from cbctool.store.index import class_key

MOST = 0.9
LABEL_FILES = (".json", ".xml", ".mat", ".xlsx", ".parquet")
NAMED_FOR_LABELS = re.compile(r"label|annot", re.IGNORECASE)
STORAGE = re.compile(r".*(images?|imgs?|part|batch|fold(er)?|chunk|shard|set|data)[\W_]*\d+", re.IGNORECASE)
"""Folders that only divide many photos."""
REMEDY = "name a folder that holds a folder a class, or a CSV list with the header path,label and a row a photo"
Labels = dict[str, str]
"""A class for each photo's path."""


class UnclearLabels(InputError):
    """The photos of a tree are clear, and their classes are not."""

    def __init__(self, photos: list[Photo], message: str) -> None:
        super().__init__(message)
        self.photos = [replace(photo, label=None) for photo in photos]


def _table_labels(tables: list[Table], faults: list[InputError]) -> dict[str, Labels]:
    """What each table that has labels says. The faults of the others are added to `faults`."""
    said = {}
    for one in tables:
        try:
            labels = {photo.path: photo.label for photo in one.photos(boxes=False) if photo.label}
        except InputError as error:
            faults.append(error)
            continue
        if labels:
            said[one.file.path] = labels
        elif len(one.header or []) > 1:
            faults.append(InputError(f"{one.file.path} has no column that is clearly the class; call one label"))
    return said


def _agrees(by_folder: Labels, labels: Labels) -> bool:
    """Whether annotations tell of the folders' classes: by their names, or by a name of their own for each."""
    pairs = {(by_folder[path], label) for path, label in labels.items() if path in by_folder}
    folder_names, own_names = ({class_key(pair[side]).casefold() for pair in pairs} for side in (0, 1))
    return len(pairs) == len(folder_names) == len(own_names) or 2 * len(folder_names & own_names) > len(folder_names)


def _by_folder(tree: Tree, placed: list[Photo], said: dict[str, Labels]) -> list[Photo]:
    """Folders are the classes. Annotations only label the photos outside them, such as those of a flat `val`."""
    by_folder = {photo.path: photo.label for photo in placed if photo.label}
    for source, labels in said.items():
        if 2 * len(by_folder.keys() & labels.keys()) > len(by_folder) and not _agrees(by_folder, labels):
            raise UnclearLabels(
                placed,
                f"{source} gives the photos other classes than their folders do; name it to take its labels, "
                f"or move it out of {tree.root} to take the folders'",
            )
        if any(by_folder.get(path, label) != label for path, label in labels.items()):
            log.info(f"taking the folders for the classes; name {source} to take its labels")
    folders.report_empty_classes(tree, placed)
    classes = {*by_folder.values()}
    others = {path: label for labels in said.values() for path, label in labels.items()}
    names = {others[path]: name for path, name in by_folder.items() if path in others}  # tables may use numbers
    others = {path: label if label in classes else names.get(label, label) for path, label in others.items()}
    return [replace(photo, label=photo.label or others.get(photo.path)) for photo in placed]


def _from_tables(tables: list[Table]) -> list[Photo]:
    """The rows of all tables. Where several give a photo the same objects, it is taken once."""
    rows: dict[str, tuple[str, list[Photo]]] = {}
    for one in tables:
        own = defaultdict(list)
        for photo in one.photos(boxes=True):
            own[photo.path].append(photo)
        for path, photos in own.items():
            source, earlier = rows.get(path, ("", photos))
            if [(p.label, p.box) for p in earlier] != [(p.label, p.box) for p in photos]:
                raise InputError(f"{source} and {one.file.path} differ on {photos[0].name}; name the table to read")
            rows[path] = (one.file.path, photos if photos[0].split or not source else earlier)
    return [photo for _, photos in rows.values() for photo in photos]


def _by_annotation(tree: Tree, placed: list[Photo], objects: list[Photo]) -> list[Photo]:
    """Annotations are the classes. A split that has none stays unlabelled; other photos without any are left out."""
    splits = {photo.path: photo.split for photo in placed if photo.split in USUAL}
    objects = [replace(photo, split=splits.get(photo.path, photo.split)) for photo in objects]
    annotated, labelled_splits = {photo.path for photo in objects}, {photo.split for photo in objects if photo.label}
    others = [
        replace(photo, label=None, split=splits.get(photo.path, "")) for photo in placed if photo.path not in annotated
    ]
    if left_out := [photo.name for photo in others if not photo.split or photo.split in labelled_splits]:
        log.warning(f"{tree.root}: leaving out {listing(left_out, 3)}, for want of an annotation")
    unlabelled = [photo for photo in others if photo.split and photo.split not in labelled_splits]
    if unlabelled and labelled_splits == {""}:
        objects = [replace(photo, split="train") for photo in objects]
    return objects + unlabelled


def _unread(tree: Tree, faults: list[InputError]) -> str | None:
    """Why a file that seems to hold labels cannot be read, if there is one."""
    if faults:
        return str(faults[0]).partition(";")[0]
    files = [file for file in tree.with_suffix(*LABEL_FILES, ".txt") if NAMED_FOR_LABELS.search(file.name)]
    files += [file for file in tree.with_suffix(*LABEL_FILES) if tree.beside_a_photo(file)]
    return (
        f"{listing(dict.fromkeys(file.name for file in files), 3)} is in no form that cbctool knows" if files else None
    )


def _without_boxes(tree: Tree, placed: list[Photo], classes: set[str], boxes: Labels) -> list[Photo]:
    """Class folders, unless they are only numbered batches beside labels. Else tables."""
    tables, faults = tables_in(tree)
    said = _table_labels(tables, faults)
    unread = None if said else _unread(tree, faults)
    if len(classes) > 1 and not ((said or unread) and all(map(STORAGE.fullmatch, classes))):
        if unread:
            log.warning(f"{tree.root}: taking the folders for the classes, since {unread}")
        return _by_folder(tree, placed, said | ({"the boxes": boxes} if boxes else {}))
    if unread:
        raise UnclearLabels(placed, f"cannot read the labels of {tree.root}: {unread}; {REMEDY}")
    if not said:
        return placed
    for fault in faults:
        log.warning(f"passing over a table: {fault}")
    return _by_annotation(tree, placed, _from_tables([one for one in tables if one.file.path in said]))


def _refuse_extra(tree: Tree, placed: list[Photo], classes: set[str], share: float) -> None:
    """Boxes on only a share of the photos may be an extra, beside folders or a table that give the real classes."""
    if share >= MOST:
        return
    if share < 0.5 and len(classes) > 1:
        raise UnclearLabels(
            placed,
            f"{tree.root} has boxes for {share:.0%} of its photos, of other classes than their folders; "
            f"move the annotations out, or the photos that have none",
        )
    tables, faults = tables_in(tree)
    if not _table_labels(tables, faults) and faults:
        raise UnclearLabels(placed, f"cannot read the labels of {tree.root}: {_unread(tree, faults)}; {REMEDY}")


def read(root: Path) -> list[Photo]:
    """The photos, or the objects, of a folder.

    Boxes in COCO's, VOC's or YOLO's form come first, unless they cover only some of the photos in folders of their own
    classes. Boxes that are all of one class take that of their folder.
    """
    tree = Tree(root)
    tree.report_others()
    placed = folders.read(tree)
    tree.photos = [File(photo.path, photo.name) for photo in placed]
    by_folder = {photo.path: photo.label for photo in placed if photo.label}
    classes, objects = {*by_folder.values()}, coco.read_tree(tree) or voc.read_tree(tree) or yolo.read_tree(tree)
    named = {photo.label for photo in objects if photo.label}
    covered = len(by_folder.keys() & {photo.path for photo in objects}) >= MOST * len(by_folder)
    if len(named) == 1 and len(classes) > 1 and not any(map(STORAGE.fullmatch, classes)):
        log.warning(f"{root}: every box is of the class {listing(named)}, so each takes the name of its folder")
        objects = [replace(photo, label=photo.label and by_folder.get(photo.path)) for photo in objects]
    if objects and (covered or len(classes) < 2 or not named & classes):
        photos = _by_annotation(tree, placed, objects)
        _refuse_extra(tree, placed, classes, len({photo.path for photo in photos}) / max(1, len(placed)))
    else:
        photos = _without_boxes(tree, placed, classes, {photo.path: photo.label for photo in objects if photo.label})
    if not any(photo.split for photo in photos) and (splits := listed_splits(tree)):
        return [replace(photo, split=splits.get(photo.path, "unlisted")) for photo in photos]
    return photos
