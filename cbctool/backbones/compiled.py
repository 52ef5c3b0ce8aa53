"""Backbones compiled for this CPU by OpenVINO, in the quickest arithmetic that keeps their features."""

import io
import os
import pickle
import platform
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cbctool.backbones.backbone import storable
from cbctool.backbones.conversion import openvino
from cbctool.backbones.presets import PIXELS_BACKBONE
from cbctool.backbones.weights import digest_weights
from cbctool.errors import cause
from cbctool.option_groups.common import Extraction
from cbctool.runtime.cache import keep, kept
from cbctool.runtime.files import scratch
from cbctool.runtime.progress import log
from cbctool.store.index import digest_of
from cbctool.store.spec import FeatureSpec

MIN_COSINE = {"int8": 0.97, "bfloat16": 0.999, "float32": 0.999}
"""The mean cosine with torch's float32 features that each arithmetic must keep on the probes."""
COMPILER = """
from cbctool.runtime.memory import spend_less_on_memory
spend_less_on_memory()
from cbctool.backbones.compiler import main
main()
"""
REQUEST, ANSWER = "request", "answer"
_ONE_CALLER = threading.RLock()
"""OpenVINO has threads of its own. Its Python bindings can deadlock when two threads first call them at once."""


class Request(NamedTuple):
    """What the compiler is asked for."""

    spec: FeatureSpec
    weights: Path | None
    any_size: bool
    min_cosines: dict[str, float]  # by arithmetic, in the order to try them
    threads: int


Answer = dict[str, bytes | str]
"""For each arithmetic that was tried: the saved graph, no bytes if it loses the features, or why it was not made."""


@dataclass(frozen=True)
class Compiled:
    """A graph that takes one image at a time, so that an image's features cannot depend on its batch."""

    graph: Any
    layers: list[str]
    arithmetic: str

    def features(self, pixels: np.ndarray) -> dict[str, Tensor]:
        """uint8 (B, height, width, 3) -> float16 (B, H, W, D) for each layer."""
        with _ONE_CALLER:
            requests = [self.graph.create_infer_request() for _ in pixels]
            for request, image in zip(requests, pixels):
                request.start_async(image[None])
            for request in requests:
                request.wait()
            by_layer = zip(*(request.results.to_tuple() for request in requests))
        return {layer: storable(torch.from_numpy(np.concatenate(maps))) for layer, maps in zip(self.layers, by_layer)}


@cache
def _first_process() -> int:
    return os.getpid()


def can_compile(spec: FeatureSpec) -> bool:
    """OpenVINO is the quickest on x86-64. A forked process has lost the threads that it started in the parent."""
    is_installed = platform.machine() in ("x86_64", "AMD64") and find_spec("openvino") is not None
    return spec.backbone != PIXELS_BACKBONE and is_installed and _first_process() == os.getpid()


@cache
def core() -> Any:
    """OpenVINO's entry point."""
    return openvino().Core()


def runtime_settings(arithmetic: str, any_size: bool) -> dict[str, Any]:
    """Images of the backbone's own size come many at a time and get a thread each. A scene gets all threads."""
    threads = torch.get_num_threads()
    return {
        "INFERENCE_PRECISION_HINT": "bf16" if arithmetic == "bfloat16" else "f32",
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": 1 if any_size else threads,
        "ENABLE_CPU_PINNING": False,  # jobs that run side by side would all take the same cores
    }


@cache
def _toolchain() -> list[Any]:
    """All that decides a graph apart from its network: the processor, the libraries, and this package's own code."""
    processor = [core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    code = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    return [processor, torch.__version__, version("timm"), openvino().__version__, digest_of(code)]


def _ask_compiler(request: Request) -> Answer:
    log.info(f"compiling {request.spec.backbone} for this processor, which is done once")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    try:
        with scratch() as folder:
            (folder / REQUEST).write_bytes(pickle.dumps(request))
            line = [sys.executable, "-P", "-c", COMPILER, str(folder)]
            done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, env=environment, check=False)
            if done.returncode == 0:
                return dict(pickle.loads((folder / ANSWER).read_bytes()))
    except OSError as error:
        return dict.fromkeys(request.min_cosines, cause(error))
    if done.returncode < 0:
        reason = f"the compiler was ended by {signal.Signals(-done.returncode).name}, perhaps for lack of memory"
    else:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return dict.fromkeys(request.min_cosines, reason)


def _outcomes(spec: FeatureSpec, options: Extraction, any_size: bool) -> Iterator[tuple[str, bytes | str]]:
    """The items of an Answer, the quickest arithmetic first: from the cache, or else from the compiler."""
    has_bfloat16 = "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    arithmetics = ["int8"] * (options.precision == "int8") + ["bfloat16"] * has_bfloat16 + ["float32"]
    stored = digest_weights({name: torch.from_numpy(array) for name, array in spec.weights.items()})
    answer: Answer = {}
    for i, arithmetic in enumerate(arithmetics):
        key = digest_of(
            [replace(spec, value_range=None).network, list(spec.outputs), stored, arithmetic, any_size, _toolchain()]
        )
        if (saved := kept(key)) is not None:
            yield arithmetic, saved
            continue
        if arithmetic not in answer:
            min_cosines = {untried: MIN_COSINE[untried] for untried in arithmetics[i:]}
            answer = _ask_compiler(Request(spec, options.weights, any_size, min_cosines, torch.get_num_threads()))
        if isinstance(outcome := answer[arithmetic], bytes):
            keep(key, outcome)
        yield arithmetic, outcome


def compile_backbone(spec: FeatureSpec, options: Extraction, any_size: bool) -> Compiled | None:
    """The quickest graph of a space's stored weights that keeps the features, or None if torch has to compute them.

    Graphs are cached, as is the verdict that an arithmetic loses the features. Any other failure may pass, so it is
    a warning, and the next program tries again.
    """
    reasons = set()
    with _ONE_CALLER:
        for arithmetic, outcome in _outcomes(spec, options, any_size):
            if isinstance(outcome, bytes) and outcome:
                graph = core().import_model(io.BytesIO(outcome), "CPU", runtime_settings(arithmetic, any_size))
                return Compiled(graph, list(spec.outputs), arithmetic)
            if isinstance(outcome, str) and outcome not in reasons:
                reasons.add(outcome)
                log.warning(
                    f"{spec.backbone} could not be compiled in {arithmetic} ({outcome}), so it runs more slowly; "
                    "the next run tries again, unless it has --precision float32"
                )
    return None
