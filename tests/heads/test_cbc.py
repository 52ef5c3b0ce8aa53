"""The CBC's formulas against plain loops and autograd."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from planted import distinct, scenes
from support import write_features

from cbctool.heads.cbc.reasoning import class_probabilities, detect, in_context, margin_loss, reasoning, windows
from cbctool.parts.detection import detect_pooled
from cbctool.store.model import read_model


def naive_detection(maps, components):
    side = components.shape[1]
    places = list(itertools.product(range(maps.shape[1] - side + 1), range(maps.shape[2] - side + 1)))

    def best(image, component):
        patches = (image[y : y + side, x : x + side].flatten() for y, x in places)
        return torch.stack([F.cosine_similarity(patch, component.flatten(), 0) for patch in patches]).max().relu()

    return torch.stack([torch.stack([best(image, component) for component in components]) for image in maps])


@pytest.mark.parametrize("side", [1, 2, 3])
def test_detection_and_its_gradients(side):
    torch.manual_seed(side)
    maps, components = torch.randn(3, 3, 4, 5, requires_grad=True), torch.randn(6, side, side, 5, requires_grad=True)
    ours, naive, weights = (
        detect(windows(maps, side), components.flatten(1)),
        naive_detection(maps, components),
        torch.randn(3, 6),
    )
    torch.testing.assert_close(ours, naive)
    torch.testing.assert_close(*(torch.autograd.grad((d * weights).sum(), (maps, components)) for d in (ours, naive)))


def test_a_soft_detection_is_the_heat_maps_mean_cosine(monkeypatch):
    torch.manual_seed(0)
    patches, components = F.normalize(torch.randn(3, 12, 5), dim=-1), torch.randn(6, 5, requires_grad=True)
    cosines = F.cosine_similarity(patches[:, :, None], components, dim=-1)
    naive = ((cosines / 0.1).exp() * cosines).sum(1).div((cosines / 0.1).exp().sum(1)).relu()
    monkeypatch.setattr("cbctool.runtime.device.block_elements", lambda device: 1)
    ours = detect(patches, components, 0.1)
    torch.testing.assert_close(ours, naive)
    torch.testing.assert_close(*(torch.autograd.grad(d.square().sum(), components) for d in (ours, naive)))


def test_a_part_is_read_from_the_cells_under_its_heat(monkeypatch):
    torch.manual_seed(0)
    cells, handicaps = F.normalize(torch.randn(3, 12, 5), dim=-1), torch.rand(3, 12)
    components = torch.randn(6, 5, requires_grad=True)
    weights = ((F.cosine_similarity(cells[:, :, None], components, dim=-1) - handicaps[..., None]) / 0.1).exp()
    naive = F.cosine_similarity((weights[..., None] * cells[:, :, None]).sum(1), components, dim=-1)
    monkeypatch.setattr("cbctool.runtime.device.block_elements", lambda device: 1)
    ours = detect_pooled(cells, handicaps, components, 0.1)
    torch.testing.assert_close(ours, naive)
    torch.testing.assert_close(*(torch.autograd.grad(d.square().sum(), components) for d in (ours, naive)))


def test_the_class_probability_is_a_ratio_of_sums():
    torch.manual_seed(0)
    d, a, b = torch.rand(1, 7), torch.rand(3, 7), torch.rand(3, 7)
    for c in range(3):
        top = sum(d[0, k] * a[c, k] + (1 - d[0, k]) * (1 - a[c, k]) * b[c, k] for k in range(7))
        bottom = sum(a[c, k] + (1 - a[c, k]) * b[c, k] for k in range(7))
        assert class_probabilities(d, a, b)[0, c].item() == pytest.approx((top / bottom).item())


@given(arrays("float32", (3, 4, 6), elements=st.floats(0, 1, width=32)))
def test_probabilities_stay_probabilities(values):
    d, a, b = torch.from_numpy(values)
    for shares in (class_probabilities(d, a, b), *reasoning(a, b)):
        assert ((shares >= 0) & (shares <= 1)).all()
    torch.testing.assert_close(sum(reasoning(a, b)), torch.ones(4, 6))


def test_margin_loss():
    probabilities = torch.tensor([[0.9, 0.5, 0.2], [0.55, 0.5, 0.2], [0.3, 0.1, 0.6]])
    assert margin_loss(probabilities, torch.zeros(3, dtype=torch.long), 0.1).tolist() == pytest.approx([0, 0.05, 0.4])


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ("--window 2 --start patches --no-centre --loss margin --learning-rate 0.05", (15, 2, 2, 192)),
        ("--components 4", (4, 1, 1, 192)),
        ("--components 40 --window 3", (40, 3, 3, 192)),
    ],
)
def test_any_window_and_number_of_components(project, options, shape):
    project(f"train train.h5 {options} --epochs 8 -o m.h5")
    parameters = read_model("m.h5").parameters
    assert parameters["components"].shape == shape
    assert all(parameters[name].min() >= 0 and parameters[name].max() <= 1 for name in "ab")
    assert project("evaluate test -m m.h5 --json").json["mean_accuracy"] > 0.5


def test_only_the_papers_start_has_fewer_components_than_classes(project):
    assert "--start patches" in project("train train.h5 --components 2 -o m.h5", status=1).error
    project("train train.h5 --components 2 --start patches --epochs 1 -o m.h5")
    assert read_model("m.h5").parameters["a"].shape == (3, 2)


@pytest.mark.parametrize(
    ("options", "trained"),
    [("", False), ("--components 6", False), ("--epochs 1", True), ("--loss margin", True), ("--look whole", True)],
)
def test_on_an_object_it_takes_steps_only_when_asked(cbctool, options, trained):
    write_features("train.h5", *scenes(distinct(3), 6)[:2])
    cbctool(f"train train.h5 {options} --validation 0.5 -o m.h5")
    assert (len(read_model("m.h5").history) > 1) == trained


def test_context_blends_in_the_images_mean_and_blur_keeps_a_flat_image():
    maps = torch.randn(2, 3, 4, 5)
    torch.testing.assert_close(in_context(maps, 0, 0.25), 0.75 * maps + 0.25 * maps.mean((1, 2), keepdim=True))
    torch.testing.assert_close(in_context(torch.ones_like(maps), 2, 0.5), torch.ones_like(maps))
