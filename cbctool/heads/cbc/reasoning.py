"""The equations of classification by components."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.detection import heat, in_blocks
from cbctool.parts.lattice import blur
from cbctool.runtime.device import blocks, project


def in_context(maps: Tensor, sigma: float, context: float) -> Tensor:
    """Each feature as a mean over its neighbours, blended with the image's mean. (B, H, W, D) -> the same.

    Only models of format versions 1 and 2 do this.
    """
    if not (sigma or context):
        return maps
    _, height, width, _ = maps.shape
    mixing = blur(torch.eye(height * width, device=maps.device, dtype=maps.dtype), height, sigma) * (1 - context)
    return ((mixing + context / (height * width)) @ maps.flatten(1, 2)).view(maps.shape)


def windows(maps: Tensor, side: int) -> Tensor:
    """Every side x side window as one unit vector. (B, H, W, D) -> (B, P, side * side * D)."""
    if side == 1:
        return F.normalize(maps.flatten(1, 2), dim=-1)
    patches = maps.unfold(1, side, 1).unfold(2, side, 1).permute(0, 1, 2, 4, 5, 3)
    return F.normalize(patches.flatten(3).flatten(1, 2), dim=-1)


def window_means(cells: Tensor, side: int) -> Tensor:
    """The mean of a value over each window. (B, H, W) -> (B, P)."""
    return F.avg_pool2d(cells[:, None], side, 1).flatten(1)


def spread_over_cells(shares: Tensor, height: int, width: int, side: int) -> Tensor:
    """Windows' shares, divided evenly among their cells. (K, P) -> (K, H, W)."""
    grid = shares.unflatten(1, (height - side + 1, width - side + 1))
    return F.avg_pool2d(F.pad(grid, [side - 1] * 4)[:, None], side, 1)[:, 0]


def unit_components(components: Tensor) -> Tensor:
    """Each component, over its whole window, at unit length. (K, side, side, D) -> the same."""
    return F.normalize(components.flatten(1), dim=-1).view_as(components)


def best_windows(patches: Tensor, components: Tensor) -> tuple[Tensor, Tensor]:
    """Each component's highest cosine in each image, and where. (B, P, E), (K, E) -> (B, K) twice."""
    values, positions = [], []
    for block in blocks(patches.shape[0], patches.shape[1] * len(components), patches.device):
        cosines = project(patches[block], components)[:, None].permute(0, 3, 1, 2)  # (B, K, 1, P), channels last
        best, where = F.max_pool2d(cosines, (1, patches.shape[1]), return_indices=True)  # vectorised, unlike `max`
        values.append(best.flatten(1))
        positions.append(where.flatten(1))
    return torch.cat(values), torch.cat(positions)


class _BestCosine(torch.autograd.Function):
    """Only the winning window has a gradient, so the backward pass costs 1 / P of the forward one."""

    @staticmethod
    def forward(context: Any, patches: Tensor, components: Tensor) -> Tensor:
        best, where = best_windows(patches, components)
        context.save_for_backward(patches, components, where)
        return best

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        patches, components, where = context.saved_tensors
        batch, positions, _ = patches.shape

        def routed() -> Tensor:
            return gradient.new_zeros(batch, positions, len(components)).scatter_(1, where[:, None], gradient[:, None])

        if patches.device.type in ("cpu", "cuda"):
            winners = (where + positions * torch.arange(batch, device=where.device)[:, None]).T.contiguous()  # (K, B)
            table, weights = patches.detach().flatten(0, 1), gradient.T.contiguous()
            to_components = F.embedding_bag(winners, table, mode="sum", per_sample_weights=weights)
        else:  # MPS has no embedding_bag in torch 2.9
            to_components = routed().flatten(0, 1).T @ patches.flatten(0, 1)
        return routed() @ components if context.needs_input_grad[0] else None, to_components


def _soft_maximum(patches: Tensor, directions: Tensor, softness: float) -> Tensor:
    cosines = project(patches, directions)
    return (heat(cosines, softness) * cosines).sum(1)


def detect(patches: Tensor, components: Tensor, softness: float = 0.0) -> Tensor:
    """d_k = ReLU(sum_p h_pk cosine(window_p, component_k)), which with no softness is the best window's cosine.

    (B, P, E) of unit length, (K, E) -> (B, K).
    """
    directions = F.normalize(components, dim=-1)
    if softness:
        best = in_blocks(lambda some: _soft_maximum(some, directions, softness), len(directions), patches)
    elif torch.compiler.is_exporting():
        best = (patches @ directions.T).amax(1)
    else:
        best = _BestCosine.apply(patches, directions)
    return best.clamp(0, 1)


def reasoning(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """r+ = a, r- = (1 - a) b and r0 = (1 - a)(1 - b), which sum to 1. All (C, K)."""
    return a, (1 - a) * b, (1 - a) * (1 - b)


def class_probabilities(detections: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """p_c = sum_k (d_k r+ + (1 - d_k) r-) / sum_k (r+ + r-). (B, K), (C, K), (C, K) -> (B, C).

    A class that is indifferent to every component has probability 0.
    """
    positive, negative, _ = reasoning(a, b)
    agreement = detections @ (positive - negative).T + negative.sum(1)
    return (agreement / (positive + negative).sum(1).clamp_min(1e-6)).clamp(0, 1)


def own_weights(a: Tensor, b: Tensor, owners: Tensor) -> Tensor:
    """The factor of d_k in p_c for the class c that owns component k. (C, K), (C, K), (K,) -> (K,)."""
    positive, negative, _ = reasoning(a, b)
    return (positive - negative).gather(0, owners[None])[0] / (positive + negative).sum(1).clamp_min(1e-6)[owners]


def margin_loss(probabilities: Tensor, labels: Tensor, margin: float) -> Tensor:
    """max(0, best wrong p - true p + margin). (B, C), (B,) -> (B,)."""
    true = probabilities.gather(1, labels[:, None])[:, 0]
    return F.relu(probabilities.scatter(1, labels[:, None], -1.0).amax(1) - true + margin)
