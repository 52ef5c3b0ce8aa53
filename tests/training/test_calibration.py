"""Probabilities and folds, with few photos and with uneven classes."""

import numpy as np
import pytest
import torch
from support import InMemory, write_features

from cbctool.heads.compnet import head as compnet
from cbctool.metrics.accuracy import Reliability
from cbctool.options import Validation
from cbctool.training.folds import held_out_folds

HEADS = ["cbc", "linear", "compnet --fresh --concepts 32"]


def noisy(path, counts, signal):
    """Each image has a nuisance of its own, so a model can learn its training images by heart."""
    centres, labels = np.random.default_rng(0).normal(size=(len(counts), 48)), np.repeat(range(len(counts)), counts)
    random = np.random.default_rng(len(labels))
    images = signal * centres[labels] + random.normal(size=(len(labels), 48))
    write_features(path, images[:, None, None] + 0.5 * random.normal(size=(len(labels), 3, 3, 48)), labels)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("signal", [0, 0.45])
def test_confidence_matches_accuracy_with_ten_images_a_class(cbctool, head, signal):
    noisy("train.h5", [10] * 6, signal)
    noisy("test.h5", [200] * 6, signal)
    cbctool(f"train train.h5 --head {head} --epochs 3 -o m.h5")
    (row,) = cbctool("evaluate test.h5 -m m.h5 --json").json["conditions"]
    assert 0.55 < row["accuracy"] < 0.95 if signal else row["accuracy"] < 0.22
    assert row["confidence"] == pytest.approx(row["accuracy"], abs=0.12)


@pytest.mark.parametrize("head", HEADS)
def test_a_rare_class_counts_equally(cbctool, head):
    noisy("train.h5", [300, 30], 0.2)
    noisy("test.h5", [400, 100], 0.2)
    cbctool(f"train train.h5 --head {head} --epochs 3 -o m.h5")
    result = cbctool("evaluate test.h5 -m m.h5 --json").json
    assert min(result["per_class"].values()) > 0.45
    assert result["mean_balanced_accuracy"] == pytest.approx(np.mean(list(result["per_class"].values())))
    assert "balanced_accuracy" in cbctool("evaluate test.h5 -m m.h5").out


def test_even_classes_get_no_balanced_accuracy(project):
    assert "balanced" not in project("evaluate test -m linear.h5").out


@pytest.mark.parametrize(
    "line", ["fit-em train.h5 -m concepts.h5", "train train.h5 --head compnet -m em.h5 --epochs 0"]
)
def test_each_fold_learns_its_own_concepts_without_its_held_out_images(project, monkeypatch, line):
    seen, learn = [], compnet.start
    monkeypatch.setattr(compnet, "start", lambda data, *more: seen.append(set(data.rows)) or learn(data, *more))
    project(f"{line} -o m.h5")
    assert sorted(row for rows in seen for row in set(range(60)) - rows) == list(range(60))


@pytest.mark.parametrize(
    ("counts", "sizes"), [([10, 10], [4] * 5), ([1, 3], [1] * 3), ([400, 300], [140] * 2), ([1, 1], [])]
)
def test_folds_hold_out_enough_and_never_a_whole_class(counts, sizes):
    labels = np.repeat([0, 1], counts)
    folds = held_out_folds(InMemory(torch.zeros(len(labels), 1, 1, 1), labels), Validation(), 0)
    assert [fold.sum() for fold in folds] == sizes and np.max(np.sum(folds, 0)) <= 1
    assert all(set(labels[~fold]) == {0, 1} for fold in folds)


def test_the_calibration_error():
    bins = Reliability()
    bins.add(np.array([0.95, 0.95, 1.0]), np.array([True, False, True]))
    bins.add(np.array([0.55]), np.array([True]))
    assert bins.summary() == pytest.approx({"confidence": 3.45 / 4, "calibration_error": (0.9 + 0.45) / 4})
