"""YOLO's labels: a text file a photo, with a line an object. Coordinates are shares of the photo's sides."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from cbctool.data.decoding import upright_size
from cbctool.data.photo import Photo, polygons_mask
from cbctool.data.readers.finding import Finder, in_common
from cbctool.data.readers.tree import File, Tree
from cbctool.errors import InputError, listing
from cbctool.text import clean, read_text, read_yaml

NUMBER = r"\s+[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
LINE = re.compile(rf"\s*\d+({NUMBER})*\s*")
BOX = re.compile(rf"\s*\d+({NUMBER}){{4}}")
ENOUGH_LINES = 5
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


def _keypoints_fit(values: np.ndarray, numbers: int) -> bool:
    """Whether a line can be a box and then keypoints of so many numbers, the visible ones inside the box."""
    if (len(values) - 4) % numbers:
        return False
    keypoints = values[4:].reshape(-1, numbers)
    seen = keypoints[(keypoints > 0).all(1), :2]
    is_flagged = numbers == 2 or np.isin(keypoints[:, 2], (0, 1, 2)).all()
    return bool(is_flagged and (abs(seen - values[:2]) <= values[2:4] / 2 + SLACK).all())


def _are_poses(rows: list[np.ndarray], described: Iterable[File]) -> bool:
    """A pose's line has a box and then keypoints. The set's YAML says so, or else all lines have that form."""
    if any(file.suffix in (".yaml", ".yml") and "kpt_shape" in read_yaml(file.path) for file in described):
        return True
    if len(lengths := {*map(len, rows)}) != 1 or max(lengths) <= 5:
        return False
    may_be_polygons = max(lengths) == 8 or len(rows) < ENOUGH_LINES  # 8 numbers are also a turned box's corners
    shares = (np.mean([_keypoints_fit(row, numbers) for row in rows]) for numbers in (3, 2)[: 2 - may_be_polygons])
    return any(share > 0.9 for share in shares)


def _parsed(line: str, where: str) -> tuple[str, np.ndarray]:
    if not LINE.fullmatch(line):
        raise InputError(f"{where}: expected a class's number and four shares, as YOLO has them; correct it")
    label, *cells = line.split()
    return label, np.array(cells, float)


def _object(
    label: str, values: np.ndarray, where: str, photo: Photo, size: tuple[int, int], names: dict[int, str]
) -> Photo:
    """From a centre with its sides, or from a polygon."""
    if len(values) % 2 or (abs(values - 0.5) > 0.5 + SLACK).any():
        raise InputError(
            f"{where}: expected a centre and two sides, or a polygon, as shares from 0 to 1; correct it or, if "
            "keypoints follow the box, give their kpt_shape in the set's YAML file"
        )
    if names and int(label) not in names:
        raise InputError(f"{where}: the class {label} is not among the {len(names)} that are named; correct the names")
    points, outline = values.reshape(-1, 2) * size, None
    if len(points) == 2:
        points = points[0] + np.outer([-0.5, 0.5], points[1])
    elif len(points):
        outline = partial(polygons_mask, size, [points.ravel().tolist()])
    box = (*points.min(0).round(2).tolist(), *points.max(0).round(2).tolist()) if len(values) > 2 else (0, 0, 0, 0)
    return replace(photo, label=names.get(int(label), label), box=box, silhouette=outline)


def read_tree(finder: Finder) -> list[Photo]:
    """The objects of the text files that have a photo's stem, if those are YOLO's."""
    texts = finder.tree.with_suffix(".txt")
    lines = {file: read_text(file.path).splitlines() for file in texts if finder.beside_a_photo(file)}
    if not any(BOX.match(own[0]) and LINE.fullmatch(own[0]) for own in lines.values() if own):
        return []
    folders = {tuple(file.folders) for file in lines}
    orphans = [
        file
        for file in texts
        if file not in lines and tuple(file.folders) in folders and BOX.match(read_text(file.path))
    ]
    paired, given = finder.pairs(dict.fromkeys([*lines, *orphans], "")), _all_names(finder.tree)
    rows = {
        file: {n: _parsed(line, f"{file.path}, line {n}") for n, line in enumerate(lines[file], 1) if line.strip()}
        for file in paired
    }
    are_poses = _are_poses([values for own in rows.values() for _, values in own.values()], given)
    photos = []
    for file, (path, name) in paired.items():
        size, names = upright_size(path), _nearest_names(given, file)
        photos += [
            _object(
                label,
                values[:4] if are_poses else values,
                f"{file.path}, line {n}",
                Photo(path, f"{name}#{n}"),
                size,
                names,
            )
            for n, (label, values) in rows[file].items()
        ] or [Photo(path, name, empty=True)]
    return photos
