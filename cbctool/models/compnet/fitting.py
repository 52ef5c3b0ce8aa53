"""From concepts and labelled images to a whole compositional network."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cbctool.models.calibration import validation_rows
from cbctool.models.compnet import mixtures
from cbctool.models.compnet.coding import Code, Coding, Hard, Soft, choose_delta, distinct, with_unseen
from cbctool.models.compnet.head import MOST_MEASURED, NO_FLOOR, CompNet
from cbctool.models.compnet.layer import LayerModel, Reading, concept_cosines
from cbctool.models.compnet.mixtures import Fitter, Mixture
from cbctool.models.examples import Examples, sample_rows
from cbctool.options import EmOptions
from cbctool.runtime import ranks
from cbctool.runtime.device import project
from cbctool.runtime.progress import track
from cbctool.store.index import rows_by_label

MOST_CLUSTERED = 192  # images of a class; the rest join in the streaming rounds of EM
STREAMING_ROUNDS = 2
MOST_BACKGROUND = 2000


def _codes(examples: Examples, rows: np.ndarray, layer: int, mu: Tensor, coding: Coding) -> Iterator[Code]:
    return (coding.encode(concept_cosines(maps[layer], mu)) for _, maps in examples.chunks(rows))


def fit_class(
    examples: Examples, rows: np.ndarray, layer: int, mu: Tensor, fitter: Fitter, options: EmOptions, seed: list[int]
) -> Mixture:
    """Cluster a sample of a class's images, then run EM over all of them."""
    sample = sample_rows(rows, MOST_CLUSTERED, np.random.default_rng(seed))
    code = Code(*(torch.cat(parts, 1) for parts in zip(*_codes(examples, sample, layer, mu, fitter.coding))))
    affinity = fitter.affinity(code)
    fixed = None if options.mixtures == "auto" else int(options.mixtures)
    count, smoothing = fitter.choose(
        code, affinity, fixed, mixtures.CANDIDATES if options.smoothing else [mixtures.NONE]
    )
    statistics = fitter.cluster(code, affinity, count, smoothing)
    if len(sample) < len(rows):
        del code
        statistics = fitter.iterate(
            lambda: _codes(examples, rows, layer, mu, fitter.coding), statistics, smoothing, STREAMING_ROUNDS
        )
    return Mixture(*(tensor.cpu() for tensor in fitter.update(statistics, smoothing)))


def background_models(background: Examples, layer: int, mu: Tensor, coding: Coding, amount: int, seed: int) -> Tensor:
    """beta for several kinds of occluder: clusters of the concept activity in quarters of unrelated photos."""
    from sklearn.cluster import KMeans

    rows = np.sort(sample_rows(np.arange(len(background.labels)), MOST_BACKGROUND, np.random.default_rng(seed)))
    height, quarters = background.shapes[layer][0], []
    for code in _codes(background, rows, layer, mu, coding):
        lattice = coding.activity(code).unflatten(0, (height, -1)).cpu()
        quarters += [quarter.mean((0, 1)) for half in lattice.chunk(2, 0) for quarter in half.chunk(2, 1)]
    histograms = torch.cat(quarters)
    amount = min(amount, len(histograms.unique(dim=0)))
    cluster = torch.from_numpy(KMeans(amount, random_state=seed).fit_predict(histograms.sqrt().numpy()))
    return with_unseen(torch.stack([histograms[cluster == i].mean(0) for i in cluster.unique()]), coding).to(mu.device)


def floor_for(model: LayerModel, examples: Examples, rows: np.ndarray, layer: int, quantile: float) -> float:
    """A quantile of the object term of images under their own class."""
    terms = [
        Reading(model, maps[layer]).terms(examples.labels_of(chunk))[0].flatten().cpu()
        for chunk, maps in examples.chunks(rows[:: math.ceil(len(rows) / MOST_MEASURED)])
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
def fit_compnet(
    examples: Examples, rows: np.ndarray, held_out: np.ndarray, concepts: list[Tensor], kappas: list[float],
    options: EmOptions, background: Examples | None, seed: int,
) -> CompNet:  # fmt: skip
    """Fit every class in every layer. Classes are independent, so processes take them in turn."""
    settings: list[dict[str, Any]] = []
    state, checked = {"level": torch.zeros(1)}, validation_rows(rows, held_out)
    by_class = [rows[members] for members in rows_by_label(examples.labels[rows], examples.classes)]
    concepts = [distinct(mu) for mu in concepts] if options.kind == "bernoulli" else concepts
    for layer, (mu, kappa) in enumerate(zip(concepts, kappas)):
        delta = choose_delta(project(examples.vectors(layer, 8192, seed), mu)) if options.kind == "bernoulli" else None
        fitter = Fitter(Soft(kappa) if delta is None else Hard(delta), examples.shapes[layer][0])
        mine = range(ranks.rank(), examples.classes, ranks.count())
        labels = track(mine, "Fitting classes", len(mine))
        found = ranks.interleave(
            [fit_class(examples, by_class[c], layer, mu, fitter, options, [seed, c]) for c in labels]
        )
        settings.append(
            {"kappa": kappa, "delta": delta, "rho": options.rho, "coherence": options.coherence}
            | {"emphasis": options.emphasis, "contrast": options.contrast}
            | {"height": fitter.height, "mixtures": [len(mixture.log_weight) for mixture in found]}
        )
        beta = torch.full_like(mu[None, :, 0], fitter.coding.uninformed(len(mu)))
        if options.floor and delta is not None:  # the hard model's floor: an occluder under which nothing is active
            beta = torch.cat([beta, with_unseen(torch.zeros_like(beta), fitter.coding)])
        if background:
            beta = torch.cat(
                [beta, background_models(background, layer, mu, fitter.coding, options.occluder_models, seed)]
            )
        own = _stack(found) | {"mu": mu, "beta": beta, "floor": torch.tensor([NO_FLOOR])}
        model = LayerModel(settings[-1], own).to(examples.device)
        if options.floor and delta is None:
            model.floor.fill_(floor_for(model, examples, checked, layer, options.floor))
        state |= {f"layers.{layer}.{name}": tensor for name, tensor in model.state_dict().items()}
    head = CompNet({"kind": options.kind, "layers": settings}, state).to(examples.device)
    head.finish(examples, checked)
    return head
