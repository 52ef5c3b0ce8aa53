"""Several processes under torchrun. Alone, every function here does nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the group that torchrun set up, unless there is none or the caller has already joined it."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or dist.is_initialized():
        yield
        return
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, timeout=timedelta(hours=12))  # ranks wait while others fit whole classes
    try:
        yield
    finally:
        dist.destroy_process_group()


def rank() -> int:
    """This process's number, from 0."""
    return dist.get_rank() if dist.is_initialized() else 0


def count() -> int:
    """How many processes there are."""
    return dist.get_world_size() if dist.is_initialized() else 1


def add_up(*statistics: Tensor) -> None:
    """Replace each tensor with its sum over all processes."""
    if dist.is_initialized():
        for tensor in statistics:
            dist.all_reduce(tensor)


def first(value: T) -> T:
    """Rank 0's value."""
    box = [value]
    if dist.is_initialized():
        dist.broadcast_object_list(box)
    return box[0]


def interleave(mine: list[T]) -> list[T]:
    """The whole list, given that each process made items `rank()::count()` of it."""
    if not dist.is_initialized():
        return mine
    parts: list[list[T]] = [[] for _ in range(count())]
    dist.all_gather_object(parts, mine)
    return [parts[i % count()][i // count()] for i in range(sum(map(len, parts)))]


def add_up_gradients(parameters: list[Tensor]) -> None:
    """Sum gradients over all processes in one message. A process that had no images has none of its own."""
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    flat = torch.cat([gradient.reshape(-1) for gradient in gradients])
    add_up(flat)
    for parameter, gradient, total in zip(parameters, gradients, flat.split([p.numel() for p in parameters])):
        parameter.grad = gradient.copy_(total.view(parameter.shape))
