"""What tells the classes of a training set apart without being the object, in words and with its remedy."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, count
from typing import Self

import numpy as np
from PIL import Image

from cbctool.auditing.marks import Mark, find_marks, is_removed, parts_on
from cbctool.auditing.surroundings import EXAMPLES, Surroundings, judge_surroundings
from cbctool.backbones.runner import runner_for
from cbctool.classifier import Classifier
from cbctool.errors import InputError, listing
from cbctool.graph.names import readable
from cbctool.heads.base import Head
from cbctool.option_groups.common import Extraction
from cbctool.parts.bank import fit_objects
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.foreground import ONLY_SURROUNDINGS, Foreground, fit_foreground
from cbctool.parts.lattice import Box
from cbctool.parts.objects import ObjectModel
from cbctool.parts.sharing import measure_parts
from cbctool.runtime.files import StrPath
from cbctool.runtime.progress import log
from cbctool.store.catalogue import Catalogue
from cbctool.store.index import UNLABELLED, Index
from cbctool.training.data import TrainingData


@dataclass(frozen=True)
class Example:
    """An image that shows a shortcut."""

    row: int
    box: Box | None = None
    painted: Image.Image | None = None


@dataclass(frozen=True)
class Shortcut:
    """One thing that gives a class away."""

    score: float
    found: str
    """What was found, as a sentence without its capital and stop."""
    advice: str
    command: str | None
    """The one that the advice leads up to."""
    examples: list[Example]
    label: str | None = None
    parts: list[int] = field(default_factory=list)

    @property
    def reason(self) -> str:
        """All of it on one line."""
        return f"{self.found}; {self.advice}" + (f": {self.command}" if self.command else "")


@dataclass(frozen=True)
class Shortcuts:
    """The shortcuts, and what the test of the surroundings gave or why there was none."""

    found: list[Shortcut]
    surroundings: str


@dataclass(frozen=True)
class Subject:
    """What advice is about: the data and the model as a command would name them, and the model if there is one."""

    data: Sequence[str]
    model: str | None
    classifier: Classifier | None
    options: Sequence[str]
    """Those that `train` needs to read the data in the same way."""

    @classmethod
    def named(
        cls, data: Sequence[StrPath], model: StrPath | None, classifier: Classifier | None, options: Sequence[str]
    ) -> Self:
        """What came through a pipe has no name to repeat."""

        def name(path: StrPath, otherwise: str) -> str:
            return str(path) if os.path.isfile(str(path)) or os.path.isdir(str(path)) else otherwise

        return cls(
            [name(path, "DATA") for path in data], None if model is None else name(model, "MODEL"), classifier, options
        )

    @property
    def head(self) -> Head | None:
        """The model's."""
        return self.classifier.head if self.classifier else None

    def training(self, output: str, *more: str) -> str:
        """The command that trains a new model."""
        return shlex.join(["cbctool", "train", *self.data, *self.options, *more, "-o", output])


def _unused(stem: str) -> str:
    """A name for a model that a command can write without replacing anything."""
    return next(
        name for name in chain([f"{stem}.h5"], (f"{stem}-{i}.h5" for i in count(2))) if not os.path.exists(name)
    )


def _percent(share: float) -> str:
    return f"{100 * share:.0f} %"


def _training_rows(index: Index) -> np.ndarray:
    """A test is often made to lack the shortcut."""
    is_labelled = index.labels != UNLABELLED
    is_trained_on = is_labelled & (index.splits == "train")
    return is_trained_on if is_trained_on.any() else is_labelled


def _foreground(data: FeatureDataset, seed: int) -> Foreground:
    """A model reads the whole picture where only the surroundings tell the classes, but that is the worst shortcut."""
    foreground, _ = fit_foreground(data, seed)
    return fit_foreground(data, seed, "object")[0] if ONLY_SURROUNDINGS in foreground.verdict else foreground


def _surroundings(
    data: FeatureDataset, foreground: Foreground, prepared: TrainingData, extraction: Extraction, seed: int
) -> Surroundings | str:
    """The result of the test, or why there is none."""
    if not foreground.has_background:
        return "no object stands out from them"
    if prepared.source is None:
        return "that needs the photos, which can be named beside their features"
    try:
        runner = prepared.runner or runner_for(prepared.spec, extraction, data.device)
        judged = judge_surroundings(data, prepared.source, foreground, runner, prepared.spec.layers[-1], seed)
    except InputError as error:  # stored features can be audited where their backbone cannot be had
        log.warning(str(error))
        return "the backbone could not be run on the photos"
    return judged or "there are too few photos"


def _in_words(tested: Surroundings | str) -> str:
    if isinstance(tested, str):
        return f"the surroundings were not tested: {tested}"
    return (
        f"with the object painted out, the surroundings alone tell the class of {_percent(tested.accuracy)} of "
        f"{tested.photos} photos, where the object tells {_percent(tested.of_object)} and guessing "
        f"{_percent(tested.chance)}"
    )


def _of_surroundings(tested: Surroundings, subject: Subject) -> Shortcut:
    examples = [Example(row, painted=painted) for row, painted in tested.examples]
    head = subject.head
    if head and head.reads_object_alone and head.object_model.foreground.has_background:
        advice = "this model reads the object alone, which a test with other surroundings can confirm"
        return Shortcut(tested.accuracy, _in_words(tested), advice, None, examples)
    command = subject.training(_unused("object"), "--look", "object")
    return Shortcut(tested.accuracy, _in_words(tested), "train a model that reads the object alone", command, examples)


def _of_mark(
    mark: Mark, label: str, name: str, parts: list[int], is_gone: bool, catalogue: Catalogue, subject: Subject
) -> Shortcut:
    (own, of_own), (other, of_others) = mark.found, mark.elsewhere
    where = f"it is in {own} of {of_own} of its photos, and in {other} of {of_others} others"
    found = f"one mark nearly decides {name}: {where}"
    whose = "this model" if subject.model else "the model that `train` makes by default"
    head = subject.head
    model = _unused("default")
    train = subject.training(model)
    removals = [word for part in parts for word in ("--remove", str(part))]
    edit = shlex.join(
        ["cbctool", "edit", *subject.data, "-m", subject.model or model, *removals, "-o", _unused("edited")]
    )
    command: str | None
    if is_gone:
        advice, command = "it has been removed from this model", None
    elif head and not head.reads_object_alone:
        advice, command = "this model reads all of a picture, so train one from which a mark can be removed", train
    elif parts:
        advice = (
            f"it is part {listing(map(catalogue.title, parts))} of {whose}; unless it belongs to the class, remove it"
        )
        command = edit if subject.model else f"{train} && {edit}"
    else:
        advice = f"a model that reads all of a picture would use it, but no part of {whose} lies on it"
        command = None if subject.model else train
    examples = [Example(int(row), box) for row, box in zip(mark.rows[:EXAMPLES], mark.boxes)]
    return Shortcut(mark.score, found, advice, command, examples, label, parts)


def find_shortcuts(
    data: FeatureDataset, prepared: TrainingData, subject: Subject, extraction: Extraction, seed: int
) -> Shortcuts:
    """In the training split if there is one, and otherwise in all labelled images. `data` reads `prepared`."""
    classes, names = prepared.index.classes, readable(prepared.index.classes)
    data = data.subset(_training_rows(prepared.index))
    present, labels = np.unique(data.labels, return_inverse=True)
    if len(present) < 2:
        return Shortcuts([], _in_words("that takes two classes"))
    data.labels, data.classes = labels, len(present)

    @cache
    def default_parts() -> ObjectModel:
        objects = fit_objects(data, seed)
        measure_parts(objects, data, seed)
        return objects

    found, foreground = [], _foreground(data, seed)
    for mark in find_marks(data, foreground, seed):
        if member := subject.classifier:
            columns, catalogue = parts_on(mark, data, foreground, member.head.match_parts), member.record.catalogue
        else:
            columns = parts_on(mark, data, foreground, lambda maps: default_parts().match_parts(maps[-1]))
            catalogue = Catalogue.of_new_parts(len(default_parts().owners))
        label, parts = present[mark.label], [catalogue.numbers[column] for column in columns]
        objects = member.objects if member and catalogue.removed and not parts else None
        is_gone = objects is not None and is_removed(mark, data, foreground, objects.foreground)
        found.append(_of_mark(mark, classes[label], names[label], parts, is_gone, catalogue, subject))
    tested = _surroundings(data, foreground, prepared, extraction, seed)
    if isinstance(tested, Surroundings) and tested.is_shortcut:
        found.append(_of_surroundings(tested, subject))
    return Shortcuts(sorted(found, key=lambda shortcut: -shortcut.score), _in_words(tested))
