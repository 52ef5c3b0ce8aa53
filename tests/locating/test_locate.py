"""Objects in whole photos, whose boxes are known because they were painted."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from planted import photo
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import FIXTURES

import cbctool as package
from cbctool.locating.grouping import best_cut
from cbctool.parts.settings import FINDING

WARM, COOL = ("warm", (60, 200, 260, 380)), ("cool", (400, 60, 560, 200))
SIZE = (640, 480)
every_head = pytest.mark.parametrize("head", ["compnet", "cbc", "linear", "gate"])


def iou(first, second):
    shared = (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0).prod()
    return shared / (sum(np.subtract(box[2:], box[:2]).prod() for box in (first, second)) - shared)


def assert_found(rows, objects, least=0.7):
    rows, objects = sorted(rows, key=lambda row: row["box"]), sorted(objects, key=lambda one: one[1])
    assert [row["label"] for row in rows] == [name for name, _ in objects]
    assert all(iou(row["box"], box) > least for row, (_, box) in zip(rows, objects))


@every_head
def test_every_object_gets_its_class_and_box_and_a_photo_of_nothing_gets_none(studio, head):
    photo(SIZE, [WARM, COOL]).save("two.png")
    photo(SIZE, occluders=[WARM[1]]).save("other.png")
    *rows, nothing = studio(f"locate two.png other.png -m {head}.h5 --json").json
    assert_found(rows, [WARM, COOL])
    assert rows[0]["probability"] >= rows[1]["probability"] > 0.3 and all(row["hidden"] < 0.2 for row in rows)
    assert nothing == {"image": "other.png", "label": None, "probability": None, "box": None, "hidden": None}
    model = package.load(f"{head}.h5")
    assert model.locate("two.png") == rows and model.locate("other.png") == []


@pytest.mark.parametrize("head", ["compnet", "cbc"])
def test_a_partly_hidden_object_gets_one_box_and_its_hidden_share(studio, head):
    whole = ("warm", (100, 140, 500, 380))
    (row,) = package.load(f"{head}.h5").locate(photo(SIZE, [whole], [(220, 60, 380, 440)]))
    assert_found([row], [whole])
    assert 0.3 < row["hidden"] < 0.4 + 3 / 14  # the map spreads an occluder by a cell or so on each side


def test_a_box_reaches_behind_an_occluder_but_not_into_background(studio):
    model, whole = package.load("compnet.h5"), ("warm", (100, 140, 400, 380))
    (hidden,) = model.locate(photo(SIZE, [whole], [(250, 60, 500, 440)]), threshold=0)
    (clear,) = model.locate(photo(SIZE, [whole]))
    assert hidden["box"][2] > 280 and clear["box"][2] < 430


@pytest.mark.parametrize("gap", [0, 80])
def test_objects_of_one_class_stay_apart_even_if_they_touch(studio, gap):
    objects = [("warm", (60, 140, 280, 340)), ("warm", (280 + gap, 140, 500 + gap, 340))]
    assert_found(package.load("compnet.h5").locate(photo(SIZE, objects)), objects)


def test_only_a_fall_in_the_places_cuts_an_object():
    columns, clear = np.repeat(np.arange(8), 4), np.zeros(8)
    assert best_cut(columns, columns % 4 / 4, clear, FINDING.drop) == (pytest.approx(1, abs=1e-3), 4)
    assert (
        best_cut(columns, columns / 8, clear, FINDING.drop)[0]
        == best_cut(columns, 1.0 * (columns > 3), clear, FINDING.drop)[0]
        == 0
    )


@pytest.mark.parametrize("turned", [False, True])
def test_a_panorama_is_searched_from_end_to_end(studio, turned):
    objects = [("warm", (40, 40, 200, 160)), ("cool", (1800, 30, 1960, 170))]
    image = photo((2000, 200), objects)
    if turned:
        objects = [(name, (top, left, bottom, right)) for name, (left, top, right, bottom) in objects]
        image = photo((200, 2000), objects)
    assert_found(package.load("compnet.h5").locate(image), objects)


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (5000, 2)])
def test_a_photo_of_any_shape_is_taken(studio, size):
    photo(size).save("odd.png")
    assert [row["label"] for row in studio("locate odd.png -m compnet.h5 -o pictures --json").json] == [None]


def test_a_box_is_in_pixels_of_the_upright_photo(studio):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo(SIZE, [COOL]).rotate(90, expand=True).save("turned.jpg", exif=exif, quality=95)
    assert_found(studio("locate turned.jpg -m cbc.h5 --json").json, [COOL])


def test_a_table_has_a_column_an_edge_and_each_photo_is_drawn(studio):
    photo(SIZE, [WARM]).save("one.png")
    photo(SIZE).save("none.png")
    header, one, none = studio("locate one.png none.png -m compnet.h5 -o pictures").rows
    assert header == ["image", "label", "probability", "left", "top", "right", "bottom", "hidden", "picture"]
    assert iou(list(map(int, one[3:7])), WARM[1]) > 0.7 and none[1:8] == [""] * 7
    assert sorted(map(str, Path("pictures").iterdir())) == sorted([one[-1], none[-1]])
    assert studio("locate one.png -m compnet.h5 --threshold 1 --json").json[0]["label"] is None


def test_the_list_is_read_by_other_commands(studio):
    Path("photos").mkdir()
    photo(SIZE, [WARM, COOL]).save('photos/a, "b".png')
    photo(SIZE).save("photos/none.png")
    Path("objects.csv").write_text(studio("locate photos -m compnet.h5 --format csv").out)
    result = studio("evaluate objects.csv -m compnet.h5 --json").json
    assert (result["conditions"][0]["n"], result["mean_accuracy"]) == (2, 1)


@pytest.fixture
def annotated(studio):
    """A COCO set with ids of its own, a photo of nothing, and an object that no photo shows."""
    Path("images").mkdir()
    shown = {71: [WARM, COOL], 5: [COOL], 9: []}
    for number, objects in shown.items():
        photo(SIZE, objects).save(f"images/p{number}.png")
    boxes = [(number, *one) for number, objects in shown.items() for one in objects] + [(5, *WARM)]
    document = {
        "info": {},
        "images": [{"id": n, "file_name": f"p{n}.png", "width": 640, "height": 480} for n in shown],
        "categories": [{"id": 3, "name": "warm"}, {"id": 17, "name": "cool"}],
        "annotations": [
            {"id": i, "image_id": number, "category_id": 3 if name == "warm" else 17, "iscrowd": 0}
            | {"bbox": [left, top, right - left, bottom - top], "area": (right - left) * (bottom - top)}
            for i, (number, name, (left, top, right, bottom)) in enumerate(boxes, 1)
        ],
    }
    Path("instances.json").write_text(json.dumps(document))
    return studio


def test_pycocotools_scores_the_results_as_evaluate_does(annotated):
    Path("results.json").write_text(annotated("locate instances.json -m compnet.h5 --format coco").out)
    truth = COCO("instances.json")
    scoring = COCOeval(truth, truth.loadRes("results.json"), "bbox")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    (ours,) = annotated("evaluate instances.json --no-crop -m compnet.h5 --json").json["locate"]
    assert ours["ap50"] == scoring.stats[1] == pytest.approx(0.75, abs=0.01) and ours["ap"] == scoring.stats[0]
    assert [ours[key] for key in ("photos", "objects", "found", "false_alarms")] == [3, 4, 1, 0]
    cropped = annotated("evaluate instances.json -m compnet.h5 --json")
    assert cropped.json["locate"] is None and "--no-crop" in cropped.err


def test_a_row_without_a_label_is_a_photo_of_nothing_and_one_without_a_box_is_not_scored(studio):
    for name in ("boxed", "said-to-be-empty", "unboxed"):
        photo(SIZE, [WARM]).save(f"{name}.png")
    rows = [("boxed.png", "cool", *WARM[1]), ("said-to-be-empty.png",), ("unboxed.png", "warm")]
    with open("list.csv", "w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "xmin", "ymin", "xmax", "ymax"), *rows])
    *_, header, row = studio("evaluate list.csv --no-crop -m cbc.h5").rows
    assert dict(zip(header[2:], map(float, row[2:]))) == {
        "photos": 2, "objects": 1, "ap50": 0, "ap": 0, "found": 0, "false_alarms": 1,
    }  # fmt: skip


def test_a_whole_photo_is_classified_once_however_many_boxes_it_has(studio):
    photo(SIZE, [WARM]).save("a.png")
    Path("list.csv").write_text("path,label,x,y,w,h\n" + "".join(f"a.png,warm,{x},5,9,9\n" for x in range(5)))
    result = studio("evaluate list.csv --no-crop -m cbc.h5 --json").json
    assert (result["conditions"][0]["n"], result["locate"][0]["objects"]) == (1, 5)


def test_results_without_a_coco_set_are_numbered(studio):
    for name in ("000042", "7", "cat"):
        photo(SIZE, [WARM]).save(f"{name}.png")
    for names, ids in (("000042.png 7.png", [42, 7]), ("000042.png cat.png", [1, 2])):
        rows = studio(f"locate {names} -m cbc.h5 --format coco").json
        assert [(row["image_id"], row["category_id"]) for row in rows] == [(number, 2) for number in ids]
    photo(SIZE).save("none.png")
    assert studio("locate none.png -m cbc.h5 --format coco").json == []


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("crops -m cbc.h5 --format csv --json", 2, "choose one"),
        ("crops -m cbc.h5 --threshold 2", 2, "between 0 and 1"),
        ("crops -m cbc.h5 -o cbc.h5", 1, "name a folder"),
        (f"{FIXTURES}/format-2/features.h5 -m cbc.h5", 1, "needs images"),
        (f"{FIXTURES}/format-2/images.h5 -m cbc.h5 --format csv", 2, "name the photos"),
        (f"crops -m {FIXTURES}/format-1/cbc.h5", 1, "train it again"),
    ],
)
def test_what_cannot_be_located_is_refused(studio, line, status, words):
    result = studio(f"locate {line}", status=status)
    assert words in result.error and result.out == ""
