"""Trees in the shapes that people have, each with its right reading."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as rle
from trees import BOX, YOLO, coco, photos, reading, tree, voc

from cbctool.data.choosing import FITTING, TESTING
from cbctool.data.inputs import open_data
from cbctool.errors import InputError
from cbctool.options import Reading

N1, N2 = "n02835271", "n04487081"


BOXED = [("train", "cat", BOX), ("val", "dog", BOX)]
UNSPLIT = [("", "cat", BOX), ("", "dog", BOX)]
PETS = [("", "cat"), ("", "dog")]
SPLIT_PETS = [(split, label) for split in ("train", "test") for label in ("cat", "dog")]
LAYOUTS = {
    "COCO beside each split's photos": (
        photos("train/a.jpg", "valid/a.jpg")
        | {
            "train/_annotations.coco.json": coco({"a.jpg": "cat"}),
            "valid/_annotations.coco.json": coco({"a.jpg": "dog"}),
        },
        BOXED,
    ),
    "COCO with backslashes": (
        photos("images/a.jpg", "images/b.jpg")
        | {"result.json": coco({"images\\a.jpg": "cat", "images\\b.jpg": "dog"})},
        UNSPLIT,
    ),
    "COCO as downloaded": (
        photos("train2017/a.jpg", "val2017/b.jpg", "test2017/c.jpg")
        | {f"annotations/{kind}_train2017.json": coco({"a.jpg": "cat"}) for kind in ("instances", "person_keypoints")}
        | {"annotations/instances_val2017.json": coco({"b.jpg": "dog"})},
        [*BOXED, ("test", None)],
    ),
    "CVAT": (
        photos("images/default/a.jpg", "images/default/b.jpg")
        | {"annotations/instances_default.json": coco({"a.jpg": "cat", "b.jpg": "dog"}, iscrowd=1, attributes={})},
        UNSPLIT,
    ),
    "VOCdevkit": (
        photos("VOC2007/JPEGImages/a b.jpg", "VOC2012/JPEGImages/c.jpg", "VOC2012/SegmentationClass/c.png")
        | {"VOC2007/Annotations/a b.xml": voc("cat"), "VOC2007/ImageSets/Main/train.txt": "a b\n"}
        | {"VOC2012/Annotations/c.xml": voc("dog"), "VOC2012/ImageSets/Main/val.txt": "c\n"}
        | {"VOC2012/ImageSets/Main/dog_val.txt": "c  1\n", "VOC2012/ImageSets/Segmentation/train.txt": "c\n"},
        BOXED,
    ),
    "VOC below two folders": (
        photos("kit/VOC/JPEGImages/a.jpg", "kit/VOC/SegmentationClass/a.png")
        | {"kit/VOC/Annotations/a.xml": voc("cat")},
        [("", "cat", BOX)],
    ),
    "VOC in subfolders": (
        photos("JPEGImages/x/1.jpg", "JPEGImages/y/1.jpg")
        | {"Annotations/x/1.xml": voc("cat"), "Annotations/y/1.xml": voc("dog")},
        UNSPLIT,
    ),
    "XML beside photos": (
        photos("a.jpg", "b.jpg") | {"a.xml": voc("cat"), "renamed.xml": voc("dog", "b.jpg")},
        UNSPLIT,
    ),
    "YOLO by split": (
        photos("train/images/a.jpg", "valid/images/a.jpg")
        | {"train/labels/a.txt": YOLO.format(0), "valid/labels/a.txt": YOLO.format(1)}
        | {"data.yaml": "train: ../nowhere\nnames: ['cat', 'dog']\n"},
        BOXED,
    ),
    "YOLO by kind, with a polygon": (
        photos("images/train/a.jpg", "images/val/a.jpg")
        | {"labels/train/a.txt": YOLO.format(0), "labels/val/a.txt": "5 .25 .2 .75 .2 .75 .8\n"}
        | {"d.yaml": "names:\n  0: cat\n  5: dog\n"},
        BOXED,
    ),
    "Darknet": (
        photos("a.jpg", "b.jpg") | {"a.txt": YOLO.format(0), "b.txt": YOLO.format(1), "classes.txt": "cat\ndog\n"},
        UNSPLIT,
    ),
    "one-hot tables": (
        photos("train/a.jpg", "test/a.jpg")
        | {
            "train/_classes.csv": "filename, cat, dog\na.jpg, 1, 0\n",
            "test/_classes.csv": "filename, cat, dog\na.jpg, 0, 1\n",
        },
        [("train", "cat"), ("test", "dog")],
    ),
    "ids without endings": (
        photos("train/a.jpg", "train/b.jpg", "test/c.jpg")
        | {"labels.csv": "id,breed\na,cat\nb,dog\n", "sample_submission.csv": "id,breed\nc,cat\n"},
        [("train", "cat"), ("train", "dog"), ("test", None)],
    ),
    "lines of path and label": (
        photos("images/a 1.jpg", "images/b.jpg") | {"train.txt": "images/a 1.jpg big cat\n", "val.txt": "b.jpg 7\n"},
        [("train", "big cat"), ("val", "7")],
    ),
    "Tiny ImageNet": (
        photos(f"train/{N1}/images/a.JPEG", f"train/{N2}/images/b.JPEG", "val/images/c.JPEG", "test/images/d.JPEG")
        | {
            f"train/{N1}/{N1}_boxes.txt": "a.JPEG\t0\t0\t9\t9\n",
            "val/val_annotations.txt": f"c.JPEG\t{N2}\t0\t0\t9\t9\n",
        }
        | {"wnids.txt": f"{N1}\n{N2}\n"},
        [("train", N1), ("train", N2), ("val", N2), ("test", None)],
    ),
    "ImageNet, some of it with boxes": (
        photos(*(f"ILSVRC/Data/CLS-LOC/{name}.JPEG" for name in (f"train/{N1}/a", f"train/{N2}/b", "val/c")))
        | {f"ILSVRC/Annotations/CLS-LOC/train/{N1}/a.xml": voc(N1), "ILSVRC/Annotations/CLS-LOC/val/c.xml": voc(N2)}
        | {"LOC_val_solution.csv": f"ImageId,PredictionString\nc,{N2} 1 1 9 9 {N2} 2 2 8 8 \n"},
        [("train", N1), ("train", N2), ("val", N2)],
    ),
    "splits by other names": (
        photos(
            *(f"{split}_set/{split}_set/{label}/a.jpg" for split in ("training", "test") for label in ("cat", "dog"))
        ),
        SPLIT_PETS,
    ),
    "splits inside the classes": (photos(*(f"{label}/{split}/a.jpg" for split, label in SPLIT_PETS)), SPLIT_PETS),
    "class folders with lists of splits": (
        photos(*(f"food/images/{label}/{split}1.jpg" for split, label in SPLIT_PETS))
        | {f"food/meta/{split}.txt": f"cat/{split}1\ndog/{split}1\n" for split in ("train", "test")},
        SPLIT_PETS,
    ),
    "classes that are named like something else": (
        photos("L1/a.jpg", "L2/a.jpg", "L3/a.jpg"),
        [("", "L1"), ("", "L2"), ("", "L3")],
    ),
    "classes of trains and masks": (
        photos("steam_train/a.jpg", "test_tube/a.jpg", "masks/a.jpg", "car/a.jpg"),
        [("", name) for name in ("steam_train", "test_tube", "masks", "car")],
    ),
    "class folders with stray tables": (
        photos("cat/a.jpg", "dog/b.jpg")
        | {
            "results.tsv": "image\tlabel\tprobability\ncat/a.jpg\tdog\t0.6\n",
            "list.csv": "path,label\ncat/a.jpg,0\ndog/b.jpg,1\n",
        },
        PETS,
    ),
    "a wrapper beside a stray picture": (photos("data/cat/a.jpg", "data/dog/a.jpg", "preview.jpg"), PETS),
    "splits beside other pictures": (
        photos(*(f"x/{s}/{label}/a.jpg" for s, label in SPLIT_PETS), "docs/a.jpg"),
        SPLIT_PETS,
    ),
    "an archive that holds itself": (
        photos(*(f"{x}{s}/{label}/a.jpg" for s, label in SPLIT_PETS for x in ("", "copy/"))),
        SPLIT_PETS,
    ),
    "masks beside the splits": (
        photos(*(f"{s}/{label}/a.jpg" for s, label in SPLIT_PETS), "ground_truth/cat/a.png"),
        SPLIT_PETS,
    ),
    "class folders with a table a split": (
        photos(*(f"{label}/{split}1.jpg" for split, label in SPLIT_PETS))
        | {
            f"{s}Images.csv": f",Filename,Label,ClassName\n0,cat/{s}1.jpg,0,cat\n1,dog/{s}1.jpg,1,dog\n"
            for s in ("train", "test")
        },
        SPLIT_PETS,
    ),
    "batches with a table": (
        photos("batch1/a.jpg", "batch2/b.jpg") | {"l.txt": "a big cat 2\nb dog\n"},
        [("", "big cat 2"), ("", "dog")],
    ),
    "ids that each split has": (
        photos("train/1.jpg", "test/1.jpg") | {"trainLabels.csv": "id,label\n1,cat\n"},
        [("train", "cat"), ("test", None)],
    ),
    "boxes of one class in class folders": (
        photos("cat/a.jpg", "dog/a.jpg") | {f"{label}/a.txt": YOLO.format(0) for label in ("cat", "dog")},
        UNSPLIT,
    ),
    "YOLO's names in each folder": (
        photos("x/a.jpg", "y/a.jpg")
        | {f"{f}/a.txt": YOLO.format(0) for f in "xy"}
        | {"x/classes.txt": "cat", "y/classes.txt": "dog"},
        UNSPLIT,
    ),
    "COCO without boxes": (
        photos("a.jpg", "b.jpg") | {"l.json": coco({"a.jpg": "cat", "b.jpg": "dog"}).replace("bbox", "other")},
        PETS,
    ),
    "a lone test split": (photos("test/cat/a.jpg", "test/dog/a.jpg"), [("test", "cat"), ("test", "dog")]),
    "numbers for a flat val": (
        photos("train/cat/a.jpg", "train/dog/b.jpg", "val/c.jpg")
        | {"train.txt": "cat/a.jpg 0\ndog/b.jpg 1\n", "val.txt": "c.jpg 1\n"},
        [("train", "cat"), ("train", "dog"), ("val", "dog")],
    ),
    "class folders and a log": (photos("cat/a.jpg", "dog/a.jpg") | {"train_log.txt": '"began\nepoch 1\n'}, PETS),
    "a folder that repeats each class": (photos("cat/cat/a.jpg", "dog/dog/a.jpg"), PETS),
    "a folder of photos in each class": (photos("cat/images/a.jpg", "dog/images/a.jpg"), PETS),
    "a few photos in subfolders": (photos("cat/old/a.jpg", "dog/a.jpg"), PETS),
    "LabelMe's VOC export": (
        photos(
            "JPEGImages/a.jpg", "JPEGImages/b.jpg", "AnnotationsVisualization/a.jpg", "AnnotationsVisualization/b.jpg"
        )
        | {"Annotations/a.xml": voc("cat"), "Annotations/b.xml": voc("dog")},
        UNSPLIT,
    ),
    "lists of train_val and of test": (
        photos("images/a.jpg", "images/b.jpg")
        | {"l.csv": "file,label\na.jpg,cat\nb.jpg,dog\n", "train_val_list.txt": "a.jpg\n", "test_list.txt": "b.jpg\n"},
        [("train", "cat"), ("test", "dog")],
    ),
    "a lone list of test photos": (
        photos(*(f"{label}/{split}1.jpg" for split, label in SPLIT_PETS)) | {"test.txt": "cat/test1\ndog/test1\n"},
        SPLIT_PETS,
    ),
    "JSON lines in each split": (
        photos("train/a.jpg", "test/a.jpg")
        | {f"{split}/metadata.jsonl": '{"file_name": "a.jpg", "label": "cat"}\n' for split in ("train", "test")},
        [("train", "cat"), ("test", "cat")],
    ),
    "a doubled folder of photos to predict": (
        photos(*(f"seg_{s}/seg_{s}/{label}/a.jpg" for s, label in SPLIT_PETS), "seg_pred/seg_pred/a.jpg"),
        [*SPLIT_PETS, ("seg_pred", None)],
    ),
    "odd endings and outer spaces": (photos("cat /a", "dog/b.jpg_large"), PETS),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_read_rightly(cbctool, layout):
    files, expected = LAYOUTS[layout]
    tree(files)
    assert reading() == Counter(expected)


def test_one_split_of_a_yolo_set_has_the_sets_names(cbctool):
    tree(LAYOUTS["YOLO by split"][0])
    assert reading("set/valid") == {("", "dog", BOX): 1}


def test_a_split_without_labels_is_not_the_one_to_test_on(cbctool):
    tree(LAYOUTS["Tiny ImageNet"][0])
    assert open_data("set", Reading(), TESTING).index.names.tolist() == ["val/images/c.JPEG"]


@pytest.mark.parametrize("compressed", [False, True])
def test_run_length_masks(cbctool, compressed):
    mask = np.zeros((30, 40), np.uint8, order="F")
    mask[:, 10:15] = 1
    counts = rle.encode(mask)["counts"].decode() if compressed else [300, 150, 750]
    tree(photos("a.jpg") | {"masks.json": coco({"a.jpg": "cat"}, segmentation={"size": [30, 40], "counts": counts})})
    outline = open_data("set", Reading(crop=False)).picture(0, silhouette=True).silhouette
    np.testing.assert_array_equal(np.asarray(outline) > 0, mask)


UNCLEAR = {
    "list.txt has 4 columns": photos("images/cat_1.jpg", "annotations/trimaps/cat_1.png")
    | {"annotations/list.txt": "cat_1 1 1 1\n"},
    "imagelabels.mat is in no form": photos("jpg/a.jpg") | {"imagelabels.mat": "MATLAB"},
    "a.json is in no form": photos("a.jpg") | {"a.json": '{"shapes": []}'},
    "batch0/a.json, batch1/b.json is in no": photos("batch0/a.jpg", "batch1/b.jpg")
    | {"batch0/a.json": "{}", "batch1/b.json": "{}"},
    "label_2/a.txt is in no form": photos("image_2/a.jpg") | {"label_2/a.txt": "Car 0.0 0 1.5"},
    "meta.csv has no column": photos("images_1/a.jpg", "images_2/b.jpg")
    | {"meta.csv": "lesion,image_id,dx,age\nx,a,mel,7\n"},
    "all.txt has 4 columns": photos("images/a.jpg", "images/b.jpg")
    | {"xmls/a.xml": voc("cat"), "all.txt": "a 1 1 1\nb 2 1 2\n"},
    "clearly the class": photos("a.jpg") | {"meta.csv": "file,age,diagnosis\na.jpg,7,mole\n"},
    "other classes than their folders": photos("north/a.jpg", "north/b.jpg", "south/c.jpg")
    | {"l.csv": "id,kind\na,cat\nb,dog\nc,cat\n"},
}


@pytest.mark.parametrize("words", UNCLEAR)
def test_labels_that_cannot_be_read_stop_whatever_needs_them(project, words):
    tree(UNCLEAR[words])
    error = project("extract-features set --backbone pixels -o f.h5", status=1).error
    assert words in error and "--column label=" in error
    assert len(project("predict set -m cbc.h5").rows) > 1


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (photos("a.jpg") | {"all.json": coco({"a.jpg": "cat"}), "new.json": coco({"a.jpg": "dog"})}, "the same photos"),
        (photos("a.jpg") | {"v1.csv": "id,label\na,cat\n", "v2.csv": "id,label\na,dog\n"}, "differ on a.jpg"),
        (photos("a.jpg") | {"a.txt": "0 20 15 20 18\n"}, "shares from 0 to 1"),
        (photos("a.jpg") | {"a.txt": YOLO.format(2), "classes.txt": "cat\ndog\n"}, "class 2 is not among"),
        (photos("images/a.jpg", "images/a.png") | {"l.csv": "id,label\na,cat\n"}, "could be"),
        (photos("pug/a.jpg", "pug/b.jpg", "husky/c.jpg") | {"pug/a.xml": voc("dog")}, "boxes for 33%"),
        (photos("train/Cat/a.jpg", "test/cat/a.jpg"), "differ only in case"),
    ],
)
def test_an_ambiguous_tree_is_refused(cbctool, files, words):
    tree(files)
    with pytest.raises(InputError, match=words):
        open_data("set", Reading(), FITTING)


def test_fitting_says_what_it_takes_and_what_it_leaves(project):
    Path("set").mkdir()
    for split in ("train", "test"):
        Path(split).rename(f"set/{split}")
    project("explain set/test/sandal -m em.h5 -o set/train/explanations")
    tree({"train/zebra/notes.txt": "", "train/sandal/raw.cr2": ""})
    Path("set/train/sandal/self.jpg").symlink_to("self.jpg")
    said = project("learn-vcs set --backbone pixels --size 32 --concepts 4 -o c.h5").err
    assert "3 classes: sandal (20), sneaker (20), trousers (20)" in said and "not test (12)" in said
    assert all(words in said for words in ("train/zebra holds no photo", "raw.cr2", "self.jpg", "12 of cbctool's own"))
    assert "explanations holds" not in said


def test_crowds_and_photos_without_annotations_are_counted(project):
    document = json.loads(coco({"a.jpg": "cat", "b.jpg": "dog"}))
    document["annotations"][1]["iscrowd"] = 1
    tree(photos("a.jpg", "b.jpg", "c.jpg") | {"a.json": json.dumps(document)})
    said = project("predict set -m cbc.h5").err
    assert all(words in said for words in ("1 crowds", "annotated in b.jpg", "leaving out c.jpg"))


def test_a_lone_shard_is_not_taken_for_the_whole(project):
    project("extract-features train --like train.h5 --shard 0/2 -o 0.h5")
    assert "merge" in project("train 0.h5 -o m.h5", status=1).error
    assert "only shard 0 of 2" in project("predict 0.h5 -m cbc.h5").err


def test_a_class_in_another_case_is_the_models(project):
    expected = project("evaluate test -m cbc.h5 --json").json["per_class"]
    Path("test/sandal").rename("test/Sandal")
    assert project("evaluate test -m cbc.h5 --json").json["per_class"] == expected
