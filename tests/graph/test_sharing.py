"""Graphs of planted features, where it is known which classes share a part and in how many of their images."""

import networkx as nx
import numpy as np
import pytest
import torch
from planted import SCENES, distinct, scenes
from support import InMemory, context_of, write_features

from cbctool.graph.pairs import strengths
from cbctool.heads.cbc.head import Cbc
from cbctool.heads.cbc.init import MIN_SHARED, positive_reasoning
from cbctool.heads.sharing import chance_level, measure_reliance, stands_out
from cbctool.options import CbcOptions
from cbctool.store.model import read_model

HEADS = ["cbc", "linear", "compnet --fresh --concepts 32", "compnet --fresh --concepts 48 --kind bernoulli"]
every_head = pytest.mark.parametrize("head", HEADS)
every_seed = pytest.mark.parametrize("seed", [0, 1, 2])
WARNING = "no better than chance"


def unrelated(classes, each, seed=0):
    """Objects that have nothing in common but that they are objects."""
    return scenes(distinct(classes), each, seed=seed)[:2]


def graph_of(cbctool, head, maps, labels, seed=0):
    """The edges as pairs of class numbers, and what `train` said."""
    write_features("train.h5", maps, labels)
    said = cbctool(f"train train.h5 --head {head} --epochs 1 --validation 0.5 --seed {seed} --device cpu -o m.h5").err
    return {tuple(sorted(map(int, edge))) for edge in nx.parse_gml(cbctool("scg m.h5").out).edges}, said


@every_head
@every_seed
@pytest.mark.parametrize("control", ["shuffled", "shuffled, with a part in every image", "noise"])
def test_labels_that_mean_nothing_give_no_edge_and_a_warning(cbctool, head, seed, control):
    classes, random = distinct(5), np.random.default_rng(seed)
    if "every image" in control:
        classes[:, :2] = 0
    maps, labels, _ = scenes(classes, 14, seed=seed)
    maps = random.normal(size=maps.shape) if control == "noise" else maps
    edges, said = graph_of(cbctool, head, maps, random.permutation(labels), seed)
    assert edges == set() and WARNING in said
    assert "nothing is shared at" in cbctool("scg m.h5").err


@every_head
@every_seed
def test_halves_of_a_class_are_joined_and_unrelated_classes_are_not(cbctool, head, seed):
    maps, labels = unrelated(10, 16, seed)
    edges, said = graph_of(cbctool, head, maps, 2 * labels + np.arange(len(labels)) % 2, seed)
    assert edges == {(i, i + 1) for i in range(0, 20, 2)} and WARNING not in said


@pytest.mark.parametrize("head", HEADS[:3])  # the hard model can miss it; docs/models.md says why
@pytest.mark.parametrize("others", [0, 1, 8])
def test_a_family_stays_joined_whatever_other_classes_there_are(cbctool, head, others):
    family = [[100, 100, 100, 101], [100, 100, 100, 102]]
    if head == "linear":  # its one part a class is what tells that class from the others
        family = [[100, 100, 100, 100]] * 2
    maps, labels, _ = scenes([*family, *distinct(others)], 12)
    expected = set() if (head, others) == ("linear", 0) else {(0, 1)}
    assert graph_of(cbctool, head, maps, labels)[0] == expected


@every_head
def test_two_unrelated_classes_before_one_background_share_nothing(cbctool, head):
    maps, labels, truth = scenes(distinct(4), 12)
    noise = 0.3 * torch.randn(maps.shape, generator=torch.Generator().manual_seed(0))
    own_scene = torch.from_numpy(np.broadcast_to(SCENES[labels // 2][:, None, None], maps.shape).copy()) + noise
    maps = torch.where(torch.from_numpy(truth < 0)[..., None], own_scene, maps)
    assert graph_of(cbctool, head, maps, labels)[0] == set()
    assert graph_of(cbctool, head, maps[:24], labels[:24])[0] == set()


@pytest.mark.parametrize("head", ["cbc", "compnet --fresh --concepts 32"])
def test_strength_is_the_share_of_the_photos_that_show_the_part(cbctool, head):
    maps, labels, _ = scenes(distinct(4), 20)
    for image in maps[20:37]:  # 17 of class 1's 20 images get a part of class 0
        image[2:4, 2:4] = maps[0, 2:4, 2:4]
    assert graph_of(cbctool, head, maps, labels)[0] == {(0, 1)}
    (edge,) = cbctool("scg m.h5 --format json").json["edges"]
    assert (edge["strength"], edge["found"], edge["photos"]) == (pytest.approx(17 / 21), 17, 20)
    if head == "cbc":
        model = read_model("m.h5")
        np.testing.assert_array_equal(model.reliance, model.parameters["a"])
        assert "weaker than 0.7" in cbctool("scg m.h5 --threshold 0.5").err


@pytest.mark.parametrize(("each", "strength"), [(4, 4 / 5), (9, 9 / 10)])
def test_a_small_sample_counts_for_less(each, strength):
    maps, labels, _ = scenes([[0, 1, 2, 3], [0, 1, 2, 3], *distinct(8)[1:]], each)
    reliance = Cbc.initialise(context_of(InMemory(maps, labels), CbcOptions())).a.detach().numpy()
    assert strengths(reliance, 0.5)[0, 1] == pytest.approx(strength)


def test_parts_that_only_match_the_images_they_were_made_from_are_not_found():
    maps, labels = torch.randn(12, 1, 1, 512, generator=torch.manual_seed(0)), np.arange(12) // 4
    memorised = maps.view(3, 4, 512).mean(1)
    assert torch.cosine_similarity(maps[:, 0, 0], memorised[labels]).min() > 2 * chance_level(1, 512)
    shares, images = measure_reliance(InMemory(maps, labels), 0, [(memorised, np.arange(3))], "none")
    assert images.tolist() == [4] * 3 and shares.max() <= 1 / 5


def test_random_windows_seldom_pass_the_chance_level():
    for numbers in (8, 64, 384):
        windows = torch.nn.functional.normalize(torch.randn(1000, 49, numbers, generator=torch.manual_seed(0)), dim=-1)
        best = windows[..., 0].amax(1)
        assert (
            (best > chance_level(49, numbers)).float().mean()
            < 1 / 49
            < (best > 0.75 * chance_level(49, numbers)).float().mean()
        )


def test_standing_out_is_students_test():
    from scipy.stats import false_discovery_control, ttest_ind

    labels = np.repeat(range(12), np.arange(5, 17))
    own = labels[:, None] == np.arange(12)
    scores = np.random.default_rng(0).normal(size=own.shape) + own * np.linspace(0, 2.5, 12)
    p = [ttest_ind(scores[own[:, c], c], scores[~own[:, c], c], alternative="greater").pvalue for c in range(12)]
    means, variances = (torch.tensor(np.stack([f(scores[rows], 0) for rows in own.T])) for f in (np.mean, np.var))
    found = stands_out(means, variances, torch.tensor(own.sum(0)).double()).tolist()
    assert found == (false_discovery_control(p) < 1e-3).tolist() and 0 < sum(found) < 12


@every_seed
def test_a_cbc_takes_few_shared_components_and_loses_no_tie(seed):
    shares = torch.from_numpy(np.random.default_rng(seed).integers(0, 21, (8, 40)) / 21).float()
    own = torch.arange(40) // 5 == torch.arange(8)[:, None]
    positive = positive_reasoning(shares, torch.full((8,), 20), own)
    np.testing.assert_array_equal(strengths(positive.numpy(), MIN_SHARED), strengths(shares.numpy(), MIN_SHARED))
    assert ((positive == shares) | (positive == 0) | own).all()
    assert (positive > 0)[~own].sum() < (shares >= MIN_SHARED)[~own].sum()
