import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import noise_photo

from cbctool.data.choosing import FITTING, TESTING
from cbctool.data.inputs import open_data
from cbctool.errors import InputError
from cbctool.options import Reading
from cbctool.text import format_table, read_rows


@pytest.fixture(autouse=True)
def in_empty_folder(cbctool):
    pass


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def summary(path, splits=(), **reading):
    data = open_data(path, Reading(**reading), splits)
    return [(data.index.classes[label], data.picture(i).rgb.size) for i, label in enumerate(data.index.labels)]


def voc(root):
    noise_photo(f"{root}/JPEGImages/a.jpg")
    box = "<bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>{}</xmax><ymax>20</ymax></bndbox>"
    objects = [("aeroplane", 1, 10, 0), ("cat", 11, 40, 0), ("dog", 1, 5, 1)]
    body = "".join(
        f"<object><name>{n}</name><difficult>{d}</difficult>{box.format(x, y)}</object>" for n, x, y, d in objects
    )
    write(f"{root}/Annotations/a.xml", f"<annotation>{body}</annotation>")
    ids = np.zeros((30, 40), np.uint8)
    ids[:20, :10], ids[5:20, 10:30] = 1, 2
    Path(f"{root}/SegmentationObject").mkdir()
    Image.fromarray(ids).save(f"{root}/SegmentationObject/a.png")


def coco(root):
    noise_photo(f"{root}/val2017/a.jpg")
    square = [[2, 2, 11, 2, 11, 11, 2, 11]]
    annotations = [
        {"id": i, "image_id": 7, "category_id": category, "bbox": box, "iscrowd": crowd, "segmentation": square}
        for i, (category, box, crowd) in enumerate(
            [(1, [0, 0, 12, 14], 0), (2, [1, 1, 99, 99], 0), (1, [0, 0, 5, 5], 1)]
        )
    ]
    images = [{"id": 7, "file_name": "a.jpg", "width": 40, "height": 30}]
    categories = [{"id": 1, "name": "airplane"}, {"id": 2, "name": "cat"}]
    write(
        f"{root}/annotations/instances_val2017.json",
        json.dumps({"images": images, "annotations": annotations, "categories": categories}),
    )


def test_voc():
    voc("voc")
    assert summary("voc") == [("aeroplane", (10, 20)), ("cat", (30, 20))]
    assert summary("voc", classes=["airplane"], crop=False) == [("aeroplane", (40, 30))]


def test_coco_without_crowds_and_with_boxes_clipped():
    coco("coco")
    assert summary("coco", TESTING) == [("airplane", (12, 14)), ("cat", (39, 29))]


@pytest.mark.parametrize(("make", "area"), [(voc, 15 * 20), (coco, 10 * 10)])
def test_cutouts_are_never_of_a_tested_class(make, area):
    from cbctool.data.occluders import load_cutouts

    make("set")
    (cutout,) = load_cutouts(open_data("set", Reading()), ["aeroplane"], 64, np.random.default_rng(0))
    assert (np.asarray(cutout)[..., 3] > 0).sum() == area


def test_cub():
    for name in ("001.A/1.jpg", "002.B/2.jpg"):
        noise_photo(f"cub/images/{name}")
    files = {"images": "1 001.A/1.jpg\n2 002.B/2.jpg", "image_class_labels": "1 1\n2 2", "classes": "1 001.A\n2 002.B"}
    for name, text in (
        files | {"bounding_boxes": "1 2.0 3.0 10.0 20.0\n2 0 0 5 6", "train_test_split": "1 1\n2 0"}
    ).items():
        write(f"cub/{name}.txt", text)
    assert (summary("cub", FITTING), summary("cub", TESTING)) == ([("001.A", (10, 20))], [("002.B", (5, 6))])


def test_occluded_vehicles():
    root = "data/pascal3d+_occ"
    write(f"{root}/bus_imagenet_train.txt", "t1\n")
    write(f"{root}/bus_imagenet_occ.txt", "n1_0\nn1_1\n")
    noise_photo(f"{root}/TRAINING_DATA/bus_imagenet/t1.JPEG")
    noise_photo(f"{root}/busLEVELZERO/n1.JPEG")
    for key in ("n1_0", "n1_1"):
        for folder, shade in (("", 9), ("_white", 9), ("_mask", 0), ("_mask_object", 255)):
            Path(f"{root}/busLEVELNINE{folder}").mkdir(exist_ok=True)
            Image.new("L", (8, 8), shade).save(f"{root}/busLEVELNINE{folder}/{key}.JPEG")
    test = open_data("data", Reading(), TESTING)
    assert test.index.conditions.tolist() == ["L0", "L3-white", "L3-white", "L3-object", "L3-object"]
    assert [np.asarray(test.picture(i).mask).all() for i in (1, 3)] == [False, True]
    assert summary("data", FITTING) == [("bus", (40, 30))]


def test_occluded_coco_vehicles():
    for name, key in (("ZERO_train", "zero/a"), ("ZERO_test", "zero/b"), ("FIVE", "occ/c")):
        write(f"coco_occ/car_{name}.txt", key[-1])
        noise_photo(f"coco_occ/car_{key}.jpg")
    assert open_data("coco_occ", Reading(), TESTING).index.conditions.tolist() == ["L0", "L2"]
    assert summary("coco_occ", FITTING) == [("car", (40, 30))]


def test_a_grid_of_folders_and_mirrored_masks():
    mask = np.zeros((30, 40), np.uint8)
    mask[:15, :10] = 1
    for condition in ("L0", "L1-white"):
        noise_photo(f"grid/{condition}/car/a.jpg")
        Path(f"grid/masks/{condition}/car").mkdir(parents=True)
        Image.fromarray(mask * (condition != "L0")).save(f"grid/masks/{condition}/car/a.png")
    grid, plain = open_data("grid", Reading()), open_data("grid/L1-white", Reading(masks=Path("grid/masks/L1-white")))
    assert grid.index.conditions.tolist() == ["L0", "L1-white"] and grid.index.classes == ["car"]
    for picture in (grid.picture(1), plain.picture(0)):
        np.testing.assert_array_equal(np.asarray(picture.mask) > 0, mask > 0)


@pytest.mark.parametrize(
    "content",
    [
        b"path,label,xmin,ymin,xmax,ymax\np/a.png,no,0,0,10,20\np/b.png,007,30,0,99,99\n",
        b"\xef\xbb\xbfsep=;\r\nMy photos\r\n\r\nLabel;File;x;y;w;h;\r\n"
        b"no;p\\a.png;0;0;10,0;20\r\n;;\r\n007;p\\b.png;30;0;69;99",
        "path\tlabel\txmin\tymin\txmax\tymax\np/a.png\t no \t0\t0\t10\t20\np/b.png\t007\t30\t0\t99\t99".encode(
            "utf-16"
        ),
    ],
)
def test_lists_as_people_save_them(content):
    noise_photo("set/p/a.png")
    noise_photo("set/p/b.png")
    Path("set/list.csv").write_bytes(content)
    assert summary("set/list.csv") == [("no", (10, 20)), ("007", (10, 30))]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"path,label\na.png,V\xf6gel\n", "UTF-8"),
        (b"path,label\na.png,big,cat\n", "line 2"),
        (b"path,label,xmin,ymin,xmax,ymax\na.png,cat,0.1,0.1,0.9,0.9\n", "pixels"),
        (b"path,label,xmin,ymin\na.png,cat,1,1\n", "a box needs"),
    ],
)
def test_an_ambiguous_list_is_refused(content, words):
    Path("list.csv").write_bytes(content)
    with pytest.raises(InputError, match=words):
        open_data("list.csv", Reading())


def test_names_neither_break_rows_nor_run_as_formulas():
    assert format_table([["=1+1", "a\tb\nc", "@x", -0.5]]) == "'=1+1\ta\\tb\\nc\t'@x\t-0.5\n"
    names = ["=cmd()", "'=quoted", "-dash", 'a,"b"', "NA"]
    Path("t.csv").write_text(format_table([names], ","))
    assert read_rows("t.csv") == [(1, names)]


def test_split_is_stratified_and_keeps_copies_together(project):
    for photo in list(Path("train/sandal").iterdir()):
        shutil.copy(photo, photo.with_name(f"copy-{photo.name}"))
    Path("lists").mkdir()
    project("split train --backbone pixels --test 0.25 -o lists/all.csv")
    test, train = (open_data("lists/all.csv", Reading(), splits) for splits in (TESTING, FITTING))
    assert np.bincount(test.index.labels).tolist() == [10, 5, 5] and len(train) == 60
    assert not {test.picture(i).digest for i in range(20)} & {train.picture(i).digest for i in range(60)}


def test_an_occluder_counts_only_on_the_object_where_the_set_has_its_outline():
    root = "pascal3d+_occ"
    write(f"{root}/bus_imagenet_occ.txt", "n1_0\n")
    noise_photo(f"{root}/busLEVELONE/n1_0.JPEG")
    left, top = np.zeros((2, 30, 40), np.uint8)
    left[:, :16], top[:16] = 255, 255
    for name, mask in (
        ("busLEVELONE_mask_object/n1_0.JPEG", left),
        ("0_old_masks/bus_imagenet_occludee_mask/n1_0.png", top),
    ):
        Path(root, name).parent.mkdir(parents=True)
        Image.fromarray(mask).save(Path(root, name))
    np.testing.assert_array_equal(open_data(root, Reading()).picture(0).mask, left & top)


@pytest.mark.parametrize(
    "content",
    [
        "path,label,bbox_x1,bbox_y1,bbox_x2,bbox_y2,partition\na.png,cat,10,5,30,25,Train\nb.png,dog,0,0,9,9,test\n",
        "image_id,breed,x_center,y_center,w,h,is_train\na,cat,20,15,20,20,1\nb,dog,5,5,4,4,0\n",
        "file,class,cx,cy,width,height,set\na.png,cat,0.5,0.5,0.5,0.66666,training\nb.png,dog,.5,.5,1,1,val\n",
        'path,label,x,y,w,h,split,note\na.png,cat,10,5,20,20,train,"two,\nlines"\nb.png,dog,0,0,9,9,test,\n',
    ],
)
def test_boxes_and_splits_under_other_headings(content):
    noise_photo("a.png")
    noise_photo("b.png")
    write("list.csv", content)
    (photo,) = open_data("list.csv", Reading(), FITTING).photos()
    assert (photo.path, photo.label, photo.box) == ("./a.png", "cat", pytest.approx((10, 5, 30, 25), abs=0.01))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('path,label\na.png,"cat\nb.png,dog\nc.png,dog\n', "line 2: a quote is not closed"),
        ('path,label\na.png,cat\n"b.png,dog\nc.png,"dog"\nd.png,cat\n', "line 3: a quote is not closed"),
        ("path,label,x,y,w,h\na.png,cat,0.5,0.52,0.8,0.7\n", "pixels, not shares"),
        ("path,label,split\na.png,cat,train\nb.png,cat,trian\n", "line 3: there is a split 'trian'"),
        ("path,label,bbox\na.png,cat,1 2 3 4\n", "a box needs"),
        ("path,cat,dog\na.png,1,1\n", "the classes cat, dog"),
        ("path,label\na.png,Cat\nb.png,cat\n", "differ only in case"),
        ("a.png cat 1 2 30 40\n", "no header"),
    ],
)
def test_a_list_that_would_be_misread_is_refused(content, words):
    write("list.csv", content)
    with pytest.raises(InputError, match=words):
        open_data("list.csv", Reading())


def test_split_lists_a_name_that_is_not_utf8(cbctool):
    for name in ("V\udcf6gel/a\udcff.png", "V\udcf6gel/b.png", "cat/c.png", "cat/d.png"):
        noise_photo(f"photos/{name}", seed=len(name) + ord(name[-5]))
    cbctool("split photos --backbone pixels -o list.csv")
    assert sorted(summary("list.csv")) == sorted(summary("photos"))
