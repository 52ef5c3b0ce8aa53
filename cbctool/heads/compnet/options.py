"""The options of a compositional network's three stages."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cbctool.errors import UsageError
from cbctool.option_groups.base import Options, option


@dataclass(frozen=True)
class ConceptOptions(Options):
    """The von Mises-Fisher mixture of visual concepts."""

    concepts: int = option(512, "The number of visual concepts, K.", 1, 65536)
    kappa: float | None = option(None, "The concepts' concentration. Default: set from each layer's data.", 0.01, 10000)
    iterations: int = option(2, "The most EM iterations over the whole sample, after six over a small one.", 1)
    sample: int = option(200, "Feature vectors sampled for each concept. They are held in memory.", 1)


@dataclass(frozen=True)
class EmOptions(Options):
    """Each class's viewpoints, and the occluder model."""

    kind: Literal["vmf", "bernoulli"] = option("vmf", "The soft model or the hard one.")
    foreground: bool = option(True, "Give each class concepts of its own, and go by its parts where little is hidden.")
    mixtures: str = option("auto", "Viewpoints a class, or 'auto' to choose by held-out likelihood.", metavar="auto|N")
    smoothing: bool = option(True, "Blur each viewpoint and blend it with its class's mean.")
    rho: float = option(0.6, "The prior probability that a position is occluded.", 0.001, 0.999)
    floor: float | None = option(
        None,
        "The quantile of the object term that bounds the occluder term; 0 for none. Default: 0.2, transformers 0.02.",
        0,
        0.9,
    )
    coherence: float = option(0.75, "The reach of the occlusion map's Gaussian mean, in 14ths of the side.", 0, 14)
    emphasis: bool = option(True, "Weight each position's term by the length of its feature vector.")
    contrast: float = option(0.6, "How far the occlusion map is judged against an image's best-explained cells.", 0, 1)
    background: Path | None = option(None, "Unrelated photos or features to learn occluders from.", metavar="DATA")
    occluder_models: int = option(5, "How many occluder models to learn from --background.", 1, 256)

    def __post_init__(self, typed: frozenset[str] | None) -> None:
        vars(self)["mixtures"] = str(self.mixtures)  # Python callers give a number
        super().__post_init__(typed)

    def check(self) -> None:
        if not self.background:
            self.refuse("occluder_models", needs="with --background")
        if self.mixtures != "auto" and not (self.mixtures.isdecimal() and 0 < int(self.mixtures) <= 64):
            raise UsageError(f"--mixtures must be 'auto' or a number from 1 to 64, not '{self.mixtures}'")


@dataclass(frozen=True)
class CompNetLossOptions(Options):
    """The loss that a CompNet is trained on."""

    hide: float = option(0.6, "The share of a CompNet's images that a step partly hides behind other features.", 0, 1)
    vmf_weight: float = option(0.1, "g2: the weight of the CompNet's concept term.", 0)
    mixture_weight: float = option(0.01, "g3: the weight of the CompNet's viewpoint term.", 0)
