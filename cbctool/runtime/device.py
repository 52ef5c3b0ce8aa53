"""The device, and the few operations whose quickest form depends on it."""

import os

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.errors import InputError, cause

CPU = torch.device("cpu")


def choose_device(name: str | None) -> torch.device:
    """The named device, else CUDA (under torchrun, this process's own), else MPS, else the CPU."""
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        device = torch.device(str(name))
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device '{name}' ({cause(error)}); try --device cpu") from error
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def free_memory(device: torch.device) -> int:
    """Bytes that a CUDA device can still hand out; 0 elsewhere, where nothing is cached."""
    if device.type != "cuda":
        return 0
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def batch_size_for(device: torch.device, image_bytes: int, on_cpu: int) -> int:
    """Images a batch: on a GPU as many as a quarter of its free memory holds, up to 256."""
    if device.type != "cuda":
        return on_cpu
    return int(np.clip(free_memory(device) // (4 * image_bytes), 1, 256))


def block_elements(device: torch.device) -> int:
    """How many numbers a temporary may hold: within the cache on a CPU, enough to fill a GPU."""
    return 1 << 21 if device.type == "cpu" else 1 << 27


def blocks(items: int, numbers_each: int, device: torch.device) -> list[slice]:
    """Slices of `items` whose temporaries stay within that bound. An exported graph, for any batch size, has one."""
    if torch.compiler.is_exporting():
        return [slice(None)]
    size = max(1, block_elements(device) // numbers_each)
    return [slice(start, start + size) for start in range(0, items, size)]


def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copy to the device; to a GPU through pinned memory, so that the host does not wait."""
    tensor = torch.as_tensor(array)
    if device.type == "cuda" and tensor.device.type == "cpu":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def project(vectors: Tensor, directions: Tensor) -> Tensor:
    """Dot products, (..., D) x (K, D) -> (..., K).

    On a CPU this is a 1 x 1 convolution, because oneDNN uses AVX-512 on processors where MKL's matrix product
    does not. On a GPU a convolution would round to TF32, so it is the plain product.
    """
    if vectors.device.type != "cpu" or torch.compiler.is_exporting() or vectors.numel() == 0:
        return vectors @ directions.T
    column = vectors.reshape(1, -1, 1, vectors.shape[-1]).permute(0, 3, 1, 2)  # (1, D, N, 1), channels last
    return F.conv2d(column, directions[:, :, None, None]).permute(0, 2, 3, 1).reshape(*vectors.shape[:-1], -1)
