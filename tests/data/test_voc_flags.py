from pathlib import Path

import pytest
from support import noise_photo
from trees import voc

from cbctool.data.inputs import open_data
from cbctool.options import Reading

FLAGS = ["", "<truncated>1</truncated>", "<truncated>1</truncated><difficult>1</difficult>", "<difficult>0</difficult>"]


@pytest.fixture
def flagged(cbctool):
    for i, flags in enumerate(FLAGS):
        noise_photo(f"set/{i}.png", seed=i)
        Path(f"set/{i}.xml").write_text(voc(("sandal", "sneaker")[i % 2]).replace("</name>", f"</name>{flags}"))
    return cbctool


@pytest.mark.parametrize(
    ("column", "conditions"),
    [
        ([], ["", "", ""]),
        (["condition=truncated"], ["unflagged", "truncated", "unflagged"]),
        (["condition=difficult"], ["unflagged", "unflagged", "difficult", "unflagged"]),
        (["condition=difficult, truncated"], ["unflagged", "truncated", "truncated+difficult", "unflagged"]),
    ],
)
def test_the_named_flags_are_the_conditions(flagged, column, conditions):
    assert open_data("set", Reading(column=column)).index.conditions.tolist() == conditions


def test_they_are_evaluated_apart_and_a_flag_that_no_object_has_is_refused(flagged, made):
    line = f"evaluate set -m {made / 'cbc.h5'} --json --column"
    rows = flagged(f"{line} condition=truncated").json["conditions"]
    assert {row["condition"]: row["n"] for row in rows} == {"unflagged": 2, "truncated": 1}
    assert "no flag occluded" in flagged(f"{line} condition=occluded", status=1).error
