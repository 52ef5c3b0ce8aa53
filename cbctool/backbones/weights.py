"""Pretrained weights, from the Hugging Face hub or a file. Never random ones, and never through pickle's code."""

import argparse
import hashlib
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from cbctool.backbones.presets import PRESETS
from cbctool.errors import InputError, cause, suggestion
from cbctool.runtime.files import StrPath
from cbctool.runtime.progress import log

HUB_FILE = "model.safetensors"
HUB_PATIENCE = 15  # seconds
WRAPPERS = ("state_dict_ema", "state_dict", "model_state_dict", "model")
"""Where training checkpoints keep their weights. Like timm, this prefers the moving average."""
PREFIXES = ("module.", "_orig_mod.", "model.")
"""What DataParallel, torch.compile and Lightning put before every name."""


def pretrained_config(name: str) -> Any:
    """timm's description of a model's weights and preprocessing."""
    import timm

    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # a known architecture with an unknown tag
        config = None
    if config is None:
        remedy = suggestion(name, [*PRESETS, "pixels", *timm.list_pretrained()])
        raise InputError(f"there is no backbone '{name}'; {remedy}")
    return config


def hub_file(name: str) -> Path:
    """The cached weights of a timm model, downloaded if need be. Once they are cached the network is not touched."""
    import huggingface_hub as hub

    config = pretrained_config(name)
    if not config.hf_hub_id:
        raise InputError(f"{name} has no weights on the hub to `fetch`; give a file of them with --weights")
    if isinstance(cached := hub.try_to_load_from_cache(config.hf_hub_id, HUB_FILE), str):
        return Path(cached)
    log.info(f"downloading the weights of {name}")
    try:
        # One request with no retries first: the download itself backs off for a long time when there is no network.
        hub.get_hf_file_metadata(hub.hf_hub_url(config.hf_hub_id, HUB_FILE), timeout=HUB_PATIENCE)
        return Path(hub.hf_hub_download(config.hf_hub_id, HUB_FILE))
    except Exception as error:  # the hub's errors come from whichever HTTP library its version uses
        raise InputError(
            f"cannot download the weights of {name} ({cause(error)[:80]}); on a machine with a network run "
            f"`cbctool fetch {name} -o weights.safetensors`, then pass that file with --weights"
        ) from error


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
