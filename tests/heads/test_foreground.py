"""Object and background, on planted features."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from planted import CORNERS, NOVEL, PARTS, SIDE, THING, distinct, scenes
from support import InMemory, write_features

from cbctool.classifier import load_head
from cbctool.explain.attributions import shown_parts
from cbctool.heads import Region
from cbctool.parts.bank import fit_objects
from cbctool.parts.detection import detect_pooled
from cbctool.parts.foreground import fit_foreground
from cbctool.parts.lattice import cell_centres, heat_boxes
from cbctool.parts.settings import FITTING, READING
from cbctool.store.model import read_model


def test_an_object_that_was_learnt_in_the_middle_is_found_anywhere():
    foreground = fit_foreground(InMemory(*scenes(distinct(4), 10)[:2]), 0)[0]
    maps, _, truth = scenes(distinct(4), 5, [(1, 3)], seed=1)
    assert ((foreground(maps) > 0).numpy() == (truth >= 0)).mean() > 0.99


@pytest.mark.parametrize("kind", ["textures", "textures with places", "noise"])
def test_no_background_is_made_up(kind):
    maps, labels, _ = scenes(distinct(6), 10)
    noise = torch.randn(maps.shape, generator=torch.Generator().manual_seed(0))
    if kind.startswith("textures"):
        maps = torch.tensor(PARTS[labels]).float()[:, None, None] + noise
        distances = (cell_centres(SIDE, SIDE) - 0.5).norm(dim=1).view(SIDE, SIDE, 1)
        maps += distances * torch.tensor(THING).float() * (kind == "textures with places")  # a transformer's do
    maps = noise if kind == "noise" else maps
    assert (fit_foreground(InMemory(maps, labels), 0)[0](maps) == 1).all()


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_noise_of_many_dimensions_has_no_object(seed):
    maps = torch.randn(100, 8, 8, 384, generator=torch.Generator().manual_seed(seed))
    assert fit_foreground(InMemory(maps, np.arange(100) % 5), seed)[1] == "none"


def test_a_central_object_is_found_even_if_the_labels_say_nothing():
    maps, labels, truth = scenes([[0, 1, 2, 3]] * 2, 10)
    assert ((fit_foreground(InMemory(maps, labels), 0)[0](maps) > 0).numpy() == (truth >= 0)).mean() > 0.99


def test_boxes_find_an_object_that_the_labels_cannot():
    maps, labels, truth = scenes([[0, 1, 2, 3]] * 2, 10, [(0, 0), (4, 4)])
    data = InMemory(maps, labels)
    assert ((fit_foreground(data, 0)[0](maps) > 0).numpy() == (truth >= 0)).mean() < 0.9
    loose = torch.nn.functional.max_pool2d(torch.tensor(truth >= 0).float(), 3, 1, 1)
    loose[4:] = 0  # only a few have one

    class Outlined(InMemory):
        def object_maps(self):
            return loose[self.rows]

    foreground, source = fit_foreground(Outlined(maps, labels), 0)
    assert source == "outlines" and ((foreground(maps) > 0).numpy() == (truth >= 0)).mean() > 0.99


def before_two_scenes(each, agreement, seed):
    """Two similar objects. In this share of the images the scene is the class's own, and it leaks into every cell."""
    maps, labels, truth = scenes([[0, 1, 2, 3]] * 2, each, seed=seed)
    random, on_object = np.random.default_rng(seed), torch.from_numpy(truth >= 0)[..., None]
    scene = torch.tensor(PARTS[50 + np.where(random.random(len(labels)) < agreement, labels, 1 - labels)]).float()
    own = torch.tensor(0.1 * PARTS[60 + labels] + 0.2 * random.normal(size=scene.shape)).float()
    return maps + torch.where(on_object, (own + 0.3 * scene)[:, None, None], scene[:, None, None]), labels


@pytest.mark.parametrize("options", ["", "--head compnet --fresh --concepts 32 --epochs 1"])
def test_surroundings_that_go_with_the_class_do_not_decide_it(cbctool, options):
    write_features("train.h5", *before_two_scenes(100, 0.95, 0))
    write_features("swapped.h5", *before_two_scenes(100, 0, 1))

    def accuracy(look):
        said = cbctool(f"train train.h5 {options} --look {look} --validation 0.5 -o m.h5").err
        assert ("from the object alone" in said) == (look == "auto")
        return cbctool("evaluate swapped.h5 -m m.h5 --json").json["mean_accuracy"]

    assert accuracy("auto") > 0.9 and accuracy("whole") < 0.6


@pytest.mark.parametrize("head", ["cbc", "compnet --fresh --concepts 32"])
def test_where_only_a_mark_beside_the_object_tells_the_class_the_whole_picture_is_read(cbctool, head):
    for name, seed in (("train.h5", 0), ("test.h5", 1)):
        maps, labels, _ = scenes([[0, 1, 2, 3]] * 2, 20, seed=seed)
        maps[labels == 1, :2, :2] = torch.tensor(NOVEL).float()
        write_features(name, maps, labels)
    assert "only the object's surroundings tell" in cbctool(f"train train.h5 --head {head} --epochs 2 -o m.h5").err
    assert cbctool("evaluate test.h5 -m m.h5 --json").json["mean_accuracy"] > 0.95
    assert "from the object alone" in cbctool(f"train train.h5 --head {head} --epochs 0 --look object -o m.h5").err


@pytest.mark.parametrize("length", [0.3, 3, 300])
def test_correcting_the_parts_never_raises_the_loss_and_a_short_step_lowers_it(monkeypatch, length):
    maps, labels, _ = scenes([[0, 1, 2, 3], [0, 1, 2, 2], [4, 5, 6, 7]], 20)

    def loss(length):
        monkeypatch.setattr("cbctool.parts.correction.FITTING", replace(FITTING, correction=length))
        objects = fit_objects(InMemory(maps, labels), 0)
        detections = detect_pooled(*objects.read(maps), objects.components, READING.softness)
        return torch.nn.functional.cross_entropy(20 * detections.view(60, 3, 5).mean(2), torch.tensor(labels))

    assert loss(length) < loss(0) if length < 1 else loss(length) <= loss(0)


def test_without_an_object_the_focus_is_on_what_tells_the_classes():
    maps, labels, truth = scenes(distinct(4), 12, CORNERS)
    objects = fit_objects(InMemory(maps, labels), 0, "whole")
    in_focus = objects.read(maps).handicaps.view(truth.shape).numpy() < READING.softness
    assert (objects.foreground(maps) > 0).all() and in_focus.any((1, 2)).all() and (truth[in_focus] >= 0).all()


def test_with_an_object_labels_have_no_say_in_the_focus():
    maps, labels, _ = scenes(distinct(4), 12)
    true, shuffled = (fit_objects(InMemory(maps, one), 0) for one in (labels, np.roll(labels, 5)))
    assert true.look == "object" and true.focus_weight.equal(shuffled.focus_weight)


def test_an_object_that_is_never_in_the_middle_is_still_told(cbctool):
    write_features("train.h5", *scenes(distinct(4), 12, CORNERS)[:2])
    write_features("test.h5", *scenes(distinct(4), 12, CORNERS, seed=1)[:2])
    cbctool("train train.h5 -o m.h5")
    assert cbctool("evaluate test.h5 -m m.h5 --json").json["mean_accuracy"] == 1


@pytest.mark.parametrize("options", ["", "--head compnet --fresh --concepts 32"])
def test_the_object_is_fitted_once_a_fold_and_folds_look_where_all_images_chose(cbctool, monkeypatch, options):
    fit = Mock(side_effect=fit_foreground)
    monkeypatch.setattr("cbctool.parts.bank.fit_foreground", fit)
    assert trained(cbctool, options, distinct(3)).settings["foreground_by"] == "place"
    assert [call.args[2] for call in fit.call_args_list] == ["auto", "object", "object"]


def trained(cbctool, options, classes, each=12):
    write_features("train.h5", *scenes(classes, each)[:2])
    cbctool(f"train train.h5 {options} --validation 0.5 --device cpu -o m.h5")
    return load_head(read_model("m.h5")).requires_grad_(False)


@pytest.mark.parametrize(
    "options", ["--components 12", "--head compnet --fresh", "--head compnet --fresh --kind bernoulli"]
)
def test_parts_are_read_on_the_object_and_each_on_one_of_its_parts(cbctool, options):
    head = trained(cbctool, options + " --concepts 32" * ("compnet" in options), distinct(3))
    for image, label, truth in zip(*scenes(distinct(3), 3, seed=1)):
        attribution = head.explain([image[None]]).attribute(0, label)
        assert head([image[None]]).scores.argmax() == label
        assert not (attribution.regions[truth < 0] == Region.OBJECT).any()
        assert (attribution.regions[truth >= 0] == Region.OBJECT).mean() > 0.7
        read = set()
        for part in shown_parts(attribution.parts)["for"]:
            x, y = (SIDE * np.reshape(part.box, (2, 2)).mean(0)).astype(int)
            assert truth[y, x] >= 0 and part.heat[truth == truth[y, x]].sum() > 0.9
            read.add(truth[y, x])
        assert len(read) >= 3


@pytest.mark.parametrize("options", ["", "--head compnet --fresh --concepts 32"])
def test_a_photo_of_nothing_has_no_object_and_no_boxes(cbctool, options):
    head = trained(cbctool, options, distinct(3))
    empty = scenes(distinct(1), 1, seed=1)[0][:, :2].repeat(1, 4, 1, 1)
    for label in range(3):
        attribution = head.explain([empty]).attribute(0, label)
        assert not (attribution.regions == Region.OBJECT).any() and not any(part.box for part in attribution.parts)
    assert (head([empty]).scores / read_model("m.h5").temperature).softmax(1).max() < 0.6


def test_a_compnet_tells_object_background_and_occluder(cbctool):
    head = trained(cbctool, "--head compnet --fresh --concepts 32", distinct(3))
    maps, labels, truth = scenes(distinct(3), 1, seed=1)
    maps[0, :, :4] = torch.tensor(NOVEL).float()
    expected = np.where(np.arange(SIDE) < 4, Region.OCCLUDER, np.where(truth[0] >= 0, Region.OBJECT, Region.BACKGROUND))
    regions = head.explain([maps]).attribute(0, labels[0]).regions
    assert (regions == expected)[
        :, [0, 1, 2, 3, 5, 6, 7]
    ].mean() > 0.9  # the column beside the occluder may go either way


def test_every_class_has_object_concepts_with_more_classes_than_concepts(cbctool):
    write_features("train.h5", *scenes(distinct(40), 3)[:2])
    write_features("test.h5", *scenes(distinct(40), 2, seed=1)[:2])
    cbctool("learn-vcs train.h5 --concepts 24 -o c.h5")
    cbctool("fit-em train.h5 -m c.h5 --validation 0 -o m.h5")
    assert cbctool("evaluate test.h5 -m m.h5 --json").json["mean_accuracy"] == 1


def test_a_class_that_only_lacks_a_part_reasons_on_its_absence(cbctool):
    classes = [[0, 1, 2, 3], [0, 1, 2, 2], [4, 5, 6, 7]]
    head = trained(cbctool, "", classes, each=20)
    maps, labels, truth = scenes(classes, 5, seed=1)
    assert head([maps]).scores.argmax(1).tolist() == labels.tolist()
    for i, label in enumerate(labels):
        sides = shown_parts(head.explain([maps[i : i + 1]]).attribute(0, label).parts)
        assert bool(sides["absent"]) == (label == 1) and all(part.box is None for part in sides["absent"])
    unexpected = [
        part for part in shown_parts(head.explain([maps[:1]]).attribute(0, 1).parts)["against"] if part.negative
    ]
    assert unexpected and all(part.heat[truth[0] == 3].sum() > 0.9 for part in unexpected)


def test_a_box_is_centred_on_the_heat_near_its_peak():
    heat = torch.zeros(2, 10, 20)
    heat[0, 2, 5] = heat[1, 2, 5] = heat[1, 2, 6] = 1
    heat[1, 9, 19] = 0.9
    torch.testing.assert_close(
        heat_boxes(heat, 0.16), torch.tensor([[0.25, 0.2, 0.3, 0.3], [0.2375, 0.2, 0.3625, 0.3]]), atol=1e-3, rtol=0
    )
