"""Files of weights, which are never read through pickle's code."""

import argparse
import hashlib
import os
import pickle
from collections.abc import Mapping
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from cbctool.errors import InputError
from cbctool.runtime.files import StrPath

WRAPPERS = ("state_dict_ema", "state_dict", "model_state_dict", "model")
"""Where training checkpoints keep their weights. Like timm, this prefers the moving average."""
PREFIXES = ("module.", "_orig_mod.", "model.")
"""What DataParallel, torch.compile and Lightning put before every name."""


def _unwrapped(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """The state dict inside a training checkpoint."""
    for key in WRAPPERS:
        if isinstance(state.get(key), Mapping):
            return _unwrapped(state[key])
    return state


def _unprefixed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Without the prefixes that most names have."""
    for prefix in PREFIXES:
        inner = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
        if 2 * len(inner) > len(tensors):
            beside = {name: tensor for name, tensor in tensors.items() if not name.startswith(prefix)}
            return _unprefixed(beside | inner)
    return tensors


def read_state(path: StrPath) -> dict[str, Tensor]:
    """The tensors of a safetensors file or a torch checkpoint, loaded as weights only."""
    if not os.path.isfile(path):
        raise InputError(f"{path} does not exist; check the path, or get weights with `cbctool fetch`")
    with open(path, "rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        with torch.serialization.safe_globals([argparse.Namespace]):  # timm's checkpoints hold their arguments
            state = load_file(path) if is_safetensors else torch.load(os.fspath(path), "cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, KeyError, IndexError, ValueError) as error:
        if "GLOBAL" in str(error):
            raise InputError(
                f"{path} holds pickled objects, which could run code and are not loaded; where it was made, "
                "export its state dict with `torch.save(model.state_dict(), 'weights.pth')`"
            ) from error
        raise InputError(f"{path} is not a whole safetensors file or torch checkpoint; copy or `fetch` it") from error
    items = _unwrapped(state).items() if isinstance(state, Mapping) else ()
    if not (tensors := {str(k): v.detach() for k, v in items if isinstance(v, Tensor)}):
        raise InputError(f"{path} holds no named tensors; save a state dict in it")
    return _unprefixed(tensors)


def digest_weights(state: Mapping[str, Tensor]) -> str:
    """A digest of names and values that does not depend on the file format they came in."""
    digest = hashlib.sha256()
    for name in sorted(state):
        if state[name].is_floating_point():
            digest.update(name.encode())
            digest.update(state[name].detach().cpu().float().contiguous().numpy().tobytes())
    return digest.hexdigest()[:32]
