"""What folders say of their photos: `[SPLIT/][CONDITION/][CLASS/]PHOTO`, with photos at any depth below their class."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from cbctool.data.conditions import CLEAN, is_condition
from cbctool.data.photo import Photo
from cbctool.data.readers.splits import USUAL, split_in, split_name, splits_of
from cbctool.data.readers.tree import File, Tree, composed, is_photo, walk
from cbctool.errors import InputError, listing
from cbctool.runtime.progress import log
from cbctool.text import clean

OF_PHOTOS = re.compile(r"(jpe?g|png)?_?(images?|imgs?)|photos|data|jpe?g", re.IGNORECASE)
OF_ANNOTATIONS = re.compile(r"annotations?|labels?|masks?|trimaps?|segm\w*|ground_?truth", re.IGNORECASE)
Groups = dict[str, list[File]]


def _grouped(files: list[File], depth: int) -> Groups:
    """Files by their folder at this depth, and under the empty name those that have none."""
    groups = defaultdict(list)
    for file in files:
        groups[next(iter(file.folders[depth:]), "")].append(file)
    return dict(groups)


def _named_splits(groups: Groups) -> bool:
    """A class can be called `train` too, so it takes two such names."""
    return len({split_name(name) for name in groups}.intersection(USUAL)) > 1


def _without_annotations(files: list[File], depth: int = 0) -> Iterator[File]:
    """Beside splits or a folder of photos, one that is named for annotations holds masks. Else it is a class."""
    groups = _grouped(files, depth)
    has_masks = any(map(OF_PHOTOS.fullmatch, groups)) or _named_splits(groups)
    yield from groups.pop("", [])
    for name, own in groups.items():
        if not (has_masks and OF_ANNOTATIONS.fullmatch(name)):
            yield from _without_annotations(own, depth + 1)


def _shared_subfolders(groups: Groups, depth: int) -> set[str]:
    """The subfolders of several folders, if each holds most of them, and photos nowhere else."""
    inner = [_grouped(files, depth + 1).keys() for name, files in groups.items() if name]
    every = set().union(*inner)
    alike = len(inner) > 1 and len(every) > 1 and all(2 * len(names) > len(every) for names in inner)
    return every if alike and "" not in every else set()


def _are_splits(groups: Groups, depth: int) -> bool:
    """By their names, or by holding the same subfolders. A lone `train` or `test` is one if it holds only folders."""
    names = [name for name in groups if name]
    if _named_splits(groups):
        return True
    if len(names) == 1:
        return split_name(names[0]) in USUAL and "" not in _grouped(groups[names[0]], depth + 1)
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


def _leads_to_splits(files: list[File], depth: int) -> bool:
    """Whether the folders at this depth are splits by name, or are one folder that leads to such."""
    groups = _grouped(files, depth)
    if len(folders := groups.keys() - {""}) == 1:
        return _leads_to_splits(groups[folders.pop()], depth + 1)
    return len({*map(split_in, groups)} - {""}) > 1 and _are_splits(groups, depth)


def _wrapper(groups: Groups, depth: int, split: str) -> str | None:
    """A folder with most of the photos that is no class: it leads to splits, or is alone and says what it holds."""
    name = max(groups, key=lambda name: len(groups[name]), default="")
    if not name or 2 * len(groups[name]) <= sum(map(len, groups.values())):
        return None
    leading = [one for one in groups if one and _leads_to_splits(groups[one], depth + 1)]
    if not split and leading == [name]:
        return name
    inner = _grouped(groups[name], depth + 1)
    holds_photos = all(OF_PHOTOS.fullmatch(one) and "" not in _grouped(own, depth + 2) for one, own in inner.items())
    named = OF_PHOTOS.fullmatch(name) or (split and split in (split_in(name), name.lower()))
    return name if groups.keys() <= {name, ""} and (named or holds_photos) else None


def _are_initials(groups: Groups, depth: int) -> bool:
    """Whether the folders only sort the classes by their first letter."""
    return all(
        len(name) == 1 and all(inner.startswith(name) and inner != name for inner in _grouped(files, depth + 1))
        for name, files in groups.items()
    )


def _classes(groups: Groups, depth: int, split: str, condition: str) -> Iterator[Photo]:
    """Each class may be divided into splits inside its own folder."""
    inner = _shared_subfolders(groups, depth)
    splits = splits_of(inner) if not split and all(map(split_in, inner)) else {}
    for name, files in groups.items():
        for subfolder, own in _grouped(files, depth + 1).items():
            label = clean(name) or None
            yield from (
                Photo(path, file_name, label, splits.get(subfolder, split), condition) for path, file_name in own
            )


def _pass_over(root: Path, groups: Iterable[list[File]], why: str) -> None:
    if names := [file.name for files in groups for file in files]:
        log.warning(f"{root}: passing over {listing(names, 3)}, {why}")


def _place(root: Path, files: list[File], depth: int = 0, split: str = "") -> Iterator[Photo]:
    groups = _grouped(files, depth)
    if _are_conditions(groups, depth):
        _pass_over(root, [groups.pop("", [])], "outside every condition")
        for name in groups.keys() - {"masks"}:
            yield from _classes(_grouped(groups[name], depth + 1), depth + 1, split, name)
    elif not split and _are_splits(groups, depth):
        _pass_over(root, [groups.pop("", [])], "outside every split")
        copies = [name for name, own in groups.items() if not split_in(name) and _leads_to_splits(own, depth + 1)]
        _pass_over(root, map(groups.pop, copies), "in a folder that has splits of its own")
        for name, own in splits_of(groups).items():
            yield from _place(root, groups[name], depth + 1, own)
    elif wrapper := _wrapper(groups, depth, split):
        inside = groups.pop(wrapper)
        _pass_over(root, groups.values(), f"beside {wrapper}/")
        yield from _place(root, inside, depth + 1, split)
    elif groups and _are_initials(groups, depth):
        yield from _classes(_grouped(files, depth + 1), depth + 1, split, "")
    else:
        yield from _classes(groups, depth, split, "")


def read(tree: Tree) -> list[Photo]:
    """The photos of a tree in its order, with what their folders say."""
    placed = {photo.path: photo for photo in _place(tree.root, list(_without_annotations(tree.photos)))}
    photos, masks = [placed[file.path] for file in tree.photos if file.path in placed], tree.root / "masks"
    if any(photo.condition for photo in photos) and masks.is_dir():
        return with_masks(photos, masks, optional=True)
    left_out = {os.path.dirname(file.name) for file in tree.photos if file.path not in placed}
    if of_masks := sorted(name for name in left_out if any(map(OF_ANNOTATIONS.fullmatch, name.split("/")))):
        log.info(f"{tree.root}: the pictures in {listing(of_masks, 3)} are taken for annotations")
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
