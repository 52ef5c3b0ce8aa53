"""Python and the command line check options alike."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cbctool import api
from cbctool.errors import UsageError
from cbctool.options import (
    CbcOptions,
    Compute,
    ConceptOptions,
    EmOptions,
    Extraction,
    GraphOptions,
    Naming,
    OcclusionOptions,
    Reading,
    TrainOptions,
    Validation,
)
from cbctool.store.model import read_model

LINEAR, COMPNET = TrainOptions(head="linear"), TrainOptions(head="compnet")


def train(**keywords):
    api.train("train.h5", "out", **keywords)


@pytest.mark.parametrize(
    ("line", "call", "words"),
    [
        ("train train.h5 --head CBC", lambda: TrainOptions(head="CBC"), "--head cannot be 'CBC'"),
        ("train train.h5 --augment mixup", lambda: TrainOptions(augment="mixup"), "mixup"),
        ("train train.h5 --epochs 2.5", lambda: TrainOptions(epochs=2.5), "--epochs"),
        ("train train.h5 --loss hinge", lambda: CbcOptions(loss="hinge"), "hinge"),
        ("fit-em train.h5 -m concepts.h5 --kind soft", lambda: EmOptions(kind="soft"), "soft"),
        ("fit-em train.h5 -m concepts.h5 --mixtures 0", lambda: EmOptions(mixtures=0), "--mixtures"),
        ("occlude test --level L4", lambda: OcclusionOptions(level=["L4"]), "L4"),
        ("scg cbc.h5 --rule max", lambda: GraphOptions(rule="max"), "max"),
        ("scg cbc.h5 --format gexf", lambda: api.scg("cbc.h5", "out", format="gexf"), "gexf"),
        ("scg cbc.h5 --around sandal --radius 0", lambda: api.scg("cbc.h5", around="sandal", radius=0), "--radius"),
        ("explain test -m cbc.h5 --format jpg", lambda: api.explain("test", "cbc.h5", "out", format="jpg"), "jpg"),
        ("split test --seed -1", lambda: api.split("test", "out", seed=-1), "--seed"),
        # Those that would have no effect.
        (
            "train train.h5 --head linear --hide 0.3",
            lambda: train(options=replace(LINEAR, hide=0.3)),
            "--hide only applies with --head compnet",
        ),
        (
            "train train.h5 --head linear --window 2",
            lambda: train(options=LINEAR, cbc=CbcOptions(window=2)),
            "--window only applies with --head cbc",
        ),
        (
            "train train.h5 --no-centre",
            lambda: train(cbc=CbcOptions(centre=False)),
            "--no-centre only applies with --start patches",
        ),
        (
            "train train.h5 --head linear --fresh",
            lambda: train(options=replace(LINEAR, fresh=True)),
            "--fresh only applies",
        ),
        ("train train.h5 --concepts 9", lambda: train(concepts=ConceptOptions(9)), "with --head compnet --fresh"),
        (
            "train train.h5 --head compnet -m em.h5 --rho 0.5",
            lambda: train(model="em.h5", options=COMPNET, em=EmOptions(rho=0.5)),
            "with --head compnet --fresh",
        ),
        (
            "train train.h5 --head compnet -m em.h5 --validation 0.3",
            lambda: train(model="em.h5", options=COMPNET, validation=Validation(0.3)),
            "--validation only applies",
        ),
        ("train train.h5 --backbone-rate 0.1", lambda: TrainOptions(backbone_rate=0.1), "with --finetune"),
        ("train train.h5 --margin 0.3", lambda: CbcOptions(margin=0.3), "with --loss margin"),
        ("train train.h5 --no-crop", lambda: train(reading=Reading(crop=False)), "--no-crop goes with photos"),
        ("fit-em train.h5 -m concepts.h5 --occluder-models 2", lambda: EmOptions(occluder_models=2), "--background"),
        (
            "occlude test --kind white --textures train",
            lambda: OcclusionOptions(["white"], textures="train"),
            "--kind texture",
        ),
        ("scg cbc.h5 --radius 2", lambda: api.scg("cbc.h5", radius=2), "with --around"),
        ("scg cbc.h5 --min-support 1", lambda: api.scg("cbc.h5", options=GraphOptions(min_support=1)), "several"),
        ("scg cbc.h5 --synsets em.h5", lambda: api.scg("cbc.h5", naming=Naming("em.h5")), "to pictures"),
        ("scg cbc.h5 --size 64", lambda: api.scg("cbc.h5", extraction=Extraction(size=64)), "with --train"),
    ],
)
def test_both_refuse(project, line, call, words):
    assert words in project(f"{line} -o out", status=2).error
    with pytest.raises(UsageError, match=words):
        call()
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda: Compute(seed="1"),
        lambda: Reading(crop="no"),
        lambda: TrainOptions(epochs=True),
        lambda: Compute(seed=None),
        lambda: train(cbc=EmOptions()),
        lambda: train(cbs=CbcOptions()),
    ],
)
def test_python_values_of_the_wrong_type_are_refused(call):
    with pytest.raises(UsageError):
        call()


def test_python_values_as_people_write_them():
    assert Extraction(layer="pool4") == Extraction(layer=("pool4",)) == Extraction(layer=["pool4"])
    assert type(Compute(seed=np.int64(3)).seed) is int and EmOptions(mixtures=4).mixtures == "4"


def test_a_typed_default_is_refused_too(project):
    assert "--hide" in project("train train.h5 --head linear --hide 0.6 -o out", status=2).error


@pytest.mark.parametrize(
    ("head", "recorded"), [("linear", set()), ("cbc", {"window", "margin"}), ("compnet -m em.h5", {"hide"})]
)
def test_one_configuration_serves_every_head(project, head, recorded):
    values = {"hide": 0.3, "window": 2, "margin": 0.2, "rho": 0.5}
    lines = "".join(f"  {name}: {value}\n" for name, value in values.items())
    Path("c.yaml").write_text(f"train:\n  epochs: 1\n  validation: 0.3\n  backbone-rate: 0.1\n{lines}")
    project(f"train train.h5 --head {head} --config c.yaml -o m.h5")
    options = read_model("m.h5").made_by[-1]["options"]
    assert {name: options[name] for name in values if name in options} == {name: values[name] for name in recorded}
