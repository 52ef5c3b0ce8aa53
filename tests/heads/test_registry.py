"""A head from outside the package: the one that docs/architecture.md shows."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

from cbctool import api, load
from cbctool.heads.registry import HEADS
from cbctool.options import TrainOptions
from cbctool.store.model import read_model


@pytest.fixture
def example():
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    names = {"__name__": __name__}
    exec(source, names)
    yield names
    HEADS.pop("prototypes", None)


def test_it_trains_evaluates_explains_and_exports(project, example):
    options = TrainOptions(head="prototypes")
    api.train("train.h5", "m.h5", options=options, prototypes=example["PrototypeOptions"](scale=7))
    record = read_model("m.h5")
    assert [name for name in record.parameters if not name.startswith("objects.")] == ["prototypes"]
    assert record.settings["scale"] == 7
    assert record.history[-1]["training_loss"] < record.history[1]["training_loss"]
    assert api.evaluate("test", "m.h5")["mean_accuracy"] > 0.5
    (explained,) = api.explain("test/trousers/0002.jpg", "m.h5", "pictures", train="train")
    case = explained["models"][0]["classes"][0]
    assert case["label"] == "trousers" and case["parts"][0]["nearest"] and Path(explained["picture"]).exists()
    assert case["parts"][0]["contribution"] == pytest.approx(case["score"], abs=1e-5)
    assert np.argmax(load("m.h5").predict("test/trousers/0002.jpg")) == 2
    for line in ("report train -m m.h5 --test test", "export m.h5", "scg m.h5"):
        assert project(line).data


def test_its_options_join_the_command_line_and_are_checked(project, example):
    project("train train.h5 --head prototypes --scale 3 --epochs 0 -o m.h5")
    assert read_model("m.h5").settings["scale"] == 3
    assert "with --head prototypes" in project("train train.h5 --scale 3 -o m.h5", status=2).error
    assert "with --head cbc" in project("train train.h5 --head prototypes --window 2 -o m.h5", status=2).error
    del HEADS["prototypes"]
    assert "register_head" in project("predict test -m m.h5", status=1).error
