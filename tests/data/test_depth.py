"""Deep images are on one scale for a whole set, which its features and models keep."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cbctool import load
from cbctool.data.inputs import open_data
from cbctool.options import Reading

RAMP = np.add.outer(np.arange(32), np.arange(32)) // 4 / 15
EXTRACT = "extract-features --backbone pixels --size 32"


def save(path, values, dtype=np.uint16):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(values).astype(dtype)).save(path)


def levels(path="set", **options):
    data = open_data(path, Reading(**options))
    return [np.asarray(data.picture(i).rgb)[..., 0].astype(int) for i in range(len(data))]


def test_a_hot_pixel_darkens_nothing(cbctool):
    hot = (4095 * RAMP).round()
    save("set/a.png", hot)
    hot[3, 3] = 65535
    save("set/hot.png", hot)
    clean, with_hot = levels()
    assert clean.max() == 255 and (clean != with_hot).sum() == 1


@pytest.mark.parametrize(
    ("low", "span", "dtype"), [(29000, 600, np.uint16), (18.5, 15, np.float32), (-900, 90, np.int32)]
)
def test_a_narrow_range_gets_all_grey_levels_and_a_colder_frame_stays_darker(cbctool, low, span, dtype):
    save("set/cold.tif", low + span * RAMP / 3, dtype)
    save("set/warm.tif", low + span * RAMP, dtype)
    cold, warm = levels()
    np.testing.assert_allclose(warm, 255 * RAMP, atol=3)
    np.testing.assert_allclose(cold, 85 * RAMP, atol=3)


def test_a_saturated_or_blank_frame_does_not_widen_the_range(cbctool):
    for i in range(20):
        save(f"set/{i:02}.png", 29000 + 600 * RAMP)
    save("set/blank.png", 0 * RAMP)
    save("set/saturated.png", 0 * RAMP + 65535)
    assert open_data("set", Reading()).value_range == (29000, 29600)


def test_the_range_can_be_given(cbctool):
    save("set/a.png", 3000 * RAMP)
    np.testing.assert_allclose(levels(value_range="1000,2000")[0], (255 * (3 * RAMP - 1)).clip(0, 255), atol=1)


@pytest.fixture
def thermal(cbctool):
    """A model of frames that differ in how warm a spot is, and a cool frame that is new to it."""
    random = np.random.default_rng(0)
    for folder, warmth, amount in (("set/cool", 150, 8), ("set/warm", 600, 8), ("new/cool", 150, 1)):
        for i in range(amount):
            frame = 29000 + random.normal(0, 20, (32, 32))
            frame[8:24, 8:24] += warmth
            save(f"{folder}/{i}.png", frame)
    cbctool(f"{EXTRACT} set -o set.h5")
    cbctool("train set.h5 --head linear -o m.h5")
    return cbctool


def test_every_route_predicts_on_the_models_scale(thermal):
    assert thermal("info m.h5 --json").json["space"]["value_range"] == pytest.approx([29000, 29600], abs=60)
    thermal("extract-features new --like m.h5 -o new.h5")
    rows = [thermal(f"predict {data} -m m.h5 --json").json[0] for data in ("new", "new/cool/0.png", "new.h5")]
    model = load("m.h5", "cpu")
    in_python = [model.predict(image)[0, 0] for image in ("new/cool/0.png", Image.open("new/cool/0.png"))]
    assert [row["label"] for row in rows] == ["cool"] * 3
    assert [row["probability"] for row in rows] + in_python == pytest.approx([in_python[0]] * 5, abs=1e-4)


def test_features_and_grids_on_another_scale_are_refused(thermal):
    thermal(f"{EXTRACT} new -o new.h5")
    assert "--like MODEL" in thermal("predict new.h5 -m m.h5", status=1).error
    line = "occlude new --level L0 --size 32 -o grid.h5"
    thermal(line)
    option = thermal("evaluate grid.h5 -m m.h5", status=1).error.split()[-1]
    thermal(f"{line} {option}")
    assert thermal("evaluate grid.h5 -m m.h5 --json").json["mean_accuracy"] == 1


def test_shards_share_the_scale_of_the_whole(thermal):
    for i in range(2):
        thermal(f"{EXTRACT} set --shard {i}/2 -o {i}.h5")
    thermal("merge 0.h5 1.h5 -o merged.h5")
    assert thermal("info merged.h5 --json").json["space"] == thermal("info set.h5 --json").json["space"]


@pytest.mark.parametrize(("fill", "dtype"), [(-9999, np.float32), (0, np.uint16), (65535, np.uint16)])
def test_a_fill_value_is_not_part_of_the_range(cbctool, fill, dtype):
    values = np.pad(29000 + 600 * RAMP, 4, constant_values=fill)
    save("set/a.tif", values, dtype)
    assert open_data("set", Reading()).value_range == (29000, 29600)


def test_values_in_other_units_than_the_models_are_pointed_out(thermal):
    save("celsius.tif", 15 + 30 * RAMP, np.float32)
    assert "pass --value-range" in thermal("predict celsius.tif -m m.h5").err
    assert "--value-range" not in thermal("predict new -m m.h5").err
