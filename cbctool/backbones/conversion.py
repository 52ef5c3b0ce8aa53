"""A torch backbone as an OpenVINO graph, in floating point or with 8-bit products."""

import sys
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cbctool.backbones.backbone import Backbone, unit_range

WEIGHT_LEVELS = 63
"""Weights have 7 bits, because without VNNI the sum of two 8-bit products overflows."""
COARSE_STEPS = 16  # a unit of the normalised pixels
MIN_CHANNELS = 16
"""The layer that reads the pixels has fewer inputs. It gains nothing from 8 bits, and loses the most."""


@cache
def openvino() -> Any:
    """The library, without the package through which it would report its use over the network."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino.opset13
    import openvino.passes

    return openvino


class _FromPixels(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        maps = self.backbone(unit_range(pixels, torch.float32))
        return tuple(maps[layer] for layer in self.backbone.spec.outputs)


def converted(backbone: Backbone, example: np.ndarray, any_size: bool) -> Any:
    """The graph from uint8 (1, height, width, 3) to each layer's maps, for the example's sides or for any."""
    ov = openvino()
    sides = dict.fromkeys((1, 2), torch.export.Dim.AUTO) if any_size else None
    program = torch.export.export(_FromPixels(backbone), (torch.from_numpy(example),), dynamic_shapes=[sides])
    graph = ov.convert_model(program, input=[[1, -1, -1, 3] if any_size else list(example.shape)])
    passes = ov.passes.Manager()
    passes.register_pass(ov.passes.ConstantFolding())
    passes.run_passes(graph)
    return graph


def _constant_weights(node: Any) -> np.ndarray | None:
    source = node.input_value(1).get_node() if node.get_input_size() == 2 else None
    return source.data if source is not None and source.get_type_name() == "Constant" else None


def with_exact_pixels(graph: Any) -> Any:
    """A copy whose first convolution takes each pixel as a coarse part and a remainder, which bfloat16 both holds.

    Rounding whole pixels would be most of its error, above all in sky and blur.
    """
    op, graph = openvino().opset13, graph.clone()
    first = next((node for node in graph.get_ordered_ops() if node.get_type_name() == "Convolution"), None)
    if first is not None and (weights := _constant_weights(first)) is not None:
        pixels = first.input_value(0)
        coarse = op.multiply(op.floor(op.multiply(pixels, np.float32(COARSE_STEPS))), np.float32(1 / COARSE_STEPS))
        first.input(0).replace_source_output(op.concat([coarse, op.subtract(pixels, coarse)], 1).output(0))
        first.input(1).replace_source_output(op.constant(np.concatenate([weights, weights], 1)).output(0))
        graph.validate_nodes_and_infer_types()
    return graph


def _rounded_weights(weights: np.ndarray) -> Any:
    """Kernels (outputs, inputs, height, width) as whole numbers times a step for each output."""
    op = openvino().opset13
    step = np.abs(weights).max((1, 2, 3), keepdims=True).clip(1e-20) / WEIGHT_LEVELS
    return op.multiply(op.convert(op.constant((weights / step).round().astype(np.int8)), "f32"), op.constant(step))


def _is_never_negative(node: Any) -> bool:
    kind = node.get_type_name()
    return kind == "Relu" or (kind == "MaxPool" and _is_never_negative(node.input_value(0).get_node()))


def _rounded_inputs(values: Any, axes: list[int]) -> tuple[Any, Any]:
    """The values over their largest magnitude along the axes, in 256 steps, and that magnitude."""
    op = openvino().opset13
    largest = op.maximum(op.reduce_max(op.abs(values), np.array(axes), keep_dims=True), np.float32(1e-20))
    low, high = np.float32(0 if _is_never_negative(values.get_node()) else -128 / 127), np.float32(1)
    return op.fake_quantize(op.multiply(values, op.divide(high, largest)), low, high, low, high, 256), largest


def _convolution(node: Any, weights: np.ndarray) -> Any:
    """With one scale an image."""
    op = openvino().opset13
    inputs, scale = _rounded_inputs(node.input_value(0), [1, 2, 3])
    geometry = node.get_strides(), node.get_pads_begin(), node.get_pads_end(), node.get_dilations(), node.get_auto_pad()
    return op.multiply(op.convolution(inputs, _rounded_weights(weights), *geometry), scale)


def _linear(node: Any, weights: np.ndarray) -> Any:
    """With one scale a token. It is a 1 x 1 convolution, whose kernel is twice as quick as the product's on AVX2."""
    op, tokens = openvino().opset13, node.input_value(0)
    weights = weights if node.get_transpose_b() else weights.T
    inputs, scale = _rounded_inputs(tokens, [-1])
    row = op.transpose(op.reshape(inputs, np.array([1, 1, -1, weights.shape[1]]), False), np.array([0, 3, 1, 2]))
    products = op.convolution(row, _rounded_weights(weights[:, :, None, None]), [1, 1], [0, 0], [0, 0], [1, 1])
    shape = op.multiply(op.shape_of(scale), np.array([1] * (len(tokens.get_partial_shape()) - 1) + [len(weights)]))
    return op.multiply(op.reshape(op.transpose(products, np.array([0, 2, 3, 1])), shape, False), scale)


def with_int8_products(graph: Any) -> Any:
    """A copy whose products with weights are of 8-bit numbers.

    Inputs are scaled by their own largest magnitude as the graph runs. So it needs no calibration on data, and the few
    huge tokens of a transformer do not coarsen the others.
    """
    graph, rewrites = graph.clone(), {("Convolution", 4): _convolution, ("MatMul", 2): _linear}
    for node in graph.get_ordered_ops():
        if (weights := _constant_weights(node)) is not None:
            rewrite = rewrites.get((node.get_type_name(), weights.ndim))
            if rewrite and min(weights.shape[:2]) >= MIN_CHANNELS:
                node.output(0).replace(rewrite(node, weights).output(0))
    graph.validate_nodes_and_infer_types()
    return graph
