"""From features to calibrated answers: a stored head with its temperature, or two behind a gate."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from cbctool.backbones.pipeline import Features
from cbctool.errors import InputError, cause
from cbctool.heads.base import Attribution, Explained, Head, HeadOutput
from cbctool.heads.registry import find_head
from cbctool.parts.dataset import Maps
from cbctool.parts.finder import Finder
from cbctool.parts.objects import ObjectModel
from cbctool.parts.settings import Finding
from cbctool.store.index import find_classes
from cbctool.store.model import GATE, ModelRecord

Module = TypeVar("Module", bound=nn.Module)


def _rebuilt(make: Callable[[dict[str, Tensor]], Module], arrays: dict[str, np.ndarray]) -> Module:
    try:
        return make({name: torch.from_numpy(array) for name, array in arrays.items()})
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"the model is damaged ({cause(error)}); make or copy it again") from error


def load_head(record: ModelRecord) -> Head:
    """The head of a stored model, on the CPU."""
    return _rebuilt(partial(find_head(record.head).load(), record.settings), record.parameters)


def load_finder(record: ModelRecord) -> Finder | None:
    """The finder of a stored model, if it has one."""
    if not record.finder:
        return None
    return _rebuilt(lambda state: Finder(Finding(**record.settings["tuning"]["finding"]), state), record.finder)


def arrays_of(module: nn.Module) -> dict[str, np.ndarray]:
    """What a record stores of a head or a finder."""
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


class Prediction(NamedTuple):
    """A model's answer for a batch."""

    logits: Tensor  # (B, C), calibrated
    occlusion: Tensor | None  # (B, H, W)

    @property
    def probabilities(self) -> Tensor:
        """(B, C), each row summing to 1."""
        return self.logits.softmax(1)


class Classifier(nn.Module):
    """A head with its feature space and temperature."""

    def __init__(self, record: ModelRecord) -> None:
        super().__init__()
        self.record, self.head = record, load_head(record)
        self.finder = load_finder(record)
        self.fingerprints = [spec.fingerprint(layer) for spec in record.specs() for layer in spec.outputs]

    @property
    def members(self) -> list["Classifier"]:
        """Itself, where a gate has two."""
        return [self]

    @property
    def objects(self) -> ObjectModel | None:
        """The model of the object, if its parts are the head's."""
        objects = None if self.head.has_own_parts else self.head.objects
        return objects if objects and len(objects.owners) == self.record.reliance.shape[1] else None

    @property
    def owners(self) -> np.ndarray:
        """(parts,): the class that each part was made from, or else the one that relies on it most."""
        return self.objects.owners.cpu().numpy() if self.objects else self.record.reliance.argmax(0)

    def explain(self, features: Features) -> Explained:
        """As the head explains a batch, with each part under its number and name."""
        (output, by_column), catalogue = self.head.explain(self.maps(features)), self.record.catalogue

        def attribute(image: int, label: int) -> Attribution:
            attribution = by_column(image, label)
            for part in attribution.parts:
                part.number = catalogue.numbers[part.number]
                part.name = catalogue.names.get(part.number)
            return attribution

        return Explained(output, attribute)

    def maps(self, features: Features) -> Maps:
        """The features that this head takes, with stored float16 widened."""
        chosen = [features[fingerprint] for fingerprint in self.fingerprints]
        return [one.to(torch.promote_types(one.dtype, torch.float32)) for one in chosen]

    def known(self, features: Features) -> list[bool | None]:
        """Whether each image is like one of the classes. None if the model cannot tell."""
        maps = self.maps(features)[-1]
        return self.finder.is_known(self.finder.familiarity(maps).amax(1)) if self.finder else [None] * len(maps)

    def calibrated(self, output: HeadOutput) -> Prediction:
        """The head's scores over the temperature."""
        return Prediction(output.scores / self.record.temperature, output.occlusion)

    def combined(self, predictions: Sequence[Prediction]) -> Prediction:
        """The answer, given that of each of the `members`."""
        return predictions[0]

    def forward(self, features: Features) -> Prediction:
        return self.calibrated(self.head(self.maps(features)))


class Gate(nn.Module):
    """The deep net's answer unless its confidence is below the gate, and then the compositional model's."""

    order: Tensor

    def __init__(self, record: ModelRecord) -> None:
        super().__init__()
        self.record = record
        self.deep, self.compnet = map(Classifier, record.members)
        self.register_buffer("order", torch.from_numpy(find_classes(record.classes, self.compnet.record.classes)))

    @property
    def members(self) -> list[Classifier]:
        """The deep net and the CompNet."""
        return [self.deep, self.compnet]

    def forward(self, features: Features) -> Prediction:
        return self.combined([member(features) for member in self.members])

    def combined(self, predictions: Sequence[Prediction]) -> Prediction:
        """The answer, given that of each of the `members`."""
        deep, compositional = predictions
        sure = deep.probabilities.amax(1, keepdim=True) >= self.record.settings["gate"]
        return Prediction(torch.where(sure, deep.logits, compositional.logits[:, self.order]), compositional.occlusion)


def load_classifier(record: ModelRecord) -> Classifier | Gate:
    """Any stored model, ready to apply."""
    return Gate(record) if record.head == GATE else Classifier(record)
