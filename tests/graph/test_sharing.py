"""Graphs of planted features, where it is known which classes share a part and in how many of their images."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from planted import SCENES, distinct, scenes
from support import InMemory, write_features

from cbctool.classifier import load_head
from cbctool.graph.pairs import strengths
from cbctool.graph.scg import edge_components
from cbctool.parts.bank import fit_objects
from cbctool.parts.settings import FITTING
from cbctool.parts.sharing import chance_level, measure_reliance, measure_sharing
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
@pytest.mark.parametrize("control", ["shuffled", "noise"])
def test_labels_that_mean_nothing_give_no_edge_and_a_warning(cbctool, head, seed, control):
    classes, random = distinct(5), np.random.default_rng(seed)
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


@every_head
@pytest.mark.parametrize("others", [0, 1, 8])
@pytest.mark.parametrize("second", [101, 102])
def test_a_family_or_two_halves_stay_joined_whatever_other_classes_there_are(cbctool, head, others, second):
    maps, labels, _ = scenes([[100, 100, 100, 101], [100, 100, 100, second], *distinct(others)], 12)
    assert graph_of(cbctool, head, maps, labels)[0] == {(0, 1)}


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
    head, (part, *_) = load_head(read_model("m.h5")).requires_grad_(False), edge_components(edge)
    owner = int(head.objects.owners[part])
    attribute = head.explain([maps[labels == 1 - owner]]).attribute
    shown = [{one.number: one.box for one in attribute(i, owner).parts}[part] is not None for i in range(20)]
    assert sum(shown) == round(21 * read_model("m.h5").reliance[1 - owner, part]) >= 17


@pytest.mark.parametrize("head", ["cbc", "compnet --fresh --concepts 32"])
def test_tuning_the_graph_does_not_change_the_classifier(cbctool, monkeypatch, head):
    maps, labels, _ = scenes([[0, 1, 2, 3], [0, 1, 2, 4], [5, 6, 7, 8]], 12)
    assert graph_of(cbctool, head, maps, labels)[0] == {(0, 1)}
    before = cbctool("predict train.h5 -m m.h5").rows
    monkeypatch.setattr("cbctool.parts.sharing.FITTING", replace(FITTING, specific=1))
    assert graph_of(cbctool, head, maps, labels)[0] == set() and cbctool("predict train.h5 -m m.h5").rows == before


@pytest.mark.parametrize(("each", "strength"), [(4, 4 / 5), (9, 9 / 10)])
def test_a_small_sample_counts_for_less(each, strength):
    maps, labels, _ = scenes([[0, 1, 2, 3], [0, 1, 2, 3], *distinct(8)[1:]], each)
    data = InMemory(maps, labels)
    reliance, _ = measure_sharing(fit_objects(data, 0), data, 0)
    assert strengths(reliance, 0.5)[0, 1] == pytest.approx(strength)


def test_parts_that_only_match_the_images_they_were_made_from_are_not_found():
    maps, labels = torch.randn(12, 1, 1, 512, generator=torch.manual_seed(0)), np.arange(12) // 4
    memorised = maps.view(3, 4, 512).mean(1)
    assert torch.cosine_similarity(maps[:, 0, 0], memorised[labels]).min() > 2 * chance_level(1, 512)
    shares, images = measure_reliance(InMemory(maps, labels), 0, [(memorised, np.arange(3))])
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
