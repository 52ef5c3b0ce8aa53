"""Looking for parts among an image's cells. Shapes: B images, P cells or windows of E numbers, and K parts."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from cbctool.parts.linalg import nearest
from cbctool.runtime.device import blocks, project


def heat(cosines: Tensor, softness: float) -> Tensor:
    """Each cell's share of a part: h_p = softmax_p(cosine_p / softness). (B, P, K) -> the same."""
    return (cosines / softness).softmax(1) if softness else nearest(cosines)


def pooled_cosines(cells: Tensor, handicaps: Tensor, directions: Tensor, softness: float) -> tuple[Tensor, Tensor]:
    """d_k = cosine(sum_p h_pk g_p, w_k), where h_k is the heat of g_p . w_k less the cell's handicap. Also gives h.

    Unit vectors g (B, P, E), handicaps (B, P) and unit vectors w (K, E) -> (B, K) and (B, P, K).
    """
    cosines = project(cells, directions)
    shares = heat(cosines - handicaps[..., None], softness)
    squared_lengths = (shares * (cells @ cells.mT @ shares)).sum(1)
    return (shares * cosines).sum(1) * squared_lengths.clamp_min(1e-12).rsqrt(), shares


def image_blocks(cells: Tensor, parts: int) -> list[slice]:
    """A batch (B, P, ...) in blocks of so few images that memory holds one block's (P, K) cosines."""
    return blocks(cells.shape[0], cells.shape[1] * parts // 4 + 1, cells.device)


def in_blocks(function: Callable[..., Tensor], parts: int, *batch: Tensor) -> Tensor:
    """A function of tensors (B, P, ...), applied to each of their `image_blocks`."""
    some = image_blocks(batch[0], parts)
    if torch.is_grad_enabled() and len(some) > 1:
        function = partial(checkpoint, function, use_reentrant=False)
    return torch.cat([function(*(tensor[block] for tensor in batch)) for block in some])


def detect_pooled(cells: Tensor, handicaps: Tensor, components: Tensor, softness: float) -> Tensor:
    """`pooled_cosines` for a whole batch, and components (K, E) of any length. (B, K)."""
    directions = F.normalize(components, dim=-1)
    return in_blocks(
        lambda some, their: pooled_cosines(some, their, directions, softness)[0], len(directions), cells, handicaps
    )
