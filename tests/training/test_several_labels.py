from pathlib import Path

import numpy as np
import pytest
import torch
from planted import PARTS, distinct, photo, scenes, write_photos
from support import InMemory

from cbctool.data.several_labels import labels_of_pictures
from cbctool.parts.unmixing import Unmixed
from cbctool.store.model import read_model

PIXELS = "--backbone pixels --size 112"
LEFT, RIGHT = (10, 30, 100, 190), (124, 30, 214, 190)


def write_pairs(boxes=False, amount=5):
    """A list of photos that show both classes. One of the two has two rows."""
    rows = ["path,label" + ",xmin,ymin,xmax,ymax" * boxes]
    for i in range(amount):
        objects = [("warm", (LEFT, RIGHT)[i % 2]), ("cool", (RIGHT, LEFT)[i % 2])]
        photo((224, 224), objects, seed=i).save(f"pair{i}.png")
        rows += [",".join(map(str, (f"pair{i}.png", name, *box * boxes))) for name, box in [*objects, objects[0]]]
    Path("pairs.csv").write_text("\n".join(rows) + "\n")
    return rows


def test_each_row_has_its_own_label_first_and_then_its_pictures_others():
    table = labels_of_pictures(np.array([2, 0, 2, 1, 3, 3]), np.array([0, 0, 0, 3, 4, 4]))
    assert table.tolist() == [[2, 0], [0, 2], [2, 0], [1, 1], [3, 3], [3, 3]]


def test_a_row_loses_the_cells_of_its_pictures_other_class_and_keeps_its_own():
    maps, labels, _ = scenes(distinct(3), 10)
    both = scenes(distinct(3)[:1], 1, [(0, 0)])[0]
    both[0, 4:, 4:] = scenes(distinct(3)[1:2], 1, [(4, 4)])[0][0, 4:, 4:]
    data = InMemory(torch.cat([maps, both, both]), [*labels, 0, 1])
    unmixed = Unmixed(data, labels_of_pictures(data.labels, np.array([*range(31), 30])))
    (((read,), _),) = unmixed
    assert read[:30].equal(maps) and unmixed.is_mixed.tolist() == [False] * 30 + [True] * 2
    cosines = torch.cosine_similarity(read[30:].view(2, -1, 1, 64), torch.tensor(PARTS[:8]).float(), dim=-1)
    assert (cosines.amax(1) > 0.6).tolist() == [[True] * 4 + [False] * 4, [False] * 4 + [True] * 4]


def test_photos_with_several_labels_are_trained_on_but_are_not_counted_as_mistakes(cbctool):
    rows = write_pairs() + [f"{path},{Path(path).parent.name}" for path in write_photos("crops", False, each=5)]
    Path("all.csv").write_text("\n".join(rows) + "\n")
    assert "15 images show other classes too" in cbctool(f"train all.csv {PIXELS} -o m.h5").err
    model = read_model("m.h5")
    assert model.images == 25 and len(model.folds["labels"]) == 10
    assert (model.folds["predicted"] == model.folds["labels"]).all()


def test_a_set_in_which_every_photo_has_several_labels_is_trained(cbctool):
    write_pairs()
    cbctool(f"train pairs.csv {PIXELS} -o m.h5")
    assert len(read_model("m.h5").folds["labels"]) == 15


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("boxes", "option", "images"), [(False, "", 5), (True, "--no-crop", 5), (True, "", 10)])
def test_a_picture_is_tested_once_and_any_of_its_labels_is_right(cbctool, stored, boxes, option, images):
    write_photos("crops", whole=False, each=5)
    write_pairs(boxes)
    cbctool(f"train crops {PIXELS} -o m.h5")
    cbctool(f"extract-features pairs.csv {option} --like m.h5 -o f.h5")
    (row,) = cbctool(f"evaluate {'f.h5' if stored else f'pairs.csv {option}'} -m m.h5 --json").json["conditions"]
    assert (row["n"], row["accuracy"]) == (images, 1)
