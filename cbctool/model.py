"""The public Model: a backbone and a classifier, loaded once."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor, nn

from cbctool.backbones.pipeline import FeatureExtractor
from cbctool.classifier import Classifier, Gate, load_classifier
from cbctool.data.images import Selection
from cbctool.data.in_memory import InMemoryImages
from cbctool.data.inputs import Paths, as_list
from cbctool.errors import InputError, UsageError
from cbctool.explain.attributions import Explanation, explain_image
from cbctool.option_groups.base import require_choice
from cbctool.option_groups.common import Compute, Extraction, PlotFormat
from cbctool.runtime.device import choose_device
from cbctool.runtime.files import StrPath, check_output, format_of
from cbctool.store.collection import Batch
from cbctool.store.model import IMPORTED, ModelRecord, read_model
from cbctool.text import distinct_names


class Model(nn.Module):
    """A trained classifier with its backbone. `cbctool.load` makes one.

    `predict` and `explain` take images as they come, and treat them as the commands do. Calling the model takes a
    float tensor and keeps gradients. Its own weights are frozen.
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

    def forward(self, pixels: Tensor) -> Tensor:
        """Float (B, 3, H, W) in [0, 1], of any height and width -> (B, C) calibrated logits."""
        if not (isinstance(pixels, Tensor) and pixels.is_floating_point() and pixels.shape[1:-2] == (3,)):
            raise InputError(
                "calling a model takes a float tensor (B, 3, H, W) in [0, 1]; `predict` takes other images"
            )
        logits: Tensor = self.classifier(self.backbone(pixels.to(self.backbone.anchor))).logits
        return logits

    def predict(self, images: Any) -> np.ndarray:
        """(N, C) probabilities of one image or many: paths, PIL images, uint8 (H, W, 3) arrays or (3, H, W) tensors."""
        data = InMemoryImages(images)
        if len(data) == 0:
            return np.zeros((0, len(self.record.classes)), np.float32)
        return np.concatenate([probabilities for _, probabilities in self.probabilities(data)])

    @torch.no_grad()
    def probabilities(self, data: Selection) -> Iterator[tuple[Batch, np.ndarray]]:
        """Each batch of a data set, with its probabilities (B, C)."""
        for batch in self.backbone.batches(data):
            yield batch, self.classifier(batch.arrays).probabilities.cpu().numpy()

    def explain(self, image: Any, output: StrPath | None = None, *, asked: str | None = None) -> dict[str, Any]:
        """Why one image scores as it does for the predicted class, and for the runner-up or the class `asked`.

        Returns what `explain --json` gives for a model, and draws it in `output` (PNG, SVG or PDF) if that is named.
        """
        data = InMemoryImages(image)
        if len(data) != 1:
            raise InputError(f"explain takes one image, not {len(data)}; call it for each")
        if output is not None:
            require_choice("format", format_of(output), get_args(PlotFormat))
            check_output(output, data.index.names)
        (batch,) = self.backbone.batches(data)
        explained: Explanation = explain_image(self.name, self.classifier, batch.arrays, asked)
        if output is not None:
            from cbctool.views import explanation, style

            style.save(explanation.draw(data.index.names[0], data.picture(0).rgb, explained.classes), output)
        return explained.describe()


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


def load(path: StrPath, device: str | torch.device | None = None, *, weights: StrPath | None = None) -> Model:
    """Load a model with its backbone.

    `device` is as on the command line: by default CUDA, else MPS, else the CPU. `weights` is a file of the
    backbone's weights, for a machine that cannot reach the hub.
    """
    extraction = Extraction(weights=Path(weights) if weights else None)
    (model,) = load_models([path], extraction, Compute(None if device is None else str(device)))
    model.backbone.backbones()
    return model
