"""What is known about each image of a set, apart from its pixels."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cbctool.errors import InputError, listing, suggestion
from cbctool.runtime.progress import log
from cbctool.store.copies import no_sketches, photo_numbers
from cbctool.store.groups import Grouping, Traces, grouping, keys_of, names_across_conditions, original_of
from cbctool.store.near_copies import no_gists

UNLABELLED = -1
SYNONYMS = {"airplane": "aeroplane", "motorcycle": "motorbike"}
COLUMNS = ("names", "labels", "splits", "conditions", "digests", "groups", "sketches", "gists")


def digest_of(value: Any) -> str:
    """A short digest of anything that JSON can write."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def class_key(name: str) -> str:
    """What two spellings of one class have in common: accents composed, and VOC's word for COCO's."""
    name = unicodedata.normalize("NFC", name.strip())
    return SYNONYMS.get(name, name)


def find_classes(names: Iterable[str], among: Sequence[str]) -> np.ndarray:
    """Each name's position in `among`, or -1. The exact name wins over a synonym, or one in another case."""
    exact = {name: i for i, name in enumerate(among)}
    loose = {class_key(name.casefold()): i for i, name in enumerate(among)}
    return np.array([exact.get(name, loose.get(class_key(name.casefold()), -1)) for name in names], np.int64)


def same_classes(first: Sequence[str], second: Sequence[str]) -> np.ndarray:
    """Where each class of one model is among those of another, which must have the same ones."""
    order = find_classes(first, second)
    if len(first) != len(second) or (order < 0).any():
        odd = sorted({*first} ^ {*second})
        raise InputError(f"the models differ in the class {listing(odd)}; train them on the same classes")
    return order


def named_classes(wanted: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """The positions of the classes that a user names. An entry that is no class's name is a comma-separated list."""
    whole = find_classes(wanted, among) >= 0
    names = [part.strip() for name, ok in zip(wanted, whole) for part in ([name] if ok else name.split(","))]
    positions = find_classes(names, among)
    if missing := [name for name, position in zip(names, positions) if position < 0]:
        raise InputError(f"there is no class '{missing[0]}'; {suggestion(missing[0], among)}")
    return positions


@dataclass(frozen=True)
class Index:
    """A table with a row an image."""

    classes: list[str]
    names: np.ndarray  # (N,) str, relative to the set's root
    labels: np.ndarray  # (N,) position in `classes`, or UNLABELLED
    splits: np.ndarray  # (N,) str, empty where the set has none
    conditions: np.ndarray  # (N,) str, likewise
    digests: np.ndarray  # (N,) uint64 of the source file; 0 until it has been read
    groups: np.ndarray = field(default_factory=lambda: np.zeros(0, object))  # (N,) str that the user gave, or empty
    sketches: np.ndarray = field(default_factory=no_sketches)  # (N, SKETCH_BYTES) of the whole photo; 0 until read
    gists: np.ndarray = field(default_factory=no_gists)  # (N, GIST) of the image's features; 0 without them

    def __post_init__(self) -> None:
        unknown = {"groups": lambda rows: np.full(rows, "", object), "sketches": no_sketches, "gists": no_gists}
        for column, blank in unknown.items():
            if len(getattr(self, column)) == 0:
                vars(self)[column] = blank(len(self))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Index":
        return replace(self, **{column: getattr(self, column)[rows] for column in COLUMNS})

    @staticmethod
    def join(parts: Sequence["Index"]) -> "Index":
        """The rows of several tables, under the first one's classes."""
        return Index(parts[0].classes, *(np.concatenate([getattr(part, c) for part in parts]) for c in COLUMNS))

    def digest(self) -> str:
        """A digest of the whole table, whose sketches and gists follow from the rest."""
        return digest_of([self.classes, *(getattr(self, column).tolist() for column in COLUMNS[:-2])])

    def photos(self) -> np.ndarray:
        """A number for each row, which all crops and copies of one photo share."""
        return photo_numbers(self.digests, self.sketches)

    def class_keys(self) -> np.ndarray:
        """Each image's class in a spelling that other sets share, or nothing."""
        return np.array([*(class_key(name.casefold()) for name in self.classes), ""], object)[self.labels]

    def traces(self) -> Traces:
        """What tells which images of this and other sets belong together."""
        classes = self.class_keys()
        originals = keys_of(map(original_of, self.names, classes))
        return Traces(self.digests, self.sketches, self.gists, keys_of(classes), keys_of(self.groups), originals)

    @cached_property
    def grouping(self) -> Grouping:
        """Its groups, once its images have been read."""
        return grouping(self.traces(), keys_of(names_across_conditions(self.names, self.class_keys(), self.conditions)))

    def announce_groups(self, source: str) -> None:
        """Say that there are groups, and where there may be one that cannot be seen."""
        numbers, near_copies, one_scene = self.grouping
        if (groups := len(np.unique(numbers))) < len(self):
            near = f"; {near_copies} are near copies by their features" * (near_copies > 0)
            log.info(f"{source}: {len(self)} images are in {groups} groups, each of which is held out as one{near}")
        of_class = np.unique(np.column_stack([self.labels, numbers]), axis=0)[:, 0]
        images, own_groups = (
            np.bincount(one + 1, minlength=len(self.classes) + 1)[1:] for one in (self.labels, of_class)
        )
        if lone := [self.classes[label] for label in np.flatnonzero((images > 1) & (own_groups == 1))]:
            log.warning(f"all images of {listing(lone)} are in one group, so none can be held out; add other groups")
        if one_scene:
            log.warning(
                f"the images of {listing(self.classes[self.labels[row]] for row in one_scene)} are all nearly alike. "
                "If they are frames of one clip or shots of one object, held-out figures flatter the model: add "
                "others, and name their groups with --folders or --column"
            )

    def clean_names(self) -> list[str]:
        """Each image's name without the folder of its condition."""
        return [name.removeprefix(f"{condition}/") for name, condition in zip(self.names, self.conditions)]

    def label_names(self) -> list[str | None]:
        """Each image's class, if it has one."""
        return [None if label == UNLABELLED else self.classes[label] for label in self.labels.tolist()]

    def present(self) -> list[str]:
        """The classes that have images."""
        return [self.classes[label] for label in np.unique(self.labels) if label != UNLABELLED]

    def class_counts(self) -> dict[str, int]:
        """How many images each class has, of those that have any."""
        counts = np.bincount(self.labels[self.labels != UNLABELLED], minlength=len(self.classes))
        return {name: int(count) for name, count in zip(self.classes, counts) if count}

    def relabelled(self, classes: Sequence[str]) -> "Index":
        """The same rows, labelled by position in `classes`. Classes are matched by name."""
        present = self.present()
        if missing := [name for name, found in zip(present, find_classes(present, classes)) if found < 0]:
            raise InputError(f"the model lacks the class {listing(missing)}; choose classes it has with --classes")
        positions = np.append(find_classes(self.classes, classes), UNLABELLED)
        return replace(self, classes=list(classes), labels=positions[self.labels])

    def rows_of_classes(self, wanted: Sequence[str]) -> np.ndarray:
        """A mask of the rows in the wanted classes."""
        return np.isin(self.labels, named_classes(wanted, self.classes))

    def require_two_classes(self, source: str) -> None:
        """Refuse to train on one. Any others that it lists are in the splits that were not taken."""
        if len(present := self.present()) < 2:
            others = [name for name in self.classes if name not in present]
            remedy = "add photos of another"
            if others and any(self.splits):
                remedy = (
                    f"its other splits have {listing(others)}, so pass --split all, or make new splits with "
                    "`cbctool split`"
                )
            raise InputError(f"{source} has only the class {listing(present)}; a classifier needs two: {remedy}")

    def require_labels(self, source: str) -> None:
        """Refuse images without a class."""
        if (missing := self.labels == UNLABELLED).any():
            raise InputError(
                f"{source}: {missing.sum()} images have no class, such as {self.names[missing][0]}; "
                "put each in a folder named after its class, say which level that is with --folders, or write a CSV "
                "list with the header path,label"
            )
