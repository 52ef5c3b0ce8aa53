"""The device, and the few operations whose quickest form depends on it."""

import os
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from cbctool.errors import InputError, cause
from cbctool.runtime.progress import log
from cbctool.runtime.threads import cores

CPU = torch.device("cpu")
GPU_REMEDY = (
    "update the driver, or install a torch that is built for this GPU and driver "
    "(https://pytorch.org/get-started/locally/; older ones need a build for CUDA 12), or pass --device cpu"
)


def _tried(name: str) -> torch.device:
    """A device that has run a kernel. One that this torch has no kernels for can still hold tensors."""
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
    with warnings.catch_warnings(action="ignore"):  # the error says the same
        ones = torch.ones(2, 2, device=device)
        (ones @ ones + ones).cpu()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


@cache
def _idle_nvidia_gpu() -> str | None:
    """The name and the driver of a GPU that NVIDIA's own tool sees, unless the user has hidden all."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        listed = subprocess.run(query, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=10, check=True)
        return listed.stdout.partition("\n")[0].replace(", ", " with driver ") or None
    return None


def _usual_device() -> str:
    """CUDA, else MPS, else the CPU. torch takes a GPU whose driver is too old for it for no GPU at all."""
    with warnings.catch_warnings(record=True, action="always") as raised:
        if torch.cuda.is_available():
            return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    if gpu := _idle_nvidia_gpu():
        _warn_of_gpu(f"{gpu}; torch is built for CUDA {torch.version.cuda}" if torch.version.cuda else "it lacks CUDA")
    elif raised:
        _warn_of_gpu(cause(Warning(raised[0].message)))
    return "cpu"


def _warn_of_gpu(reason: str) -> None:
    log.warning(f"using the CPU, because the GPU does not work with torch {torch.__version__} ({reason}); {GPU_REMEDY}")


@cache
def _keep_to_cpu_quota() -> None:
    """torch and BLAS start a thread for each of the host's cores, however few of them a container may use."""
    if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > cores():
        from threadpoolctl import threadpool_limits

        threadpool_limits(cores())
        torch.set_num_threads(cores())


def _described(device: torch.device) -> str:
    if device.type == "cpu":
        return f"the CPU, with {torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)}"
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)


def choose_device(name: str | None) -> torch.device:
    """The named device, else CUDA (under torchrun, this process's own), else MPS, else the CPU.

    A GPU that was not named and does not work is passed over.
    """
    _keep_to_cpu_quota()
    named = name not in (None, "auto")
    name = str(name) if named else _usual_device()
    try:
        device = _tried(name)
    except (RuntimeError, AssertionError, ImportError, torch.cuda.DeferredCudaCallError) as error:
        if named or int(os.environ.get("WORLD_SIZE", 1)) > 1:  # the processes could not agree on a backend
            remedy = GPU_REMEDY if name.startswith("cuda") else "try --device cpu"
            raise InputError(f"cannot use the device '{name}' ({cause(error)}); {remedy}") from error
        _warn_of_gpu(cause(error))
        device = CPU
    log.info(f"running on {_described(device)}")
    return device


def mixed_precision(device: torch.device, learning: bool = False) -> torch.dtype | None:
    """The 16-bit type that a backbone's products take on a device. None for float32.

    float16 rounds eight times more finely than bfloat16, whose range only gradients need. Older GPUs only emulate it.
    """
    if device.type != "cuda" or (learning and not torch.cuda.is_bf16_supported(including_emulation=False)):
        return None
    return torch.bfloat16 if learning else torch.float16


@contextmanager
def _convolutions_in_float32() -> Iterator[None]:
    """`cudnn.flags` is not used, because it fails in a program that has set `torch.backends.fp32_precision`."""
    cudnn: Any = torch.backends.cudnn
    before, cudnn.conv.fp32_precision = cudnn.conv.fp32_precision, "ieee"
    try:
        yield
    finally:
        cudnn.conv.fp32_precision = before


def computing_in(device: torch.device, precision: torch.dtype | None) -> AbstractContextManager[object]:
    """Mixed precision, or else true float32, which cuDNN would round to TF32."""
    if precision:
        return torch.autocast(device.type, precision)
    return _convolutions_in_float32() if device.type == "cuda" else nullcontext()


def in_best_layout(images: Tensor) -> Tensor:
    """Channels last, which convolutions are quickest in; but not on MPS, where BatchNorm's gradients are then wrong."""
    layout = torch.channels_last if images.device.type in ("cpu", "cuda") else torch.contiguous_format
    return images if torch.compiler.is_exporting() else images.contiguous(memory_format=layout)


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
    products = F.conv2d(_as_column(vectors), directions[:, :, None, None])
    return products.permute(0, 2, 3, 1).reshape(*vectors.shape[:-1], -1)


def weighted_sums(weights: Tensor, vectors: Tensor) -> Tensor:
    """weights^T vectors, (n, K) x (n, D) -> (K, D). On a CPU it is the gradient of that same convolution."""
    if vectors.device.type != "cpu" or vectors.numel() == 0:
        return weights.T @ vectors
    shape = weights.shape[1], vectors.shape[1]
    return conv2d_weight(_as_column(vectors), (*shape, 1, 1), _as_column(weights)).reshape(shape)


def _as_column(vectors: Tensor) -> Tensor:
    """(..., D) -> an image (1, D, N, 1) with its channels last."""
    return vectors.reshape(1, -1, 1, vectors.shape[-1]).permute(0, 3, 1, 2)


def normalize_(vectors: Tensor) -> Tensor:
    """To unit length in place, where a copy would cost more than the arithmetic. (..., D)."""
    return F.normalize(vectors, dim=-1, out=vectors)
