"""Visual concepts: a von Mises-Fisher mixture over unit feature vectors, with one concentration for all."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbctool.errors import InputError
from cbctool.heads.compnet.options import ConceptOptions
from cbctool.parts.dataset import FeatureDataset
from cbctool.runtime import distributed
from cbctool.runtime.device import blocks, project, weighted_sums
from cbctool.runtime.progress import log, track

SEEDING_VECTORS, START_VECTORS = 8, 40  # a concept
MIN_VECTORS = 4096
SEEDING_ROUNDS = 32
SAME_DIRECTION = 1e-4  # of 1 - cosine
START_ITERATIONS = 6
KAPPAS = (15, 100)
TOLERANCE = 1e-3
MIN_EXPONENT = -60.0  # lower ones would give denormal numbers, which are very slow


@dataclass
class Statistics:
    """What an M-step needs. Those of two sets of vectors add up to those of their union."""

    sums: Tensor  # (K, D) of responsibility times vector
    vectors: Tensor  # how many there are
    log_likelihood: Tensor
    best_cosine: Tensor  # the sum of each vector's highest cosine


@dataclass
class Concepts:
    """One layer's concepts."""

    mu: Tensor  # (K, D)
    kappa: float
    history: list[dict[str, float]] = field(default_factory=list)


def expect(vectors: Tensor, mu: Tensor, kappa: float) -> Statistics:
    """The E-step, with responsibilities softmax_k(kappa mu_k . f). (n, D), (K, D).

    The log-likelihood is log sum_k exp(kappa mu_k . f) / K, without the density's constant.
    """
    statistics = Statistics(torch.zeros_like(mu), mu.new_tensor(len(vectors)), mu.new_zeros(()), mu.new_zeros(()))
    for rows in blocks(len(vectors), len(mu), mu.device):
        block = vectors[rows]
        weights = project(block, mu)
        best = weights.amax(1, keepdim=True)
        total = weights.sub_(best).mul_(kappa).clamp_min_(MIN_EXPONENT).exp_().sum(1, keepdim=True)
        statistics.sums += weighted_sums(weights, block / total)
        statistics.log_likelihood += (total.log() + kappa * best - math.log(len(mu))).sum()
        statistics.best_cosine += best.sum()
    return statistics


def maximise(statistics: Statistics, mu: Tensor) -> Tensor:
    """The M-step: mu_k is its weighted sum, normalised. A concept that explains nothing stays."""
    length = statistics.sums.norm(dim=1, keepdim=True)
    return torch.where(length > 1e-12, statistics.sums / length, mu)


def seeds(vectors: Tensor, amount: int, random: np.random.Generator) -> Tensor:
    """k-means++ on the sphere, several seeds a round. Fewer than `amount` if the vectors have fewer directions."""
    vectors = vectors.cpu()
    distance = (vectors.norm(dim=1) > 0.5).float() * 2
    chosen: list[int] = []
    while len(chosen) < amount and (left := int(distance.count_nonzero())):
        most = min(math.ceil(amount / SEEDING_ROUNDS), amount - len(chosen), left)
        drawn = (distance / torch.from_numpy(random.exponential(size=len(distance)))).topk(most).indices
        distances = F.threshold(1 - project(vectors, vectors[drawn]), SAME_DIRECTION, 0)  # (n, most)
        repeats = (distances[drawn] == 0).triu(1).any(0)
        chosen += drawn[~repeats].tolist()
        distance = torch.minimum(distance, distances.amin(1))
    return vectors[chosen]


def choose_kappa(vectors: Tensor, mu: Tensor) -> float:
    """A quarter of the features' effective dimension, 1 / the variance of a vector's cosines with the concepts.

    That is about 30 for VGG-16 and 50 for ResNet-50, near the authors' settings, and 16 for DINOv2.
    """
    means = maximise(expect(vectors, mu, KAPPAS[1] * 10), mu)
    deviation = float(project(vectors, means).std(1, correction=0).mean())
    return float(np.clip(round(0.25 / max(deviation**2, 1e-6)), *KAPPAS))


def fit(vectors: Tensor, mu: Tensor, kappa: float, iterations: int) -> tuple[Tensor, list[dict[str, float]]]:
    """EM from `mu` over the vectors of all processes, and the mean figures that each iteration started from."""
    history: list[dict[str, float]] = []
    for iteration in track(range(iterations), "Learning concepts", iterations):
        statistics = expect(vectors, mu, kappa)
        distributed.all_reduce(*vars(statistics).values())
        mu = maximise(statistics, mu)
        log_likelihood = float(statistics.log_likelihood / statistics.vectors)
        best_cosine = float(statistics.best_cosine / statistics.vectors)
        history.append({"iteration": iteration, "log_likelihood": log_likelihood, "best_cosine": best_cosine})
        if iteration and history[-1]["log_likelihood"] - history[-2]["log_likelihood"] < TOLERANCE:
            break
    return mu, history


def start(data: FeatureDataset, layer: int, amount: int, kappa: float | None, seed: int) -> Concepts:
    """Seeds, and then the first rounds of EM, in which concepts move too far for a large sample to be of use.

    Every process does all of this, since it is quick, and what is built on the concepts amplifies their rounding.
    """
    vectors = data.vectors(layer, max(MIN_VECTORS, START_VECTORS * amount), seed)
    return start_from(vectors, amount, kappa, seed)


def start_from(vectors: Tensor, amount: int, kappa: float | None, seed: int) -> Concepts:
    """`start` for unit vectors (n, D)."""
    candidates = vectors[:: max(1, len(vectors) // max(MIN_VECTORS, SEEDING_VECTORS * amount))].contiguous()
    mu = seeds(candidates, amount, np.random.default_rng(seed)).to(vectors.device)
    if len(mu) == 0:
        raise InputError("every feature vector is zero, so there are no concepts; are the images blank?")
    if len(mu) < amount:
        log.warning(f"the data has too few distinct feature vectors for {amount} concepts; using {len(mu)}")
    kappa = kappa or choose_kappa(candidates, mu)
    with distributed.alone():
        return Concepts(fit(vectors, mu, kappa, START_ITERATIONS)[0], kappa)


def learn_concepts(data: FeatureDataset, layer: int, options: ConceptOptions, seed: int) -> Concepts:
    """One layer's concepts."""
    first = start(data, layer, options.concepts, options.kappa, seed)
    vectors = data.vectors(layer, options.sample * options.concepts, seed, distributed.rank(), distributed.world_size())
    mu, history = fit(vectors, first.mu, first.kappa, options.iterations)
    return Concepts(mu, first.kappa, history)
