"""Lists in which only some photos have a box."""

from pathlib import Path

import pytest
from planted import write_photos

from cbctool.data.inputs import open_data
from cbctool.options import Reading
from cbctool.store.model import read_model


def write_list(has_box):
    """Photos 0 to 7 of each class train, and 8 to 11 test."""
    lines = ["path,label,split,xmin,ymin,xmax,ymax"]
    for path, box in write_photos("photos", whole=True).items():
        number = int(Path(path).stem)
        fields = [
            path,
            Path(path).parent.name,
            "train" if number < 8 else "test",
            *(box if has_box(number) else [""] * 4),
        ]
        lines.append(",".join(map(str, fields)))
    Path("list.csv").write_text("\n".join(lines))


def test_a_few_boxes_teach_where_to_look(cbctool):
    write_list(lambda number: number < 2)
    said = cbctool("train list.csv --backbone pixels -o m.h5").err
    assert "the 4 with one stay whole" in said and "the outlines of 4 images" in said
    assert read_model("m.h5").settings["foreground_by"] == "outlines"


@pytest.mark.parametrize(("boxed", "cropped"), [([0, 1, 2, 3], 8), ([0, 1, 2], 0), ([0, 8, 9, 10, 11], 8)])
def test_a_split_is_cropped_if_half_of_it_has_boxes(cbctool, boxed, cropped):
    write_list(boxed.__contains__)
    data = open_data("list.csv", Reading())
    assert sum(map(data.is_cropped, range(len(data)))) == cropped
