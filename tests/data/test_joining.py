"""More photos or a new class need only their own extraction."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import arrays_of

from cbctool.data.inputs import open_data
from cbctool.options import Reading


@pytest.fixture
def parts(project):
    """The photos of train.h5 in two files, the second with more of one class and all of another."""
    shutil.copytree("train", "a")
    Path("b/sneaker").mkdir(parents=True)
    shutil.move("a/trousers", "b")
    for photo in sorted(Path("a/sneaker").iterdir())[15:]:
        shutil.move(photo, "b/sneaker")
    for name in "ab":
        project(f"extract-features {name} --like train.h5 -o {name}.h5")
    return project


def assert_same(first, second):
    ours, theirs = arrays_of(first), arrays_of(second)
    for name in theirs.keys() - {"meta"}:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


@pytest.mark.parametrize(
    "line", ["merge {}", "learn-vcs {} --concepts 8", "fit-em {} -m concepts.h5", "train {} --epochs 1"]
)
def test_several_files_give_what_one_does(parts, line):
    parts(f"{line.format('a.h5 b.h5')} -o two.h5")
    parts(f"{line.format('train.h5')} -o one.h5")
    assert_same("two.h5", "one.h5")


def test_an_image_in_two_files_is_taken_once_unless_they_disagree(parts):
    assert "taken once" in parts("merge train.h5 b.h5 -o m.h5").err
    assert_same("m.h5", "train.h5")
    photo = sorted(Path("train/sandal").iterdir())[0]
    Path("train/list.csv").write_text(f"path,label\nsandal/{photo.name},sneaker\n")
    parts("extract-features train/list.csv --like train.h5 -o other.h5")
    assert "different classes" in parts("merge train.h5 other.h5 -o m.h5", status=1).error


def test_a_file_without_splits_is_not_lost_beside_one_with(parts):
    parts("split a --backbone pixels --test 0.2 -o list.csv")
    parts("extract-features list.csv --like train.h5 -o listed.h5")
    parts("train listed.h5 b.h5 --head linear --classes sandal,trousers --epochs 0 -o m.h5")
    assert parts("info m.h5 --json").json["n"] == 16 + 20
    assert "has splits" in parts("merge listed.h5 b.h5 -o all.h5", status=1).error


def test_features_of_another_space_are_refused(parts):
    parts("extract-features b --backbone pixels --size 64 -o small.h5")
    assert "--like a.h5" in parts("train a.h5 small.h5 -o m.h5", status=1).error


def test_a_sample_is_the_same_for_photos_features_and_grids_and_lies_in_any_larger_one(project):
    def names(data, most):
        return {*open_data(data, Reading(per_class=most)).index.clean_names()}

    assert names("train", 3) == names("train.h5", 3) < names("train", 7) < names("train", 99)
    assert open_data("train", Reading(per_class=7)).index.class_counts() == dict.fromkeys(
        ("sandal", "sneaker", "trousers"), 7
    )
    assert names("grid.h5", 2) == names("test", 2) and len(open_data("grid.h5", Reading(per_class=2))) == 6 * 13


def test_predict_gives_the_true_label_where_there_is_one(project):
    photo = sorted(Path("train/sandal").iterdir())[0]
    rows = project(f"predict {photo} test -m cbc.h5 --json").json
    assert [row["true"] for row in rows] == [None] + [Path(row["image"]).parent.name for row in rows[1:]]
    assert "true" not in project(f"predict {photo} -m cbc.h5 --json").json[0]


def test_different_boxes_of_one_photo_are_all_kept(project):
    files = sorted(Path("train/sandal").iterdir())[:10]
    for name, label, box in (("a", "left", "0,0,60,112"), ("b", "right", "50,0,112,112"), ("c", "left", "0,0,112,60")):
        rows = "".join(f"{file},{label},{box}\n" for file in files)
        Path(f"{name}.csv").write_text(f"path,label,xmin,ymin,xmax,ymax\n{rows}")
        project(f"extract-features {name}.csv --like train.h5 -o {name}.h5")
    project("merge a.h5 b.h5 c.h5 a.h5 -o all.h5")
    described = project("info all.h5 --json").json
    assert (described["images_a_class"], described["groups"]) == ({"left": 20, "right": 10}, 10)


def test_one_photo_under_two_roots_is_taken_once(project):
    Path("list.csv").write_text("path,label\n" + "".join(f"{one},sandal\n" for one in Path("train/sandal").iterdir()))
    project("extract-features list.csv --like train.h5 -o listed.h5")
    assert "20 images are in more than one" in project("merge train.h5 listed.h5 -o all.h5").err
    assert_same("all.h5", "train.h5")
