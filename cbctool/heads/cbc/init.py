"""Where a CBC's components and reasoning start. `own` (C, K) marks the components that were made from each class."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.parts.bank import MAX_A_CLASS
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.linalg import nearest
from cbctool.parts.settings import FITTING
from cbctool.parts.sharing import Matches
from cbctool.runtime import distributed
from cbctool.runtime.device import to_device


def random_patches(data: FeatureDataset, windows: Callable[[Tensor], Tensor], amounts: list[int], seed: int) -> Tensor:
    """Saralajew et al.'s components: random windows of each class's images. (K, E)."""

    def components_of(label: int) -> Tensor:
        random = np.random.default_rng([seed, label])
        patches = torch.cat([windows(maps[-1]) for maps, _ in data.of_class(label).sample(MAX_A_CLASS, random)])
        chosen = np.resize(random.permutation(patches.shape[:2].numel()), amounts[label])
        return patches.flatten(0, 1)[to_device(chosen, data.device)].cpu()

    return torch.cat(distributed.shared_map(components_of, range(len(amounts)), "Finding components"))


def random_reasoning(own: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """Saralajew et al.'s a and b: 1 - u and u for a class's own components, else the reverse; u is U(0, 0.25)."""
    u = torch.from_numpy(np.random.default_rng(seed).uniform(0, 0.25, own.shape).astype(np.float32))
    a = torch.where(own, 1 - u, u)
    return a, 1 - a


def negative_reasoning(matches: Matches, own: Tensor) -> Tensor:
    """b, for a class whose parts another class shows as well, on the parts that only the other one has.

    gap_cj is how clearly class j lacks any of c's parts, in deviations. If gap_jc is clear, gap_cj is not, and no class
    comes nearer to j, then c is j with something missing. A class's b sum to at most 1, because an absent component
    agrees far better than a present one, and many would make it win everywhere.
    """
    owners, means = own.float().argmax(0), matches.means
    deviation = (matches.images.float() @ matches.variances / matches.images.sum()).clamp_min(1e-6).sqrt()
    shortfall = (means.gather(0, owners[None]) - means) / deviation  # (C, K)
    lacks = means.new_zeros(len(own), len(own)).scatter_reduce(1, owners.expand_as(means), shortfall, "amax")  # gap_jc
    on_average = (shortfall @ F.normalize(own.float(), p=1).T).fill_diagonal_(torch.inf)
    is_lesser = (nearest(-on_average.T).T > 0) & (FITTING.clear / 4 > lacks.T)
    b = (is_lesser[:, owners] & (shortfall > FITTING.clear) & (shortfall >= lacks[:, owners] / 2)).float()
    return b / b.sum(1, keepdim=True).clamp_min(1)
