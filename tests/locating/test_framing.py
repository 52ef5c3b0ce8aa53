"""What predict, explain and training look at, and when an image is none of the classes."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from planted import distinct, photo, scenes, write_photos
from support import FIXTURES, InMemory, assert_same_arrays, write_features

import cbctool as package
from cbctool.data.photo import warp
from cbctool.locating.fitting import fit_finder
from cbctool.parts.foreground import fit_foreground
from cbctool.store.model import read_model

BOX = (440, 300, 600, 440)
HEADS = ["compnet", "cbc", "linear", "gate"]
TRAIN = "train --backbone pixels --head compnet --fresh --concepts 16 --epochs 0 --validation 0 --device cpu"


def of_the_frame(model, image):
    pixels = torch.from_numpy(warp(image, model.size).copy()).permute(2, 0, 1)[None] / 255
    return model(pixels).softmax(1).cpu().numpy()


def test_a_scene_is_classified_and_explained_by_its_object(studio):
    scene = photo((640, 480), [("cool", BOX)])
    scene.save("scene.png")
    (result,) = studio("explain scene.png -m compnet.h5 -o pictures --json").json
    (why,) = result["models"]
    frame = np.multiply(why["frame"], scene.size * 2)
    assert why["label"] == "cool" and why["known"] and abs(frame - BOX).max() < 45
    centres = [np.reshape(part["box"], (2, 2)).mean(0) * scene.size for part in why["classes"][0]["parts"]]
    assert centres and all(((centre > BOX[:2]) & (centre < BOX[2:])).all() for centre in centres)
    regions = np.asarray(Image.open(why["region_mask"]))
    assert regions.shape == (480, 640) and not regions[:250].any() and (regions[320:420, 460:580] == 1).mean() > 0.9
    model = package.load("compnet.h5")
    (row,) = studio("predict scene.png -m compnet.h5 --json").json
    assert row["probability"] == why["probability"] == model.predict(scene.crop(frame.round().tolist())).max()


@pytest.mark.parametrize("head", HEADS)
def test_a_crop_is_taken_as_it_is_even_if_most_of_it_is_hidden(studio, head):
    model, whole = package.load(f"{head}.h5"), [("warm", (20, 20, 204, 204))]
    for crop in (photo((224, 224), whole), photo((224, 224), whole, [(0, 0, 224, 140)])):
        assert model.explain(crop)["frame"] == (0, 0, 1, 1)
        np.testing.assert_allclose(model.predict(crop), of_the_frame(model, crop), atol=1e-2)


def test_whole_photos_their_features_and_the_three_stages_give_one_model(cbctool):
    write_photos("train", whole=True)
    write_photos("test", whole=True, each=3, seed=1)
    cbctool(f"{TRAIN} train -o photos.h5")
    cbctool("extract-features train --backbone pixels -o f.h5")
    cbctool(f"{TRAIN} f.h5 -o features.h5")
    cbctool("learn-vcs f.h5 --concepts 16 --device cpu -o c.h5")
    cbctool("fit-em f.h5 -m c.h5 --validation 0 --device cpu -o e.h5")
    cbctool("train f.h5 --head compnet -m e.h5 --epochs 0 --validation 0 --device cpu -o stages.h5")
    assert_same_arrays("photos.h5", "features.h5")
    assert_same_arrays("photos.h5", "stages.h5", 1e-5)
    assert cbctool("evaluate test -m photos.h5 --json").json["mean_accuracy"] == 1


def test_a_skipped_photo_changes_nothing_else(cbctool):
    write_photos("train", whole=True)
    cbctool(f"{TRAIN} train -o clean.h5")
    Path("train/cool/0-broken.png").write_text("no photo")
    cbctool(f"{TRAIN} train --skip-bad -o skipped.h5")
    clean, skipped = read_model("clean.h5"), read_model("skipped.h5")
    np.testing.assert_array_equal(clean.parameters["layers.0.alpha"], skipped.parameters["layers.0.alpha"])
    assert skipped.made_by[-1]["skipped"] == ["cool/0-broken.png"]


def test_about_one_familiar_image_in_twenty_is_not_known():
    data = InMemory(*scenes(distinct(4), 100)[:2])
    finder = fit_finder(data, fit_foreground(data, 0)[0], 0)
    familiar, others = (scenes(classes, 200, seed=1)[0] for classes in (distinct(4), distinct(8)[4:]))
    known = [np.mean(finder.is_known(finder.familiarity(maps).amax(1))) for maps in (familiar, others)]
    assert 0.92 < known[0] < 0.995 and known[1] == 0


@pytest.mark.parametrize("head", ["compnet --fresh --concepts 32", "cbc", "linear"])
def test_every_head_tells_its_classes_from_those_that_it_lacks(cbctool, head):
    write_features("train.h5", *scenes(distinct(3), 20)[:2])
    write_features("test.h5", *scenes(distinct(5), 20, seed=1)[:2])
    cbctool(f"train train.h5 --head {head} --epochs 0 --validation 0 -o m.h5")
    known = np.array([row["known"] for row in cbctool("predict test.h5 -m m.h5 --json").json])
    assert known[:60].mean() > 0.85 and not known[60:].any()
    result = cbctool("evaluate test.h5 -m m.h5 --json")
    assert "lacks the class 3, 4" in result.err.replace(" and", ",")
    assert (result.json["conditions"][0]["n"], result.json["mean_accuracy"]) == (60, 1)
    expected = {"n": 40, "marked_known": 0, "own_marked_known": known[:60].mean(), "auc": pytest.approx(1)}
    assert result.json["unknown"] == expected | {"per_class": {"3": 0, "4": 0}}


def test_data_without_any_class_of_a_model_has_no_accuracy(studio):
    Path("other/white").mkdir(parents=True)
    photo((224, 224), occluders=[(20, 20, 204, 204)]).save("other/white/a.png")
    assert studio("evaluate other -m cbc.h5 --plot p.png").rows[1:] == [["cbc", "1", "0.0", "", ""]]
    both = studio("evaluate crops other -m cbc.h5 --per-class --plot p.png").rows
    assert both[0] == ["model", "measure", "crops", "mean"] and both[-1][-1] == "1.0" and Path("p.png").exists()
    assert studio("predict other -m cbc.h5").rows[1][-2:] == ["false", "white"]
    other, *own = package.load("cbc.h5").known(["other/white/a.png", *Path("crops/warm").iterdir()])
    assert other is False and np.mean(own) > 0.7


def test_a_model_that_cannot_tell_says_so(studio):
    rows = studio(f"predict {FIXTURES}/format-1/features.h5 -m {FIXTURES}/format-1/cbc.h5 --json").json
    assert {row["known"] for row in rows} == {None}
    assert "train it again" in studio(f"evaluate crops -m {FIXTURES}/format-1/cbc.h5", status=1).error
    write_features("single.h5", *scenes(distinct(3), 1)[:2])
    studio("train single.h5 --head linear -o single-model.h5")
    assert {row["known"] for row in studio("predict single.h5 -m single-model.h5 --json").json} == {None}
