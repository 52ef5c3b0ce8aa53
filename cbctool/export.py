"""A model as one ONNX graph, from pixels to probabilities."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from cbctool import __version__
from cbctool.errors import InputError, cause
from cbctool.model import Model

OPSET = 18
MAX_BYTES = 2**31 - 1  # protobuf's limit for one file
EXPORTER_LOGGERS = ("torch.onnx", "torch.export", "onnxscript", "onnx_ir")


class _Deployed(nn.Module):
    """The outputs of the graph: probabilities, and the occlusion map of a head that has one."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        prediction = self.model.classifier(self.model.backbone(pixels))
        return (prediction.probabilities, *([] if prediction.occlusion is None else [prediction.occlusion]))


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter reports on its own workings, which a user can do nothing about."""
    levels = {logger: logger.level for logger in map(logging.getLogger, EXPORTER_LOGGERS)}
    try:
        for logger in levels:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@torch.no_grad()
def write_onnx(model: Model, path: Path) -> None:
    """Write the graph for float (B, 3, S, S) in [0, 1], with the weights and the class names inside."""
    deployed, example = _Deployed(model).eval(), torch.rand(2, 3, model.size, model.size, generator=torch.Generator())
    outputs = ["probabilities", "occlusion"][: len(deployed(example))]
    if sum(tensor.nbytes for tensor in deployed.state_dict().values()) > MAX_BYTES:
        raise InputError("the model is larger than the 2 GiB that one ONNX file can hold; use cbctool.load instead")
    try:
        with _quiet_exporter(), torch.backends.flags(fp32_precision="none"):  # the exporter fails under some others
            program = torch.onnx.export(
                deployed,
                (example,),
                input_names=["pixels"],
                output_names=outputs,
                dynamic_shapes=[{0: "batch"}],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = cause(error.__cause__ or error)
        raise InputError(f"torch cannot export this model to ONNX ({reason}); use cbctool.load instead") from error
    assert program is not None
    graph = program.model
    shape = graph.graph.inputs[0].shape
    if shape is None or shape.is_static():
        raise InputError("this model's code depends on the batch size, so it cannot be exported; use cbctool.load")
    for node in graph.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    graph.producer_name, graph.producer_version = "cbctool", __version__
    graph.metadata_props.update(classes=json.dumps(model.classes), size=str(model.size), head=model.record.head)
    path.write_bytes(program.model_proto.SerializeToString())
