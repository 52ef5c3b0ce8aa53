"""Model and concepts artifacts, as plain arrays. `cbctool.model` gives them behaviour."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from cbctool.runtime.files import StrPath
from cbctool.store.catalogue import Catalogue
from cbctool.store.container import Artifact, Writer, create
from cbctool.store.copies import no_sketches, photo_numbers, stored_sketches
from cbctool.store.groups import Traces, grouping
from cbctool.store.index import Index
from cbctool.store.migrations import ADDED_IN, model_from_version_1, model_from_version_2
from cbctool.store.near_copies import GIST, no_gists
from cbctool.store.spec import FeatureSpec

CONCEPTS = "concepts"
GATE = "gate"
IMPORTED = "imported"
DESCRIBED = ("head", "classes", "images", "settings", "temperature", "history", "made_by")
ARRAYS = ("reliance", "measured_on", "class_weights", "importance", "digests")
FOLD_ARRAYS = ("digests", "labels", "predicted")
NAMES_OF_PHOTOS = ("classes", "groups", "originals")
MAX_GISTS = 100_000
"""A model of more photos keeps none, since they would be most of its size."""


def _no_digests() -> np.ndarray:
    return np.zeros(0, np.uint64)


def _no_counts() -> np.ndarray:
    return np.zeros(0, np.int64)


def _no_importance() -> np.ndarray:
    return np.zeros(0, np.float32)


def _no_weights() -> np.ndarray:
    return np.zeros((0, 0), np.float32)


@dataclass
class ModelRecord:
    """A classifier, or with the head `concepts` the visual concepts that one starts from."""

    head: str
    classes: list[str]
    spec: FeatureSpec | None = None
    """None for a gate, whose members have their own, and for imported weights."""
    images: int | None = None
    """How many images it was made from."""
    settings: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    finder: dict[str, np.ndarray] = field(default_factory=dict)
    """What finds and recognises its objects, whatever the head. A gate uses its CompNet's. Older models have none."""
    reliance: np.ndarray = field(default_factory=_no_weights)
    """(classes, parts) in [0, 1]: how much each class relies on each part."""
    measured_on: np.ndarray = field(default_factory=_no_counts)
    """(classes,): where reliance is found / (images + 1), each class's images. Empty if it was not measured."""
    class_weights: np.ndarray = field(default_factory=_no_weights)
    """Raw weights for the softmax rule. Empty for a CBC, whose weights are r+ itself."""
    importance: np.ndarray = field(default_factory=_no_importance)
    """(parts,): what held-out images lose without each. Empty if that was not measured."""
    catalogue: Catalogue = field(default_factory=Catalogue)
    """The parts' numbers and names. By default they are numbered from 0."""
    folds: dict[str, np.ndarray] = field(default_factory=dict)
    """For each held-out image, its photo's digest, its label and the class that it got. Empty without folds."""
    temperature: float = 1.0
    history: list[dict[str, Any]] = field(default_factory=list)
    made_by: list[dict[str, Any]] = field(default_factory=list)
    """The commands that made it, oldest first, each with its options."""
    digests: np.ndarray = field(default_factory=_no_digests)
    """Of every photo that it was made from, sorted."""
    sketches: np.ndarray = field(default_factory=no_sketches)
    """Of the same photos, row for row. Empty in a model of version 1."""
    kin: dict[str, np.ndarray] = field(default_factory=dict)
    """Those of their other `Traces` that are known, likewise."""
    members: list["ModelRecord"] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.catalogue.issued:
            self.catalogue = Catalogue.of_new_parts(self.reliance.shape[1])

    def traces(self) -> Traces:
        """Of the photos that it was made from."""
        photos = len(self.digests)
        unknown = dict.fromkeys(NAMES_OF_PHOTOS, np.zeros(photos, np.uint64)) | {"gists": no_gists(photos)}
        return Traces(self.digests, self.sketches if len(self.sketches) else no_sketches(photos), **unknown | self.kin)

    def add_photos(self, *sources: "ModelRecord | Index") -> None:
        """Record that it was made from these images too, or from those of these models."""
        traces = Traces.join([one.traces() for one in (self, *sources)])
        traces = traces.rows(np.unique(traces.digests, return_index=True)[1])
        self.digests, self.sketches = traces.digests, traces.sketches
        kept = [*NAMES_OF_PHOTOS, *["gists"] * (len(self.digests) <= MAX_GISTS)]
        self.kin = {name: array for name in kept if (array := getattr(traces, name)).any()}

    def made_from(self, *images: Index, only_copies: bool = False) -> np.ndarray:
        """A mask of the images that are in a group with a photo that it was made from, or that are copies of one."""
        traces = Traces.join([self.traces(), *(index.traces() for index in images)])
        numbers = photo_numbers(traces.digests, traces.sketches) if only_copies else grouping(traces).numbers
        own, theirs = np.split(numbers, [len(self.digests)])
        return np.isin(theirs, own)

    def of_classes(self, rows: Sequence[int] | np.ndarray) -> "ModelRecord":
        """What a graph needs, for some of the classes or in another order."""
        arrays = {name: getattr(self, name) for name in ("reliance", "measured_on", "class_weights")}
        taken = {name: array[rows] if array.size else array for name, array in arrays.items()}
        classes = [self.classes[row] for row in rows]
        return ModelRecord(self.head, classes, settings=self.settings, catalogue=self.catalogue, **taken)

    def specs(self) -> list[FeatureSpec]:
        """The feature spaces that it needs."""
        return [self.spec] if self.spec else [spec for member in self.members for spec in member.specs()]


def write_model(path: StrPath, model: ModelRecord) -> None:
    """Write a model or concepts artifact."""
    kind = CONCEPTS if model.head == CONCEPTS else "model"
    with create(path, kind) as writer:
        writer.document("meta", _write(writer, model, "") | {"kind": kind})


def _write(writer: Writer, model: ModelRecord, prefix: str) -> dict[str, Any]:
    writer.arrays({name: getattr(model, name) for name in ARRAYS}, prefix)
    writer.arrays({"sketches": model.sketches} if len(model.sketches) else {}, prefix)
    writer.arrays(model.kin, f"{prefix}kin/")
    writer.arrays(model.parameters, f"{prefix}parameters/")
    writer.arrays(model.finder, f"{prefix}finder/")
    writer.arrays(model.folds, f"{prefix}folds/")
    return {name: getattr(model, name) for name in DESCRIBED} | {
        "catalogue": asdict(model.catalogue),
        "space": model.spec.write(writer, prefix) if model.spec else None,
        "members": [_write(writer, member, f"{prefix}members/{i}/") for i, member in enumerate(model.members)],
    }


def read_model(path: StrPath, *kinds: str, parameters: bool = True) -> ModelRecord:
    """Read a model, or an artifact of one of `kinds`. Without `parameters`, only what a graph needs."""
    artifact = Artifact(path, *(kinds or ("model",)))
    with artifact.guard():
        return _read(artifact, artifact.meta, "", parameters)


def _read(artifact: Artifact, meta: dict[str, Any], prefix: str, parameters: bool) -> ModelRecord:
    model = ModelRecord(
        **{name: meta[name] for name in DESCRIBED},
        spec=FeatureSpec.read(artifact, meta["space"], prefix, parameters) if meta["space"] else None,
        parameters=artifact.arrays(f"{prefix}parameters/") if parameters else {},
        finder=artifact.arrays(f"{prefix}finder/") if parameters else {},
        folds=artifact.arrays(f"{prefix}folds/"),
        kin=artifact.arrays(f"{prefix}kin/") if parameters else {},
        members=[_read(artifact, m, f"{prefix}members/{i}/", parameters) for i, m in enumerate(meta["members"])],
    )
    if artifact.version == 1:
        model_from_version_1(model.head, model.settings, model.made_by, model.parameters)
    if artifact.version <= 2:
        model_from_version_2(model.head, model.settings, model.made_by, model.finder)
    for name in ARRAYS:
        if artifact.version >= ADDED_IN.get(name, 1):
            setattr(model, name, artifact.array(prefix + name))
    if parameters and f"{prefix}sketches" in artifact.datasets:
        model.sketches = stored_sketches(artifact.array(f"{prefix}sketches"), len(model.digests))
    shapes = dict.fromkeys(NAMES_OF_PHOTOS, model.digests.shape) | {"gists": (len(model.digests), GIST)}
    if any(array.shape != shapes.get(name) or not np.isfinite(array).all() for name, array in model.kin.items()):
        raise ValueError("what is known of its photos does not have a row a photo")
    if model.reliance.ndim != 2 or len(model.reliance) != len(model.classes):
        raise ValueError("reliance does not have a row a class")
    parts = model.reliance.shape[1]
    model.catalogue = Catalogue.read(meta["catalogue"]) if artifact.version >= 3 else Catalogue.of_new_parts(parts)
    if len(set(model.catalogue.numbers)) != parts or model.importance.shape not in ((0,), (parts,)):
        raise ValueError("the parts do not have a number and an importance each")
    if model.folds and len({model.folds[name].shape for name in FOLD_ARRAYS}) > 1:
        raise ValueError("the arrays of the folds differ in length")
    if not ((model.reliance >= 0) & (model.reliance <= 1)).all():
        raise ValueError("reliance is outside [0, 1]")
    if model.measured_on.shape not in ((0,), (len(model.classes),)) or (model.measured_on < 1).any():
        raise ValueError("measured_on does not have a count a class")
    if not all(
        np.isfinite(array).all() for array in (model.importance, *model.parameters.values(), *model.finder.values())
    ):
        raise ValueError("a parameter is not finite")
    return model
