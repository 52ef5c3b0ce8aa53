"""Folders with two readings, `--folders`, and masks among the photos."""

import re
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from trees import BOX, YOLO, photos, reading, tree, voc

from cbctool.data.inputs import open_data
from cbctool.errors import InputError, UsageError
from cbctool.options import Reading

pytestmark = pytest.mark.usefixtures("cbctool")

TWO_READINGS = {
    "conditions inside classes": (
        [f"{kind}/{time}/a.jpg" for kind in ("bus", "car", "train") for time in ("day", "night")],
        {"class": {"bus", "car", "train"}, "*/class": {"day", "night"}},
    ),
    "numbers": (["0/001/a.jpg", "1/101/a.jpg"], {"class": {"0", "1"}, "*/class": {"001", "101"}}),
    "initials": (["c/cat/a.jpg", "d/dog/a.jpg"], {"class": {"c", "d"}, "*/class": {"cat", "dog"}}),
    "a wrapper beside examples": (
        ["Pets/cat/a.jpg", "Pets/dog/a.jpg", "Examples/a.jpg"],
        {"class": {"Pets", "Examples"}, "*/class": {"cat", "dog"}},
    ),
    "groups of classes": (
        [f"{split}/{kind}/a.jpg" for split in ("train", "test") for kind in ("pets/cat", "pets/dog", "wild/fox")],
        {"split/class": {"pets", "wild"}, "split/*/class": {"cat", "dog", "fox"}},
    ),
    "products with their defects": (
        [
            f"{product}/{kind}/a.jpg"
            for product in ("nut", "screw")
            for kind in ("train/good", "test/good", "test/bent")
        ],
        {"class/split": {"nut", "screw"}, "*/split/class": {"good", "bent"}},
    ),
}


@pytest.mark.parametrize("name", TWO_READINGS)
def test_two_readings_are_refused_with_the_options_that_pick_each(name):
    files, readings = TWO_READINGS[name]
    tree(photos(*files))
    with pytest.raises(InputError) as refusal:
        reading()
    offered = [shlex.split(pattern)[0] for pattern in re.findall(r"--folders (\S+) for", str(refusal.value))]
    assert offered == list(readings)
    for pattern, classes in readings.items():
        assert {label for _, label in reading(folders=pattern)} == classes


def test_predicting_needs_no_reading(project):
    tree(photos(*TWO_READINGS["numbers"][0]))
    assert [sorted(row) for row in project("predict set -m cbc.h5 --json").json] == 2 * [
        ["image", "known", "label", "probability"]
    ]


def test_a_table_of_a_few_photos_does_not_settle_the_folders():
    files = TWO_READINGS["groups of classes"][0]
    tree(photos(*files, "catalogue/pets/cat/b.jpg") | {"classes.csv": "label,picture\ncat,/catalogue/pets/cat/b.jpg\n"})
    with pytest.raises(InputError, match=r"'split/\*/class'"):
        reading()


def test_every_role_of_a_pattern():
    tree(photos("x/valid/day/ann/cat/1/a.jpg", "x/test/flat.jpg", "x/valid/stray.jpg"))
    flat, deep = open_data("set", Reading(folders="*/split/condition/group/class/group")).photos()
    assert (deep.split, deep.condition, deep.label, deep.group) == ("val", "day", "cat", "ann/1")
    assert (flat.split, flat.label) == ("test", None)


def test_a_pattern_goes_with_labels_from_elsewhere():
    tree(photos("clip1/a.jpg", "clip2/b.jpg") | {"clip1/a.xml": voc("cat"), "clip2/b.xml": voc("dog")})
    found = open_data("set", Reading(folders="group")).photos()
    assert [(one.label, one.group, one.box) for one in found] == [("cat", "clip1", BOX), ("dog", "clip2", BOX)]
    assert reading(folders="class") == {("", "clip1"): 1, ("", "clip2"): 1}


def test_boxes_of_one_class_stay_under_a_pattern():
    tree(photos("cat/1/a.jpg", "dog/2/a.jpg") | {"cat/1/a.txt": YOLO.format(0), "dog/2/a.txt": YOLO.format(0)})
    assert reading(folders="class/group") == {("", "cat", BOX): 1, ("", "dog", BOX): 1}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"folders": "clas/group"}, "did you mean 'class'"),
        ({"folders": "class/class"}, "twice"),
        ({"folders": "split/*/class"}, "no photo of set lies so deep"),
        ({"column": ["breed"]}, "ROLE=NAME"),
        ({"column": ["label=a", "labels=b"]}, "twice"),
        ({"column": ["group=patient"]}, "holds no table"),
        ({"value_range": "9,1"}, "two rising numbers"),
    ],
)
def test_an_option_that_cannot_be_followed_is_refused(options, words):
    tree(photos("cat/a.jpg", "dog/a.jpg"))
    with pytest.raises(InputError, match=words):
        reading(**options)


def test_options_for_photos_are_refused_on_an_artifact(project):
    with pytest.raises(UsageError, match="pass it when making that"):
        open_data("train.h5", Reading(folders="class/group"))
    Path("run.yaml").write_text("train:\n  folders: class\n  head: linear\n")
    project("train train.h5 --config run.yaml -o m.h5")


@pytest.mark.parametrize(
    "masks",
    [
        ["{}_mask.png", "{}_mask_1.png"],
        ["{}.png"],
        ["mask_{}.png"],
        ["{}.gt.bmp"],
        ["masks/{}.png"],
        ["{}-m.png"],
        ["All GT/{}.png"],
    ],
)
def test_masks_beside_their_photos_are_left_out(masks):
    mask = np.zeros((30, 40), np.uint8)
    mask[5:20, 10:30] = 255
    for label in ("benign", "malignant"):
        for stem in (f"{label} (1)", f"{label} (2)"):
            tree(photos(f"{label}/{stem}.jpg"))
            for path in (Path("set", label, name.format(stem)) for name in masks):
                path.parent.mkdir(exist_ok=True)
                Image.fromarray(mask).save(path)
    assert reading() == {("", "benign"): 2, ("", "malignant"): 2}


def test_photos_that_are_only_named_like_masks_stay():
    tree(photos("on/1_mask.jpg", "on/1_cap.jpg", "off/1.jpg", "off/1.png", "off/1_b.png", "mask/1.jpg"))
    assert reading() == Counter({("", "on"): 2, ("", "off"): 3, ("", "mask"): 1})


def test_one_class_in_the_train_split_points_to_the_others(cbctool):
    tree(photos("train/good/a.jpg", "test/good/a.jpg", "test/bent/a.jpg"))
    error = cbctool("train set -o m.h5", status=1).error
    assert "--split all" in error and "cbctool split" in error
