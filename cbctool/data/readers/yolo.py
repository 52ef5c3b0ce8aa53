"""YOLO's labels: a text file a photo, with a line an object. Coordinates are shares of the photo's sides."""

import re
from collections.abc import Iterable
from functools import partial

import numpy as np

from cbctool.data.decoding import upright_size
from cbctool.data.photo import Photo, polygons_mask
from cbctool.data.readers.tree import File, Tree, in_common
from cbctool.errors import InputError, listing
from cbctool.text import clean, read_text, read_yaml

LINE = re.compile(r"\s*\d+(\s+[-+.\de]+){4,}\s*")
NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
SLACK = 0.05  # by which a share may lie outside the photo


def _names_in(file: File) -> dict[int, str]:
    """The classes by number, from a YAML file's `names` or from a file with a name a line. Empty for any other file."""
    pairs: Iterable[tuple[int | str, str]] = ()
    if file.suffix in (".yaml", ".yml") and (names := read_yaml(file.path).get("names")):
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
    elif file.name.rpartition("/")[2] in NAME_FILES:
        pairs = enumerate(filter(str.strip, read_text(file.path).splitlines()))
    return {int(number): clean(name) for number, name in pairs}


def _all_names(tree: Tree) -> dict[File, dict[int, str]]:
    """Those in the tree or else, since it may be one split of a set, those beside it."""
    beside = (File(str(path), path.name) for path in sorted(tree.root.absolute().parent.glob("*.yaml")))
    for files in (tree.others, beside):
        if given := {file: names for file in files if (names := _names_in(file))}:
            break
    return given


def _nearest_names(given: dict[File, dict[int, str]], labels: File) -> dict[int, str]:
    shared = {file: in_common(file.folders, labels.folders) for file in given}
    nearest = [file for file in given if shared[file] == max(shared.values())]
    if any(given[file] != given[nearest[0]] for file in nearest):
        raise InputError(f"{listing(file.path for file in nearest)} name the classes differently; keep one")
    return given[nearest[0]] if nearest else {}


def _object(line: str, where: str, photo: File, size: tuple[int, int], number: int, names: dict[int, str]) -> Photo:
    """A class and a centre with its sides, or a class and a polygon."""
    if not LINE.fullmatch(line):
        raise InputError(f"{where}: expected a class's number and four shares, as YOLO has them")
    label, *cells = line.split()
    values = np.array(cells, float)
    if (len(values) > 4 and len(values) % 2) or (abs(values - 0.5) > 0.5 + SLACK).any():
        raise InputError(f"{where}: expected a centre and two sides, or a polygon, as shares from 0 to 1")
    if names and int(label) not in names:
        raise InputError(f"{where}: the class {label} is not among the {len(names)} that are named; correct the names")
    points, outline = values.reshape(-1, 2) * size, None
    if len(points) == 2:
        points = points[0] + np.outer([-0.5, 0.5], points[1])
    else:
        outline = partial(polygons_mask, size, [points.ravel().tolist()])
    box = (*points.min(0).round(2).tolist(), *points.max(0).round(2).tolist())
    return Photo(photo.path, f"{photo.name}#{number}", names.get(int(label), label), box=box, silhouette=outline)


def read_tree(tree: Tree) -> list[Photo]:
    """The objects of the text files that have a photo's stem, if those are YOLO's."""
    lines = {file: read_text(file.path).splitlines() for file in tree.with_suffix(".txt") if tree.beside_a_photo(file)}
    if not any(LINE.fullmatch(own[0]) for own in lines.values() if own):
        return []
    given, photos = _all_names(tree), []
    for file, own in lines.items():
        photo, names = tree.find(file.stem, file), _nearest_names(given, file)
        assert photo
        size = upright_size(photo.path)
        numbered = [(number, line) for number, line in enumerate(own, 1) if line.strip()]
        objects = [
            _object(line, f"{file.path}, line {number}", photo, size, number, names) for number, line in numbered
        ]
        photos += objects or [Photo(*photo, empty=True)]
    return photos
