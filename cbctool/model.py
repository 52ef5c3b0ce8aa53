"""The public Model: a backbone and a classifier, loaded once."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor, nn

from cbctool.backbones.pipeline import FeatureExtractor, Features
from cbctool.classifier import Classifier, Gate, load_classifier
from cbctool.data.images import Selection
from cbctool.data.in_memory import InMemoryImages
from cbctool.data.inputs import Paths, as_list
from cbctool.data.photo import Picture
from cbctool.errors import InputError, UsageError
from cbctool.explain.attributions import explain_images
from cbctool.locating.framing import View, view_of
from cbctool.locating.objects import Found, locate_objects
from cbctool.option_groups.base import checked, require_choice
from cbctool.option_groups.common import DEFAULT_MIN_PROBABILITY, Compute, Extraction, PlotFormat, Precision
from cbctool.runtime.device import choose_device
from cbctool.runtime.files import StrPath, check_output, format_of
from cbctool.store.collection import Batch
from cbctool.store.model import IMPORTED, ModelRecord, read_model
from cbctool.text import distinct_names


class Model(nn.Module):
    """A trained classifier with its backbone. `cbctool.load` makes one.

    `predict`, `explain` and `locate` take images as they come, and treat them as the commands do. Calling the model
    takes a float tensor and keeps gradients. Its own weights are frozen.
    """

    def __init__(self, name: str, record: ModelRecord, backbone: FeatureExtractor) -> None:
        super().__init__()
        self.name, self.record, self.backbone = name, record, backbone
        self.classifier: Classifier | Gate = load_classifier(record).to(backbone.device)
        self.requires_grad_(False).eval()

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the columns of `predict` and of the logits."""
        return list(self.record.classes)

    @property
    def size(self) -> int:
        """The side in pixels that images are warped to. For a gate of two backbones, the larger."""
        return max(spec.size for spec in self.record.specs())

    @property
    def device(self) -> torch.device:
        """Where it runs. `to` moves it, like any module."""
        return self.backbone.device

    @property
    def finds_objects(self) -> bool:
        """Whether it can locate objects and tell unknown images, which a model without a finder cannot."""
        return self.classifier.members[-1].finder is not None

    def forward(self, pixels: Tensor) -> Tensor:
        """Float (B, 3, H, W) in [0, 1], of any height and width -> (B, C) calibrated logits."""
        if not (isinstance(pixels, Tensor) and pixels.is_floating_point() and pixels.shape[1:-2] == (3,)):
            raise InputError(
                "calling a model takes a float tensor (B, 3, H, W) in [0, 1]; `predict` takes other images"
            )
        logits: Tensor = self.classifier(self.backbone(pixels)).logits
        return logits

    def predict(self, images: Any) -> np.ndarray:
        """(N, C) probabilities of one image or many: paths, PIL images, uint8 (H, W, 3) arrays or (3, H, W) tensors."""
        data = InMemoryImages(images)
        if len(data) == 0:
            return np.zeros((0, len(self.record.classes)), np.float32)
        return np.concatenate([self.probabilities(view.features) for _, view in self.views(data)])

    def known(self, images: Any) -> list[bool | None]:
        """For each image that `predict` takes, whether it is like one of the classes."""
        data, member = InMemoryImages(images), self.classifier.members[-1]
        return [known for _, view in (self.views(data) if len(data) else ()) for known in member.known(view.features)]

    def views(self, data: Selection) -> Iterator[tuple[Batch, View]]:
        """Each batch of a data set, and what the model looks at in it."""
        for batch in self.backbone.batches(data):
            yield batch, view_of(self.classifier, self.backbone, data, batch)

    @torch.no_grad()
    def probabilities(self, features: Features) -> np.ndarray:
        """(B, C)."""
        probabilities: np.ndarray = self.classifier(features).probabilities.cpu().numpy()
        return probabilities

    def explain(self, image: Any, output: StrPath | None = None, *, asked: str | None = None) -> dict[str, Any]:
        """Why one image scores as it does for the predicted class, and for the runner-up or the class `asked`.

        Returns what `explain --json` gives for a model, and draws it in `output` (PNG, SVG or PDF) if that is named.
        """
        data = _one_image("explain", image, output)
        ((_, view),) = self.views(data)
        (explained,) = explain_images(self.name, self.classifier, view, asked)
        if output is not None:
            from cbctool.views import explanation, style

            style.save(explanation.draw(data.index.names[0], data.picture(0), explained.classes), output)
        return explained.describe()

    def locate(
        self, image: Any, output: StrPath | None = None, *, threshold: float = DEFAULT_MIN_PROBABILITY
    ) -> list[dict[str, Any]]:
        """The objects in one photo as rows of `locate --json`, the likeliest first; an empty list if there are none.

        They are drawn in `output` (PNG, SVG or PDF) if that is named.
        """
        data, threshold = _one_image("locate", image, output), checked("threshold", threshold, float, 0, 1)
        data.scale_for(self.backbone.specs)
        name, picture = data.index.names[0], data.picture(0)
        found = self.objects(picture, threshold)
        if output is not None:
            from cbctool.views import scene, style

            style.save(scene.draw(name, picture.rgb, found, self.classes), output)
        return [{"image": name} | one.describe(self.classes, picture) for one in found]

    def objects(self, picture: Picture, threshold: float = DEFAULT_MIN_PROBABILITY) -> list[Found]:
        """The objects in a decoded photo."""
        self.require_finder("locate objects")
        return locate_objects(self.classifier, self.backbone, picture, threshold)

    def require_finder(self, purpose: str) -> None:
        """Refuse a model from before models knew their objects."""
        if not self.finds_objects:
            raise InputError(f"{self.name} is from an earlier cbctool and cannot {purpose}; train it again")


def _one_image(method: str, image: Any, output: StrPath | None) -> InMemoryImages:
    data = InMemoryImages(image)
    if len(data) != 1:
        raise InputError(f"{method} takes one image, not {len(data)}; call it for each")
    if output is not None:
        require_choice("format", format_of(output), get_args(PlotFormat))
        check_output(output, data.index.names)
    return data


def read_models(paths: Paths) -> dict[str, ModelRecord]:
    """Models that can be applied, by what tables and pictures call them."""
    files = as_list(paths)
    if not files:
        raise UsageError("name at least one model")
    records = [read_model(path) for path in files]
    for path, record in zip(files, records):
        if record.head == IMPORTED:
            raise InputError(f"{path} holds only imported class weights; use it with scg or wordnet-score")
    short = [Path(str(path)).stem if os.path.isfile(str(path)) else one.head for path, one in zip(files, records)]
    return dict(zip(distinct_names(short, list(map(str, files))), records))


def load_models(paths: Paths, extraction: Extraction, compute: Compute) -> list[Model]:
    """Models that share one extractor, whose networks are loaded only when images need them."""
    records = read_models(paths)
    specs = [spec for record in records.values() for spec in record.specs()]
    backbone = FeatureExtractor(specs, extraction, compute.batch_size).to(choose_device(compute.device))
    return [Model(name, record, backbone) for name, record in records.items()]


def load(
    path: StrPath,
    device: str | torch.device | None = None,
    *,
    weights: StrPath | None = None,
    precision: Precision = "auto",
) -> Model:
    """Load a model with its backbone.

    `device` is as on the command line: by default CUDA, else MPS, else the CPU. `weights` is a file of the
    backbone's weights, for a machine that cannot reach the hub. `precision` is the arithmetic of the methods that
    take images.
    """
    extraction = Extraction(weights=Path(weights) if weights else None, precision=precision)
    (model,) = load_models([path], extraction, Compute(None if device is None else str(device)))
    model.backbone.backbones()
    return model
