"""`parts`: importance, what tells two classes apart, and the table of matches."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image
from planted import PARTS, scenes
from sklearn.metrics import roc_auc_score
from support import FIXTURES, ODD_NAMES, write_features

from cbctool import api
from cbctool.parts.importance import importance
from cbctool.store.model import read_model

ALIKE = [[0, 1, 2, 3], [0, 1, 2, 4], [10, 11, 12, 13]]
HEADS = ["", "--head compnet --fresh --concepts 32 --epochs 1"]


def planted_part(model):
    """For each part's number, the planted part that its detector is nearest to."""
    record = read_model(model)
    return dict(zip(record.catalogue.numbers, (record.parameters["objects.detectors"] @ PARTS[:14].T).argmax(1)))


def test_importance_is_what_its_definition_says():
    generator = torch.Generator().manual_seed(0)
    logits, terms = 2 * torch.randn(30, 3, generator=generator), torch.randn(30, 4, generator=generator)
    labels, owners = torch.tensor([0] * 5 + [1] * 10 + [2] * 15), torch.tensor([0, 1, 1, 2])

    def right(logits):
        return sum(logits[labels == label].softmax(1)[:, label].mean().item() for label in range(3))

    for part, owner in enumerate(owners):
        without = logits.clone()
        neutral = np.mean([terms[labels == label, part].mean() for label in range(3) if label != owner])
        without[:, owner] += neutral - terms[:, part]
        assert importance(logits, terms, owners, labels)[part].item() == pytest.approx(
            right(logits) - right(without), abs=1e-5
        )


@pytest.mark.parametrize("options", HEADS)
def test_the_part_that_decides_is_first_though_all_are_found_as_often(cbctool, options):
    write_features("f.h5", *scenes(ALIKE, 20)[:2])
    cbctool(f"train f.h5 {options} -o m.h5")
    rows, truth = cbctool("parts -m m.h5 --json").json, planted_part("m.h5")
    assert [row["importance"] for row in rows] == sorted((row["importance"] for row in rows), reverse=True)
    assert truth[rows[0]["part"]] in (3, 4)
    assert all(sorted(row["classes"]) == ["0", "1"] for row in rows if truth[row["part"]] in (0, 1, 2))
    assert cbctool("parts -m m.h5 --part 7 --json").json == [row for row in rows if row["part"] == 7]

    ranked = cbctool("parts f.h5 -m m.h5 --between 0 1 --json").json
    assert len(ranked) == 10 and [row["auc"] for row in ranked] == sorted((row["auc"] for row in ranked), reverse=True)
    assert all((row["auc"] > 0.99) == (truth[row["part"]] in (3, 4)) for row in ranked)
    alike = [row for row in ranked if truth[row["part"]] < 3 and row["counterpart"] is not None]
    assert len(alike) >= 6 and all(truth[row["part"]] == truth[row["counterpart"]] for row in alike)


@pytest.mark.parametrize("look", ["object", "whole"])
def test_nothing_tells_two_halves_of_one_class_apart_in_the_photos_that_it_was_trained_on(cbctool, look):
    maps, labels, _ = scenes([ALIKE[0]] * 2, 25)
    write_features("f.h5", maps + 0.7 * torch.randn(maps.shape, generator=torch.Generator().manual_seed(0)), labels)
    assert "no better than chance" in cbctool(f"train f.h5 --look {look} --epochs 0 -o m.h5").err
    aucs = [row["auc"] for row in cbctool("parts f.h5 -m m.h5 --between 0 1 --json").json]
    assert abs(np.mean(aucs) - 0.5) < 0.1


@pytest.mark.parametrize("model", ["cbc.h5", "gate.h5", "linear.h5", FIXTURES / "format-1/cbc.h5"])
def test_on_new_photos_the_auc_is_that_of_the_scores(project, model):
    scores = project(f"parts test -m {model} --scores --json").json
    pair = [row for row in scores if row["label"] != "trousers"]
    for row in project(f"parts test -m {model} --between sandal sneaker --json").json:
        is_own, matches = [one["label"] == row["classes"][0] for one in pair], [one["scores"] for one in pair]
        assert row["auc"] == pytest.approx(roc_auc_score(is_own, [one[str(row["part"])] for one in matches]), abs=0.04)


def test_scores_are_one_table_from_photos_and_features(project):
    project("edit -m cbc.h5 --name 2=toe -o m.h5")
    of_photos, of_features = (
        project(f"parts {data} -m m.h5 --scores --json").json for data in ("occluded.h5", "grid.h5")
    )
    assert of_photos == of_features and list(of_photos[0]["scores"]) == list(map(str, range(15)))
    project("parts grid.h5 -m m.h5 --scores --part 2 --part 9 -o s.csv")
    header, *rows = csv.reader(Path("s.csv").read_text().splitlines())
    assert header == ["image", "label", "2 (toe)", "9"]
    assert [float(row[2]) for row in rows] == [row["scores"]["2"] for row in of_photos]


def test_the_ending_of_the_output_picks_the_format(project):
    for ending in ("json", "csv"):
        project(f"parts -m cbc.h5 -o p.{ending}")
    rows = json.loads(Path("p.json").read_text())
    assert [int(row["part"]) for row in csv.DictReader(Path("p.csv").read_text().splitlines())] == [
        row["part"] for row in rows
    ]


def test_pictures_show_each_part_under_its_name(project):
    api.edit(None, "cbc.h5", "m.h5", names=dict(enumerate(ODD_NAMES)))
    assert not project("parts train train.h5 -m m.h5 -o all.svg").data
    words = " ".join(element.text for element in ElementTree.parse("all.svg").iterfind(".//{*}text"))
    assert all(f"Part {number} ({name})" in words for number, name in enumerate(ODD_NAMES))
    project("parts train -m m.h5 --between sandal sneaker -o pair.png")
    with Image.open("pair.png") as picture:
        assert picture.convert("L").getextrema() == (0, 255)


def test_a_model_without_importances_still_lists_its_parts(project):
    for model in ("linear.h5", FIXTURES / "format-1/cbc.h5"):
        done = project(f"parts -m {model} --json")
        assert "no importances" in done.err and {row["importance"] for row in done.json} == {None}


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("--part 99", 1, "part 99 is none"),
        ("train.h5 -o p.png", 1, "needs images"),
        ("train.h5 --between sandal sandal", 2, "two different"),
        ("train.h5 --between sandal sneakers", 1, "sneaker"),
        ("train.h5 --classes sandal --between sandal sneaker", 1, "no image of the class sneaker"),
        ("train.h5 --between sandal sneaker --part 14", 1, "none of these parts"),
        ("train.h5 --per-class 1 --between sandal sneaker", 1, "cannot be held out"),
        ("train.h5 --scores --between sandal sneaker", 2, "table of its own"),
        ("compnet.h5", 2, "name it with -m"),
        ("train -o p.jpg", 2, ".png"),
        ("-o train.h5", 1, "train.h5"),
    ],
)
def test_bad_requests_name_their_cause(project, line, status, words):
    assert words in project(f"parts -m cbc.h5 {line}", status=status).error
