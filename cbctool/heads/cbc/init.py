"""Where a CBC's components and reasoning start."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.errors import InputError
from cbctool.heads.cbc.options import CbcOptions
from cbctool.heads.cbc.reasoning import detect, in_context, unit_components, windows
from cbctool.heads.dataset import FeatureDataset
from cbctool.heads.discriminant import MAX_A_CLASS, mean_feature, moments, whiten
from cbctool.heads.reliance import reliance_from
from cbctool.runtime import distributed
from cbctool.runtime.device import to_device

A_CLASS = 5
MAX_WINDOWS = 4096  # clustered for one class
TYPICALITY = 3
SHRINKAGE = 1.0
CLUSTER_ITERATIONS = 8


def typical_clusters(patches: Tensor, amount: int, random: np.random.Generator) -> Tensor:
    """Spherical k-means of a class's windows, (n, E) -> (amount, E).

    Each window counts by the cube of its cosine with the class's mean, so clusters form on the object and not on
    its background.
    """
    weights = (patches @ F.normalize(patches.mean(0), dim=0)).clamp_min(1e-3) ** TYPICALITY
    race = weights / to_device(random.exponential(size=len(patches)).astype(np.float32), patches.device)
    centres = patches[race.argsort(descending=True)[torch.arange(amount, device=patches.device) % len(patches)]]
    for _ in range(CLUSTER_ITERATIONS):
        members = F.one_hot((patches @ centres.T).argmax(1), amount) * weights[:, None]
        centres = F.normalize(members.T @ patches + 1e-12 * centres, dim=-1, eps=1e-20)
    return centres


def measured_reasoning(means: Tensor, variance: Tensor, own: Tensor) -> Tensor:
    """r+ from how far each class's mean detection (C, K) stands above the median class's, in deviations."""
    evidence = (means - means.median(0).values) / variance.clamp_min(1e-6).sqrt()
    evidence = torch.where(own, evidence.amax(0), evidence)
    return torch.where(own, 1.0, to_device(reliance_from(evidence.cpu().numpy()), own.device))


@torch.no_grad()
def init_cbc(data: FeatureDataset, options: CbcOptions, seed: int) -> dict[str, Tensor]:
    """Components dealt to the classes in turn, with reasoning that favours each one's own class."""
    height, width, depth = data.shapes[0]
    side, classes, device = options.window, data.classes, data.device
    if side > min(height, width):
        raise InputError(f"--window {side} does not fit the {height} x {width} lattice; choose a smaller one")
    total = options.components or A_CLASS * classes
    owners = np.sort(np.arange(total) % classes)
    sample = data.balanced(MAX_A_CLASS, seed)
    centre = mean_feature(sample) if options.centre else torch.zeros(depth, device=device)

    def patches_of(maps: Tensor, side: int = side) -> Tensor:
        return windows(in_context(maps, options.blur, options.context) - centre, side)

    def components_of(label: int) -> Tensor:
        random, amount = np.random.default_rng([seed, label]), int((owners == label).sum())
        images = sample.of_class(label)
        each = -(-max(MAX_WINDOWS, amount) // len(images))
        parts = []
        for maps, _ in images:
            patches = patches_of(maps[0])
            chosen = to_device(random.random(patches.shape[:2]).argsort(1)[:, :each, None], device)
            parts.append(patches.take_along_dim(chosen, 1).flatten(0, 1))
        patches = torch.cat(parts)
        if options.start == "clusters":
            return typical_clusters(patches, amount, random).cpu()
        return patches[to_device(np.resize(random.permutation(len(patches)), amount), device)].cpu()

    found = distributed.shared_map(components_of, range(min(classes, total)), "Finding components")
    components = torch.cat(found).to(device).view(total, side, side, depth)
    own = to_device(owners == np.arange(classes)[:, None], device)
    if options.start == "patches":
        u = to_device(np.random.default_rng(seed).uniform(0, 0.25, own.shape).astype(np.float32), device)
        a = torch.where(own, 1 - u, u)
        return {"centre": centre, "components": components, "a": a, "b": 1 - a}
    _, within = moments(sample, lambda maps: patches_of(maps, 1).mean(1), diagonal=False)
    components = unit_components(whiten(components, within, SHRINKAGE))
    means, variance = moments(sample, lambda maps: detect(patches_of(maps), components.flatten(1)))
    # With fewer components than classes, a class without one of its own starts from all it detects.
    a = measured_reasoning(means, variance, own).maximum(0.01 * ~own.any(1, keepdim=True))
    return {"centre": centre, "components": components, "a": a, "b": torch.zeros_like(a)}
