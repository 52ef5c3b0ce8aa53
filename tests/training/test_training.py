"""What holds for every head."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from support import assert_same_arrays, write_features

from cbctool import api, load
from cbctool.backbones.backbone import Backbone
from cbctool.options import Compute
from cbctool.parts.calibration import calibrate
from cbctool.parts.settings import FITTING
from cbctool.store.collection import Batch, Collection, write_collection
from cbctool.store.model import read_model
from cbctool.training.fitting import has_stalled
from cbctool.training.loop import Trainer

HEADS = ["cbc", "linear", "compnet --fresh --concepts 16"]
MODELS = ["em", "hard", "compnet", "cbc", "linear", "gate"]


def probabilities(data, model, batch_size=None):
    rows = api.predict(data, model, top=3, compute=Compute("cpu", batch_size=batch_size))
    return np.array([row["probability"] for row in sorted(rows, key=lambda r: (r["image"], r["label"]))]).reshape(-1, 3)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_learns_and_gives_probabilities(project, model):
    assert project(f"evaluate test -m {model}.h5 --json").json["mean_accuracy"] > 0.65
    np.testing.assert_allclose(probabilities("grid.h5", f"{model}.h5").sum(1), 1, atol=1e-5)


@settings(max_examples=10, suppress_health_check=[HealthCheck.too_slow])
@given(st.sampled_from(MODELS), st.integers(1, 70))
def test_predictions_do_not_depend_on_the_batch_size(made, model, batch_size):
    data, path = made / "train.h5", made / f"{model}.h5"
    np.testing.assert_allclose(probabilities(data, path, batch_size), probabilities(data, path), atol=1e-4)


@pytest.mark.parametrize("head", HEADS)
def test_the_same_input_gives_the_same_bytes_and_images_match_features(project, head):
    line = f"train --head {head} --epochs 2 --device cpu"
    assert project(f"{line} train.h5").data == project(f"{line} train.h5").data
    assert project(f"{line} train.h5").data != project(f"{line} train.h5 --seed 1").data
    project(f"{line} train.h5 -o features.h5")
    project(f"{line} train --backbone pixels --size 112 -o images.h5")
    assert_same_arrays("features.h5", "images.h5")


def test_fresh_is_the_three_stages(project):
    project("train train.h5 --head compnet --fresh --concepts 48 --epochs 3 --device cpu -o fresh.h5")
    assert_same_arrays("fresh.h5", "compnet.h5")


def test_the_epoch_with_the_least_validation_loss_is_kept(project):
    line = "train train.h5 --head linear --epochs 6 --learning-rate 3"
    project(f"{line} -o m.h5")
    model = read_model("m.h5")
    losses = [epoch["validation_loss"] for epoch in model.history]
    assert losses[model.made_by[-1]["best_epoch"]] == min(losses) < losses[-1] and len(losses) == 7
    assert model.made_by[-1]["best_epoch"] == 0
    project("train train.h5 --head linear --epochs 0 --validation 0 -o start.h5")
    np.testing.assert_array_equal(model.parameters["weight"], read_model("start.h5").parameters["weight"])


@pytest.mark.parametrize("head", [*HEADS, "cbc --start patches --loss margin"])
def test_training_lowers_the_loss(project, monkeypatch, head):
    weak = replace(FITTING, inverse_ridge=0.01)  # or it would start where training ends
    monkeypatch.setattr("cbctool.heads.linear.head.FITTING", weak)

    def fit(epochs):
        project(f"train train.h5 --head {head} --epochs {epochs} --validation 0 -o m.h5")
        return -np.log(probabilities("train.h5", "m.h5")[np.arange(60), np.arange(60) // 20]).mean()

    assert 0.95 * fit(0) > fit(20)
    losses = [epoch["training_loss"] for epoch in read_model("m.h5").history[1:]]
    assert np.mean(losses[-3:]) < np.mean(losses[:3])


def test_a_compnet_beats_the_linear_head_under_occlusion(cbctool):
    """Each class lays its own parts in its own places. The occluder is a patch of another class's parts, misplaced."""
    random = np.random.default_rng(0)
    parts, layouts = random.normal(size=(24, 32)), 6 * np.arange(4)[:, None, None] + random.integers(6, size=(4, 6, 6))
    labels = np.arange(160) % 4

    def images():
        return parts[layouts[labels]] + 0.5 * random.normal(size=(160, 6, 6, 32))

    hidden = images()
    hidden[:, :, :4] = parts[6 * ((labels + 1) % 4)][:, None, None] + 0.5 * random.normal(size=(160, 6, 4, 32))
    write_features("train.h5", images(), labels)
    write_features("clean.h5", images(), labels)
    write_features("hidden.h5", hidden, labels)
    cbctool("train train.h5 --head compnet --fresh --concepts 48 --epochs 2 -o compnet.h5")
    cbctool("train train.h5 --head linear -o linear.h5")
    results = cbctool("evaluate clean.h5 hidden.h5 -m compnet.h5 -m linear.h5 --json").json["models"]
    compnet, linear = ([row["accuracy"] for row in result["conditions"]] for result in results)
    assert compnet[0] == linear[0] == 1 and compnet[1] > 0.9 and linear[1] < 0.5


def test_the_batch_size_of_training_is_not_the_extractions(project, monkeypatch):
    sizes, features = [], Backbone.features
    monkeypatch.setattr(Backbone, "features", lambda self, x, mixed: sizes.append(len(x)) or features(self, x, mixed))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    project("train train --backbone pixels --head linear --batch-size 512 --epochs 1 --device cpu -o m.h5")
    assert max(sizes) == 8 and read_model("m.h5").made_by[-1]["options"]["batch_size"] == 512


def test_a_step_in_pieces_is_the_whole_step(project, monkeypatch):
    line = "train train.h5 --batch-size 60 --epochs 2 --validation 0 --device cpu -o"
    project(f"{line} whole.h5")
    monkeypatch.setattr("cbctool.training.loop.MIN_AT_ONCE", 1)
    project(f"{line} pieces.h5")
    assert_same_arrays("whole.h5", "pieces.h5", 1e-3)


def test_a_continued_model_keeps_its_folds(project):
    project("fit-em train.h5 -m concepts.h5 --validation 0.4 -o e.h5")
    project("train train.h5 --head compnet -m e.h5 --epochs 0 -o m.h5")
    before, after = read_model("e.h5"), read_model("m.h5")
    assert after.made_by[-1]["options"]["validation"] == 0.4
    assert after.temperature == pytest.approx(before.temperature, rel=1e-3)


def test_a_compnet_is_continued_on_some_of_its_classes(project):
    project("train train.h5 --head compnet -m em.h5 --classes sandal,sneaker --epochs 2 --device cpu -o m.h5")
    before, after = read_model("em.h5"), read_model("m.h5")
    assert after.classes == before.classes and np.array_equal(after.reliance, before.reliance)
    assert min(project("evaluate test -m m.h5 --json").json["per_class"].values()) >= 0.5


def test_the_linear_head_reads_the_class_token_where_the_features_have_one(project, weights):
    backbone = f"--backbone test_vit --weights {weights('test_vit')} --size 64"
    project(f"extract-features train {backbone} -o f.h5")
    project("train f.h5 --head linear -o m.h5")
    network = load("m.h5", "cpu").backbone.backbones()[0].network
    photo = Image.open(min(Path("train/sandal").iterdir())).convert("RGB").resize((64, 64))
    tokens = network.forward_features(torch.from_numpy(np.array(photo)).permute(2, 0, 1)[None] / 127.5 - 1)[0]
    learnt = {name: torch.from_numpy(array) for name, array in read_model("m.h5").parameters.items()}
    summary = torch.nn.functional.normalize(torch.cat([tokens[0], tokens[1:].mean(0)]) - learnt["centre"], dim=0)
    (why,) = load("m.h5", "cpu", precision="float32").explain(photo)["classes"][:1]
    assert why["score"] == pytest.approx(float((learnt["weight"] @ summary + learnt["bias"]).max()), abs=0.02)
    project("train f.h5 -o cbc.h5")
    project("extract-features test --like cbc.h5 -o test.h5")
    project("predict test.h5 -m m.h5")
    stored = Collection("test.h5")
    batch = Batch(stored.index, {"features/last": stored.rows("features/last", range(12))})
    write_collection("plain.h5", [batch], 12, replace(stored.spec, class_token=False), {})
    assert "lacks the class token" in project("predict plain.h5 -m m.h5", status=1).error
    project("train plain.h5 --head linear -o mean.h5")
    assert read_model("mean.h5").parameters["weight"].shape[1] == learnt["weight"].shape[1] / 2


def test_calibration_finds_a_planted_temperature():
    torch.manual_seed(0)
    logits = 2 * torch.randn(20_000, 4)
    assert calibrate(7 * logits, logits.softmax(1).multinomial(1)[:, 0].numpy())[0] == pytest.approx(7, rel=0.05)


@pytest.mark.parametrize(
    ("head", "stop", "where"), list(zip(HEADS, [7, 1, 3], ["3 of the folds", "0 of the folds", "1 of the folds"]))
)
def test_an_interrupted_run_continues_from_its_last_epoch(project, monkeypatch, head, stop, where):
    line, epoch, calls = f"train train.h5 --head {head} --epochs 4 --validation 0.5 --device cpu -o", Trainer.epoch, []
    project(f"{line} whole.h5")

    def interrupted(trainer, number):
        calls.append(number)
        if len(calls) % stop == 0:
            raise KeyboardInterrupt
        return epoch(trainer, number)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "epoch", interrupted)
        project(f"{line} m.h5", status=130)
        assert "resuming" not in project(f"{line} m.h5 --seed 1", status=130).err
    assert not Path("m.h5").exists()
    assert f"resuming after epoch {where}" in project(f"{line} m.h5").err
    assert Path("m.h5").read_bytes() == Path("whole.h5").read_bytes() and not Path("m.h5.resume").exists()


def test_the_final_run_is_resumed_too(project, monkeypatch):
    line = "train train.h5 --epochs 2 --validation 0.5 --device cpu -o"
    project(f"{line} whole.h5")
    with monkeypatch.context() as patch:
        patch.setattr("cbctool.heads.cbc.head.Cbc.part_statistics", Mock(side_effect=KeyboardInterrupt))
        project(f"{line} m.h5", status=130)
    assert "of the final run" in project(f"{line} m.h5").err
    assert Path("m.h5").read_bytes() == Path("whole.h5").read_bytes()


@pytest.mark.parametrize(("head", "augment"), list(zip(HEADS, ["cutout", "cutpaste", "cutpaste"])))
def test_fine_tuning_stores_the_changed_backbone(project, weights, head, augment):
    backbone = f"--backbone test_resnet --weights {weights('test_resnet')} --size 64"
    project(f"extract-features test {backbone} -o frozen.h5")
    project(f"train train --head {head} {backbone} --finetune --augment {augment} --epochs 1 --validation 0 -o m.h5")
    before, after = Collection("frozen.h5").spec, read_model("m.h5").spec
    assert any(not np.array_equal(after.weights[name], array) for name, array in before.weights.items())
    assert "--like" in project("evaluate frozen.h5 -m m.h5", status=1).error
    project("extract-features test --like m.h5 -o tuned.h5")
    np.testing.assert_allclose(probabilities("tuned.h5", "m.h5"), probabilities("test", "m.h5"), atol=0.02)


def test_the_gate_takes_the_deep_net_only_when_it_is_sure(project):
    deep, compnet = probabilities("grid.h5", "linear.h5"), probabilities("grid.h5", "em.h5")
    sure = deep.max(1, keepdims=True) >= 0.6
    assert 0 < sure.sum() < len(sure)
    np.testing.assert_allclose(probabilities("grid.h5", "gate.h5"), np.where(sure, deep, compnet))


def test_models_of_two_backbones_need_images(project):
    project("train train --head linear --backbone pixels --size 64 --epochs 1 -o small.h5")
    project("combine small.h5 hard.h5 -o two.h5")
    assert project("evaluate occluded.h5 -m two.h5 --json").json["mean_occluder_auc"] > 0.5
    assert "give images" in project("evaluate grid.h5 -m two.h5", status=1).error


def test_several_layers_and_background_photos(project, weights):
    backbone = f"--backbone resnet18 --weights {weights('resnet18')} --size 64"
    project(f"extract-features train {backbone} --layer layer2 --layer layer3 -o two.h5")
    project("learn-vcs two.h5 --concepts 16 -o c.h5")
    project("fit-em two.h5 -m c.h5 --background test --occluder-models 3 -o both.h5")
    project("fit-em two.h5 -m c.h5 --layer layer3 -o one.h5")
    project("train two.h5 --head compnet -m both.h5 --epochs 1 -o m.h5")
    assert [list(project(f"info {m}.h5 --json").json["mixtures"]) for m in ("m", "one")] == [
        ["layer2", "layer3"],
        ["layer3"],
    ]
    assert read_model("m.h5").parameters["layers.1.beta"].shape[0] == 1 + 3
    for one in project("explain test/sandal -m m.h5 --json").json:
        case = one["models"][0]["classes"][0]
        assert np.sum(case["cells"]) + case["baseline"] == pytest.approx(case["score"], abs=1e-4)


@pytest.mark.parametrize("head", ["cbc", "linear", "compnet --fresh", "compnet --fresh --kind bernoulli"])
@pytest.mark.parametrize("sizes", [(1, 1), (1, 9)])
@pytest.mark.parametrize("blank", [False, True])
def test_tiny_unequal_and_blank_classes_give_sound_results(cbctool, made, head, sizes, blank):
    for name, size in zip(("sandal", "trousers"), sizes):
        Path("photos", name).mkdir(parents=True)
        for photo in sorted((made / "train" / name).iterdir())[:size]:
            (Image.new("L", (32, 32)) if blank else Image.open(photo)).save(Path("photos", name, photo.name))
    cbctool(f"train photos --head {head} --backbone pixels --size 32 --epochs 2 -o m.h5")
    found = np.array([row["probability"] for row in cbctool("predict photos -m m.h5 --top 2 --json").json])
    np.testing.assert_allclose(found.reshape(-1, 2).sum(1), 1, atol=1e-5)
    cbctool("scg m.h5")


@pytest.mark.parametrize(
    ("losses", "patience", "stalled"),
    [
        ([0.05], 1, False),
        ([0.05, 0.06], 1, True),
        ([0.05, 0.0499], 1, True),  # too little to count
        ([0.05, 0.06, 0.06, 0.055], 4, False),
        ([0.8, 0.81, 0.82, 0.8], 1, False),  # there is much to gain
        ([0.9, 0.8, 0.4, 0.4, 0.4, 0.4, 0.4], 1, True),
        ([0.5, 0.497, 0.494, 0.491, 0.488], 4, False),  # small gains add up
    ],
)
def test_when_validation_has_stalled(losses, patience, stalled):
    assert has_stalled(losses, patience) == stalled


def test_training_stops_early_unless_the_epochs_are_named(project):
    project("train train.h5 --learning-rate 0 -o early.h5")
    project("train train.h5 --learning-rate 0 --epochs 6 -o all.h5")
    assert [len(read_model(name).history) - 1 for name in ("early.h5", "all.h5")] == [4, 6]
