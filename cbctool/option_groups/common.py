"""The groups of options that belong to no head."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cbctool.errors import UsageError, suggestion
from cbctool.option_groups.base import Options, option

DEFAULT_BACKBONE = "dinov2-reg"
DEFAULT_SIZE = 224
DEFAULT_THRESHOLD = 0.8
DEFAULT_MIN_PROBABILITY = 0.1
Kind = Literal["white", "noise", "texture", "object", "fence", "leaves"]
Level = Literal["L0", "L1", "L2", "L3"]
Precision = Literal["auto", "float32", "int8"]
PlotFormat = Literal["png", "svg", "pdf"]
BoxFormat = Literal["coco", "csv"]
GraphFormat = Literal["gml", "graphml", "dot", "json", "html", "svg", "png", "pdf"]
LABEL_ROLES = ("label", "labels", "whole-label")
COLUMN_ROLES = ("path", *LABEL_ROLES, "split", "group", "condition", "mask", "xmin", "ymin", "xmax", "ymax")
FOLDER_ROLES = ("split", "condition", "class", "group", "*")


@dataclass(frozen=True)
class Reading(Options):
    """Which images of a data set to take."""

    split: str | None = option(
        None, "The split to take, or 'all'. Default: train for fitting; test, else val, for testing.", metavar="NAME"
    )
    classes: list[str] = option([], "Take only these classes (comma-separated, or repeat the option).", metavar="NAMES")
    masks: Path | None = option(None, "Occlusion masks that mirror the image tree by stem.", metavar="DIR")
    crop: bool = option(True, "Crop each image to its box, if half or more of its split have one.")
    skip_bad: bool = option(False, "Leave out unreadable photos, and list them, instead of stopping.")
    per_class: int | None = option(None, "Take at most N images of each class and split, the same ones every time.", 1)
    column: list[str] = option(
        [],
        "Which column of a table is the path, label, split, group or condition; repeat it for several. Without a "
        "header, NAME is the column's number from 1. An empty NAME says that there is none. Other roles are labels "
        "(several in a cell), whole-label (one, whatever it seems), mask, xmin, ymin, xmax and ymax. In VOC's XML, the "
        "condition can be some of the flags truncated, occluded and difficult, with commas between them.",
        metavar="ROLE=NAME",
    )
    folders: str | None = option(
        None,
        "What each level of folders is, such as 'split/*/class' or class/group: a split, condition, class or group, "
        "or * for a level that means nothing.",
        metavar="PATTERN",
    )
    box_pixels: Literal["declared", "photo"] | None = option(
        None,
        "Where a photo is not of the size that its annotation declares, which of the two the boxes are measured in. "
        "By default it is the one that the boxes make certain.",
    )
    value_range: str | None = option(
        None,
        "The values of deep images that become black and white. By default they are the model's, or else are "
        "measured on the set.",
        metavar="LOW,HIGH",
    )

    def check(self) -> None:
        self.named_columns()
        self.levels()
        self.black_and_white()

    def named_columns(self) -> dict[str, str]:
        """`column`, as each role's NAME."""
        named: dict[str, str] = {}
        for entry in self.column:
            role, equals, name = map(str.strip, entry.partition("="))
            if not equals:
                raise UsageError(f"--column must be ROLE=NAME, such as label=breed, not '{entry}'")
            if (role := "label" if role == "class" else role) not in COLUMN_ROLES:
                raise UsageError(f"--column has no role '{role}'; {suggestion(role, COLUMN_ROLES)}")
            if role in named or (role in LABEL_ROLES and named.keys() & LABEL_ROLES):
                raise UsageError(f"--column names the {role} twice; name it once")
            named[role] = name
        return named

    def levels(self) -> tuple[str, ...]:
        """`folders`, as each level's role."""
        levels = [] if self.folders is None else self.folders.strip().strip("/").split("/")
        levels = ["class" if role == "label" else role for role in levels]
        for role in levels:
            if role not in FOLDER_ROLES:
                raise UsageError(f"--folders has no role '{role}'; {suggestion(role, FOLDER_ROLES)}")
            if role in ("split", "condition", "class") and levels.count(role) > 1:
                raise UsageError(f"--folders names the {role} twice; write * for one of those levels")
        return tuple(levels)

    def black_and_white(self) -> tuple[float, float] | None:
        """`value_range`, as numbers."""
        if self.value_range is None:
            return None
        try:
            low, high = map(float, self.value_range.split(","))
        except ValueError:
            low = high = math.nan
        if not -math.inf < low < high < math.inf:
            raise UsageError(f"--value-range must be two rising numbers, such as 0,4095, not '{self.value_range}'")
        return low, high


@dataclass(frozen=True)
class Extraction(Options):
    """How images become features."""

    backbone: str | None = option(
        None,
        "dinov2-reg (the default), dinov2-base, dinov2, vgg16, resnet50, densenet121, resnet18, pixels, or any name "
        "that timm takes, such as hf-hub:OWNER/NAME@REVISION or local-dir:PATH.",
        metavar="NAME",
    )
    layer: list[str] = option([], "A layer to use; repeat it for several. Default: the deepest.", metavar="NAME")
    size: int | None = option(None, f"The side in pixels that images are warped to. Default: {DEFAULT_SIZE}.", 8, 2048)
    weights: Path | None = option(None, "The backbone's weights, in place of the hub's.", metavar="FILE")
    precision: Precision = option(
        "auto",
        "The backbone's arithmetic. auto: the quickest that keeps a mean cosine of 0.999 with float32. int8: quicker "
        "on a CPU, at about 0.996. Features of all three work together.",
    )


@dataclass(frozen=True)
class Compute(Options):
    """Where the work runs."""

    device: str | None = option(
        None, "cpu, cuda, cuda:N or mps. Default: CUDA, else MPS, else the CPU.", metavar="NAME"
    )
    seed: int = option(0, "The seed of every random choice.", 0, 2**32 - 1)
    batch_size: int | None = option(
        None, "Images at a time; in train, images a step. Default: chosen for the task and the device.", 1
    )
    cache: float = option(0.5, "The share of a GPU's free memory in which features may be kept.", 0, 0.9)


@dataclass(frozen=True)
class Validation(Options):
    """The folds that choose the epoch and calibrate."""

    validation: float = option(
        0.2, "The share of each class in a fold; 0 for no folds. The model itself is fitted to all images.", 0, 0.5
    )


@dataclass(frozen=True)
class Looking(Options):
    """What the class is read from."""

    look: Literal["auto", "object", "whole"] = option(
        "auto",
        "The object alone, or the whole picture. auto takes the object, unless none stands out or it cannot tell the "
        "classes apart.",
    )


@dataclass(frozen=True)
class LoopOptions(Options):
    """Gradient training of any head."""

    head: str = option("cbc", "The classifier to train.")
    fresh: bool = option(False, "With --head compnet: run learn-vcs and fit-em first.")
    epochs: int | None = option(
        None, "Passes over the data. By default none where the closed form is final, else until validation stalls.", 0
    )
    learning_rate: float | None = option(None, "One Adam rate for the whole head. Default: a rate a parameter.", 0)
    finetune: bool = option(False, "Train the backbone too, and store it in the model. Needs images.")
    backbone_rate: float | None = option(None, "The backbone's Adam rate. Default: 1e-4, transformers 1e-5.", 0)
    augment: Literal["cutout", "cutpaste"] | None = option(
        None, "Hide rectangles behind the mean colour, or behind patches of other training images. Needs images."
    )
    occluders: Path | None = option(
        None,
        "Also train on views of the images behind these photos or cut-outs of other things. Needs images.",
        metavar="DIR",
    )
    weight_decay: float = option(1e-4, "g1: the weight of the squared distance of the weights from their start.", 0)

    def check(self) -> None:
        if not self.finetune:
            self.refuse("backbone_rate", needs="with --finetune")
        if self.occluders and (self.finetune or self.augment):
            raise UsageError("--occluders stores its views' features, so it cannot go with --finetune or --augment")


@dataclass(frozen=True)
class OcclusionOptions(Options):
    """Which conditions to make, and from what."""

    kind: list[Kind] = option([], "An occluder kind; repeat it for several. Default: white, noise, texture and object.")
    level: list[Level] = option([], "A level; repeat it for several. Default: L0 to L3.")
    occluders: Path | None = option(None, "Transparent PNGs, or a VOC or COCO set with segmentations.", metavar="DIR")
    textures: Path | None = option(None, "Texture photos. Default: generated textures.", metavar="DIR")
    size: int = option(DEFAULT_SIZE, "The side in pixels that images are warped to.", 16, 2048)
    seed: int = option(0, "The seed of every random choice.", 0, 2**32 - 1)

    def check(self) -> None:
        for name, kind in (("occluders", "object"), ("textures", "texture")):
            if (self.kind and kind not in self.kind) or set(self.level) == {"L0"}:
                self.refuse(name, needs=f"with --kind {kind}, at a level above L0")


@dataclass(frozen=True)
class GraphOptions(Options):
    """Which classes count as sharing a part."""

    threshold: float | None = option(
        None,
        f"Join classes if a part is found in more than this share of each one's photos. Default: {DEFAULT_THRESHOLD}.",
        0,
        1,
    )
    top: int | None = option(None, "Keep only this many of the strongest edges.", 1)
    min_support: float = option(0.0, "With several models, the least share of them that must have an edge.", 0, 1)
    rule: Literal["reliance", "softmax"] = option(
        "reliance", "Use the model's stored reliance, or Holdijk's softmax over each class's weights."
    )


@dataclass(frozen=True)
class Naming(Options):
    """How classes find their place in a taxonomy."""

    synsets: Path | None = option(None, "A YAML or TSV map from class names to synsets or wnids.", metavar="FILE")
    hierarchy: Path | None = option(None, "Your own taxonomy, as rows of child and parent.", metavar="FILE")
