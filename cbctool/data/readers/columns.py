"""Which column of a table of photos has which role."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache, cached_property

from cbctool.data.readers.doubts import column_option
from cbctool.data.readers.labels import are_lists, label_in, seems_several
from cbctool.data.readers.splits import split_in
from cbctool.errors import InputError, listing
from cbctool.option_groups.common import LABEL_ROLES
from cbctool.text import clean

ALIASES = {
    "path": ("file", "filename", "filepath", "image", "imagepath", "photo", "filepaths", "filenames", "paths"),
    "id": ("imageid", "imagename", "imgid", "img", "imgname", "imgpath", "imgfilename", "fname", "name"),
    "label": ("class", "classname", "category", "labels", "choice", "cls"),
    "split": ("set", "subset", "partition"),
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
OF_A_BOX = re.compile(r"b?box.*|[xy](\d|min|max|center)|x")
FLAGS = {"istrain": ("test", "train"), "istrainingimage": ("test", "train"), "istest": ("train", "test")}
FLAGS |= {"isvalid": ("train", "val"), "isval": ("train", "val")}
"""Columns of yes and no, and the splits that those stand for."""
OF_RESULTS = ("probability", "hidden", "known")
MAYBE_SPLITS = ("stage", "phase", "usage", "dataset")
NO_CLASS = re.compile(
    r"source|origin|dataset|url|licen[cs]e|author|photographer|date|time\w*|camera|site|location|fold|text|caption|"
    r"description|notes?|comments?"
)
OF_GROUPS = re.compile(
    r".*id|.*(patient|subject|person|individual|specimen|lesion|slide|video|clip|sequence|session).*"
)
FEW_VALUES = 10
MAX_SUGGESTED = 4


def column(heading: str) -> str:
    """cbctool's name for a heading: `BBox_X1` is `xmin`."""
    word = re.sub(r"[\s_.-]", "", heading.lower())
    bare = re.sub(r"^(bbox|box|bndbox|boundingbox|roi)(?=.)", "", word)
    return (
        COLUMNS.get(bare, bare)
        if COLUMNS.get(bare, bare) in {*CORNERS, *CENTRED, "x", "y"}
        else COLUMNS.get(word, word)
    )


def position_of(name: str, header: list[str] | None, width: int) -> int | None:
    """The column that a user names by its heading, whatever its case, or by its number from 1."""
    for spelling in (clean, lambda text: clean(text).casefold()):
        if spelling(name) in (headings := list(map(spelling, header or []))):
            return headings.index(spelling(name))
    return int(name) - 1 if name.isdecimal() and 0 < int(name) <= width else None


class Layout:
    """Where a table keeps what. The user's word comes first, then the headings, then what the cells make certain."""

    def __init__(
        self,
        source: str,
        header: list[str] | None,
        rows: list[list[str]],
        path: int,
        named: Mapping[str, str],
        classes: Collection[str] = (),
    ) -> None:
        """`path` is the position of the photos' column. `classes` are any that folders have already told."""
        self.source, self.rows, self.named, self.has_header = source, rows, named, header is not None
        width = len(header) if header else max(map(len, rows), default=1)
        self.headings = header or [str(i + 1) for i in range(width)]
        self.names = list(map(column, header)) if header else [""] * width
        found = {role: position_of(name, header, width) for role, name in named.items() if name}
        self.roles = {role: at for role, at in found.items() if at is not None} | {"path": path}
        """Each role's position."""
        self.one_hot: dict[int, str] = {}
        """The position and class of each column of ones and zeros, in a table that has those in place of a label."""
        self.doubt: str | None = None
        """Why the classes are not certain, with the options that would settle it."""
        self.remark: str | None = None
        """Why columns of ones and zeros are not one-hot."""
        self.values = cache(self._values)
        for role in ("group", "condition", "mask", *CORNERS, *CENTRED):
            self._assign(role, self._headed(role))
        if self._headed("x") and self._headed("y"):
            self.roles |= {name: self._headed(name)[0] for name in "xy"}
        self._assign("split", self._headed("split", *FLAGS) or [i for i in self._others() if self._holds_splits(i)])
        if named.keys().isdisjoint(LABEL_ROLES):
            self._assign("whole-label", self._headed("wholelabel"))
            if "whole-label" not in self.roles:
                self._find_label(classes)
        if "label" in self.roles and are_lists(self.values(self.roles["label"])):
            self.roles["labels"] = self.roles.pop("label")
        if "label" in self.roles and (cell := seems_several(self.values(self.roles["label"]))):
            name = self.headings[self.roles.pop("label")]
            self.doubt = (
                f"{source}: '{cell}' may be several labels; pass {column_option('labels', name)} to part them, or "
                f"{column_option('whole-label', name)} if it is one class's name"
            )

    def _values(self, at: int) -> set[str]:
        """The distinct cells of a column, as labels."""
        return {label_in(cell) for cell in {row[at] for row in self.rows if at < len(row)}} - {""}

    def _headed(self, *names: str) -> list[int]:
        return [i for i, name in enumerate(self.names) if name in names and i not in self.roles.values()]

    def _assign(self, role: str, positions: list[int]) -> None:
        if role in self.named or not positions:
            return
        if len(positions) > 1:
            options = (column_option(role, self.headings[i]) for i in positions)
            raise InputError(f"{self.source} has two columns for the {role}; pass {' or '.join(options)}")
        self.roles[role] = positions[0]

    def _others(self) -> list[int]:
        """The columns that have no role, are not empty, and are not of a box, a result or a row's number."""

        def may_matter(i: int) -> bool:
            name, values = self.names[i], self.values(i)
            numbers_rows = name in ("", "id", "index") and len(values) == len(self.rows) and self.has_header
            return bool(values) and not (name in OF_RESULTS or OF_A_BOX.fullmatch(name) or (numbers_rows and i == 0))

        return [i for i in range(len(self.names)) if i not in self.roles.values() and may_matter(i)]

    def _holds_splits(self, at: int) -> bool:
        spoken = [split_in(value) for value in self.values(at)]
        is_clear = len({*spoken} - {""}) > 1 and len(spoken) <= FEW_VALUES and spoken.count("") <= 1
        return is_clear or (self.names[at] in MAYBE_SPLITS and any(spoken))

    def _repeats(self, at: int) -> bool:
        return len(self.values(at)) <= max(FEW_VALUES, len(self.rows) / 2)

    def _may_be_classes(self, at: int) -> bool:
        is_id = self.names[at].endswith("id") and len(self.values(at)) == len(self.rows)
        return self._repeats(at) and not is_id and not NO_CLASS.fullmatch(self.names[at])

    def _find_label(self, classes: Collection[str]) -> None:
        """Of a class's number and its name, the name is taken."""
        others = self._others()
        headed = self._headed("label")
        in_words = [i for i in headed if not all(map(str.isdecimal, self.values(i)))]
        if len(headed) == 2 and len(in_words) == 1 and len({len(self.values(i)) for i in headed}) == 1:
            headed = in_words
        of_classes = [i for i in others if self.values(i) <= {*classes} and not "".join(self.values(i)).isdecimal()]
        alone = [i for i in others if len(others) == 1 and self._may_be_classes(i)]
        if len(found := headed or of_classes or alone) == 1:
            self.roles["label"] = found[0]
        elif not found and len(others) > 1 and self.has_header and self._are_one_hot(others):
            self.one_hot = {i: clean(self.headings[i]) for i in others}
        elif others:
            self.doubt = self._choices(found or others)

    def _are_one_hot(self, positions: list[int]) -> bool:
        """Where most rows have no 1, or one has several, they may as well be attributes beside a class of 0 or 1."""
        if not all(self.values(i) <= {"0", "1", "0.0", "1.0"} for i in positions):
            return False
        ones = [sum(row[i : i + 1] in (["1"], ["1.0"]) for i in positions) for row in self.rows]
        if max(ones) > 1:
            row = self.rows[ones.index(max(ones))]
            marked = [self.headings[i] for i in positions if row[i : i + 1] in (["1"], ["1.0"])]
            self.remark = f"{row[self.roles['path']]} has the classes {listing(marked)}, so write a row for each"
        return max(ones) == 1 and 2 * sum(ones) > len(ones)

    def _choices(self, positions: list[int]) -> str:
        """The likeliest first: columns of words that repeat, and are no ids."""

        def unlikely(at: int) -> tuple[bool, ...]:
            values = self.values(at)
            return len(values) < 2, at == self.group_like, any("." in one for one in values)

        options = [
            f"{column_option('label', self.headings[i])} for {listing(sorted(self.values(i)), 3)}"
            for i in sorted([*filter(self._repeats, positions)] or positions, key=unlikely)[:MAX_SUGGESTED]
        ]
        headless = "" if self.has_header else f"{len(self.headings)} columns, no header and "
        message = f"{self.source} has {headless}no column that is clearly the class; pass {', or '.join(options)}"
        one_hot = self.remark and f"If the columns are one a class, {self.remark}"
        return ". ".join(filter(None, (f"{message}, or {column_option('label', '')} for none", one_hot, self.hint)))

    @cached_property
    def group_like(self) -> int | None:
        """A column that looks like an id of several photos: it is headed as one, or its values lie within classes."""
        if "group" in self.roles or "group" in self.named:
            return None
        label = next((self.roles[role] for role in LABEL_ROLES if role in self.roles), None)
        photos, classes = len(self.values(self.roles["path"])), 1 if label is None else len(self.values(label))
        for at in self._others():
            if not classes < (ids := len(self.values(at))) < photos:
                continue
            seen = defaultdict(set)
            for row in (row for row in self.rows if label is not None and max(at, label) < len(row)):
                seen[row[at]].add(row[label or 0])
            is_nested = ids > 2 * classes and 2 * ids <= photos and sum(map(len, seen.values())) == ids
            if OF_GROUPS.fullmatch(self.names[at]) or is_nested:
                return at
        return None

    @property
    def hint(self) -> str | None:
        """About `group_like`."""
        if (at := self.group_like) is None:
            return None
        name = self.headings[at]
        return (
            f"The column {name} looks like an id that several photos share; {column_option('group', name)} keeps them "
            f"together, and {column_option('group', '')} says that there is none"
        )

    def box(self) -> tuple[str, ...]:
        """The roles that give a box, if the table has boxes."""
        box = next((names for names in BOXES if {*names} <= self.roles.keys()), ())
        of_boxes = [heading for heading, name in zip(self.headings, self.names) if OF_A_BOX.fullmatch(name)]
        if not box and of_boxes and self.named.get("xmin") != "":
            raise InputError(
                f"{self.source} has the column {listing(of_boxes)}, but a box needs the four columns "
                f"{' or '.join(map(','.join, BOXES[:3]))}; write those, name them as in "
                f"{column_option('xmin', 'NAME')}, or pass {column_option('xmin', '')} to go without boxes"
            )
        return () if self.named.get("xmin") == "" else box
