"""Images that belong together are held out together, and count once."""

import csv
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cbctool.data.inputs import open_data
from cbctool.folds import effective_count, folds, stratified_share
from cbctool.metrics.accuracy import wilson_interval
from cbctool.options import Reading, Validation
from cbctool.runtime.device import CPU
from cbctool.store.model import read_model
from cbctool.store.near_copies import gists_of, near_copies
from cbctool.training.datasets import StoredFeatures
from cbctool.training.folds import held_out_folds


def in_threes(form):
    """The photos of `train` in `set`, of which each three in a row are a group. Gives the options that read it."""
    rows = []
    for i, photo in enumerate(file for own in sorted(Path("train").iterdir()) for file in sorted(own.iterdir())[:18]):
        label, group = photo.parent.name, f"g{i // 3}"
        name = {"folders": f"{group}/{i}.jpg", "Roboflow": f"{group}_jpg.rf.{i:032x}.jpg"}.get(form, f"{group}_{i}.jpg")
        (target := Path("set", label, name)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, target)
        rows.append(f"{label}/{name},{group}\n")
    if form in ("group", "patient"):
        Path("set/metadata.csv").write_text(f"file,{form}\n" + "".join(rows))
    return {"folders": "--folders class/group", "patient": "--column group=patient"}.get(form, "")


def group_in(name):
    return name.partition("/g")[2].replace("/", "_").partition("_")[0]


@pytest.mark.parametrize("form", ["folders", "Roboflow", "group", "patient"])
def test_split_folds_intervals_and_the_leak_warning_go_by_groups(project, form):
    options = in_threes(form)
    project(f"split set {options} --backbone pixels --test 0.33 -o list.csv")
    sides = defaultdict(set)
    with open("list.csv") as file:
        for row in csv.DictReader(file):
            sides[group_in(row["path"])].add(row["split"])
    assert sorted(map(tuple, sides.values())) == [("test",)] * 6 + [("train",)] * 12

    project(f"extract-features set {options} --like train.h5 -o f.h5")
    stored = open_data("f.h5", Reading())
    groups = np.array([group_in(name) for name in stored.index.names])
    for fold in held_out_folds(StoredFeatures(stored, stored.collection.spec, 0, CPU), Validation(), 0):
        assert fold.any() and not {*groups[fold]} & {*groups[~fold]}

    project("train f.h5 --head linear --per-class 4 -o m.h5")
    result, trained_on = project("evaluate f.h5 -m m.h5 --json").json, open_data("f.h5", Reading(per_class=4))
    (row,) = result["conditions"]
    assert (row["n"], row["groups"]) == (54, 18)
    assert row["interval"] == pytest.approx(wilson_interval(18 * row["accuracy"], 18))
    assert result["seen_in_training"] == 3 * len({*map(group_in, trained_on.index.names)})


def test_tripling_each_file_changes_no_count_and_no_interval(project):
    for split in ("train", "test"):
        for photo in Path(split).glob("*/*.jpg"):
            (folder := Path(f"{split}3", photo.parent.name)).mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, folder)
            shutil.copy(photo, folder / f"{photo.stem}-b.jpg")
            Image.open(photo).save(folder / f"{photo.stem}-c.png")
    project("train train3 --backbone pixels --size 112 --validation 0 -o m.h5")
    assert read_model("m.h5").measured_on.tolist() == [20, 20, 20]
    once, thrice = (project(f"evaluate {data} -m cbc.h5 -m linear.h5 --json").json for data in ("test", "test3"))
    assert thrice["models"][0]["mean_interval"] == pytest.approx(once["models"][0]["mean_interval"])
    assert thrice["differences"][0]["interval"] == pytest.approx(once["differences"][0]["interval"])


def test_audit_names_a_group_in_two_splits(project):
    files = sorted(Path("train/sandal").iterdir())[:4]
    rows = zip(files, ("train", "test", "test", "test"), ("ann", "ann", "bo", "bo"))
    Path("list.csv").write_text("path,label,split,group\n" + "".join(f"{f},a,{s},{g}\n" for f, s, g in rows))
    (row,) = project("audit list.csv --backbone pixels --size 32 --json").json
    assert (row["kind"], row["image"], row["other"]) == ("leak", f"./{files[1]}", f"./{files[0]}")
    project("audit list.csv --backbone pixels --size 32 -o audit.html")
    assert "in the group ann with a photo of the train split" in Path("audit.html").read_text()


def test_groups_can_be_named_for_features_that_are_already_there(project):
    in_threes("folders")
    project("extract-features set --folders class --like train.h5 -o f.h5")
    assert "54 images are in 18 groups" in project("train set f.h5 --folders class/group --head linear -o m.h5").err


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 11)), min_size=1, max_size=60), st.integers(0, 9))
def test_no_fold_parts_a_group_or_takes_a_whole_class(rows, seed):
    labels, groups = np.transpose(rows)
    masks = list(folds(labels, groups, 0.2, seed))
    assert np.sum(masks, axis=0).max() <= 1
    for mask in masks:
        assert not {*groups[mask]} & {*groups[~mask]} and {*labels[~mask]} == {*labels}


def test_the_share_is_of_the_images_and_a_rare_class_in_mixed_groups_is_tested():
    groups = np.repeat(np.arange(14), [1] * 8 + [2] * 6)
    assert {stratified_share(0 * groups, groups, 0.2, seed).sum() for seed in range(20)} == {4}
    labels, groups = np.array([0] * 30 + [1] * 3), np.array([*range(30), 0, 1, 2])
    assert all(stratified_share(labels, groups, 0.2, seed)[labels == 1].sum() == 1 for seed in range(20))


def test_one_large_group_counts_for_less_than_the_number_of_groups():
    assert effective_count(np.arange(30) // 3) == 10
    assert effective_count(np.minimum(np.arange(100), 10)) == pytest.approx(100**2 / (10 + 90**2))


def planted(random, classes, sources, versions, change):
    """Gists, classes and sources. The versions of a source drift from it, as the frames of a clip do."""
    centres = random.normal(size=(classes, 1, 1, 256))
    drift = change * random.normal(size=(classes, sources, versions, 256)).cumsum(2)
    means = (centres + 1.5 * random.normal(size=(classes, sources, 1, 256)) + drift).reshape(-1, 256)
    rows = np.arange(len(means))
    return gists_of(means), rows // (sources * versions), rows // versions


@pytest.mark.parametrize(("sources", "versions", "change"), [(30, 1, 0), (20, 3, 0.25), (3, 40, 0.1), (2, 100, 0.05)])
def test_versions_and_frames_are_found_in_any_order(sources, versions, change):
    random = np.random.default_rng(0)
    gists, classes, source = planted(random, 3, sources, versions, change)
    order = random.permutation(len(gists))
    found = near_copies(gists[order], classes[order])
    assert len({*found.first}) == len({*zip(found.first, source[order])}) == 3 * sources and not found.one_scene


def test_look_alikes_of_two_classes_are_not_near_copies():
    random = np.random.default_rng(0)
    products = np.repeat(random.normal(size=(3, 256)), 40, axis=0) + 0.1 * random.normal(size=(120, 256))
    found = near_copies(gists_of(products), np.arange(120) % 2)
    assert found.first.tolist() == list(range(120)) and not found.one_scene


@pytest.mark.parametrize("change", [0.02, 0.15])
def test_a_class_that_is_one_clip_is_not_swallowed_but_named(change):
    gists, classes, _ = planted(np.random.default_rng(0), 3, 1, 60, change)
    found = near_copies(gists, classes)
    assert np.bincount(found.first).max() <= 54 and found.one_scene == [0, 60, 120]


def test_near_copies_reach_split_artifacts_and_the_leak_warning(project, weights, monkeypatch):
    """Random weights tell little, so a gist here is of a thumbnail that is the same when it is mirrored."""
    from cbctool.backbones.pipeline import FeatureExtractor

    of_pixels, batch = FeatureExtractor._of_pixels, []
    monkeypatch.setattr(FeatureExtractor, "_of_pixels", lambda *given: batch.append(given[2]) or of_pixels(*given))
    monkeypatch.setattr(
        FeatureExtractor,
        "_gists",
        lambda *_: gists_of((batch[-1] / 255 + batch[-1][:, :, ::-1] / 255 - 0.5).reshape(len(batch[-1]), -1)),
    )
    for photo in Path("train").glob("*/*.jpg"):
        (folder := Path("mirrored", photo.parent.name)).mkdir(parents=True, exist_ok=True)
        Image.open(photo).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / f"{photo.stem}-m.png")
    backbone = f"--backbone resnet18 --weights {weights('resnet18')} --size 32 --precision float32"
    project(f"train train {backbone} --head linear -o m.h5")
    assert project("evaluate mirrored -m m.h5 --precision float32 --json").json["seen_in_training"] == 60
    shutil.copytree("mirrored", "train", dirs_exist_ok=True)
    project(f"extract-features train {backbone} -o f.h5")
    assert project("info f.h5 --json").json["groups"] == 60
    assert project(f"split train {backbone}").out == (listed := project("split train f.h5").out)
    assert len({(row["group"], row["split"]) for row in csv.DictReader(listed.splitlines())}) == 60


def test_split_goes_on_without_the_default_backbones_weights(project, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "nowhere")
    result = project("split train")
    assert "may be parted" in result.err and result.out == project("split train --backbone pixels").out


def test_a_class_of_one_group_is_trained_on_and_named(project):
    Path("list.csv").write_text(
        "path,label,group\n"
        + "".join(f"{one},{one.parent.name},{one.parent.name}\n" for one in Path("test").glob("*/*"))
    )
    said = project("train list.csv --backbone pixels --size 64 -o m.h5").err
    assert "sandal, sneaker, trousers are in one group" in said and "nothing was held out" in said
