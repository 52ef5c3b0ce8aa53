"""Where a CBC's components start: on the object, distinct, and each in a like place from photo to photo."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.heads.cbc.reasoning import unit_components
from cbctool.heads.clustering import equal_shares, nearest, spherical_kmeans
from cbctool.heads.dataset import FeatureDataset
from cbctool.heads.foreground import core_cells
from cbctool.heads.moments import whiten
from cbctool.runtime import distributed
from cbctool.runtime.device import to_device

TYPE_IMAGES = 120
TYPE_ITERATIONS = 20
PEAK_ROUNDS = 5
PEAK_SOFTNESS = 0.03
SHRINKAGE = 1.0
MAX_RESIDUALS = 20_000


@dataclass(frozen=True)
class ObjectWindows:
    """Some images' windows, and which of them lie well inside the object."""

    patches: Tensor  # (B, P, E) of unit length
    core: Tensor  # (B, P)

    @classmethod
    def of(cls, images: FeatureDataset, read: Callable[[Tensor], tuple[Tensor, Tensor]]) -> "ObjectWindows":
        """`read` gives a batch's windows and their foreground scores."""
        patches, scores = (torch.cat(parts) for parts in zip(*(read(maps[0]) for maps, _ in images)))
        return cls(patches, core_cells(scores))

    def contrasts(self) -> Tensor:
        """Each core window less the mean of its image's, which leaves where on the object it is. (n, E)."""
        means = F.normalize(self.core.float(), p=1, dim=1)[:, None] @ self.patches
        return F.normalize((self.patches - means)[self.core], dim=-1)


def at_peaks(windows: ObjectWindows, components: Tensor) -> Tensor:
    """Move each component to the mean of its best windows, one peak an image, among those that are nearest to it.

    A cluster's mean matches a whole region about equally well; the mean of its peaks matches one place. (K, E).
    """
    cosines = windows.patches @ components.T  # (B, P, K)
    own = windows.core[..., None] & (cosines == cosines.amax(2, keepdim=True))
    peaks = (cosines / PEAK_SOFTNESS).masked_fill(~own, -1e4).softmax(1) * own
    return F.normalize(peaks.flatten(0, 1).T @ windows.patches.flatten(0, 1) + 1e-6 * components, dim=-1)


def clustered_components(
    data: FeatureDataset, read: Callable[[Tensor], tuple[Tensor, Tensor]], amounts: list[int], side: int, seed: int
) -> Tensor:
    """`amounts[c]` components for class c, (K, side, side, D).

    Kinds of part (head, wing, tail) are first clustered over all classes. Each class then divides its own windows
    equally among them. Last, the components are whitened by what varies among the windows of one part.
    """
    depth, random = data.shapes[0][2], np.random.default_rng(seed)
    some = ObjectWindows.of(data.sample(TYPE_IMAGES, random), read)
    kinds = spherical_kmeans(some.contrasts(), max(amounts), random, TYPE_ITERATIONS, balanced=True)
    scatter = torch.zeros(depth, depth, device=data.device)

    def components_of(label: int) -> Tensor:
        windows = ObjectWindows.of(data.of_class(label), read)
        core = windows.patches[windows.core]
        components = F.normalize(equal_shares(windows.contrasts() @ kinds[: amounts[label]].T).T @ core, dim=-1)
        for _ in range(PEAK_ROUNDS):
            components = at_peaks(windows, components)
        core = core[:: max(1, len(core) * len(amounts) // MAX_RESIDUALS)]
        cosines = core @ components.T
        residuals = (core - (nearest(cosines) * cosines) @ components).view(-1, depth)
        scatter.addmm_(residuals.T, residuals, alpha=1 / len(residuals))
        return components.cpu()

    found = distributed.shared_map(components_of, range(len(amounts)), "Finding components")
    distributed.all_reduce(scatter)
    components = torch.cat(found).to(data.device).view(-1, side, side, depth)
    return unit_components(whiten(components, scatter, SHRINKAGE))


def random_patches(
    data: FeatureDataset, read: Callable[[Tensor], tuple[Tensor, Tensor]], amounts: list[int], side: int, seed: int
) -> Tensor:
    """The paper's start: random windows of each class's images. (K, side, side, D)."""

    def components_of(label: int) -> Tensor:
        patches = ObjectWindows.of(data.of_class(label), read).patches.flatten(0, 1)
        chosen = np.resize(np.random.default_rng([seed, label]).permutation(len(patches)), amounts[label])
        return patches[to_device(chosen, data.device)].cpu()

    found = distributed.shared_map(components_of, range(len(amounts)), "Finding components")
    return torch.cat(found).to(data.device).view(-1, side, side, data.shapes[0][2])
