"""Stored models as things that give probabilities, and heads as stored models."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from cbctool.errors import InputError, cause
from cbctool.models.cbc.head import Cbc
from cbctool.models.compnet.head import CompNet
from cbctool.models.examples import Maps
from cbctool.models.head import Head
from cbctool.models.linear import Linear
from cbctool.runtime.device import upload
from cbctool.store.index import find_classes
from cbctool.store.model import GATE, Model

HEADS: dict[str, type[Cbc | CompNet | Linear]] = {"cbc": Cbc, "compnet": CompNet, "linear": Linear}
Features = Mapping[str, Tensor]
"""Batches of feature maps, by fingerprint."""


def load_head(model: Model, device: torch.device) -> Head:
    """The head of a stored model."""
    try:
        state = {name: torch.from_numpy(array) for name, array in model.parameters.items()}
        return HEADS[model.head](model.settings, state).to(device)
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"the model is damaged ({cause(error)}); make or copy it again") from error


def with_head(model: Model, head: Head) -> Model:
    """A model that stores the head as it is now."""
    with torch.no_grad():
        reliance, class_weights = head.reliance()
    parameters = {name: tensor.cpu().numpy() for name, tensor in head.state_dict().items()}
    return replace(model, settings=head.settings, parameters=parameters, reliance=reliance, class_weights=class_weights)


class Prediction(NamedTuple):
    """A model's answer for a batch."""

    probabilities: Tensor  # (B, C), each row summing to 1
    occlusion: Tensor | None  # (B, H, W)


class Classifier:
    """A head with its feature space and temperature."""

    def __init__(self, model: Model, device: torch.device) -> None:
        self.model, self.head = model, load_head(model, device).requires_grad_(False)
        self.fingerprints = [space.fingerprint(layer) for space in model.spaces() for layer in space.layers]
        self.members = [self]

    def maps(self, features: Features) -> Maps:
        """The features that this head takes."""
        return [features[fingerprint].float() for fingerprint in self.fingerprints]

    @torch.no_grad()
    def __call__(self, features: Features) -> Prediction:
        scores, occlusion = self.head(self.maps(features))
        return Prediction((scores / self.model.temperature).softmax(1), occlusion)


class Gate:
    """The deep net's answer unless its confidence is below the gate, and then the compositional model's."""

    def __init__(self, model: Model, device: torch.device) -> None:
        self.model, self.members = model, [Classifier(member, device) for member in model.members]
        self.order = upload(find_classes(model.classes, model.members[1].classes), device)

    def __call__(self, features: Features) -> Prediction:
        deep, compositional = (member(features) for member in self.members)
        sure = deep.probabilities.amax(1, keepdim=True) >= self.model.settings["gate"]
        chosen = torch.where(sure, deep.probabilities, compositional.probabilities[:, self.order])
        return Prediction(chosen, compositional.occlusion)


def load_classifier(model: Model, device: torch.device) -> Classifier | Gate:
    """Any stored model, ready to apply."""
    return Gate(model, device) if model.head == GATE else Classifier(model, device)
