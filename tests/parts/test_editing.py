"""Removing and naming parts, and keeping both under `train --like`."""

import json
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from planted import TAG, distinct, scenes, tagged_scenes
from support import FIXTURES, ODD_NAMES, assert_same_arrays, shell, write_features

from cbctool import api
from cbctool.classifier import load_head
from cbctool.store.catalogue import Catalogue
from cbctool.store.model import read_model

COMPNET = "--head compnet --fresh --concepts 32 --epochs 1"
ALIKE = [[0, 1, 2, 3], [0, 1, 2, 4]]


def pull_of_the_tag(model):
    """How far it moves new images of class 1 towards class 0, as a share of the distance between the two classes."""
    record = read_model(model)
    head, (first, second) = load_head(record).requires_grad_(False), map(record.classes.index, "01")
    plain, tagged = (head([tagged_scenes(ALIKE, 20, marked, seed=1)[0]]).scores for marked in (None, 1))
    plain, tagged = (scores[:, first] - scores[:, second] for scores in (plain, tagged))
    return float((tagged - plain)[20:].mean() / (plain[:20].mean() - plain[20:].mean()))


def listed(cbctool, model):
    return {row["part"]: row for row in cbctool(f"parts -m {model} --json").json}


def parts_on_the_tag(model):
    record = read_model(model)
    cosines = record.parameters["objects.detectors"] @ TAG / np.linalg.norm(TAG)
    return [number for number, cosine in zip(record.catalogue.numbers, cosines) if cosine > 0.5]


def remove_the_tag(cbctool, options=""):
    write_features("train.h5", *tagged_scenes(ALIKE, 20, marked=0))
    cbctool(f"train train.h5 {options} -o m.h5")
    parts = parts_on_the_tag("m.h5")
    removals = " ".join(f"--remove {part} --name {part}=tag" for part in parts)
    return parts, cbctool(f"edit train.h5 -m m.h5 {removals} -o e.h5 --json").json


@pytest.mark.parametrize(
    "options", ["", COMPNET, "--look whole", f"{COMPNET} --look whole", f"{COMPNET} --kind bernoulli"]
)
def test_a_removed_tag_counts_for_no_class_and_no_other_part_learns_it(cbctool, options):
    removed, changes = remove_the_tag(cbctool, options)
    assert abs(pull_of_the_tag("e.h5")) < pull_of_the_tag("m.h5") / 3
    before, after = listed(cbctool, "m.h5"), listed(cbctool, "e.h5")
    assert set(after) == set(before) - set(removed) | set(range(10, 10 + len(removed)))
    untagged = next(row for row in changes if row["class"] == "0" and row["shows_it"] is False)
    assert untagged["images"] == 2 and untagged["after"] == 1
    swapped, _ = tagged_scenes(ALIKE, 20, marked=1, seed=1)
    corners = load_head(read_model("e.h5")).match_parts([swapped])[1][..., :2].mul(8).long()
    best_cells = swapped[torch.arange(40)[:, None], corners[..., 1], corners[..., 0]]
    assert torch.cosine_similarity(best_cells, torch.tensor(TAG), dim=-1).max() < 0.6
    assert parts_on_the_tag("e.h5") == []


def test_like_keeps_numbers_names_removals_and_options_when_classes_come_and_go(cbctool):
    removed, _ = remove_the_tag(cbctool, "--seed 3 --softness 0.04")
    cbctool("edit -m e.h5 --name 7=wing -o named.h5")
    maps, labels = tagged_scenes([[20, 21, 22, 23]], 20, marked=None)
    write_features("more.h5", maps, labels, classes=["00"])
    cbctool("train train.h5 more.h5 --like named.h5 -o like.h5")
    before, after = listed(cbctool, "named.h5"), listed(cbctool, "like.h5")
    assert all(after[part]["classes"][0] == row["classes"][0] for part, row in before.items())
    assert [after[part]["classes"][0] for part in after.keys() - before.keys()] == ["00"] * 5
    assert after[7]["name"] == "wing" and min(after.keys() - before.keys()) > max(before)
    info = cbctool("info like.h5 --json").json
    assert info["classes"] == ["0", "00", "1"] and info["removed_parts"] == removed
    assert (info["made_by"][-1]["options"]["seed"], info["settings"]["softness"]) == (3, 0.04)
    old, new = (read_model(path) for path in ("named.h5", "like.h5"))
    detectors = [one.parameters["objects.detectors"][one.catalogue.columns(before)] for one in (old, new)]
    assert np.einsum("kd,kd->k", *detectors).min() > 0.9
    tagged, _ = tagged_scenes(ALIKE, 20, marked=1, seed=1)
    on_object = load_head(new).objects.foreground(tagged)[21:30, 2:6, 2:6] > 0
    assert parts_on_the_tag("like.h5") == [] and not on_object[:, 1:3, 1:3].any() and on_object[:, 3].all()

    cbctool("train train.h5 more.h5 --classes 00,1 --like like.h5 --seed 4 -o fewer.h5")
    assert set(listed(cbctool, "fewer.h5")) == {part for part, row in after.items() if row["classes"][0] != "0"}
    assert cbctool("info fewer.h5 --json").json["made_by"][-1]["options"]["seed"] == 4
    graph = api.scg("like.h5")
    assert {int(part) for part in graph.edges["0", "1"]["components"].split(",")} <= set(before)
    shown = cbctool("explain train.h5 -m like.h5 --json").json[-1]["models"][0]["classes"][0]["parts"]
    assert {part["number"]: part["name"] for part in shown} == {5: None, 6: None, 7: "wing", 8: None, 9: None}


def test_another_head_can_follow_unless_it_would_read_what_was_removed(cbctool):
    remove_the_tag(cbctool)
    cbctool("train train.h5 --like e.h5 --head compnet --concepts 32 --epochs 0 -o c.h5")
    assert set(listed(cbctool, "c.h5")) == set(listed(cbctool, "e.h5"))
    for options, words in (
        ("--head linear", "what was removed"),
        ("--start patches", "other parts"),
        ("--components 4", "keeps that model's parts"),
        ("--look whole", "keeps looking"),
        ("-m e.h5", "only one"),
    ):
        assert words in cbctool(f"train train.h5 --like e.h5 {options} -o x.h5", status=2).error
    assert not Path("x.h5").exists()


@pytest.mark.parametrize("model", ["em", "hard", "compnet", "cbc", "linear"])
def test_like_takes_the_head_the_backbone_and_the_options(project, model):
    project(f"train train --like {model}.h5 -o like.h5")
    old, new = (project(f"info {name}.h5 --json").json for name in (model, "like"))
    assert all(old[key] == new[key] for key in ("head", "space", "parts"))
    assert old["settings"].get("kind") == new["settings"].get("kind")
    assert len(new["history"]) == max(1, len(old["history"]))


def test_a_continued_compnet_keeps_its_names_and_removals(cbctool):
    removed, _ = remove_the_tag(cbctool, COMPNET)
    cbctool("train train.h5 --head compnet -m e.h5 --epochs 1 -o more.h5")
    info = cbctool("info more.h5 --json").json
    assert info["removed_parts"] == removed and set(info["part_names"].values()) == {"tag"}
    assert set(listed(cbctool, "more.h5")) == set(listed(cbctool, "e.h5"))


def test_photos_and_features_give_one_model_and_the_configuration_rebuilds_it(project):
    project("train train.h5 --classes sandal,sneaker --per-class 12 -o m.h5")
    project("edit train.h5 -m m.h5 --remove 2 -o a.h5")
    project("edit train -m m.h5 --remove 2 -o b.h5")
    assert_same_arrays("a.h5", "b.h5", 1e-4)
    Path("config.yaml").write_text(config := project("info a.h5 --config").out)
    shell("\n".join(line[1:].replace("DATA", "train") for line in config.splitlines() if line.startswith("#   ")))
    assert_same_arrays("a.h5", "edited.h5", 1e-3)


def test_a_model_of_several_files_of_features_is_edited_with_those(project):
    project("extract-features train --like train.h5 --classes sandal,sneaker --per-class 8 -o a.h5")
    project("extract-features train --like train.h5 --classes trousers --per-class 8 -o b.h5")
    project("train a.h5 b.h5 -o m.h5")
    for data in ("a.h5 b.h5", "train"):
        rows = project(f"edit {data} -m m.h5 --remove 0 --remove 7 -o e.h5 --json").json
        assert rows[0]["images"] > 12 and {row["part"] for row in rows} == {None, 0, 7}


def test_a_class_is_not_left_without_its_object(cbctool):
    write_features("f.h5", *scenes(distinct(2), 12)[:2])
    cbctool("train f.h5 -o m.h5")
    removals = " ".join(f"--remove {part}" for part in range(5, 10))
    assert "in the class 1, and leave too little" in cbctool(f"edit f.h5 -m m.h5 {removals} -o e.h5", status=1).error


def test_edit_works_in_a_pipe(project):
    done = shell("cbctool edit train.h5 --remove 2 < cbc.h5 | cbctool edit --name 15=new | cbctool parts --json")
    assert {row["part"]: row["name"] for row in done.json}[15] == "new" and "class: all classes" in done.err


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("edit -m cbc.h5", 2, "nothing to change"),
        ("edit -m cbc.h5 --name red", 2, "number and its name"),
        ("edit -m cbc.h5 --name 15=red", 1, "part 15 is none of the model's"),
        ("edit -m cbc.h5 --remove 1", 2, "nothing is piped"),
        ("edit test -m cbc.h5 --remove 1", 1, "12 are new to it"),
        ("edit train.h5 --per-class 5 -m cbc.h5 --remove 1", 1, "trained on 60 images"),
        ("edit train.h5 -m linear.h5 --remove 1", 1, "does not decide by the parts"),
        ("edit train.h5 -m gate.h5 --remove 1", 1, "one of the two that it combines"),
        ("edit train.h5 -m old.h5 --remove 1", 1, "does not decide by the parts"),
    ],
)
def test_what_cannot_be_edited_is_refused(project, line, status, words):
    shutil.copy(FIXTURES / "format-1/cbc.h5", "old.h5")
    assert words in project(f"{line} -o x.h5", status=status).error and not Path("x.h5").exists()


def test_a_removed_part_is_not_removed_twice_and_the_model_is_not_overwritten(project):
    project("edit train.h5 -m cbc.h5 --remove 1 --name 1=sole -o e.h5")
    assert "part 1 (sole) has been removed" in project("edit train.h5 -m e.h5 --remove 1 -o x.h5", status=1).error
    before = Path("e.h5").read_bytes()
    project("edit -m e.h5 --name 2=toe -o e.h5", status=1)
    assert Path("e.h5").read_bytes() == before


@pytest.mark.parametrize("model", ["cbc.h5", "gate.h5", FIXTURES / "format-1/compnet.h5"])
def test_naming_changes_no_answer_and_an_empty_name_takes_one_away(project, model):
    project(f"edit -m {model} --name 0=a=b --name 1=x -o n.h5")
    project("edit -m n.h5 --name 1= -o o.h5")
    assert (
        project("info o.h5 --json").json["part_names"] == {"0": "a=b"} and listed(project, "o.h5")[0]["name"] == "a=b"
    )
    assert project("predict test -m o.h5").data == project(f"predict test -m {model}").data


@pytest.mark.parametrize("name", [*ODD_NAMES, "=1+1", "two\nlines"])
def test_names_stay_text_in_graphs_and_tables(cbctool, name):
    write_features("f.h5", *scenes([*ALIKE, *distinct(4)[3:]], 12)[:2])
    cbctool("train f.h5 -o m.h5")
    api.edit(None, "m.h5", "n.h5", names=dict.fromkeys(range(15), name))
    for format, read in (("gml", nx.read_gml), ("graphml", nx.read_graphml)):
        cbctool(f"scg n.h5 -o g.{format}")
        assert set(json.loads(read(f"g.{format}").edges["0", "1"]["part_names"]).values()) == {name}
    in_a_table = {"=1+1": "'=1+1", "two\nlines": "two\\nlines"}.get(name, name)
    assert {row[1] for row in cbctool("parts -m n.h5").rows[1:]} == {in_a_table}
    assert {row[3] for row in cbctool("scg n.h5 --components").rows[1:]} == {in_a_table}


def test_no_number_is_given_twice():
    catalogue = Catalogue.of_new_parts(4).named({1: "kept", 3: "gone with its class", 2: "tag"})
    followed = catalogue.followed_by([-1, 0, 1, 2], removed=[2])
    assert followed == Catalogue([4, 0, 1, 5], {1: "kept", 2: "tag"}, [2], 6)
    assert followed.followed_by([1, 2]).followed_by([0, 1, -1]).numbers == [0, 1, 6]
