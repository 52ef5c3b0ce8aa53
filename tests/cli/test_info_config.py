"""`info --config`."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from support import FIXTURES, assert_same_arrays, shell, write_list

from cbctool.store.model import read_model, write_model
from cbctool.store.recipe import recipe_digest


def rebuild(project, model, data):
    """Run the commands in a model's configuration, and return the last one's output."""
    project(f"info {model} --config -o config.yaml")
    lines = re.findall(r"^#   cbctool (.*)", Path("config.yaml").read_text(), re.MULTILINE)
    for line in lines:
        project(line.replace("DATA", data))
    return lines[-1].split()[-1]


@pytest.mark.parametrize("model", ["cbc.h5", "linear.h5", "compnet.h5", "hard.h5", "concepts.h5"])
def test_the_configuration_rebuilds_the_model(project, model):
    Path(model).rename("original.h5")
    assert_same_arrays("original.h5", rebuild(project, "original.h5", "train"))


@pytest.mark.parametrize(
    "options",
    [
        "--start patches --no-centre --components 7 --learning-rate 0.00001 --batch-size 8 --classes sandal,sneaker",
        "--head compnet --fresh --concepts 16 --mixtures 2 --no-smoothing --background test",
        "--head linear --augment cutout",
    ],
)
def test_it_keeps_options_that_are_not_the_defaults(project, options):
    project(f"train train --backbone pixels --size 64 --epochs 2 --validation 0 --seed 3 {options} -o original.h5")
    assert_same_arrays("original.h5", rebuild(project, "original.h5", "train"))
    assert ("complete those of background" in Path("config.yaml").read_text()) == ("--background" in options)


def test_it_names_the_data_as_info_does(project):
    text = project("info cbc.h5 --config").out
    assert "60 images" in text and "sandal" in text
    assert project("info train.h5 --json").json["photos_digest"] in text
    assert project("info grid.h5 --json").json["photos_digest"] not in text
    record = read_model("cbc.h5")
    write_model("named.h5", replace(record, made_by=[entry | {"data": "shoes"} for entry in record.made_by]))
    assert "DATA is shoes: 60 images" in project("info named.h5 --config").out


def test_class_names_stay_text(project):
    write_list("list.csv", ["no", "007", "a: b #c"])
    project("train list.csv --head linear --backbone pixels --size 32 --epochs 1 --classes no --classes 007 -o m.h5")
    assert_same_arrays("m.h5", rebuild(project, "m.h5", "list.csv"))


def test_config_writes_without_a_file_and_reads_with_one(project):
    written = project("info cbc.h5 --config").out
    assert yaml.safe_load(written)["train"]["epochs"] == 5
    assert project("info --config cbc.h5").out == shell("cat cbc.h5 | cbctool info --config").out == written
    assert project("info cbc.h5 --config --json").json["config"] == written
    Path("c.yaml").write_text("info:\n  json: true\n")
    for line in ("info cbc.h5 --config c.yaml", "info --config c.yaml cbc.h5"):
        assert "config" not in project(line).json
    assert shell("cbctool info --config c.yaml < cbc.h5").json["head"] == "cbc"


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("train.h5 --config", 1, "holds features"),
        ("gate.h5 --config", 1, "each of those"),
        ("--config missing.h5", 1, "missing.h5 does not exist"),
        ("cbc.h5 --config missing.yaml", 1, "configuration missing.yaml"),
        ("cbc.h5 --config linear.h5", 2, "one artifact"),
        ("cbc.h5 linear.h5", 2, "one artifact"),
    ],
)
def test_what_has_no_configuration_is_refused(project, line, status, words):
    assert words in project(f"info {line}", status=status).error


def test_two_different_runs_of_one_command_do_not_fit_a_file(project):
    project("train train.h5 --head compnet -m compnet.h5 --epochs 0 -o again.h5")
    assert "train twice" in project("info again.h5 --config", status=1).error


def test_a_model_of_format_1_has_a_configuration(cbctool):
    assert yaml.safe_load(cbctool(f"info {FIXTURES}/format-1/cbc.h5 --config").out)["train"]["head"] == "cbc"


def test_it_names_the_data_and_other_labels_are_another_recipe(project):
    assert project("info cbc.h5 --json").json["made_by"][-1]["data"] == "train"
    for seed, names in enumerate((["a", "b", "c"], ["b", "c", "a"])):
        write_list("birds.csv", names)
        project(f"train birds.csv --backbone pixels --size 64 --head linear --epochs 0 --seed {seed} -o {seed}.h5")
    assert "birds" in project("info 0.h5 --config").out
    assert recipe_digest(read_model("0.h5")) != recipe_digest(read_model("1.h5"))
