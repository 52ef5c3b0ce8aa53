import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from planted import distinct, scenes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support import ODD_NAMES, write_features, write_list

from cbctool.parts.linalg import discriminant
from cbctool.parts.settings import FITTING

PIXELS = "--backbone pixels --size 112"


def numbers(rows, kind):
    return [int(row["image"].rpartition("-")[2]) for row in rows if row["kind"] == kind]


def test_wrong_labels_and_strangers_come_first_and_nothing_else_is_listed(cbctool):
    maps, labels, _ = scenes(distinct(5), 20)
    wrong = [3, 41, 77]
    given = np.where(np.isin(range(100), wrong), (labels + 2) % 5, labels)
    maps[60] = torch.randn(64, generator=torch.Generator().manual_seed(0))
    write_features("f.h5", maps, given)
    rows = cbctool("audit f.h5 --json").json
    assert sorted(numbers(rows, "label")) == wrong and numbers(rows, "unusual") == [60] and len(rows) == 4
    assert [row["suggested"] for row in rows if row["kind"] == "label"] == [
        str(labels[i]) for i in numbers(rows, "label")
    ]
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)


def test_under_shuffled_labels_none_is_singled_out(cbctool):
    maps, labels, _ = scenes(distinct(5), 20)
    write_features("f.h5", maps, np.random.default_rng(0).permutation(labels))
    result = cbctool("audit f.h5")
    assert "by chance" in result.err and result.rows == [
        ["image", "kind", "label", "score", "suggested", "other", "reason"]
    ]


def test_the_discriminant_is_scikit_learns():
    vectors, labels = torch.randn(300, 12, generator=torch.Generator().manual_seed(0)), torch.arange(300) % 3
    weights, biases = discriminant(vectors, labels, 3)
    theirs = LinearDiscriminantAnalysis("lsqr", FITTING.shrinkage / (1 + FITTING.shrinkage)).fit(vectors, labels)
    np.testing.assert_array_equal((vectors @ weights.T + biases).argmax(1), theirs.predict(vectors))


def test_copies_across_classes_and_splits_come_before_harmless_ones(project):
    for split in ("train", "test"):
        shutil.copytree(split, f"all/{split}")
    first, second, third = sorted(Path("all/train/sandal").iterdir())[:3]
    for photo, copy in ((first, "train/sandal/z.png"), (second, "train/sneaker/z.png"), (third, "test/sandal/z.png")):
        Image.open(photo).resize((80, 80)).save(f"all/{copy}")
    rows = project(f"audit all {PIXELS} --json").json
    pairs = [({row["image"], row["other"]}, row["score"]) for row in rows if row["kind"] == "duplicate"]
    assert len(pairs) == 3 and pairs[2] == ({str(first), "all/train/sandal/z.png"}, 0.5)
    assert ({str(second), "all/train/sneaker/z.png"}, 1) in pairs and (
        {str(third), "all/test/sandal/z.png"},
        1,
    ) in pairs
    assert [row["kind"] for row in rows[:2]] == ["duplicate"] * 2


def test_objects_of_one_photo_and_its_occluded_versions_are_no_copies(project):
    photo = sorted(Path("train/sandal").iterdir())[0]
    Path("l.csv").write_text(f"path,label,left,top,right,bottom\n{photo},a,0,0,50,50\n{photo},b,50,50,99,99\n")
    for data in (f"l.csv {PIXELS}", "grid.h5"):
        assert not [row for row in project(f"audit {data} --json").json if row["kind"] == "duplicate"]


def test_photos_without_labels_are_still_searched_for_copies(project):
    shutil.copytree("train/sandal", "loose")
    shutil.copy(min(Path("loose").iterdir()), "loose/z.jpg")
    rows = project(f"audit loose {PIXELS} --json").json
    assert [(row["image"], row["label"]) for row in rows if row["kind"] != "unusual"] == [("loose/z.jpg", None)]


@pytest.mark.parametrize("data", ["l.csv --backbone pixels --size 112", "l.csv f.h5", "f.h5"])
def test_the_page_shows_the_photos_and_keeps_names_as_text(project, data):
    shutil.copy(min(Path("train/sandal").iterdir()), "train/trousers/z.jpg")
    write_list("l.csv", ODD_NAMES[:3])
    project("extract-features l.csv --like train.h5 -o f.h5")
    assert not project(f"audit {data} -o a.html").data
    page = Path("a.html").read_text()
    assert "Copies: 1" in page and "&lt;/script&gt;&lt;b&gt;" in page and ODD_NAMES[0] not in page
    assert ("<img" in page) == ("l.csv" in data)
