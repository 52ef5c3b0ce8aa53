"""From concepts and labelled images to one layer's compositional model."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from cbctool.folds import stratified_share
from cbctool.heads.base import FitContext
from cbctool.heads.compnet import mixtures
from cbctool.heads.compnet.augmentation import AREAS
from cbctool.heads.compnet.concepts import Concepts
from cbctool.heads.compnet.layer import LayerModel, LayerOutput, concept_cosines
from cbctool.heads.compnet.likelihoods import (
    BernoulliLikelihood,
    Encoding,
    Likelihood,
    VmfLikelihood,
    choose_delta,
    distinct,
    with_unseen,
)
from cbctool.heads.compnet.mixtures import Mixture, MixtureEm
from cbctool.heads.compnet.object_concepts import vocabulary_for
from cbctool.heads.compnet.options import EmOptions
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.foreground import Foreground
from cbctool.parts.settings import FITTING
from cbctool.runtime import distributed
from cbctool.runtime.device import project

MAX_CLUSTERED = 192  # images of a class; the rest join in the streaming rounds of EM
STREAMING_ROUNDS = 2
MAX_MEASURED = 200  # images, for the floor and the occlusion map's zero
NO_FLOOR = -1e9
BEST_SHARE = round(1 - max(AREAS), 6)
"""The share of an image's cells that its occlusion map is judged against: what the heaviest occlusion leaves."""


def _codes(data: FeatureDataset, layer: int, mu: Tensor, likelihood: Likelihood) -> Iterator[Encoding]:
    return (likelihood.encode(concept_cosines(maps[layer], mu)) for maps, _ in data)


def fit_class(
    data: FeatureDataset, layer: int, mu: Tensor, em: MixtureEm, options: EmOptions, seed: list[int]
) -> Mixture:
    """Cluster a sample of a class's images, then run EM over all of them."""
    sample = data.sample(MAX_CLUSTERED, np.random.default_rng(seed))
    code = Encoding(*(torch.cat(parts, 1) for parts in zip(*_codes(sample, layer, mu, em.likelihood))))
    affinity = em.affinity(code)
    fixed = None if options.mixtures == "auto" else int(options.mixtures)
    smoothings = mixtures.CANDIDATES if options.smoothing else [mixtures.NONE]
    held_out = stratified_share(sample.labels, sample.groups, 1 / 3, seed[0])
    count, smoothing = em.choose(code, affinity, held_out, fixed, smoothings)
    statistics = em.cluster(code, affinity, count, smoothing)
    if len(sample) < len(data):
        del code
        statistics = em.iterate(lambda: _codes(data, layer, mu, em.likelihood), statistics, smoothing, STREAMING_ROUNDS)
    return Mixture(*(tensor.cpu() for tensor in em.update(statistics, smoothing)))


def background_models(
    background: FeatureDataset, layer: int, mu: Tensor, likelihood: Likelihood, amount: int, seed: int
) -> Tensor:
    """beta for several kinds of occluder: clusters of the concept activity in quarters of unrelated photos."""
    from sklearn.cluster import KMeans

    height, quarters = background.shapes[layer][0], []
    for code in _codes(background, layer, mu, likelihood):
        lattice = likelihood.activity(code).unflatten(0, (height, -1)).cpu()
        quarters += [quarter.mean((0, 1)) for half in lattice.chunk(2, 0) for quarter in half.chunk(2, 1)]
    histograms = torch.cat(quarters)
    amount = min(amount, len(histograms.unique(dim=0)))
    cluster = torch.from_numpy(KMeans(amount, random_state=seed).fit_predict(histograms.sqrt().numpy()))
    return with_unseen(torch.stack([histograms[cluster == i].mean(0) for i in cluster.unique()]), likelihood).to(
        mu.device
    )


def floor_for(model: LayerModel, data: FeatureDataset, layer: int, quantile: float) -> float:
    """A quantile of the object term of images under their own class."""
    terms = [
        LayerOutput(model, maps[layer]).terms(labels).log_likelihood.flatten().cpu()
        for maps, labels in data.thinned(MAX_MEASURED)
    ]
    return float(np.quantile(torch.cat(terms).numpy(), quantile))


def _stack(found: list[Mixture]) -> dict[str, Tensor]:
    """All classes' components side by side. The list is emptied as it is copied, so that they exist only once."""
    sizes = torch.tensor([len(mixture.log_weight) for mixture in found])
    log_weight = torch.cat([mixture.log_weight for mixture in found])
    alpha = torch.empty(len(found[0].alpha), len(log_weight), found[0].alpha.shape[2])
    for part in reversed(alpha.split(sizes.tolist(), 1)):
        part.copy_(found.pop().alpha)
    return {"alpha": alpha, "log_weight": log_weight, "owner": torch.repeat_interleave(sizes)}


@torch.no_grad()
def fit_layer(
    context: FitContext, options: EmOptions, layer: int, concepts: Concepts, foreground: Foreground | None
) -> LayerModel:
    """Fit every class, and the occluder. Classes are independent, so processes take them in turn."""
    data, seed = context.data, context.seed
    floor = FITTING.floors[not data.is_local] if options.floor is None else options.floor
    mu, delta = concepts.mu.to(data.device), None
    if options.kind == "bernoulli":
        mu = distinct(mu)
        delta = choose_delta(project(data.vectors(layer, 8192, seed), mu))
    likelihood = VmfLikelihood(concepts.kappa) if delta is None else BernoulliLikelihood(delta, FITTING.active)
    vocabulary = vocabulary_for(data, layer, mu, foreground, delta is None, seed)
    mu, em = vocabulary.all(), MixtureEm(likelihood, data.shapes[layer][0])
    found = distributed.shared_map(
        lambda label: fit_class(data.of_class(label), layer, vocabulary.of_class(label), em, options, [seed, label]),
        range(data.classes),
        "Fitting classes",
    )
    settings = {
        "kappa": concepts.kappa,
        "delta": delta,
        "active": FITTING.active,
        "rho": options.rho,
        "coherence": options.coherence,
        "smooths_scores": False,
        "emphasis": options.emphasis,
        "contrast": options.contrast,
        "best_share": BEST_SHARE,
        "height": em.height,
        "dictionary": len(concepts.mu),
        "background": vocabulary.background,
        "own": vocabulary.own.shape[1],
        "mixtures": [len(mixture.log_weight) for mixture in found],
    }
    occluders = [mu.new_full((1, len(mu)), likelihood.uninformed(len(mu)))]
    if floor and delta is not None:  # the hard model's floor: an occluder under which nothing is active
        occluders.append(with_unseen(mu.new_zeros(1, len(mu)), likelihood))
    if options.background:
        background = context.open_features(options.background)
        occluders.append(background_models(background, layer, mu, likelihood, options.occluder_models, seed))
    state = _stack(found) | {"mu": mu, "beta": torch.cat(occluders), "floor": torch.tensor([NO_FLOOR])}
    state["omega"] = torch.zeros(1)
    model = LayerModel(settings, state).to(data.device)
    if floor and delta is None:
        model.floor.fill_(floor_for(model, context.validation, layer, floor))
    return model
