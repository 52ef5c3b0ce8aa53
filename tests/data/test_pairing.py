"""Stored features that are named beside their photos."""

import shutil
from pathlib import Path

import pytest
from support import noise_photo

from cbctool.backbones.runner import Runner

PAINTED = 60
"""A report runs the backbone on the training photos with their objects painted out."""


@pytest.mark.parametrize(
    ("plain", "beside"),
    [
        ("explain occluded.h5 --classes sandal -m cbc.h5 --json --train train", "--train train.h5"),
        ("scg cbc.h5 --threshold 0.3 --format html --train train", "--train train.h5"),
        ("report train -m compnet.h5", "train.h5"),
    ],
)
def test_the_result_is_the_same_and_the_training_photos_are_not_extracted(project, monkeypatch, plain, beside):
    expected, features, counts = project(plain).data, Runner.features, []
    monkeypatch.setattr(Runner, "features", lambda self, pixels: counts.append(len(pixels)) or features(self, pixels))
    assert project(f"{plain} {beside}").data == expected
    assert sum(counts) == {"explain": 52, "scg": 0, "report": PAINTED}[plain.split()[0]]


@pytest.mark.parametrize("model", ["cbc.h5", "gate.h5"])
def test_a_report_extracts_each_training_photo_once(project, monkeypatch, model):
    features, counts = Runner.features, []
    monkeypatch.setattr(Runner, "features", lambda self, pixels: counts.append(len(pixels)) or features(self, pixels))
    project(f"report train -m {model} --test grid.h5")
    assert sum(counts) == 60 + PAINTED


def test_a_reports_test_images_count_once_and_are_still_drawn(project, monkeypatch):
    expected = project("report train -m compnet.h5 --test occluded.h5").data
    features, counts = Runner.features, []
    monkeypatch.setattr(Runner, "features", lambda self, pixels: counts.append(len(pixels)) or features(self, pixels))
    assert project("report train.h5 train -m compnet.h5 --test grid.h5 --test occluded.h5").data == expected
    assert sum(counts) == PAINTED


def test_features_of_other_photos_are_refused(project):
    line = "report train train.h5 -m cbc.h5"
    assert "--no-crop" in project(f"{line} --no-crop", status=1).error
    photo = sorted(Path("train/sandal").iterdir())[0]
    noise_photo(photo)
    assert f"sandal/{photo.name} changed" in project(line, status=1).error
    shutil.copy(photo, "train/sandal/new.jpg")
    assert "lacks sandal/new.jpg" in project(line, status=1).error
    assert "needs images" in project("report train.h5 -m cbc.h5", status=1).error


def test_features_of_another_occlusion_are_refused(project):
    project("occlude test --size 112 --kind white --level L1 --seed 1 -o other.h5")
    assert "other images of the same names" in project("report other.h5 grid.h5 -m cbc.h5", status=1).error


def test_photos_that_the_extraction_skipped_are_left_out(project):
    Path("train/sandal/bad.jpg").write_bytes(b"\xff\xd8 broken")
    project("extract-features train --like train.h5 --skip-bad -o f.h5")
    assert project("report train f.h5 -m cbc.h5").data == project("report train -m cbc.h5 --skip-bad").data
