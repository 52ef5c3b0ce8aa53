"""Boxes against their photos, label files against theirs, and what LabelMe and CVAT save."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from trees import BOX, YOLO, coco, photos, reading, tree, voc

from cbctool.data.decoding import TURNS
from cbctool.data.inputs import open_data
from cbctool.data.readers import finding
from cbctool.errors import InputError
from cbctool.options import Reading

pytestmark = pytest.mark.usefixtures("cbctool")
OUTLINE = [[10, 6], [30, 6], [30, 24], [10, 24]]


def shape(label, kind, points, group=None):
    return {"label": label, "shape_type": kind, "points": points, "group_id": group}


def labelme(*shapes, flags=(), name="a.jpg"):
    flagged = {label: label in flags for label in ("cat", "dog", "__ignore__")}
    return json.dumps({"imagePath": name, "imageWidth": 40, "imageHeight": 30, "shapes": shapes, "flags": flagged})


def cvat(*images):
    body = "".join(f'<image name="{name}" width="40" height="30">{own}</image>' for name, own in images)
    return f'<?xml version="1.0"?>\n<annotations><version>1.1</version>{body}</annotations>'


CVAT_BOX = '<box label="cat" xtl="10" ytl="6" xbr="30" ybr="24"/>'
DECLARING = {
    "VOC": {"a.xml": voc("cat", size=(40, 30))},
    "COCO": {"l.json": coco({"a.jpg": "cat"}, segmentation=[np.ravel(OUTLINE).tolist()])},
    "LabelMe": {"a.json": labelme(shape("cat", "polygon", OUTLINE))},
    "CVAT": {"annotations.xml": cvat(("a.jpg", CVAT_BOX))},
    "a table": {"l.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,40,30,cat,10,6,30,24\n"},
}


def save_object(scale=1.0, orientation=1, box=BOX, size=None):
    """White in the box, as it is stored."""
    image, exif = Image.new("L", (40, 30)), Image.Exif()
    image.paste(255, box)
    exif[0x0112] = orientation
    size = size or (round(40 * scale), round(30 * scale))
    image.resize(size, Image.Resampling.NEAREST).save("set/a.jpg", "PNG", exif=exif)


@pytest.mark.parametrize("form", DECLARING)
@pytest.mark.parametrize(("scale", "orientation"), [(1, 1), (0.5, 1), (3, 1), (1, 6), (0.5, 8)])
def test_a_box_follows_a_photo_that_was_scaled_or_turned(form, scale, orientation):
    tree(DECLARING[form])
    save_object(scale, orientation)
    crop = np.asarray(open_data("set", Reading()).picture(0).rgb)
    assert crop.min() == 255 and crop[..., 0].size == 20 * 18 * scale**2


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_box_and_its_silhouette_turn_as_the_photo_does(orientation):
    tree({"a.json": labelme(shape("cat", "polygon", [[2, 3], [12, 3], [12, 9], [2, 9]]))})
    save_object(orientation=orientation, box=(2, 3, 12, 9))
    data = open_data("set", Reading(crop=False))
    picture = data.picture(0, silhouette=True)
    assert orientation in TURNS and data.photos()[0].box == picture.rgb.getbbox()
    assert np.asarray(picture.silhouette)[np.asarray(picture.rgb)[..., 0] > 0].all()


def test_a_photo_of_other_proportions_has_two_readings():
    tree(DECLARING["VOC"])
    save_object(size=(80, 30))
    with pytest.raises(InputError, match=r"80 x 30, not 40 x 30.*--box-pixels declared.*--box-pixels photo"):
        reading()
    assert reading(box_pixels="declared") == {("", "cat", (20, 6, 60, 24)): 1}
    assert reading(box_pixels="photo") == {("", "cat", BOX): 1}


def test_a_declared_size_that_the_box_runs_past_is_not_believed():
    tree(photos("a.jpg") | {"a.xml": voc("cat", size=(20, 15))})
    assert reading() == {("", "cat", BOX): 1}


def test_boxes_that_were_shrunk_with_their_photos_are_not_shrunk_again():
    tree(photos(*(f"{i}.jpg" for i in range(5))) | {f"{i}.xml": voc("cat", size=(160, 120)) for i in range(5)})
    with pytest.raises(InputError, match="--box-pixels"):
        reading()


@pytest.mark.parametrize(
    ("keypoints", "described"),
    [
        (".4 .4 2 .6 .6 1", ""),
        (".4 .4 2 0 0 0 .5 .5 2", ""),
        (".4 .4 .6 .6", "kpt_shape: [2, 2]"),
        (".4 .4 .6 .6 .5 .5", ""),
    ],
)
def test_the_keypoints_of_a_pose_are_no_polygon(keypoints, described):
    lines = {f"{i}.txt": f"0 0.5 0.5 0.5 0.6 {keypoints}\n" for i in range(5)}
    tree(photos(*(f"{i}.jpg" for i in range(5))) | lines | {"data.yaml": f"names: [cat]\n{described}"})
    assert reading() == {("", "cat", BOX): 5}


ORPHANS = {
    "YOLO by split": ("{}/images/{}.jpg", "{}/labels/{}.txt", YOLO.format(0), ("train", "valid")),
    "YOLO by kind": ("images/{}/{}.jpg", "labels/{}/{}.txt", YOLO.format(0), ("train", "val")),
    "YOLO by sequence": ("{}/images/{}.jpg", "{}/labels/{}.txt", YOLO.format(0), ("seq1", "seq2")),
    "VOC": ("{}/{}.jpg", "{}/{}.xml", voc("cat", "2.jpg"), ("train", "test")),
    "LabelMe": ("{}/{}.jpg", "{}/{}.json", labelme(shape("cat", "polygon", OUTLINE)), ("train", "test")),
}


@pytest.mark.parametrize("form", ORPHANS)
def test_the_label_file_of_a_deleted_photo_is_left_out(form, cbctool):
    photo, annotation, content, (first, second) = ORPHANS[form]
    names = [(first, 1), (first, 2), (second, 1), (second, 2)]
    tree(photos(*(photo.format(*one) for one in names[1:])) | {annotation.format(*one): content for one in names})
    assert sorted(one.path for one in open_data("set", Reading()).photos()) == sorted(
        f"set/{photo.format(*one)}" for one in names[1:]
    )
    assert annotation.format(first, 1) in cbctool("extract-features set --backbone pixels -o f.h5").err


def test_a_row_of_a_deleted_photo_does_not_take_another_splits():
    tree(photos("train/1.jpg", "test/1.jpg", "test/2.jpg") | {"train.csv": "id,label\n1,cat\n2,dog\n"})
    with pytest.raises(InputError, match="cannot read set/2"):
        reading()


def test_finding_a_name_that_every_folder_has_does_not_go_through_them_all(monkeypatch):
    tree(photos("seq0/1.jpg"))
    for i in range(1, 200):
        Path(f"set/seq{i}").mkdir()
        Path(f"set/seq{i}/1.jpg").hardlink_to("set/seq0/1.jpg")
    tree({f"seq{i}/1.txt": YOLO.format(i % 2) for i in range(200)})
    looked_at, marks = [], finding._marks
    monkeypatch.setattr(finding, "_marks", lambda folders: looked_at.append(1) or marks(folders))
    assert reading() == {("", "0", BOX): 100, ("", "1", BOX): 100} and len(looked_at) < 10 * 200


@pytest.mark.parametrize(
    "shapes",
    [
        [shape("cat", "rectangle", [[30, 24], [10, 6]])],
        [shape("cat", "rectangle", OUTLINE)],
        [shape("cat", "polygon", OUTLINE), shape("dog", "point", [[5, 5]]), shape("dog", "polygon", [])],
        [shape("cat", "polygon", OUTLINE[:3], 1), shape("cat", "polygon", [[10, 20], [12, 24], [10, 24]], 1)],
        [shape("cat", "mask", [[10, 6], [30, 24]]), shape("dog", "line", [[1, 1], [20, 20]])],
    ],
)
def test_labelmes_shapes(shapes):
    tree(photos("images/a.jpg") | {"labels/renamed.json": labelme(*shapes, name="..\\images\\a.jpg")})
    assert reading() == {("", "cat", BOX): 1}


@pytest.mark.parametrize(
    ("drawn", "box", "area"),
    [
        (CVAT_BOX + '<points label="dog" points="1,1;9,9"/>', BOX, None),
        ('<box label="cat" xtl="11" ytl="5" xbr="29" ybr="25" rotation="90"/>', BOX, None),
        ('<polygon label="cat" points="10,6;30,6;30,24;10,24"/><polygon label="dog" points=""/>', BOX, 21 * 19),
        ('<ellipse label="cat" cx="20" cy="15" rx="10" ry="9"/>', BOX, pytest.approx(300, abs=25)),
        ('<mask label="cat" left="10" top="6" width="20" height="18" rle="20, 300, 40"/>', BOX, 300),
    ],
)
@pytest.mark.parametrize("path", ["set", "set/annotations.xml"])
def test_cvats_shapes(drawn, box, area, path):
    tree(photos("images/a.jpg") | {"annotations.xml": cvat(("a.jpg", drawn))})
    assert reading(path) == {("", "cat", box): 1}
    outline = open_data(path, Reading(crop=False)).picture(0, silhouette=True).silhouette
    assert (outline and (np.asarray(outline) > 0).sum()) == area


def test_each_track_of_a_video_is_a_group():
    box = '<box frame="{}" outside="{}" xtl="10" ytl="6" xbr="30" ybr="24"/>'.format
    tracks = f'<track label="cat">{box(0, 0)}{box(1, 0)}{box(2, 1)}</track><track label="dog">{box(2, 0)}</track>'
    tree(photos(*(f"frame_00000{i}.PNG" for i in range(3))) | {"a.xml": f"<annotations>{tracks}</annotations>"})
    index = open_data("set", Reading()).index
    assert index.label_names() == ["cat", "cat", "dog"] and index.groups[0] == index.groups[1] != index.groups[2]


@pytest.mark.parametrize(
    ("tags", "both"),
    [
        ({"a.json": labelme(flags=["dog"])}, {"a.json": labelme(shape("cat", "polygon", OUTLINE), flags=["dog"])}),
        ({"l.xml": cvat(("a.jpg", '<tag label="dog"/>'))}, {"l.xml": cvat(("a.jpg", f'<tag label="dog"/>{CVAT_BOX}'))}),
    ],
)
def test_tags_name_whole_photos_and_beside_shapes_have_two_readings(tags, both):
    tree(photos("a.jpg") | tags)
    assert reading() == {("", "dog"): 1}
    tree(both)
    with pytest.raises(InputError, match="label=shapes for cat, or --column label=tags for dog"):
        reading()
    assert reading(column=["label=tags"]) == {("", "dog"): 1}
    assert reading(column=["label=shapes"]) == {("", "cat", BOX): 1}


STRAYS = {
    "COCO": {"l.json": coco({"a.jpg": "cat", "b.jpg": "dog"}, segmentation=[[]]).replace("[10, 6, 20, 18]", "[]", 1)},
    "YOLO": {"a.txt": "0 .5 .5 0 0\n0\n", "b.txt": YOLO.format(1), "classes.txt": "cat\ndog\n"},
    "VOC": {"a.xml": voc("cat").replace("<xmin>11", "<xmin>30"), "b.xml": voc("dog")},
}


@pytest.mark.parametrize("form", STRAYS)
def test_a_shape_without_area_is_left_out_and_named(form, cbctool):
    tree(photos("a.jpg", "b.jpg") | STRAYS[form])
    assert reading() == {("", "dog", BOX): 1}
    assert "leaving out a.jpg#" in cbctool("extract-features set --no-crop --backbone pixels -o f.h5").err
