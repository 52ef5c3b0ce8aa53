"""A CBC's reasoning at the start, and the level at which a component counts as found.

Shapes: `means` (C, K) is each class's mean detection of each component, `deviation` (K,) the deviation within a class,
and `own` (C, K) marks the components that were made from each class.
"""

import numpy as np
import torch
from torch import Tensor

from cbctool.heads.reliance import reliance_from
from cbctool.runtime.device import to_device

MIN_SHARED = 0.6
"""A weaker r+ on another class's component is left out: it would blur the score and lengthen every explanation."""
CLEAR = 2.0  # deviations


def random_reasoning(own: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """The paper's a and b: with u uniform in [0, 0.25], 1 - u and u for a class's own components, else the reverse."""
    u = to_device(np.random.default_rng(seed).uniform(0, 0.25, own.shape).astype(np.float32), own.device)
    a = torch.where(own, 1 - u, u)
    return a, 1 - a


def positive_reasoning(means: Tensor, deviation: Tensor, own: Tensor) -> Tensor:
    """r+ is 1 for a class's own components, and for others follows how far its mean stands above the median class's."""
    evidence = (means - means.median(0).values) / deviation
    evidence = torch.where(own, evidence.amax(0), evidence)
    shared = to_device(reliance_from(evidence.cpu().numpy()), own.device)
    return torch.where(own, 1.0, shared * (shared >= MIN_SHARED))


def negative_reasoning(means: Tensor, deviation: Tensor, own: Tensor) -> Tensor:
    """b, for a class whose parts another class shows as well, on the parts that only the other one has.

    gap_cj is how clearly class j lacks any of c's parts, in deviations. If that is under a third of gap_jc, then c is j
    with something missing, and nothing that is present can tell them apart.
    """
    owners = own.float().argmax(0)
    shortfall = (means.gather(0, owners[None]) - means) / deviation  # (C, K)
    lacks = means.new_zeros(len(own), len(own)).scatter_reduce(1, owners.expand_as(means), shortfall, "amax")  # gap_jc
    need = (1 - 3 * lacks.T / lacks.clamp_min(1e-6)).clamp(0, 1)
    missing = (shortfall > CLEAR) & (shortfall >= lacks[:, owners] / 2)
    return need[:, owners] * missing


def found_thresholds(means: Tensor, deviation: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """The detection from which a component counts as found: halfway between classes that show it and those that do not.

    The first is the class that relies on it most. The others are those that reason on its absence and do show less
    of it, or else all whose mean is clearly lower; if there are none, 0 stands for them. (K,).
    """
    shown = means.gather(0, positive.argmax(0, keepdim=True))[0]
    lower = means < shown - CLEAR * deviation
    expecting_none = lower & (negative > positive)
    lacking = torch.where(expecting_none.any(0), negative * expecting_none, lower)
    return (shown + (lacking * means).sum(0) / lacking.sum(0).clamp_min(1e-6)) / 2
