"""Whether a program has changed a network that it holds, by whatever means."""

from typing import Any

import torch
from torch import Tensor, nn


def _described(value: Any) -> Any:
    if isinstance(value, Tensor):
        from xxhash import xxh3_64_intdigest

        content = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        return value.shape, value.dtype, value.requires_grad, xxh3_64_intdigest(content.data)
    if isinstance(value, nn.Module):
        code = getattr(type(value).forward, "__code__", None)
        return type(value), code and code.co_code, _described(vars(value))
    if isinstance(value, dict):
        return [(key, _described(item)) for key, item in value.items()]
    return [_described(item) for item in value] if isinstance(value, list | tuple) else value


def snapshot(network: nn.Module) -> Any:
    """Its layers, their attributes and hooks, and a hash of every tensor. A copy of the network has an equal one."""
    return _described(network)


def has_hooks(module: nn.Module) -> bool:
    """Whether calling a module runs a forward hook: its own, or one that was registered for all modules."""
    registries = (vars(module) | vars(nn.modules.module)).items()
    return any(hooks for name, hooks in registries if name.endswith(("forward_hooks", "forward_pre_hooks")))
