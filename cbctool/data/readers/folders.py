"""What folders say of their photos. Each level has a role, which `--folders` names or the names make certain."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from cbctool.data.conditions import is_condition
from cbctool.data.photo import Photo
from cbctool.data.readers.masks import OF_ANNOTATIONS, are_flat, beside_their_photos, with_masks
from cbctool.data.readers.splits import USUAL, split_in, split_name, splits_of
from cbctool.data.readers.tree import File, Tree, composed, is_photo, walk
from cbctool.errors import InputError, listing
from cbctool.runtime import archives
from cbctool.runtime.progress import log
from cbctool.text import clean

OF_PHOTOS = re.compile(r"(jpe?g|png)?_?(images?|imgs?)|photos|data|jpe?g", re.IGNORECASE)
Folders = dict[str, list[File]]
Levels = tuple[str, ...]
"""The role of each level, from the top."""


class Placed(NamedTuple):
    """The photos of a tree in its order, with what their folders say."""

    photos: list[Photo]
    doubt: str | None
    """Where more than one level could be the classes, the readings. The photos then have no labels."""


def _at(files: Iterable[File], depth: int) -> Folders:
    """Files by their folder at this depth, and under the empty name those that have none."""
    folders = defaultdict(list)
    for file in files:
        folders[next(iter(file.folders[depth:]), "")].append(file)
    return dict(folders)


def _named_splits(names: Iterable[str]) -> bool:
    """A class can be called `train` too, so it takes two such names."""
    return len({split_name(name) for name in names}.intersection(USUAL)) > 1


def _without_annotations(files: list[File], levels: Levels, depth: int = 0) -> Iterator[File]:
    """A folder that is named for annotations holds masks if they look so, or if it lies where no class would."""
    folders = _at(files, depth)
    is_class_level = levels[depth : depth + 1] == ("class",)
    has_masks = any(OF_PHOTOS.fullmatch(name) or is_condition(name) for name in folders) or _named_splits(folders)
    named = {name for name in folders if OF_ANNOTATIONS.fullmatch(re.split(r"[-_. ]", name)[-1])}
    named |= set(filter(OF_ANNOTATIONS.fullmatch, folders))
    others = [file for name, own in folders.items() if name not in named for file in own]
    yield from folders.pop("", [])
    for name, own in folders.items():
        is_certain = has_masks and OF_ANNOTATIONS.fullmatch(name)
        if is_class_level or not (is_certain or (name in named and are_flat(own, others))):
            yield from _without_annotations(own, levels, depth + 1)


def _are_splits(folders: Folders, depth: int) -> bool:
    """By their names. A lone `train` or `test` is one if it holds only folders."""
    names = [name for name in folders if name]
    if len(names) == 1:
        return split_name(names[0]) in USUAL and "" not in _at(folders[names[0]], depth + 1)
    spoken = [split_in(name) for name in names]
    return _named_splits(names) or (len({*spoken} - {""}) > 1 and spoken.count("") <= 1)


def _are_conditions(folders: Folders, depth: int) -> bool:
    """Folders called L1, L2 and L3 are classes, unless they have kinds or all hold the same class."""
    names = [name for name in folders if name]
    if not (names and all(map(is_condition, names))):
        return False
    inner = [{*_at(folders[name], depth + 1)} for name in names]
    return any("-" in name for name in names) or bool(set.intersection(*inner) - {""})


def _leads_to_splits(files: list[File], depth: int) -> bool:
    """Whether the folders at this depth are splits, or are one folder that leads to such."""
    folders = _at(files, depth)
    if len(names := folders.keys() - {""}) == 1:
        return _leads_to_splits(folders[names.pop()], depth + 1)
    return _are_splits(folders, depth)


def _wrapper(root: Path, folders: Folders, depth: int, may_have_splits: bool) -> str | None:
    """A folder with most of the photos that is no class: it leads to splits, or is alone and only holds the rest."""
    name = max(folders, key=lambda name: len(folders[name]), default="")
    if not name or 2 * len(folders[name]) <= sum(map(len, folders.values())):
        return None
    if may_have_splits and [one for one in folders if one and _leads_to_splits(folders[one], depth + 1)] == [name]:
        return name
    first, inner = folders[name][0], _at(folders[name], depth + 1)
    above = first.folders[depth - 1] if depth else root.absolute().name
    repeats = name in inner or (not may_have_splits and (split_in(name) or name) == (split_in(above) or above))
    holds_photos = all(OF_PHOTOS.fullmatch(one) and "" not in _at(own, depth + 2) for one, own in inner.items())
    is_packed = "" not in inner and (name == above or (may_have_splits and archives.inside(first.path)))
    says_nothing = OF_PHOTOS.fullmatch(name) or repeats or holds_photos or is_packed
    return name if folders.keys() <= {name, ""} and says_nothing else None


def _pass_over(root: Path, folders: Iterable[list[File]], why: str) -> None:
    if names := [file.name for files in folders for file in files]:
        log.warning(f"{root}: passing over {listing(names, 3)}, {why}")


def _branches(root: Path, files: list[File], levels: Levels = ()) -> Iterator[tuple[list[File], Levels]]:
    """Sets of photos with the roles of their levels. Splits may differ in that, as a flat `val` does from `train`."""
    depth, is_unsplit = len(levels), "split" not in levels
    folders = _at(files, depth)
    if _are_conditions(folders, depth):
        _pass_over(root, [folders.pop("", [])], "outside every condition")
        yield [file for own in folders.values() for file in own], (*levels, "condition", "class")
    elif is_unsplit and _are_splits(folders, depth):
        _pass_over(root, [folders.pop("", [])], "outside every split")
        copies = [name for name, own in folders.items() if not split_in(name) and _leads_to_splits(own, depth + 1)]
        _pass_over(root, map(folders.pop, copies), "in a folder that has splits of its own")
        for own in folders.values():
            yield from _branches(root, own, (*levels, "split"))
    elif wrapper := _wrapper(root, folders, depth, is_unsplit):
        inside = folders.pop(wrapper)
        _pass_over(root, folders.values(), f"beside {wrapper}/")
        yield from _branches(root, inside, (*levels, "*"))
    else:
        inner = _at(files, depth + 1)
        has_splits = is_unsplit and all(map(split_in, inner)) and len({*map(split_in, inner)}) > 1
        yield files, (*levels, "class", *["split"] * has_splits)


def option(levels: Iterable[str]) -> str:
    """A pattern as it is typed."""
    return f"--folders {shlex.quote('/'.join(levels))}"


def _doubt(root: Path, files: list[File], levels: Levels) -> str | None:
    """The readings, if most of the photos lie in further folders that could as well be the classes."""
    at = levels.index("class")
    readings = {option(levels): {*_at(files, at)} - {""}}
    for depth in range(len(levels), max((len(file.folders) for file in files), default=0)):
        inner = _at(files, depth)
        inner.pop("", None)
        deeper = sum(name != file.folders[at] for name, own in inner.items() for file in own)
        if 2 * deeper > len(files) and len(inner) > 1:
            above = ["*" if role == "class" else role for role in levels] + ["*"] * (depth - len(levels))
            readings[option([*above, "class"])] = {*inner}
    if len(readings) == 1:
        return None
    said = [
        f"{pattern} for {'the one class ' * (len(names) == 1)}{listing(sorted(names), 4)}"
        for pattern, names in sorted(readings.items(), key=lambda reading: len(reading[1]) == 1)
    ]
    return (
        f"more than one level of folders in {root} could be the classes; pass {', or '.join(said)}. Where another "
        "level holds one clip, patient or split a folder, say so too, as in class/group or split/class"
    )


def _photos(branches: list[tuple[list[File], Levels]], labelled: bool) -> Iterator[Photo]:
    named = {name for files, levels in branches if "split" in levels for name in _at(files, levels.index("split"))}
    splits = splits_of(named)
    for files, levels in branches:
        for folders, own in groupby(files, lambda file: file.folders):
            said = dict(zip(levels, folders))
            label = clean(said.get("class", "")) if labelled else ""
            split, condition = splits.get(said.get("split", ""), ""), said.get("condition", "")
            group = "/".join(clean(name) for role, name in zip(levels, folders) if role == "group")
            yield from (Photo(*file, label or None, split, condition, group=group) for file in own)


def _reaching(root: Path, files: list[File], levels: Levels) -> list[File]:
    """The photos that lie as deep as the pattern's class and split, and those of a split in which none does."""
    needed = max((i + 1 for i, role in enumerate(levels) if role not in ("*", "group")), default=0)
    deepest = max((i + 1 for i, role in enumerate(levels) if role != "*"), default=0)
    if files and all(len(file.folders) < deepest for file in files):
        raise InputError(
            f"{option(levels)} has {deepest} levels, but no photo of {root} lies so deep: one is "
            f"{files[0].name}; give a role for each of its folders"
        )
    kept = []
    for name, own in _at(files, levels.index("split")).items() if "split" in levels else [("", files)]:
        deep = [file for file in own if len(file.folders) >= needed]
        kept += own if name and not deep else deep
    _pass_over(root, [sorted({*files} - {*kept})], "outside the folders of the pattern")
    return kept


def read(tree: Tree, levels: Levels) -> Placed:
    """By the pattern `levels`, if there is one."""
    root, masks = tree.root, beside_their_photos(tree.photos)
    files = list(_without_annotations([file for file in tree.photos if file not in masks], levels))
    if left_out := sorted(file.name for file in {*tree.photos} - {*files} - masks):
        log.info(f"{root}: the pictures in {listing(dict.fromkeys(map(os.path.dirname, left_out)), 3)} are annotations")
    _pass_over(root, [sorted(masks)], "as the masks of the photos beside them")
    if levels:
        branches, doubt = [(_reaching(root, files, levels), levels)], None
    else:
        branches = list(_branches(root, files))
        largest_first = sorted(branches, key=lambda branch: -len(branch[0]))
        doubt = next(filter(None, (_doubt(root, *branch) for branch in largest_first)), None)
    placed = {photo.path: photo for photo in _photos(branches, labelled=doubt is None)}
    photos = [placed[file.path] for file in tree.photos if file.path in placed]
    if any(photo.condition for photo in photos) and archives.is_folder(root / "masks"):
        photos = with_masks(photos, root / "masks", optional=True)
    return Placed(photos, doubt)


def report_empty_classes(tree: Tree, photos: list[Photo]) -> None:
    """Name the folders beside the classes' that hold no photo."""
    held = {tuple(file.folders[: i + 1]) for file in tree.photos for i in range(len(file.folders))}
    labels = {photo.label for photo in photos}
    parents = sorted({folder[:-1] for folder in held if clean(folder[-1]) in labels})
    beside = ((*parent, entry.name) for parent in parents for entry in tree.root.joinpath(*parent).glob("[!._@$]*/"))
    empty = ["/".join(folder) for folder in beside if tuple(map(composed, folder)) not in held]
    empty = [name for name in empty if not any(map(is_photo, walk(tree.root / name)))]  # such as masks
    if empty := sorted(name for name in empty if tree.root / name not in tree.drawn):
        log.warning(f"{tree.root}: {listing(empty)} holds no photo, and is not a class")
