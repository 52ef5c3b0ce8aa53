"""What the columns of a table of photos mean."""

import re
from dataclasses import dataclass

from cbctool.errors import InputError

ALIASES = {
    "path": ("file", "filename", "filepath", "image", "imagepath", "photo", "filepaths", "filenames", "paths"),
    "id": ("imageid", "imagename", "imgid", "img", "imgname", "imgpath", "fname", "name"),
    "label": ("class", "classname", "category", "labels", "choice"),
    "split": ("set", "subset", "partition", "stage", "phase", "usage", "dataset"),
    "xmin": ("x1", "left"),
    "ymin": ("y1", "top"),
    "xmax": ("x2", "right"),
    "ymax": ("y2", "bottom"),
    "xcenter": ("xcentre", "centerx", "centrex", "cx", "xc"),
    "ycenter": ("ycentre", "centery", "centrey", "cy", "yc"),
    "width": ("w",),
    "height": ("h",),
}
COLUMNS = {alias: name for name, aliases in ALIASES.items() for alias in aliases}
CORNERS = ("xmin", "ymin", "xmax", "ymax")
CENTRED = ("xcenter", "ycenter", "width", "height")
BOXES = (CORNERS, CENTRED, ("x", "y", "width", "height"), ("xmin", "ymin", "width", "height"))
OF_A_BOX = re.compile(r"b?box.*|[xy](\d|min|max|center)?")
FLAGS = {"istrain": ("test", "train"), "istrainingimage": ("test", "train"), "istest": ("train", "test")}
FLAGS |= {"isvalid": ("train", "val"), "isval": ("train", "val")}
"""Columns of yes and no, and the splits that those stand for."""
KNOWN = {*ALIASES, *FLAGS, "x", "y", "condition", "mask", "probability", "hidden", "known", ""}


def column(heading: str) -> str:
    """cbctool's name for a heading: `BBox_X1` is `xmin`."""
    word = re.sub(r"[\s_.-]", "", heading.lower())
    bare = re.sub(r"^(bbox|box|bndbox|boundingbox|roi)(?=.)", "", word)
    return (
        COLUMNS.get(bare, bare)
        if COLUMNS.get(bare, bare) in {*CORNERS, *CENTRED, "x", "y"}
        else COLUMNS.get(word, word)
    )


@dataclass(frozen=True)
class Layout:
    """Where a table keeps what."""

    columns: list[str]
    box: tuple[str, ...]
    one_hot: dict[int, str]
    """The position and class of each column of ones and zeros, in a table that has those in place of a label."""


def layout_of(header: list[str], rows: list[list[str]], source: str, boxes: bool) -> Layout:
    """Without a column that is called the label, it is the only other one, or all the others are one-hot."""
    columns = list(map(column, header))
    if "path" not in columns:
        columns[columns.index("id") if "id" in columns else 0] = "path"
    if columns.count("label") > 1 and all(
        row[i].isdecimal() for row in rows for i in [columns.index("label")] if i < len(row)
    ):
        columns[columns.index("label")] = ""  # the class's number beside its name
    box = next((names for names in BOXES if {*names} <= {*columns}), ()) if boxes else ()
    if boxes and not box and any(map(OF_A_BOX.fullmatch, columns)):
        raise InputError(f"{source}: a box needs the columns {' or '.join(map(','.join, BOXES[:3]))}")
    if repeated := [name for name in ("path", "label", "split", *box) if columns.count(name) > 1]:
        raise InputError(f"{source} has two columns for the {repeated[0]}; rename or remove one")
    others = [i for i, name in enumerate(columns) if name not in KNOWN and not OF_A_BOX.fullmatch(name)]
    if "label" not in columns and len(others) == 1:
        columns[others[0]] = "label"
    cells = {cell for row in rows for i, cell in enumerate(row) if i in others}
    is_one_hot = "label" not in columns and cells <= {"0", "1", "0.0", "1.0"}
    return Layout(columns, box, {i: header[i] for i in others} if is_one_hot else {})
