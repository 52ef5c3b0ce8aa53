"""Feature spaces: everything that decides what a feature vector means."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from cbctool.errors import InputError, listing
from cbctool.store.container import Artifact, Writer
from cbctool.store.index import digest_of

CLASS_TOKEN = "class-token"
"""A transformer's own summary of an image. It is handled like a layer whose lattice has one cell."""


@dataclass(frozen=True)
class FeatureSpec:
    """A backbone, its preprocessing and some of its layers."""

    backbone: str
    weights_digest: str
    size: int
    mean: list[float]
    std: list[float]
    shapes: dict[str, list[int]]  # layer -> [H, W, D], in the order in which the network computes them
    weights: dict[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)
    """The backbone's weights, if they were changed or came from a file."""
    architecture: dict[str, Any] = field(default_factory=dict, compare=False)
    """For a model from outside timm's registry: timm's `name` for its kind, its `arguments` and its `config`."""
    revision: str | None = field(default=None, compare=False)
    """Where on the hub its weights came from, as OWNER/NAME@COMMIT."""
    transformer: bool = field(default=False, compare=False)
    """Whether the network has self-attention."""
    class_token: bool = field(default=False, compare=False)
    """Whether the space includes the class token of its deepest layer."""
    offers_class_token: bool = field(default=False, compare=False)
    """Whether it could. Extraction then computes it too, so that the features serve every head."""
    value_range: tuple[float, float] | None = None
    """The values of deep images that became black and white, if the photos had any."""

    @property
    def layers(self) -> list[str]:
        """The layers, the deepest last."""
        return list(self.shapes)

    @property
    def outputs(self) -> dict[str, list[int]]:
        """The shape of each array that is extracted: the class token if there is one, and then the layers."""
        token = {CLASS_TOKEN: [1, 1, self.shapes[self.layers[-1]][2]]} if self.class_token else {}
        return token | self.shapes

    @property
    def network(self) -> str:
        """A digest of all but the layers: spaces that share it can be extracted in one pass."""
        kind, arguments = self.architecture.get("name", self.backbone), self.architecture.get("arguments")
        network = [kind.partition(".")[0], self.weights_digest, self.size, self.mean, self.std]
        return digest_of([*network, *filter(None, (arguments, self.value_range))])

    def fingerprint(self, layer: str) -> str:
        """Features belong together when this is the same, whichever images made them."""
        return digest_of([self.network, layer])

    def __str__(self) -> str:
        values = ", values {:g} to {:g}".format(*self.value_range) if self.value_range else ""
        return f"{self.backbone} {'+'.join(self.layers)} at {self.size} px (weights {self.weights_digest[:8]}{values})"

    def pick(self, layers: list[str]) -> "FeatureSpec":
        """The same space with only these layers, or all if none are named."""
        if missing := [layer for layer in layers if layer not in self.shapes]:
            raise InputError(f"there is no layer {listing(missing)} in {self}; choose from those, or extract it")
        shapes = {name: shape for name, shape in self.shapes.items() if name in layers or not layers}
        picked = replace(self, shapes=shapes)
        return picked if self.layers[-1] in shapes else replace(picked, class_token=False, offers_class_token=False)

    def holds(self, other: "FeatureSpec") -> bool:
        """Whether features of this space include those of the other."""
        return self.network == other.network and other.outputs.keys() <= self.outputs.keys()

    def describe(self) -> dict[str, Any]:
        """All but the weights, as JSON."""
        described = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "weights"}
        fingerprints = {layer: self.fingerprint(layer) for layer in self.layers}
        return described | {"layers": self.layers, "fingerprints": fingerprints}

    def write(self, writer: Writer, prefix: str = "") -> dict[str, Any]:
        """Store the weights, and return the description for the artifact's metadata."""
        writer.arrays(self.weights, f"{prefix}backbone/")
        return self.describe()

    @staticmethod
    def read(artifact: Artifact, described: dict[str, Any], prefix: str = "", weights: bool = True) -> "FeatureSpec":
        """The inverse of `write`."""
        values = {name: value for name, value in described.items() if name not in ("fingerprints", "layers")}
        values["shapes"] = {layer: described["shapes"][layer] for layer in described["layers"]}
        if values.get("value_range"):
            low, high = values["value_range"] = tuple(map(float, values["value_range"]))
            if not low < high:
                raise ValueError("its range of values is empty")
        return FeatureSpec(**values, weights=artifact.arrays(f"{prefix}backbone/") if weights else {})
