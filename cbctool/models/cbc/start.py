"""Where a CBC's components and reasoning start."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.errors import InputError
from cbctool.graph.sharing import reliance_from
from cbctool.models.cbc.head import Cbc
from cbctool.models.cbc.reasoning import detect, in_context, windows
from cbctool.models.discriminant import class_samples, moments, sharpen
from cbctool.models.examples import Examples
from cbctool.options import CbcOptions
from cbctool.runtime import ranks
from cbctool.runtime.device import upload
from cbctool.runtime.progress import track

A_CLASS = 5
MOST_WINDOWS = 4096  # clustered for one class
TYPICALITY = 3
SHRINKAGE = 1.0
CLUSTER_ITERATIONS = 8


def typical_clusters(patches: Tensor, amount: int, random: np.random.Generator) -> Tensor:
    """Spherical k-means of a class's windows, (n, E) -> (amount, E).

    Each window counts by the cube of its cosine with the class's mean, so clusters form on the object and not on
    its background.
    """
    weights = (patches @ F.normalize(patches.mean(0), dim=0)).clamp_min(1e-3) ** TYPICALITY
    race = weights / upload(random.exponential(size=len(patches)).astype(np.float32), patches.device)
    centres = patches[race.argsort(descending=True)[torch.arange(amount, device=patches.device) % len(patches)]]
    for _ in range(CLUSTER_ITERATIONS):
        members = F.one_hot((patches @ centres.T).argmax(1), amount) * weights[:, None]
        centres = F.normalize(members.T @ patches + 1e-12 * centres, dim=-1, eps=1e-20)
    return centres


def measured_reasoning(examples: Examples, sample: np.ndarray, head: Cbc, own: Tensor) -> Tensor:
    """r+ from how far each class's mean detection of a component stands above the median class's, in deviations."""
    components = head.components.flatten(1)
    means, variance = moments(examples, sample, lambda maps: detect(head.patches(maps), components), "variance")
    evidence = (means - means.median(0).values) / variance.clamp_min(1e-6).sqrt()
    evidence = torch.where(own, evidence.amax(0), evidence)
    return torch.where(own, 1.0, upload(reliance_from(evidence.cpu().numpy()), own.device))


@torch.no_grad()
def start_cbc(examples: Examples, rows: np.ndarray, options: CbcOptions, seed: int) -> Cbc:
    """Components dealt to the classes in turn, with reasoning that favours each one's own class."""
    height, width, depth = examples.shapes[0]
    side, classes, device = options.window, examples.classes, examples.device
    if side > min(height, width):
        raise InputError(f"--window {side} does not fit the {height} x {width} lattice; choose a smaller one")
    total = options.components or A_CLASS * classes
    owners = np.sort(np.arange(total) % classes)
    samples = class_samples(examples, rows, seed)
    sample = np.concatenate(samples)
    centre = torch.zeros(depth, device=device)
    if options.centre:
        centre = moments(examples, sample, lambda maps: maps.mean((1, 2)))[0].mean(0)

    def prepared(maps: Tensor) -> Tensor:
        return in_context(maps, options.blur, options.context) - centre

    def components_of(label: int) -> Tensor:
        random, amount = np.random.default_rng([seed, label]), int((owners == label).sum())
        each = -(-max(MOST_WINDOWS, amount) // len(samples[label]))
        parts = []
        for _, maps in examples.chunks(samples[label]):
            patches = windows(prepared(maps[0]), side)
            chosen = upload(random.random(patches.shape[:2]).argsort(1)[:, :each, None], device)
            parts.append(patches.take_along_dim(chosen, 1).flatten(0, 1))
        patches = torch.cat(parts)
        if options.start == "clusters":
            return typical_clusters(patches, amount, random).cpu()
        return patches[upload(np.resize(random.permutation(len(patches)), amount), device)].cpu()

    mine = range(ranks.rank(), min(classes, total), ranks.count())
    found = ranks.interleave([components_of(label) for label in track(mine, "Finding components", len(mine))])
    components = torch.cat(found).to(device).view(total, side, side, depth)
    own = upload(owners == np.arange(classes)[:, None], device)
    u = upload(np.random.default_rng(seed).uniform(0, 0.25, own.shape).astype(np.float32), device)
    a = torch.where(own, 1 - u, u)
    head = Cbc(options.record(), {"centre": centre, "components": components, "a": a, "b": 1 - a})
    if options.start == "clusters":
        _, within = moments(examples, sample, lambda maps: windows(prepared(maps), 1).mean(1), "covariance")
        head.components.copy_(sharpen(components, within, SHRINKAGE))
        head.constrain()
        # With fewer components than classes, a class without one of its own starts from all it detects.
        head.a.copy_(measured_reasoning(examples, sample, head, own).maximum(0.01 * ~own.any(1, keepdim=True)))
        head.b.zero_()
    return head
