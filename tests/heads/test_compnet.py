"""The compositional network's formulas against plain loops in float64."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import InMemory, context_of, randoms

from cbctool.heads.compnet import concepts, layer
from cbctool.heads.compnet.augmentation import occlude_features
from cbctool.heads.compnet.fitting import NO_FLOOR
from cbctool.heads.compnet.head import CompNet
from cbctool.heads.compnet.layer import concept_cosines
from cbctool.heads.compnet.likelihoods import UNSEEN, BernoulliLikelihood, VmfLikelihood, choose_delta, distinct
from cbctool.heads.compnet.mixtures import NONE, MixtureEm
from cbctool.heads.compnet.scoring import trust_in_parts
from cbctool.options import EmOptions, TrainOptions
from cbctool.parts.settings import FITTING, tuning

H, W, D, K, RHO = 3, 4, 6, 5, 0.6
OWNER, WEIGHTS = [0, 0, 1, 2], [0.75, 0.25, 1, 1]


def unit(*shape):
    return F.normalize(torch.randn(*shape), dim=-1)


def network(
    kappa=8.0, delta=None, floor=NO_FLOOR, coherence=0.0, layers=1, emphasis=False, contrast=0.0, own=0, omega=0.0
):
    torch.manual_seed(0)
    state = {"level": torch.zeros(1)}
    for i in range(layers):
        arrays = {
            "mu": unit(K + 3 * own, D),
            "alpha": (2 * torch.randn(H * W, 4, K + own)).softmax(-1),
            "beta": torch.randn(2, K + 3 * own).softmax(-1),
            "floor": torch.tensor([floor]),
            "omega": torch.tensor([omega]),
            "owner": torch.tensor(OWNER),
            "log_weight": torch.tensor(WEIGHTS).log(),
        }
        state |= {f"layers.{i}.{name}": tensor for name, tensor in arrays.items()}
    settings = {"kappa": kappa, "delta": delta, "rho": RHO, "coherence": coherence, "height": H, "mixtures": [2, 1, 1]}
    settings |= {
        "smooths_scores": False,
        "emphasis": emphasis,
        "contrast": contrast,
        "best_share": 0.1,
        "active": 2,
        "background": K if own else 0,
        "own": own,
    }
    return CompNet({"layers": [settings] * layers, "tuning": tuning()}, state).requires_grad_(False)


def naive_terms(model, image):
    """E (J, P) and O (P,), a position at a time."""
    mu, alpha, beta = (tensor.detach().double().numpy() for tensor in (model.mu, model.alpha, model.beta))

    def log_p(feature, weights):
        cosines = mu @ feature / np.linalg.norm(feature)
        if isinstance(model.likelihood, BernoulliLikelihood):
            active = (cosines > model.likelihood.delta) & (cosines >= np.sort(cosines)[-2])
            return sum(math.log(w if on else 1 - w) for on, w in zip(active, weights))
        return math.log(sum(w * math.exp(model.likelihood.kappa * c) for c, w in zip(cosines, weights)))

    features = image.double().numpy().reshape(-1, D)
    objects = [
        [math.log(1 - RHO) + log_p(f, alpha[p, j]) + math.log(WEIGHTS[j]) / (H * W) for p, f in enumerate(features)]
        for j in range(4)
    ]
    occluder = [max(model.floor.item(), *(math.log(RHO) + log_p(f, one) for one in beta)) for f in features]
    return np.array(objects), np.array(occluder)


def best_of_each_class(components):
    return np.array([max(score for score, owner in zip(components, OWNER) if owner == c) for c in range(3)])


@pytest.mark.parametrize("settings", [{}, {"floor": 3.0}, {"kappa": 200.0}, {"delta": 0.3}])
def test_scores_and_occlusion_map(settings):
    head, maps = network(**settings), torch.randn(5, H, W, D)
    output = head([maps])
    for image, scores, occlusion in zip(maps, *output):
        objects, occluder = naive_terms(head.models[0], image)
        components = np.maximum(objects, occluder).mean(1) - occluder.mean()
        np.testing.assert_allclose(scores.clamp_min(0), best_of_each_class(components), atol=1e-4)
        np.testing.assert_allclose(occlusion.flatten(), occluder - objects[components.argmax()], atol=1e-3)


@pytest.mark.parametrize("omega", [0.0, 0.5])
def test_scores_with_object_and_background_concepts(omega):
    head, maps = network(own=2, floor=1.0, omega=omega), torch.randn(5, H, W, D)
    mu, alpha, beta = (
        tensor.double().numpy() for tensor in (head.models[0].mu, head.models[0].alpha, head.models[0].beta)
    )
    for image, scores, occlusion in zip(F.normalize(maps, dim=-1), *head([maps])):
        likelihoods = np.exp(8 * image.double().numpy().reshape(-1, D) @ mu.T)
        background = np.array([(alpha[:, j, :K] * likelihoods[:, :K]).sum(1) for j in range(4)])
        own = np.array(
            [(alpha[:, j, K:] * likelihoods[:, K + 2 * c : K + 2 * c + 2]).sum(1) for j, c in enumerate(OWNER)]
        )
        objects = np.log((1 - RHO) * (own + background)) + np.log(WEIGHTS)[:, None] / (H * W)
        occluder = np.log(RHO * (likelihoods @ beta.T).max(1)).clip(min=1.0)
        components = (np.maximum(objects - occluder, 0) * (own + omega * background) / (own + background)).mean(1)
        np.testing.assert_allclose(scores.clamp_min(0), best_of_each_class(components), atol=1e-4)
        attribution = head.explain([image[None]]).attribute(0, OWNER[components.argmax()])
        from_object = (np.maximum(objects - occluder, 0) * own / (own + background)).mean(1)[components.argmax()]
        assert sum(part.contribution for part in attribution.parts) == pytest.approx(from_object, abs=1e-4)
        assert attribution.baseline == pytest.approx(attribution.score - from_object, abs=1e-4)
        explained = (objects[components.argmax()] + np.log(np.exp(objects).sum(0))) / 2
        np.testing.assert_allclose(occlusion.flatten(), -explained, atol=1e-3)


def test_a_wholly_occluded_image_is_decided_by_the_object_term():
    head, maps = network(floor=50.0), torch.randn(20, H, W, D)
    expected = [best_of_each_class(naive_terms(head.models[0], image)[0].mean(1)).argmax() for image in maps]
    assert head([maps]).scores.argmax(1).tolist() == expected and len(set(expected)) > 1


@pytest.mark.parametrize("is_old", [False, True])
def test_the_map_is_a_gaussian_mean_and_in_an_old_model_the_score_too(is_old):
    head, maps = network(coherence=3.0), torch.randn(1, H, W, D)
    objects, occluder = naive_terms(head.models[0], maps[0])
    y, x = np.divmod(np.arange(H * W), W)
    kernel = np.exp(-(((y[:, None] - y) * 14 / H) ** 2 + ((x[:, None] - x) * 14 / W) ** 2) / (2 * 3.0**2))
    smoothed = (objects - occluder) @ (kernel / kernel.sum(1, keepdims=True)).T
    head.models[0].settings["smooths_scores"] = is_old
    components = np.maximum(smoothed if is_old else objects - occluder, 0).mean(1)
    scores, occlusion = head([maps])
    np.testing.assert_allclose(scores[0].clamp_min(0), best_of_each_class(components), atol=1e-4)
    assert any(np.allclose(occlusion.flatten(), -one, atol=1e-4) for one in smoothed)


def test_emphasis_and_contrast():
    head, maps = network(emphasis=True, contrast=0.5), torch.randn(1, H, W, D)
    objects, occluder = naive_terms(head.models[0], maps[0])
    lengths = maps.norm(dim=-1).flatten().numpy()
    components = np.average(np.maximum(objects, occluder) - occluder, axis=1, weights=lengths)
    scores, occlusion = head([maps])
    np.testing.assert_allclose(scores[0].clamp_min(0), best_of_each_class(components), atol=1e-4)
    log_ratio = objects[components.argmax()] - occluder
    np.testing.assert_allclose(occlusion.flatten(), 0.5 * np.sort(log_ratio)[-2] - log_ratio, atol=1e-4)


def test_parts_give_way_to_the_mixtures_as_more_is_hidden():
    occlusion = torch.tensor([0, 1, 16, 23.5, 31, 100])[:, None] - torch.arange(100.0)
    assert trust_in_parts(occlusion.view(6, 10, 10), 0.15).tolist() == pytest.approx([1, 1, 1, 7 / 15, 0, 0], abs=1e-6)


def test_kappa_is_a_quarter_of_the_effective_dimension():
    torch.manual_seed(0)
    vectors = F.pad(unit(4000, 160), (0, 200))
    assert concepts.choose_kappa(vectors, vectors[:64]) == pytest.approx(40, abs=3)


def test_layers_add_their_scores():
    both, maps = network(layers=2), [torch.randn(4, H, W, D), torch.randn(4, H, W, D)]
    alone = [layer.LayerOutput(model, one).scores for model, one in zip(both.models, maps)]
    torch.testing.assert_close(both(maps).scores, alone[0] + alone[1])


@pytest.mark.parametrize("own", [0, 2])
def test_blocks_of_classes_change_neither_scores_nor_gradients(monkeypatch, own):
    head, maps = network(own=own).requires_grad_(True), torch.randn(4, H, W, D)

    def scores_and_gradient():
        scores = head([maps]).scores
        return scores, torch.autograd.grad(scores.sum(), head.models[0].mu)

    whole = scores_and_gradient()
    monkeypatch.setattr("cbctool.runtime.device.block_elements", lambda device: 1)
    monkeypatch.setattr(layer, "MAX_BLOCK", 1)
    assert len(head.models[0].blocks(4)) == 4
    torch.testing.assert_close(scores_and_gradient(), whole)


def test_the_loss_has_all_four_terms():
    head, maps, label = network(), torch.randn(1, H, W, D), 0
    options = TrainOptions(weight_decay=0.5, vmf_weight=2.0, mixture_weight=3.0, hide=0)
    objective = head.objective(context_of(InMemory(maps, [0]), options))
    objects, occluder = naive_terms(head.models[0], maps[0])
    components = np.maximum(objects, occluder).mean(1) - occluder.mean()
    logits, own = FITTING.sharpness * best_of_each_class(components), objects[components[:2].argmax()]
    concept_term = np.mean([1 - (head.models[0].mu @ f / f.norm()).max() for f in maps.view(-1, D)])
    expected = np.log(np.exp(logits).sum()) - logits[label] + 2 * concept_term - 3 * own[own > occluder].mean()
    found = objective([maps], torch.tensor([label]), randoms(1))
    assert found.item() == pytest.approx(expected, abs=1e-3)
    head.models[0].mu += 0.1
    assert objective.penalty().item() == pytest.approx(0.5 * D * 0.1**2, rel=1e-4)


def test_hiding_replaces_one_region_of_every_layer_with_training_features():
    maps, banks = [-torch.ones(200, 14, 20, 2), -torch.ones(200, 7, 10, 2)], [torch.ones(9, 2)] * 2
    fine, coarse = (one[..., 0] > 0 for one in occlude_features(maps, banks, 0.5, randoms(200)))
    shares = fine.float().mean((1, 2))
    assert 70 < (shares > 0).sum() < 130 and shares[shares > 0].min() >= 0.2 and shares.max() <= 0.81
    assert (fine[:, ::2, ::2] == coarse).float().mean() > 0.9


@pytest.mark.parametrize("settings", [{}, {"delta": 0.3}, {"own": 2}])
def test_folding_the_offsets_keeps_the_scores(settings):
    head, maps = network(**settings), [torch.randn(6, H, W, D)]
    untrained = head(maps)
    for offset in head.models[0].add_offsets():
        offset.data.normal_()
    trained = head(maps)
    head.models[0].fold_offsets()
    assert not torch.allclose(trained.scores, untrained.scores, atol=1e-3)
    assert not any("offset" in name for name in head.state_dict())
    torch.testing.assert_close(head(maps), trained)


def test_an_em_step_of_the_concepts():
    torch.manual_seed(0)
    vectors, mu = unit(40, D), unit(K, D)
    density = (7 * vectors.double() @ mu.double().T).exp()
    sums = sum(torch.outer(row / row.sum(), f.double()) for row, f in zip(density, vectors))
    whole = concepts.expect(vectors, mu, 7)
    torch.testing.assert_close(concepts.maximise(whole, mu), F.normalize(sums, dim=1).float())
    assert whole.log_likelihood.item() == pytest.approx(density.mean(1).log().sum().item(), rel=1e-5)
    first, second = concepts.expect(vectors[:13], mu, 7), concepts.expect(vectors[13:], mu, 7)
    for name, total in vars(whole).items():
        torch.testing.assert_close(getattr(first, name) + getattr(second, name), total)


@given(st.integers(0, 1000), st.sampled_from([1.0, 30.0, 300.0]), st.integers(1, 12))
def test_the_concepts_likelihood_never_falls(seed, kappa, amount):
    torch.manual_seed(seed)
    vectors, mu, likelihoods = unit(80, D), unit(amount, D), []
    for _ in range(8):
        statistics = concepts.expect(vectors, mu, kappa)
        likelihoods.append(statistics.log_likelihood.item() / 80)
        mu = concepts.maximise(statistics, mu)
    assert np.diff(likelihoods).min() > -1e-5 * kappa


def test_alpha_is_the_mean_activity_and_two_halves_equal_the_whole():
    torch.manual_seed(0)
    cosines, assignment = concept_cosines(torch.randn(6, H, W, D), unit(K, D)), torch.tensor([0, 1, 0, 0, 1, 0])
    em, code = MixtureEm(VmfLikelihood(9.0), H), VmfLikelihood(9.0).encode(cosines.clone())
    halves = [em.gather(code.images(half), assignment[half], 2) for half in (slice(2), slice(2, 6))]
    mixture = em.update(halves[0] + halves[1], NONE)
    for m in range(2):
        expected = (9 * cosines[:, assignment == m]).softmax(-1).mean(1)
        torch.testing.assert_close(mixture.alpha[:, m], (1 - UNSEEN) * expected + UNSEEN / K)
    assert mixture.log_weight.exp().tolist() == pytest.approx([4 / 6, 2 / 6])


def test_delta_leaves_one_or_two_concepts_active():
    cosines = unit(500, 16) @ unit(64, 16).T
    active = BernoulliLikelihood(choose_delta(cosines), 2).encode(cosines[:, None]).values.sum(-1)
    assert active.max() == 2 and (active == 0).sum() == 10


def test_the_hard_model_drops_merged_concepts():
    mu = torch.eye(3)
    assert distinct(mu[[0, 1, 0, 2, 1]]).equal(mu)


def planted(viewpoints, images):
    """Each viewpoint lays the same 12 concepts over the lattice in its own way."""
    torch.manual_seed(0)
    mu, maps, labels, truth = unit(12, 16), [], [], []
    for label, (count, amount) in enumerate(zip(viewpoints, images)):
        layouts, views = torch.randint(12, (count, 6, 6)), torch.arange(amount) % count
        maps.append(mu[layouts[views]] + 0.12 * torch.randn(amount, 6, 6, 16))
        labels += [label] * amount
        truth += views.tolist()
    data = InMemory(torch.cat(maps), labels)
    return (
        CompNet.from_concepts([concepts.Concepts(mu, 30.0)], EmOptions(foreground=False), context_of(data)),
        data,
        np.array(truth),
    )


def test_auto_recovers_planted_viewpoints():
    head, data, truth = planted([1, 2, 3, 5], [90] * 4)
    assert head.settings["layers"][0]["mixtures"] == [1, 2, 3, 5]
    found = head.viewpoints([data.maps], torch.from_numpy(data.labels)).tolist()
    assert len(set(zip(data.labels, truth, found))) == 1 + 2 + 3 + 5


def test_auto_works_on_classes_of_5_and_of_5000():
    head, data, _ = planted([1, 3], [5, 5000])
    assert head.settings["layers"][0]["mixtures"] == [1, 3]
    assert head([data.maps[:200]]).scores.argmax(1).tolist() == data.labels[:200].tolist()
