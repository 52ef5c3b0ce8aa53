"""What folders say of their photos: `[SPLIT/][CONDITION/][CLASS/]PHOTO`, with photos at any depth below their class."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from cbctool.data.conditions import CLEAN, is_condition
from cbctool.data.photo import Photo
from cbctool.data.readers.splits import USUAL, split_in, split_name, splits_of
from cbctool.data.readers.tree import File, Tree, composed, is_photo, walk
from cbctool.errors import InputError, listing
from cbctool.runtime.progress import log
from cbctool.text import clean

OF_PHOTOS = re.compile(r"(jpe?g|png)?_?(images?|imgs?)|photos|data", re.IGNORECASE)
OF_ANNOTATIONS = re.compile(r"annotations?|labels?|masks?|trimaps?|segmentations?(class|object)?", re.IGNORECASE)
Groups = dict[str, list[File]]


def _grouped(files: list[File], depth: int) -> Groups:
    """Files by their folder at this depth, and under the empty name those that have none."""
    groups = defaultdict(list)
    for file in files:
        groups[next(iter(file.folders[depth:]), "")].append(file)
    return dict(groups)


def _without_annotations(groups: Groups) -> Groups:
    """Beside a folder of photos, one that is named for annotations holds masks. Elsewhere it may be a class."""
    if not any(OF_PHOTOS.fullmatch(name) for name in groups):
        return groups
    return {name: files for name, files in groups.items() if not OF_ANNOTATIONS.fullmatch(name)}


def _shared_subfolders(groups: Groups, depth: int) -> set[str]:
    """The subfolders of several folders, if each holds most of them, and photos nowhere else."""
    inner = [_without_annotations(_grouped(files, depth + 1)).keys() for name, files in groups.items() if name]
    every = set().union(*inner)
    alike = len(inner) > 1 and len(every) > 1 and all(2 * len(names) > len(every) for names in inner)
    return every if alike and "" not in every else set()


def _are_splits(groups: Groups, depth: int) -> bool:
    """A class can be called `train` too, so it takes two such names, or one alone that holds folders."""
    names = [name for name in groups if name]
    if len({split_name(name) for name in names}.intersection(USUAL)) > 1:
        return True
    if len(names) == 1:
        return split_name(names[0]) == "train" and "" not in _grouped(groups[names[0]], depth + 1)
    spoken = [split_in(name) for name in names]
    if len({*spoken} - {""}) > 1 and spoken.count("") <= 1:
        return True
    shared = _shared_subfolders(groups, depth)
    return bool(shared) and not all(map(split_in, shared))


def _are_conditions(groups: Groups, depth: int) -> bool:
    """Folders called L1, L2 and L3 are classes, unless they hold classes or have masks beside them."""
    names = [name for name in groups if name not in ("", "masks")]
    if not any(map(is_condition, names)):
        return False
    kinds = any("-" in name for name in names)
    nested = bool(_shared_subfolders(groups, depth)) or (
        len(names) == 1 and "" not in _grouped(groups[names[0]], depth + 1)
    )
    return "masks" in groups or (all(map(is_condition, names)) and (kinds or nested))


def _only_wraps(name: str, files: list[File], depth: int, split: str) -> bool:
    """Whether a lone folder is no class: it is named for photos or for its split, or it leads to splits by name."""
    if OF_PHOTOS.fullmatch(name) or (split and split_in(name) == split):
        return True
    inner = _without_annotations(_grouped(files, depth + 1))
    if len(inner) == 1 and "" not in inner:
        return _only_wraps(*inner.popitem(), depth + 1, split) and not split
    return len({*map(split_in, inner)} - {""}) > 1 and _are_splits(inner, depth + 1)


def _classes(groups: Groups, depth: int, split: str, condition: str) -> Iterator[Photo]:
    """Each class may be divided into splits inside its own folder."""
    inner = _shared_subfolders(groups, depth)
    splits = splits_of(inner) if not split and all(map(split_in, inner)) else {}
    for name, files in groups.items():
        for subfolder, own in _without_annotations(_grouped(files, depth + 1)).items():
            label = clean(name) or None
            yield from (
                Photo(path, file_name, label, splits.get(subfolder, split), condition) for path, file_name in own
            )


def _place(root: Path, files: list[File], depth: int = 0, split: str = "") -> Iterator[Photo]:
    groups = _without_annotations(_grouped(files, depth))
    conditions = _are_conditions(groups, depth)
    if conditions or (not split and _are_splits(groups, depth)):
        if loose := [file.name for file in groups.pop("", [])]:
            log.warning(
                f"{root}: passing over {listing(loose, 3)}, outside every {'condition' if conditions else 'split'}"
            )
        for name, own in groups.items():
            if not conditions:
                yield from _place(root, own, depth + 1, splits_of(groups)[name])
            elif name != "masks":
                yield from _classes(_grouped(own, depth + 1), depth + 1, split, name)
    elif len(groups) == 1 and "" not in groups and _only_wraps(*next(iter(groups.items())), depth, split):
        (files_kept,) = groups.values()
        yield from _place(root, files_kept, depth + 1, split)
    else:
        yield from _classes(groups, depth, split, "")


def read(tree: Tree) -> list[Photo]:
    """The photos of a tree in its order, with what their folders say."""
    placed = {photo.path: photo for photo in _place(tree.root, tree.photos)}
    photos, masks = [placed[file.path] for file in tree.photos if file.path in placed], tree.root / "masks"
    if any(photo.condition for photo in photos) and masks.is_dir():
        return with_masks(photos, masks, optional=True)
    if left_out := {os.path.dirname(file.name) for file in tree.photos if file.path not in placed and file.folders}:
        log.info(f"{tree.root}: the pictures in {listing(sorted(left_out), 3)} are taken for annotations")
    return photos


def report_empty_classes(tree: Tree, photos: list[Photo]) -> None:
    """Name the folders beside the classes' that hold no photo."""
    held = {tuple(file.folders[: i + 1]) for file in tree.photos for i in range(len(file.folders))}
    labels = {photo.label for photo in photos}
    parents = sorted({folder[:-1] for folder in held if clean(folder[-1]) in labels})
    beside = ((*parent, entry.name) for parent in parents for entry in tree.root.joinpath(*parent).glob("[!._@$]*/"))
    empty = ["/".join(folder) for folder in beside if tuple(map(composed, folder)) not in held]
    if empty := sorted(name for name in empty if tree.root / name not in tree.drawn):
        log.warning(f"{tree.root}: {listing(empty)} holds no photo, and is not a class")


def _stem(name: str) -> str:
    return str(PurePosixPath(name).with_suffix(""))


def with_masks(photos: list[Photo], root: Path, optional: bool = False) -> list[Photo]:
    """Give each photo the mask of the same stem below `root`. L0, or if `optional` a whole condition, may lack them."""
    masks = {_stem(file.name): file.path for file in walk(root) if is_photo(file)}
    photos = [replace(photo, mask=masks.get(_stem(photo.name))) for photo in photos]
    masked = {photo.condition for photo in photos if photo.mask or not optional} - {CLEAN}
    if missing := [photo.name for photo in photos if not photo.mask and photo.condition in masked]:
        raise InputError(f"{root} has no mask for {listing(missing, 3)}; it must mirror the photos' tree by stem")
    return photos
