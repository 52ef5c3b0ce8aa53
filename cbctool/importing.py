"""Other tools' class weights, as models that can only be drawn as graphs."""

import os
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from cbctool.errors import InputError, listing
from cbctool.graph.rules import prototype_reliance, softmax_reliance, template_reliance
from cbctool.graph.wordnet import wordnet
from cbctool.runtime.files import StrPath
from cbctool.store.container import Reader, is_hdf5
from cbctool.store.model import IMPORTED, ModelRecord
from cbctool.text import clean, read_text

SPATIAL = "reasons on where its components are (spatial reasoning), which cbctool cannot read"
CLASSIFIERS = ("fc.", "head", "classif", "last_linear.")


def _model(tool: str, reliance: np.ndarray, weights: np.ndarray | None = None) -> ModelRecord:
    settings = {"tool": tool, "rule": "absolute"}
    model = ModelRecord(IMPORTED, [str(i) for i in range(len(reliance))], settings=settings, reliance=reliance)
    return model if weights is None else replace(model, class_weights=weights)


def _finite(array: np.ndarray, path: StrPath) -> np.ndarray:
    if not np.isfinite(array).all() or min(array.shape) < 1:
        raise InputError(f"the class weights in {path} are empty or not finite; export them again")
    return array.astype(np.float32)


def _keras_cbc(path: StrPath) -> ModelRecord:
    reader = Reader(path)
    names = [name for name in reader.datasets if name.endswith("reasoning_probabilities:0")]
    shape = reader.datasets[names[0]].shape if names else [0]
    if len(shape) > 4:
        raise InputError(f"{path} {SPATIAL}")
    if len(shape) != 4 or shape[0] != 2:
        raise InputError(f"{path} has no reasoning_probabilities of shape (2, replicas, K, C); is it a Keras CBC?")
    a, b = _finite(reader.array(names[0]), path).clip(0, 1).transpose(0, 1, 3, 2)  # each (replicas, C, K)
    return replace(_model("CBC 2019", a.max(0)), parameters={"a": a, "b": b})


def _last_linear(matrices: dict[str, Any], path: StrPath) -> str:
    """Of the layers that are named like a classifier, the one that feeds no other. Files do not keep their order."""
    heads = [name for name in matrices if name.endswith(".weight") and name.startswith(CLASSIFIERS)]
    heads = [name for name in heads if "pre_logits" not in name and "dist" not in name]
    last = [
        name for name in heads if all(len(matrices[name]) != matrices[other].shape[1] for other in {*heads} - {name})
    ]
    if len(last) > 1:
        raise InputError(f"{path} has the classifiers {listing(last)}; save a state dict with only one of them")
    return last[0] if last else ""


def _checkpoint(path: StrPath, classifier: str | None = None) -> ModelRecord:
    """`classifier` is the name of the last layer, if it is known."""
    from cbctool.backbones.weights import read_state

    state = read_state(path)
    matrices = {name: one.flatten(1) for name, one in state.items() if one.ndim >= 2 and one.shape[2:].numel() == 1}
    if any(name.endswith("proto_presence") for name in state):
        raise InputError(
            f"{path} is a ProtoPool, whose class weights are on slots and not on prototypes; cbctool cannot read it"
        )
    if any(name.endswith("reasoning_probabilities") for name in state.keys() - matrices.keys()):
        raise InputError(f"{path} {SPATIAL}")

    def find(*endings: str) -> np.ndarray | None:
        names = (name for ending in endings for name in matrices if f".{name}".endswith(f".{ending}"))
        return next((_finite(matrices[name].float().numpy(), path) for name in names), None)

    if (logits := find("_classification.reasoning_probabilities")) is not None:  # (2K, C), positive reasoning first
        positive = slice(len(logits) // 2)
        return _model("CBC 2025", prototype_reliance(logits.T[:, positive]), softmax_reliance(logits.T)[:, positive])
    if (weights := find("_classification.weight")) is not None:
        return _model("PIP-Net", prototype_reliance(weights), np.maximum(weights, 0))
    if (weights := find("last_layer.weight")) is not None:
        return _model("ProtoPNet or CaBRNet", prototype_reliance(weights), weights)
    last = f"{classifier}.weight" if classifier else _last_linear(matrices, path)
    if last not in matrices or len(matrices[last]) < 2:
        raise InputError(f"{path} has no class weights that cbctool knows; see cbctool-import(1) for the tools")
    weights = _finite(matrices[last].float().numpy(), path)
    return _model("linear layer", template_reliance(weights), weights)


def import_weights(source: StrPath, classes: StrPath | None) -> ModelRecord:
    """The model for a file of weights, or for a timm model's name."""
    names = None
    if os.path.exists(source):
        model = _keras_cbc(source) if is_hdf5(source) else _checkpoint(source)
    elif os.fspath(source).endswith((".h5", ".hdf5", ".pt", ".pth", ".ckpt", ".safetensors", ".bin")):
        raise InputError(f"{source} does not exist; check the path")
    else:
        from cbctool.backbones.sources import find_source

        network = find_source(os.fspath(source))
        classifiers = network.config().classifier
        model = _checkpoint(network.weights()[0], classifiers[0] if isinstance(classifiers, tuple) else classifiers)
        names = wordnet().imagenet if len(model.classes) == len(wordnet().imagenet) else None
    if classes is not None:
        names = wordnet().imagenet if os.fspath(classes) == "imagenet" else _read_names(classes)
        if len(names) != len(model.classes):
            raise InputError(f"{classes} names {len(names)} classes, but {source} has {len(model.classes)}")
    return replace(model, classes=names or model.classes)


def _read_names(path: StrPath) -> list[str]:
    """A name a line. A line that starts with a wnid, as in ImageNet's own lists, is that wnid."""
    lines = [clean(line) for line in read_text(path).splitlines() if line.strip()]
    names = [line.split()[0] if line.split()[0] in wordnet() else line for line in lines]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} repeats the class {listing(repeated)}; make each name unique, or use wnids")
    return names
