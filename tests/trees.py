"""Made-up data sets, in the folder `set`."""

import json
from collections import Counter
from pathlib import Path

from support import noise_photo

from cbctool.data.inputs import open_data
from cbctool.options import Reading

BOX = (10, 6, 30, 24)
YOLO = "{} 0.5 0.5 0.5 0.6\n"


def tree(files):
    """Photos are given as None."""
    for name, text in files.items():
        (path := Path("set", name)).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            noise_photo("photo.jpg")
            Path("photo.jpg").rename(path)
        else:
            path.write_text(text)


def reading(path="set", **options):
    """How many rows there are of each split, class and box."""
    data = open_data(path, Reading(**options))
    data.inspect()
    return Counter((photo.split, photo.label, *filter(None, [photo.box])) for photo in data.photos())


def photos(*names):
    return dict.fromkeys(names)


def coco(objects, **extra):
    names = ["unused parent", "cat", "dog"]
    images = [{"id": i, "file_name": name, "width": 40, "height": 30} for i, name in enumerate(objects)]
    annotations = [
        {"id": i, "image_id": i, "category_id": names.index(label), "bbox": [10, 6, 20, 18]} | extra
        for i, label in enumerate(objects.values())
    ]
    categories = [{"id": i, "name": name} for i, name in enumerate(names)]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def voc(label, filename="", size=("", "")):
    box = "<bndbox><xmin>11</xmin><ymin>7</ymin><xmax>30</xmax><ymax>24</ymax></bndbox>"
    declared = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return (
        f"<annotation><filename>{filename}</filename>{declared}<object><name>{label}</name>{box}</object></annotation>"
    )
