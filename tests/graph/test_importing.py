from pathlib import Path

import h5py
import networkx as nx
import numpy as np
import pytest
import torch

from cbctool.store.model import read_model

WEIGHTS = torch.tensor([[5.0, 0, 0, 4], [0, 5, 0, 4], [0, 0, 5, -4]])  # classes 0 and 1 share part 3


def edges(cbctool, options=""):
    return list(nx.parse_gml(cbctool(f"scg m.h5 {options}").out).edges(data="components"))


def test_keras_cbc(cbctool):
    a = np.array([[0.9, 0.1, 0.7], [0.2, 0.6, 0.1]], np.float32)  # (K, C)
    with h5py.File("keras.h5", "w") as file:
        file["reasoning_1/reasoning_1/reasoning_probabilities:0"] = np.stack([a, 1 - a])[:, None]
    Path("names.txt").write_text("no\n007\nNA\n")
    cbctool("import keras.h5 --classes names.txt -o m.h5")
    np.testing.assert_array_equal(read_model("m.h5").reliance, a.T)
    assert edges(cbctool, "--threshold 0.5") == [("no", "NA", "0")]
    assert "scg" in cbctool("predict names.txt -m m.h5", status=1).error


@pytest.mark.parametrize(
    "state",
    [
        {"model_state_dict": {"module._classification.weight": WEIGHTS}},
        {"model_state_dict": {"module._classification.reasoning_probabilities": torch.cat([WEIGHTS.T, 0 * WEIGHTS.T])}},
        {"last_layer.weight": WEIGHTS},
        {"classifier.last_layer.weight": WEIGHTS},
    ],
)
def test_prototype_networks(cbctool, state):
    torch.save(state, "weights.pth")
    cbctool("import weights.pth -o m.h5")
    assert edges(cbctool, "--top 1") == [("0", "1", "3")]


def test_a_linear_layer_and_the_softmax_rule(cbctool):
    torch.save({"classifier.0.weight": torch.randn(4, 9), "classifier.6.weight": WEIGHTS}, "weights.pth")
    cbctool("import weights.pth -o m.h5")
    assert [edge[:2] for edge in edges(cbctool, "--top 1")] == [("0", "1")]
    graph = nx.parse_gml(cbctool("scg m.h5 --rule softmax --threshold 0.2").out)
    assert graph.edges["0", "1"]["strength"] == pytest.approx(WEIGHTS.softmax(1)[0, 3].item())


def test_a_pickled_module_is_not_loaded(cbctool):
    torch.save(torch.nn.Linear(2, 2), "module.pth")
    assert "state_dict()" in cbctool("import module.pth -o m.h5", status=1).error


KEYS = ["_classification.weight", "last_layer.weight", "fc.weight", "_classification.reasoning_probabilities"]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("shape", [(2, 8), (10, 16), (10, 512), (200, 2000), (1000, 64)])
def test_random_weights_give_no_edge(cbctool, key, shape):
    normal, uniform = torch.randn(shape, generator=torch.manual_seed(0)), torch.rand(shape)
    for weights in (normal, 30 * normal, normal.relu(), uniform, uniform / 100 - 0.005):
        torch.save({key: torch.cat([weights.T] * 2) if "reasoning" in key else weights}, "weights.pth")
        cbctool("import weights.pth -o m.h5")
        assert edges(cbctool) == []


@pytest.mark.parametrize("key", KEYS)
def test_weights_that_stand_out_give_their_edge_and_no_other(cbctool, key):
    weights = torch.eye(20).repeat_interleave(10, 1) + 0.01 * torch.randn(20, 200, generator=torch.manual_seed(0))
    weights[7] = weights[3] + 0.01 * torch.randn(200)
    torch.save({key: torch.cat([weights.T, 0 * weights.T]) if "reasoning" in key else weights}, "weights.pth")
    cbctool("import weights.pth -o m.h5")
    assert [edge[:2] for edge in edges(cbctool)] == [("3", "7")]


def test_the_last_layer_is_the_one_that_feeds_no_other(cbctool):
    torch.save({"classifier.10.weight": WEIGHTS, "classifier.3.weight": torch.randn(4, 9)}, "weights.pth")
    cbctool("import weights.pth -o m.h5")
    np.testing.assert_array_equal(read_model("m.h5").class_weights, WEIGHTS)


def test_a_timm_model_gives_the_classifier_that_its_configuration_names(cbctool, monkeypatch):
    torch.save({"last_linear.weight": WEIGHTS, "head.weight": torch.randn(7, 5)}, "weights.pth")
    monkeypatch.setattr("cbctool.backbones.sources.Source.weights", lambda source: ("weights.pth", None))
    cbctool("import inception_v4 -o m.h5")
    np.testing.assert_array_equal(read_model("m.h5").class_weights, WEIGHTS)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"proto_presence": torch.ones(3, 4, 2), "last_layer.weight": WEIGHTS}, "ProtoPool"),
        (
            {"_classification.reasoning_probabilities": torch.ones(8, 3, 7, 7), "fc.weight": WEIGHTS},
            "spatial reasoning",
        ),
        ({"head_a.weight": WEIGHTS, "head_b.weight": torch.ones(5, 4)}, "head_a.weight, head_b.weight"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(cbctool, state, words):
    torch.save(state, "weights.pth")
    assert words in cbctool("import weights.pth -o m.h5", status=1).error
