from pathlib import Path

import numpy as np
import pytest
import torch
from planted import distinct, scenes, write_photos
from scipy.special import expit

from cbctool.locating.calibration import Outcome, fit_intercept, pasted_scene
from cbctool.metrics.detection import Detections, are_right
from cbctool.store.model import read_model


@pytest.mark.parametrize("intercept", [-1, 4])
def test_a_planted_intercept_is_found(intercept):
    random = np.random.default_rng(0)
    evidence, of_class = random.normal(-2, 2, 4000), random.uniform(0.6, 1, 4000)
    is_right = random.random(4000) < of_class * expit(intercept + evidence)
    assert fit_intercept([*map(Outcome, evidence, of_class, is_right)], 2) == pytest.approx(intercept, abs=0.2)


def test_without_answers_the_expected_intercept_stands():
    assert fit_intercept([], 2.5) == pytest.approx(2.5)


def test_an_object_makes_one_answer_right_and_only_of_its_class():
    box, elsewhere = (0, 0, 10, 10), (20, 0, 30, 10)
    answers = [(1, box), (0, (0, 0, 10, 4)), (0, (0, 0, 10, 6)), (0, box), (0, elsewhere)]
    assert are_right(answers, [(0, box), (0, elsewhere)]) == [False, False, True, False, True]


def test_stated_and_right_are_given_in_bins_for_the_classes_that_have_boxes():
    detections, box, elsewhere = Detections(), (0, 0, 10, 10), (20, 0, 30, 10)
    detections.add([(0, box)], [(0, box, 0.98), (1, box, 0.95), (0, elsewhere, 0.92), (0, box, 0.2)])
    assert detections.summary()["calibration"] == [
        {"answers": 1, "stated": 0.2, "right": 0},
        {"answers": 2, "stated": pytest.approx(0.95), "right": 0.5},
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_pasted_scene_has_objects_in_its_boxes_and_nowhere_else(seed):
    maps, labels, truth = scenes(distinct(2), 3)
    scores = torch.tensor(np.where(truth >= 0, 1.0, -1.0))
    scene, boxes = pasted_scene(
        torch.cat([maps, scores[..., None]], -1), scores, labels, 12, np.random.default_rng(seed)
    )
    inside = np.zeros((12, 12), bool)
    for left, top, right, bottom in np.round(12 * np.array(boxes)).astype(int):
        inside[top:bottom, left:right] = True
    assert ((scene[..., -1] > 0).numpy() == inside).all()


@pytest.mark.parametrize(("margin", "are_missed"), [(0, False), (29, True)])
def test_boxes_that_the_finder_cannot_draw_lower_its_probabilities(cbctool, margin, are_missed):
    grown = np.array([-margin, -margin, margin, margin])
    photos = write_photos("scenes", whole=True, each=20)
    rows = [",".join([path, Path(path).parent.name, *map(str, box + grown)]) for path, box in photos.items()]
    Path("list.csv").write_text("\n".join(["path,label,xmin,ymin,xmax,ymax", *rows]))
    cbctool("extract-features list.csv --no-crop --backbone pixels -o f.h5")
    assert "in photos with boxes" not in cbctool("train f.h5 -o pasted.h5").err
    assert "in photos with boxes" in cbctool("train list.csv f.h5 --no-crop -o boxes.h5").err
    pasted, boxes = (read_model(name).finder["intercept"][0] for name in ("pasted.h5", "boxes.h5"))
    assert boxes < pasted - 1 if are_missed else boxes > pasted
