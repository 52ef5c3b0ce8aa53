"""Groups of options, shared by the Python functions and the command line.

A field's name, default, help and range are written here once; `--help`, the manual pages and the checks of
configuration files all come from it.
"""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from cbctool.errors import UsageError

DEFAULT_BACKBONE = "dinov2"
DEFAULT_SIZE = 224
DEFAULT_THRESHOLD = 0.8
Kind = Literal["white", "noise", "texture", "object"]
Level = Literal["L0", "L1", "L2", "L3"]
PlotFormat = Literal["png", "svg", "pdf"]
GraphFormat = Literal["gml", "graphml", "dot", "json", "html", "svg", "png", "pdf"]


def option(default: Any, help: str, low: float = -math.inf, high: float = math.inf, metavar: str | None = None) -> Any:
    """A field with its help, and for a number its closed range."""
    metadata = {"help": help, "low": low, "high": high, "metavar": metavar}
    if default == []:
        return field(default_factory=list, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Options:
    """A group of options that checks its ranges."""

    def __post_init__(self) -> None:
        for item in fields(self):
            value, low, high = getattr(self, item.name), item.metadata["low"], item.metadata["high"]
            if isinstance(value, int | float) and not (low <= value <= high and math.isfinite(value)):
                limits = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
                raise UsageError(f"--{item.name.replace('_', '-')} must be {limits}, not {value}")

    def record(self) -> dict[str, Any]:
        """The values for an artifact's metadata, which holds no paths."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        paths = [item.name for item in fields(self) if item.type == Path | None and values[item.name]]
        return values | {name: Path(values[name]).absolute().name for name in paths}


@dataclass(frozen=True)
class Reading(Options):
    """Which images of a data set to take."""

    split: str | None = option(
        None, "The split to take, or 'all'. Default: train for fitting; test, else val, for testing.", metavar="NAME"
    )
    classes: list[str] = option([], "Take only these classes (comma-separated, or repeat the option).", metavar="NAMES")
    masks: Path | None = option(None, "Occlusion masks that mirror the image tree by stem.", metavar="DIR")
    crop: bool = option(True, "Crop each image to its box, where the data set gives one.")
    skip_bad: bool = option(False, "Leave out unreadable photos, and list them, instead of stopping.")


@dataclass(frozen=True)
class Extraction(Options):
    """How images become features."""

    backbone: str | None = option(
        None,
        "dinov2 (the default), vgg16, resnet50, densenet121, resnet18, pixels, or any timm model's name.",
        metavar="NAME",
    )
    layer: list[str] = option([], "A layer to use; repeat it for several. Default: the last.", metavar="NAME")
    size: int | None = option(None, f"The side in pixels that images are warped to. Default: {DEFAULT_SIZE}.", 8, 2048)
    weights: Path | None = option(None, "The backbone's weights, in place of the hub's.", metavar="FILE")


@dataclass(frozen=True)
class Compute(Options):
    """Where the work runs."""

    device: str | None = option(
        None, "cpu, cuda, cuda:N or mps. Default: CUDA, else MPS, else the CPU.", metavar="NAME"
    )
    seed: int = option(0, "The seed of every random choice.", 0, 2**32 - 1)
    batch_size: int | None = option(None, "Images at a time. Default: chosen for the task and the device.", 1)
    cache: float = option(0.5, "The share of a GPU's free memory in which features may be kept.", 0, 0.9)


@dataclass(frozen=True)
class ConceptOptions(Options):
    """The von Mises-Fisher mixture of visual concepts."""

    concepts: int = option(512, "The number of visual concepts, K.", 1, 65536)
    kappa: float | None = option(None, "The concepts' concentration. Default: set from each layer's data.", 0.01, 10000)
    iterations: int = option(12, "The most EM iterations.", 1)
    sample: int = option(200, "Feature vectors sampled for each concept. They are held in memory.", 1)


@dataclass(frozen=True)
class EmOptions(Options):
    """The mixtures of spatial patterns, and the occluder model."""

    kind: Literal["vmf", "bernoulli"] = option("vmf", "The soft model or the hard one.")
    mixtures: str = option("auto", "Components a class, or 'auto' to choose by held-out likelihood.", metavar="auto|N")
    smoothing: bool = option(True, "Blur each pattern and blend it with its class's mean.")
    rho: float = option(0.6, "The prior probability that a position is occluded.", 0.001, 0.999)
    floor: float = option(0.05, "The quantile of the object term that bounds the occluder term; 0 for none.", 0, 0.9)
    coherence: float = option(0.75, "The reach of the spatial prior on occlusion, in 14ths of the side.", 0, 14)
    emphasis: bool = option(True, "Weight each position's term by the length of its feature vector.")
    contrast: float = option(0.5, "How far the occlusion map is judged against an image's best-explained cells.", 0, 1)
    background: Path | None = option(None, "Unrelated photos or features to learn occluders from.", metavar="DATA")
    occluder_models: int = option(5, "How many occluder models to learn from --background.", 1, 256)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mixtures != "auto" and not (str(self.mixtures).isdecimal() and 0 < int(self.mixtures) <= 64):
            raise UsageError(f"--mixtures must be 'auto' or a number from 1 to 64, not '{self.mixtures}'")


@dataclass(frozen=True)
class Validation(Options):
    """The training images that are kept from fitting."""

    validation: float = option(0.1, "The share of each class held out to choose the epoch and calibrate.", 0, 0.5)


@dataclass(frozen=True)
class TrainOptions(Options):
    """Gradient training of any head."""

    head: Literal["cbc", "compnet", "linear"] = option("cbc", "The classifier to train.")
    fresh: bool = option(False, "With --head compnet: run learn-vcs and fit-em first.")
    epochs: int | None = option(None, "Passes over the data. Default: chosen for the head and the data's size.", 0)
    learning_rate: float | None = option(None, "One Adam rate for the whole head. Default: a rate a parameter.", 0)
    finetune: bool = option(False, "Train the backbone too, and store it in the model. Needs images.")
    backbone_rate: float | None = option(None, "The backbone's Adam rate. Default: 1e-4, transformers 1e-5.", 0)
    augment: Literal["cutout", "cutpaste"] | None = option(
        None, "Hide rectangles behind the mean colour, or behind patches of other training images. Needs images."
    )
    hide: float = option(0.6, "The share of a CompNet's images that a step partly hides behind other features.", 0, 1)
    weight_decay: float = option(1e-4, "g1: the weight of the squared distance of the weights from their start.", 0)
    vmf_weight: float = option(0.1, "g2: the weight of the CompNet's concept term.", 0)
    mixture_weight: float = option(0.01, "g3: the weight of the CompNet's mixture term.", 0)


@dataclass(frozen=True)
class CbcOptions(Options):
    """The components and reasoning of a CBC."""

    components: int | None = option(None, "The number of components. Default: 5 a class.", 1, 100_000)
    window: int = option(1, "The side of a component, in lattice cells.", 1, 64)
    start: Literal["clusters", "patches"] = option(
        "clusters", "Start from clusters with measured reasoning, or as the paper does from random patches."
    )
    loss: Literal["cross-entropy", "margin"] = option("cross-entropy", "The CBC's loss.")
    margin: float = option(0.1, "The margin of --loss margin.", 0, 1)
    anchor: float = option(1.0, "How firmly the reasoning is tied to its start.", 0)
    dropout: float = option(0.5, "The share of an image's windows that each training step leaves out.", 0, 0.95)
    blur: float = option(2.0, "The reach of a Gaussian mean over neighbouring features, in 14ths of the side.", 0, 14)
    context: float = option(0.5, "The share of the image's mean feature that each position takes on.", 0, 0.95)
    centre: bool = option(True, "Subtract the mean training feature before taking cosines.")


@dataclass(frozen=True)
class OcclusionOptions(Options):
    """Which conditions to make, and from what."""

    kind: list[Kind] = option([], "An occluder kind; repeat it for several. Default: all that can be made.")
    level: list[Level] = option([], "A level; repeat it for several. Default: L0 to L3.")
    occluders: Path | None = option(None, "Transparent PNGs, or a VOC or COCO set with segmentations.", metavar="DIR")
    textures: Path | None = option(None, "Texture photos. Default: generated textures.", metavar="DIR")
    size: int = option(DEFAULT_SIZE, "The side in pixels that images are warped to.", 16, 2048)
    seed: int = option(0, "The seed of every random choice.", 0, 2**32 - 1)


@dataclass(frozen=True)
class GraphOptions(Options):
    """Which classes count as sharing a part."""

    threshold: float | None = option(
        None, f"Classes share a part when both rely on it more than this. Default: {DEFAULT_THRESHOLD}.", 0, 1
    )
    top: int | None = option(None, "Keep only this many of the strongest edges.", 1)
    min_support: float = option(0.0, "With several models, the least share of them that must have an edge.", 0, 1)
    rule: Literal["reliance", "softmax"] = option(
        "reliance", "Use the model's stored reliance, or the paper's softmax over each class's weights."
    )


@dataclass(frozen=True)
class Naming(Options):
    """How classes find their place in a taxonomy."""

    synsets: Path | None = option(None, "A YAML or TSV map from class names to synsets or wnids.", metavar="FILE")
    hierarchy: Path | None = option(None, "Your own taxonomy, as rows of child and parent.", metavar="FILE")
