"""Bad input gets one line that names the cause, and loses nothing."""

import os
import stat
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

from cbctool.store.model import read_model


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("extract-features absent", 1, "absent does not exist"),
        ("extract-features empty", 1, "holds no photos"),
        ("extract-features train.h5", 1, "needs images"),
        ("extract-features train --backbone resnet5", 1, "did you mean 'resnet50'"),
        ("extract-features train --like cbc.h5 --size 64", 1, "contradicts"),
        ("extract-features train --shard 2/2", 2, "from 0"),
        ("learn-vcs em.h5", 1, "holds a model"),
        ("learn-vcs zero.h5", 1, "is empty"),
        ("learn-vcs train.h5 --concepts 0", 2, "--concepts must be"),
        ("learn-vcs train.h5 --kappa nan", 2, "--kappa must be"),
        ("learn-vcs train.h5 --device tpu", 1, "--device cpu"),
        ("fit-em train.h5", 2, "nothing is piped"),
        ("fit-em train.h5 -m em.h5", 1, "needs concepts"),
        ("fit-em other.h5 -m concepts.h5", 1, "--like"),
        ("train train.h5 --head compnet", 2, "--fresh"),
        ("train train.h5 --head compnet -m cbc.h5", 1, "cbc head"),
        ("train train.h5 --head linear --window 2", 2, "only applies with --head cbc"),
        ("train train.h5 --finetune", 1, "needs images"),
        ("train train.h5 --classes sandal", 1, "needs two"),
        ("train train/sandal", 1, "no class"),
        ("train train.h5 --head svm", 2, "svm"),
        ("train train.h5 --epoch 3", 2, "--epochs"),
        ("evaluate other.h5 -m em.h5", 1, "--like"),
        ("evaluate grid.h5 -m train.h5", 1, "needs a model"),
        ("evaluate grid.h5", 2, "./model.h5"),
        ("evaluate grid.h5 -m em.h5 --plot p.jpg", 2, ".png"),
        ("combine em.h5 linear.h5", 1, "CompNet second"),
        ("scg concepts.h5", 1, "holds concepts"),
        ("wordnet-score test/trousers/0002.jpg", 1, "not UTF-8"),
    ],
)
def test_one_line_and_the_output_untouched(project, line, status, words):
    Path("empty").mkdir()
    Path("zero.h5").touch()
    Path("out").write_text("earlier")
    project("extract-features test --backbone pixels --size 32 -o other.h5")
    before = set(os.listdir())
    assert words in project(f"{line} -o out", status=status).error
    assert Path("out").read_text() == "earlier" and set(os.listdir()) == before and not os.listdir("../tmp")


@pytest.mark.parametrize(
    "line",
    [
        "train train.h5 -o train.h5",
        "train train.h5 -o link.h5",
        "scg -o model.h5",
        "predict grid.h5 -o model.h5",
        "extract-features test --backbone pixels -o test/trousers/0002.jpg",
    ],
)
def test_an_output_that_is_an_input_is_refused(project, line):
    Path("link.h5").symlink_to("train.h5")
    Path("cbc.h5").rename("model.h5")
    before = Path(line.split()[-1]).read_bytes()
    assert "both an input and the output" in project(line, status=1).error
    assert Path(line.split()[-1]).read_bytes() == before


def test_a_table_never_replaces_a_photo(project):
    assert "like a photo" in project("predict test -m cbc.h5 -o test/trousers/0002.jpg", status=2).error


@pytest.mark.parametrize("output", ["absent/m.h5", "test"])
def test_a_wrong_output_fails_before_the_work(project, output):
    assert len(project(f"train train --backbone pixels -o {output}", status=1).err.splitlines()) == 1


def test_outputs_follow_links_honour_the_umask_and_leave_devices_alone(project):
    Path("link.gml").symlink_to("real.gml")
    before = os.umask(0o027)
    try:
        project("scg cbc.h5 -o link.gml")
    finally:
        os.umask(before)
    assert Path("link.gml").is_symlink() and stat.S_IMODE(os.stat("real.gml").st_mode) == 0o640
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    project("scg cbc.h5 -o pipe")
    assert os.read(reader, 1 << 16) == Path("real.gml").read_bytes() and Path("pipe").is_fifo()
    os.close(reader)


def test_config_gives_defaults_that_the_command_line_beats(project):
    text = "extract-features:\n  backbone: pixels\n  size: 32\nlearn-vcs:\n  concepts: 7\nfit-em:\n  smoothing: no\n"
    Path("c.yaml").write_text(
        text + "train:\n  head: compnet\n  fresh: yes\n  epochs: 9\n  weight_decay: 1e-3\n  window: 2\n"
    )
    project("train train --config c.yaml --epochs 1 -o m.h5")
    model = read_model("m.h5")
    options = {key: value for step in model.made_by for key, value in step["options"].items()}
    assert (model.spec.size, *map(options.get, ("concepts", "smoothing", "epochs", "weight_decay"))) == (
        32,
        7,
        False,
        1,
        1e-3,
    )


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("scg:\n  treshold: 0.5\n", 2, "did you mean 'threshold'"),
        ("trian:\n  epochs: 1\n", 2, "did you mean 'train'"),
        ("train:\n  epochs: many\n", 2, "'epochs'"),
        ("scg:\n  top: 1\n  top: 2\n", 1, "twice"),
        ("", 1, "is empty"),
        ("scg: [", 1, "line 1"),
    ],
)
def test_a_slip_in_the_config_is_an_error(project, text, status, words):
    Path("c.yaml").write_text(text)
    assert words in project("scg cbc.h5 --config c.yaml", status=status).error


@pytest.mark.parametrize("preset", sorted((ROOT / "benchmarks/presets").iterdir()), ids=lambda path: path.name)
def test_the_presets_run(project, preset):
    head = "--head compnet --fresh --concepts 16" if "compnet" in preset.name else "--components 6"
    project(f"train train {head} --backbone pixels --layer last --size 64 --epochs 1 -o m.h5 --config", preset)
    model = read_model("m.h5")
    if "compnet" in preset.name:
        assert model.settings["layers"][0]["kappa"] == 30 and model.parameters["layers.0.floor"] < -1e6
        assert model.settings["layers"][0]["own"] == model.settings["layers"][0]["background"] == 0
    else:
        assert [model.settings[name] for name in ("window", "loss", "softness")] == [2, "margin", 0]
        assert not model.parameters["centre"].any() and np.array_equal(model.reliance, model.parameters["a"])


def test_quiet_and_version(project):
    assert project("scg cbc.h5 --top 1 --quiet").err == ""
    assert project("--version").out.startswith("cbctool 0.")
