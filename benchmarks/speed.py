"""Each stage beside its baseline, in the same run: `python benchmarks/speed.py [--device cuda] [STAGE...]`."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.cluster import KMeans
from timing import Rows, seconds, show
from torch import Tensor

from cbctool.heads.cbc.head import Cbc
from cbctool.heads.cbc.reasoning import class_probabilities
from cbctool.heads.compnet import concepts
from cbctool.heads.compnet.fitting import NO_FLOOR
from cbctool.heads.compnet.layer import LayerModel, LayerOutput
from cbctool.heads.compnet.scoring import class_scores
from cbctool.options import CbcOptions, ConceptOptions
from cbctool.runtime.device import choose_device, project
from cbctool.runtime.files import scratch
from cbctool.store.collection import Collection
from cbctool.store.model import IMPORTED, ModelRecord, write_model

SIDE, DEPTH, CONCEPTS, MIXTURES, KAPPA, RHO = 14, 512, 512, 4, 30.0, 0.6


def broadcast_scores(likelihoods: Iterable[Tensor], alpha: Tensor, beta: Tensor) -> Tensor:
    """One image at a time, multiplying every pattern (J, P, K) by its likelihoods (P, K) and summing."""
    scores = []
    for likelihood in likelihoods:
        objects = ((1 - RHO) * (alpha * likelihood).sum(-1)).log()
        occluder = (RHO * (beta * likelihood).sum(-1)).log()
        scores.append((torch.maximum(objects, occluder) - occluder).mean(1).view(-1, MIXTURES).amax(1))
    return torch.stack(scores)


def product_seconds(side: int) -> float:
    """For one float32 product of square matrices, in the quickest of torch's BLAS, numpy's and oneDNN."""
    matrix = torch.randn(side, side)
    works = [lambda: matrix @ matrix, lambda: project(matrix, matrix)]
    if matrix.device.type == "cpu":
        works.append(lambda: matrix.numpy() @ matrix.numpy())
    return min(seconds(work, rounds=9)[0] for work in works)


def _scoring(classes: int, batch: int, square: int) -> Rows:
    mu, positions, components = F.normalize(torch.randn(CONCEPTS, DEPTH), dim=-1), SIDE * SIDE, classes * MIXTURES
    maps = mu[torch.randint(CONCEPTS, (batch, SIDE, SIDE))] + 0.05 * torch.randn(batch, SIDE, SIDE, DEPTH)
    alpha, beta = (3 * torch.randn(components, positions, CONCEPTS)).softmax(-1), torch.ones(1, CONCEPTS) / CONCEPTS
    state = {"mu": mu, "alpha": alpha.transpose(0, 1).contiguous(), "beta": beta, "floor": torch.tensor([NO_FLOOR])}
    state |= {"owner": torch.arange(components) // MIXTURES, "log_weight": torch.zeros(components)}
    state["omega"] = torch.zeros(1)
    settings = {"kappa": KAPPA, "delta": None, "rho": RHO, "height": SIDE, "mixtures": [MIXTURES] * classes}
    settings |= {"coherence": 0, "smooths_scores": False, "emphasis": False, "contrast": 0, "background": 0, "own": 0}
    model = LayerModel(settings, state)
    output, few, product = LayerOutput(model, maps), 32 if classes < 10 else 4, product_seconds(square)

    def likelihoods() -> Iterator[Tensor]:
        return ((KAPPA * F.normalize(image.flatten(0, 1), dim=-1) @ mu.T).exp() for image in maps[:few])

    def from_code() -> Tensor:
        scores, _ = model.scores(output.code, model.occluder_term(output.code), output.weights)
        return class_scores(scores, model.owner, classes)

    ready = list(likelihoods())
    torch.testing.assert_close(from_code()[:few], broadcast_scores(ready, alpha, beta), atol=1e-4, rtol=1e-4)
    part, naive_part, whole, naive_whole = seconds(
        from_code,
        lambda: broadcast_scores(ready, alpha, beta),
        lambda: LayerOutput(model, maps),
        lambda: broadcast_scores(likelihoods(), alpha, beta),
        rounds=9,
    )
    for start, ours, naive, depth in (("likelihoods", part, naive_part, 0), ("features", whole, naive_whole, DEPTH)):
        stage, products = (
            f"scoring an image from {start}, {classes} classes",
            positions * CONCEPTS * (depth + components + 1),
        )
        yield stage, "broadcasting", ours / batch, naive / few
        yield stage, "its products at the matrix-product rate", ours / batch, product * products / square**3


@torch.no_grad()
def scoring(options: argparse.Namespace) -> Rows:
    """CompNet class scores from the concepts' likelihoods, where the methods differ, and from features."""
    for classes in (6, 100):
        yield from _scoring(classes, *((256, 8192) if options.device.type == "cuda" else (64, 2048)))


def _vectors(options: argparse.Namespace) -> Tensor:
    amount = ConceptOptions().sample * CONCEPTS
    if not options.features:
        parts = torch.randn(2000, 48)[torch.randint(2000, (amount,))] + 0.7 * torch.randn(amount, 48)
        return F.normalize(parts @ torch.randn(48, 384) + 3 * torch.randn(amount, 384), dim=-1)
    stored = Collection(options.features, "features")
    maps = torch.as_tensor(stored.rows(stored.array_names[0], range(min(1000, len(stored.index))))).flatten(0, 2)
    return F.normalize(maps[torch.randperm(len(maps))[:amount]].float(), dim=-1)


@torch.no_grad()
def learning_concepts(options: argparse.Namespace) -> Rows:
    """An EM iteration, and the whole against k-means run for as few iterations as reach the same mean best cosine."""
    vectors, defaults = _vectors(options), ConceptOptions()

    def learn() -> Tensor:
        sample = vectors[: concepts.START_VECTORS * CONCEPTS]
        first = concepts.start_from(sample, CONCEPTS, KAPPA, seed=0)
        return concepts.fit(vectors, first.mu, first.kappa, defaults.iterations)[0]

    def quality(centres: Tensor | np.ndarray) -> float:
        return float(project(vectors, F.normalize(torch.as_tensor(centres), dim=-1)).amax(1).mean())

    with torch.device("cpu"):
        mu, (whole,) = learn(), seconds(learn, rounds=3)
    (ours,) = seconds(lambda: concepts.maximise(concepts.expect(vectors, mu, KAPPA), mu))
    products = 2 * vectors.numel() * CONCEPTS * product_seconds(2048) / 2048**3
    yield "learn-vcs, an iteration", "its two products at the matrix-product rate", ours, products
    if options.device.type != "cpu":
        return
    import faiss

    def scikit(iterations: int) -> np.ndarray:
        return KMeans(CONCEPTS, max_iter=iterations, random_state=0).fit(vectors.numpy()).cluster_centers_

    def spherical(iterations: int) -> np.ndarray:
        means = faiss.Kmeans(vectors.shape[1], CONCEPTS, niter=iterations, spherical=True, seed=0)
        means.train(vectors.numpy())
        return means.centroids

    for name, fit in (("scikit-learn's KMeans", scikit), ("faiss's spherical k-means", spherical)):
        for iterations in range(1, 26):
            start, centres = time.perf_counter(), fit(iterations)
            taken = time.perf_counter() - start
            if quality(centres) >= quality(mu):
                break
        if fit is spherical:  # it is close, so the two take turns
            whole, taken = seconds(learn, partial(fit, iterations), rounds=3)
        yield (
            f"learn-vcs to cosine {quality(mu):.4f}",
            f"{name} to {quality(centres):.4f} ({iterations} iterations)",
            whole,
            taken,
        )


def cbc_step(options: argparse.Namespace) -> Rows:
    """The loss and its gradients for 100 classes and 500 components on ResNet-50's lattice, without dropout."""
    batch = 512 if options.device.type == "cuda" else 64
    maps, labels = torch.randn(batch, 7, 7, 2048), torch.randint(100, (batch,))
    for window in (1, 2):
        state = {"centre": torch.zeros(2048), "components": torch.randn(500, window, window, 2048)}
        state |= {"thresholds": torch.zeros(500)}
        head = Cbc(
            CbcOptions(softness=0).record(),
            state | {"a": torch.rand(100, 500), "b": torch.rand(100, 500)},
        )

        def dense(head: Cbc = head, window: int = window) -> Tensor:
            images = (maps - head.centre).permute(0, 3, 1, 2)
            kernels = F.normalize(head.components.flatten(1), dim=-1).view_as(head.components).permute(0, 3, 1, 2)
            lengths = F.avg_pool2d(images.square().sum(1, keepdim=True), window, 1, divisor_override=1).sqrt()
            found = (F.conv2d(images, kernels) / lengths).relu().amax((2, 3))
            return F.cross_entropy(20 * class_probabilities(found, head.a, head.b), labels)

        def sparse(head: Cbc = head) -> Tensor:
            return F.cross_entropy(20 * head([maps]).scores, labels)

        torch.testing.assert_close(sparse(), dense(), atol=1e-3, rtol=1e-3)
        ours, theirs = seconds(lambda: sparse().backward(), lambda: dense().backward(), rounds=7)
        yield f"CBC step, {window} x {window} components", "dense convolution with autograd", ours, theirs


def start_up(options: argparse.Namespace) -> Rows:
    """Whole processes."""

    def python(*arguments: object) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)

    with scratch() as folder:
        reliance = np.random.default_rng(0).random((1000, 5000), np.float32) ** 2000
        write_model(folder / "m.h5", ModelRecord(IMPORTED, [f"class{i}" for i in range(1000)], reliance=reliance))
        commands = python("-m", "cbctool", "--help"), python("-m", "cbctool", "scg", folder / "m.h5")
        helping, graph, importing = seconds(*commands, python("-c", "import torch"), rounds=3)
    yield "--help", "import torch", helping, importing
    yield "scg, 1,000 classes and 5,000 components", "import torch", graph, importing


def main() -> None:
    """Run the stages that are named, or all."""
    stages = {stage.__name__: stage for stage in (scoring, learning_concepts, cbc_step, start_up)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", default=list(stages), help=", ".join(stages))
    parser.add_argument("--device", type=choose_device, default="auto")
    parser.add_argument("--features", help="real features to learn concepts from, in place of made-up ones")
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False  # the baselines get the same float32 as cbctool
    torch.manual_seed(0)
    torch.set_default_device(options.device if options.device.type != "cpu" else None)
    show(stages[name](options) for name in options.stages)


if __name__ == "__main__":
    main()
