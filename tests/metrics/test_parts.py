"""The measures of explanations."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cbctool.data.photo import Photo, Picture, load
from cbctool.explain.faithfulness import hidden, moved_at_random
from cbctool.metrics.parts import REACH, PartScores
from cbctool.parts.lattice import cells_under
from cbctool.store.collection import OBJECTS, Collection

PHOTO = Image.new("RGB", (10, 10))


def test_distinctiveness_and_the_share_on_the_object():
    scores = PartScores()
    centres = np.array([[0.1, 0.5], [0.1 + REACH / 2, 0.5], [0.9, 0.5]])  # the first two boxes overlap by half
    scores.add_places("abc", centres, Picture(PHOTO, 0, box=(0, 0, 0.5, 1)))
    found = scores.summary()
    assert found["distinctiveness"] == pytest.approx((2 / 3 + 1 + 1) / 3) and found["consistency"] is None
    assert (found["on_object"], found["on_object_by_chance"]) == pytest.approx((2 / 3, 0.5))


def test_a_part_is_consistent_if_it_follows_one_keypoint():
    scores, random = PartScores(), np.random.default_rng(0)
    for _ in range(20):
        beak, tail = random.random((2, 2))
        centres = np.array([beak + 0.1, random.random(2)])
        scores.add_places(["follows", "wanders"], centres, Picture(PHOTO, 0, keypoints=((1, *beak), (2, *tail))))
    assert scores.summary()["consistency"] == 0.5 and scores.summary()["on_object"] is None


@pytest.mark.parametrize(
    ("crop", "box", "point"), [(True, (0, 0, 1, 1), (0.5, 0.25)), (False, (0.2, 0.2, 0.6, 1), (0.4, 0.4))]
)
def test_boxes_and_keypoints_follow_the_crop(tmp_path, crop, box, point):
    Image.new("RGB", (100, 50)).save(tmp_path / "a.png")
    picture = load(Photo(str(tmp_path / "a.png"), "a", box=(20, 10, 60, 50), crop=crop, keypoints=((3, 40, 20),)))
    assert picture.box == box and picture.keypoints == ((3, *point),)


def test_the_random_cells_are_as_many_as_the_parts():
    boxes = [(0, 0, 0.25, 0.5), (0.5, 0.5, 0.52, 0.52)]
    cells = cells_under(boxes, 4, 8)
    assert np.argwhere(cells).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1], [2, 4]]
    others = [moved_at_random(boxes, 5, 4, 8, np.random.default_rng(seed)) for seed in range(200)]
    assert {one.sum() for one in others} == {5} and np.mean(others, 0).min() > 0
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    assert np.array_equal((hidden(pixels, cells) != pixels).any(-1), np.kron(cells, np.ones((4, 2))))


def test_evaluate_measures_parts_that_matter(cbctool):
    """A coloured square, anywhere on grey, decides the class."""
    random, rows = np.random.default_rng(0), ["path,label,xmin,ymin,xmax,ymax,split"]
    for i in range(60):
        pixels, (x, y) = random.integers(110, 146, (128, 128, 3), np.uint8), 16 * random.integers(7, size=2)
        pixels[y : y + 32, x : x + 32] = 255 * np.eye(3)[i % 3]
        Image.fromarray(pixels).save(f"{i}.png")
        rows.append(f"{i}.png,{i % 3},{x},{y},{x + 32},{y + 32},{'train' if i < 30 else 'test'}")
    Path("list.csv").write_text("\n".join(rows))
    cbctool("extract-features list.csv --no-crop --backbone pixels --size 128 -o f.h5")
    assert (Collection("f.h5").rows(OBJECTS, range(60)) / 255).mean() == pytest.approx(1 / 16)
    for head in ("cbc", "linear"):
        cbctool(f"train f.h5 --head {head} --epochs 1 -o {head}.h5")
    line = "evaluate list.csv --no-crop -m cbc.h5 -m linear.h5 --parts"
    cbc, linear = (result["parts"] for result in cbctool(f"{line} --json").json["models"])
    assert (cbc["n"], cbc["on_object"], cbc["on_object_by_chance"]) == (30, 1, pytest.approx(1 / 16))
    assert cbc["drop"] > 0.4 > 0.1 > cbc["random_drop"] and cbc["coverage"] > 0.8 and cbc["distinctiveness"] < 0.2
    assert linear["parts_shown"] == 0 and linear["drop"] is linear["coverage"] is None
    assert ["on_object", "1", ""] in [[cell.removesuffix(".0") for cell in row] for row in cbctool(line).rows]
    assert "needs images" in cbctool("evaluate f.h5 -m cbc.h5 --parts", status=1).error
