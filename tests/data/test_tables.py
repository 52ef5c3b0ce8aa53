"""Which column is what, with and without `--column`."""

import re
import shlex
from pathlib import Path

import pytest
from trees import photos, reading, tree

from cbctool.data.choosing import FITTING
from cbctool.data.inputs import open_data
from cbctool.errors import InputError
from cbctool.options import Reading

pytestmark = pytest.mark.usefixtures("cbctool")
FLAT = photos("a.jpg", "b.jpg", "c.jpg")


def labels(path="set", **options):
    return [(Path(photo.path).stem, photo.label) for photo in open_data(path, Reading(**options)).photos()]


PETS = [("a", "cat"), ("b", "dog"), ("c", "cat")]
CERTAIN = {
    "the photos in the second column": ("name,source\ncat,a.jpg\ndog,b.jpg\ncat,c.jpg\n", PETS),
    "the label first, without a header": ("cat,a.jpg\ndog,b.jpg\ncat,c.jpg\n", PETS),
    "a class called photo": (
        "a.jpg,photo\nb.jpg,image\nc.jpg,photo\n",
        [("a", "photo"), ("b", "image"), ("c", "photo")],
    ),
    "the same, with ids": ("a,drawing\nb,photo\nc,label\n", [("a", "drawing"), ("b", "photo"), ("c", "label")]),
    "a row's number beside one column": ("id,file,breed\n1,a.jpg,cat\n2,b.jpg,dog\n3,c.jpg,cat\n", PETS),
    "a stage that is no split": ("file,label,stage\na.jpg,cat,II\nb.jpg,dog,I\nc.jpg,cat,\n", PETS),
    "a split after a space": ("a.jpg cat train\nb.jpg dog train\nc.jpg cat test\n", PETS),
    "labels as lists": (
        "image;label\na.jpg;['cat']\nb.jpg;['a, b']\nc.jpg;['cat', 'dog']\n",
        [("a", "cat"), ("b", "a, b"), ("c", "cat"), ("c", "dog")],
    ),
    "names of two words": (
        "a.jpg blue jay\nb.jpg song sparrow\nc.jpg blue jay\n",
        [("a", "blue jay"), ("b", "song sparrow"), ("c", "blue jay")],
    ),
    "names that share a word": (
        "file,label\na.jpg,potato\nb.jpg,sweet potato\nc.jpg,red pepper\n",
        [("a", "potato"), ("b", "sweet potato"), ("c", "red pepper")],
    ),
}


@pytest.mark.parametrize("name", CERTAIN)
@pytest.mark.parametrize("path", ["set", "set/list.csv"])
def test_what_is_certain_is_read(name, path):
    content, expected = CERTAIN[name]
    tree(FLAT | {"list.csv": content})
    assert labels(path) == expected


SEVERAL = [("a", "cat"), ("b", "dog"), ("c", "cat"), ("c", "dog")]
DOUBTFUL = {
    "a name and a source": ("file,name,source\na.jpg,cat,web\nb.jpg,dog,web\nc.jpg,cat,own\n", "label=name", PETS),
    "only a source": ("name,source\na,web\nb,web\nc,own\n", "label=source", [("a", "web"), ("b", "web"), ("c", "own")]),
    "only an id": ("path,image_id\na.jpg,7\nb.jpg,8\nc.jpg,9\n", "label=", [("a", None), ("b", None), ("c", None)]),
    "a bar": ("path,label\na.jpg,cat\nb.jpg,dog\nc.jpg,cat|ox\n", "labels=label", [*PETS, ("c", "ox")]),
    "a box in one cell": ('path,label,bbox\na.jpg,cat,"[1, 2, 9, 9]"\nb.jpg,dog,\nc.jpg,cat,\n', "xmin=", PETS),
    "two labels": ("file,label,category\na.jpg,cat,pet\nb.jpg,dog,pet\nc.jpg,cat,pet\n", "label=label", PETS),
    "a number after a space": ("a.jpg cat 7\nb.jpg dog 8\nc.jpg cat 9\n", "label=2", PETS),
    "a word after a space": ("a.jpg cat web\nb.jpg dog web\nc.jpg cat own\n", "label=2", PETS),
    "labels parted by spaces": ("image,labels\na.jpg,cat\nb.jpg,dog\nc.jpg,cat dog\n", "labels=labels", SEVERAL),
    "labels parted by bars": ("image,tags\na.jpg,cat\nb.jpg,dog\nc.jpg,cat|dog\n", "labels=tags", SEVERAL),
    "a name that is made of others": (
        "image,label\na.jpg,tiger\nb.jpg,shark\nc.jpg,tiger shark\n",
        "whole-label=label",
        [("a", "tiger"), ("b", "shark"), ("c", "tiger shark")],
    ),
}


@pytest.mark.parametrize("name", DOUBTFUL)
@pytest.mark.parametrize("path", ["set", "set/list.csv"])
def test_a_doubt_is_refused_with_the_option_that_settles_it(name, path):
    content, option, expected = DOUBTFUL[name]
    tree(FLAT | {"list.csv": content})
    with pytest.raises(InputError) as refusal:
        labels(path)
    assert option in [shlex.split(one)[0] for one in re.findall(r"--column ([^\s,]+)", str(refusal.value))]
    assert labels(path, column=[option]) == expected


def test_a_list_from_split_reads_back_whatever_its_classes_are_called(cbctool):
    tree(photos("tiger/a.jpg", "shark/b.jpg", "tiger shark/c.jpg"))
    cbctool("split set --backbone pixels -o list.csv")
    assert labels("list.csv") == labels()


NUMBERED = "img_id,img_filename,y,split,place\n1,cat/a.jpg,0,0,1\n2,dog/b.jpg,1,1,0\n3,fox/c.jpg,1,2,1\n"


def test_numbered_splits_hold_beside_class_folders():
    tree(photos("cat/a.jpg", "dog/b.jpg", "fox/c.jpg", "fox/d.jpg") | {"metadata.csv": NUMBERED})
    assert list(reading()) == [("train", "cat"), ("val", "dog"), ("test", "fox"), ("unlisted", "fox")]
    assert list(reading(column=["label=y"])) == [("train", "0"), ("val", "1"), ("test", "1")]


def test_other_numbers_are_not_guessed():
    tree(FLAT | {"list.csv": "file,label,split\na.jpg,cat,1\nb.jpg,dog,0\nc.jpg,cat,1\n"})
    with pytest.raises(InputError, match="only 0, 1; choose one with --split"):
        open_data("set", Reading(), FITTING)
    assert len(open_data("set", Reading(split="1"), FITTING)) == 2


def test_a_table_holds_out_some_of_a_train_folder_under_any_heading():
    table = "file,use\ntrain/cat/a.jpg,train\ntrain/cat/b.jpg,valid\ntest/cat/c.jpg,train\n"
    tree(photos("train/cat/a.jpg", "train/cat/b.jpg", "test/cat/c.jpg") | {"list.csv": table})
    assert list(reading()) == [("test", "cat"), ("train", "cat"), ("val", "cat")]


def test_every_role_can_be_named_by_heading_or_by_number():
    tree(FLAT | {"list.csv": "A,B,C,D,E\nann,x,a.jpg,cat,day\n", "plain.txt": "ann,x,a.jpg,cat,day\n"})
    for path, names in (("set/list.csv", "abCDE"), ("set/plain.txt", "12345")):
        roles = ("group", "split", "path", "label", "condition")
        (one,) = open_data(path, Reading(column=[f"{role}={name}" for role, name in zip(roles, names)])).photos()
        assert (one.group, one.split, one.name, one.label, one.condition) == ("ann", "x", "a.jpg", "cat", "day")


def test_a_column_called_group_can_be_something_else():
    tree(FLAT | {"list.csv": "path,label,group\na.jpg,cat,day\nb.jpg,dog,night\n"})
    assert open_data("set", Reading()).index.groups.tolist() == ["day", "night"]
    index = open_data("set", Reading(column=["condition=group"])).index
    assert (index.groups.tolist(), index.conditions.tolist()) == (["", ""], ["day", "night"])


def test_an_id_of_several_photos_is_pointed_out(cbctool):
    rows = "".join(f"L{i // 2},{i},{'mole' if i < 6 else 'wart'},{i % 5}\n" for i in range(12))
    tree(photos(*(f"{i}.jpg" for i in range(12))) | {"metadata.csv": f"lesion_id,image_id,dx,age\n{rows}"})
    line = "split set --backbone pixels -o list.csv"
    error = cbctool(line, status=1).error
    assert "--column label=dx for mole, wart" in error and "--column group=lesion_id" in error
    assert "--column group=lesion_id" in cbctool(f"{line} --column label=dx").err
    assert "looks like an id" not in cbctool(f"{line} --column label=dx --column group=").err
    assert "did you mean 'lesion_id'" in cbctool(f"{line} --column label=dx --column group=lesion", status=1).error


def test_a_stray_click_is_left_out_and_named(cbctool):
    rows = "a.jpg,cat,1,1,20,20\na.jpg,cat,9,9,9,9\nb.jpg,dog,1,1,20,20\n"
    tree(FLAT | {"list.csv": f"file,label,xmin,ymin,xmax,ymax\n{rows}"})
    assert "line 3 (a.jpg)" in cbctool("extract-features set/list.csv --backbone pixels -o f.h5").err
    assert cbctool("info f.h5 --json").json["n"] == 2


def test_a_doubt_in_one_splits_table_is_not_hidden_by_anothers():
    tree(
        FLAT
        | photos("d.jpg")
        | {"train.csv": DOUBTFUL["labels parted by spaces"][0], "val.csv": "image,labels\nd,cat\n"}
    )
    with pytest.raises(InputError, match="may be several labels"):
        reading()


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"l.csv": "path,label,split\ncat/a.jpg,cat,test\ndog/b.jpg,dog,\n"}, "line 3: the split is empty"),
        ({f"{s}.csv": f"path,split\ncat/a.jpg,{s}\n" for s in ("first", "second")}, "differ on the split"),
    ],
)
def test_splits_that_cannot_be_read_stop_training_on_class_folders_but_not_predicting(project, tables, words):
    tree(photos("cat/a.jpg", "dog/b.jpg") | tables)
    assert words in project("train set -o m.h5", status=1).error
    assert len(project("predict set -m cbc.h5 --json").json) == 2
