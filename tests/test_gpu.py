"""Each stage on a CUDA device against the CPU."""

import sys

import numpy as np
import pytest
import torch
from support import arrays_of, assert_same_arrays, context_of, randoms, shell

from cbctool import load
from cbctool.classifier import load_head
from cbctool.data.inputs import open_data
from cbctool.options import CbcOptions, Reading, TrainOptions
from cbctool.store.model import read_model
from cbctool.training.datasets import StoredFeatures
from cbctool.training.loop import Trainer

pytestmark = pytest.mark.gpu


def on_both(project, line):
    for device in ("cpu", "cuda"):
        project(f"{line} --device {device} -o {device}.h5")


def probabilities(project, model, device, data="grid.h5"):
    rows = project(f"predict {data} -m {model} --top 3 --json --device {device}").json
    return [row["probability"] for row in sorted(rows, key=lambda row: (row["image"], row["label"]))]


@pytest.mark.parametrize("name", ["resnet18", "vit_tiny_patch16_224"])
def test_features_agree_within_mixed_precision(project, weights, name):
    on_both(project, f"extract-features test --backbone {name} --weights {weights(name)} --size 64 --batch-size 5")
    cpu, gpu = (next(v for k, v in arrays_of(f"{d}.h5").items() if k.startswith("features/")) for d in ("cpu", "cuda"))
    assert np.linalg.norm(cpu.astype(float) - gpu) < 0.01 * np.linalg.norm(cpu.astype(float))


@pytest.mark.parametrize("cache", [0, 0.5])
@pytest.mark.parametrize(
    "line",
    [
        "learn-vcs train.h5 --concepts 16",
        "fit-em train.h5 -m concepts.h5 --background grid.h5 --occluder-models 1",
        "fit-em train.h5 -m concepts.h5 --kind bernoulli --mixtures 1",
    ],
)
def test_fitting_agrees(project, line, cache):
    on_both(project, f"{line} --cache {cache}")
    assert_same_arrays("cpu.h5", "cuda.h5", 0.02)


@pytest.mark.parametrize("head", ["linear", "cbc", "cbc --window 2 --loss margin", "compnet -m em.h5"])
def test_training_agrees(project, head):
    on_both(project, f"train train.h5 --head {head} --epochs 2")
    np.testing.assert_allclose(
        probabilities(project, "cpu.h5", "cpu"), probabilities(project, "cuda.h5", "cpu"), atol=0.03
    )


@pytest.mark.parametrize("model", ["em.h5", "hard.h5", "cbc.h5", "linear.h5", "gate.h5"])
def test_predictions_and_explanations_agree(project, model):
    np.testing.assert_allclose(probabilities(project, model, "cpu"), probabilities(project, model, "cuda"), atol=2e-3)
    cpu, gpu = (
        project(f"explain test/sandal -m {model} --train train --json --device {d}").json for d in ("cpu", "cuda")
    )
    scores = [[case["score"] for one in both for case in one["models"][0]["classes"]] for both in (cpu, gpu)]
    np.testing.assert_allclose(*scores, atol=2e-3)


def test_evaluation_agrees(project):
    cpu, gpu = (project(f"evaluate occluded.h5 -m em.h5 --json --device {d}").json for d in ("cpu", "cuda"))
    assert gpu["mean_accuracy"] == pytest.approx(cpu["mean_accuracy"], abs=0.01)
    assert gpu["mean_occluder_auc"] == pytest.approx(cpu["mean_occluder_auc"], abs=1e-3)


@pytest.mark.parametrize("head", ["linear", "cbc", "compnet --fresh --concepts 16"])
def test_a_model_fine_tuned_on_the_gpu_works_on_the_cpu(project, weights, head):
    backbone = f"--backbone resnet18 --weights {weights('resnet18')} --size 64"
    project(f"train train --head {head} {backbone} --finetune --augment cutpaste --epochs 2 --device cuda -o m.h5")
    assert project("evaluate test -m m.h5 --json --device cpu").json["mean_accuracy"] > 0.6


@pytest.mark.parametrize("model", ["em.h5", "cbc.h5", "linear.h5"])
def test_a_training_step_never_waits_for_the_device(project, model):
    source, device, rows = open_data("train.h5", Reading()), torch.device("cuda"), np.arange(32)
    data = StoredFeatures(source, source.collection.spec, 0.5, device)
    objective = load_head(read_model(model)).to(device).objective(context_of(data, TrainOptions(), CbcOptions()))
    trainer = Trainer(objective, data, TrainOptions(), 1, 32, 0)
    before = [tensor.clone() for tensor in trainer.weights.values()]
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = objective(next(data.read([rows])), data.labels_of(rows), randoms(32))
        trainer.step(losses.mean() + objective.penalty())
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert any(not old.equal(new) for old, new in zip(before, trainer.weights.values()))


@pytest.mark.parametrize("name", ["compnet.h5", "cbc.h5", "gate.h5"])
def test_the_model_moves_between_devices(project, name):
    pixels, model = torch.rand(4, 3, 90, 120), load(name, "cpu")
    logits, found = model(pixels), model.predict(pixels)
    assert load(name).device.type == model.cuda().device.type == "cuda"
    torch.testing.assert_close(model(pixels.cuda()).cpu(), logits, atol=1e-3, rtol=1e-3)
    np.testing.assert_allclose(model.predict(pixels.cuda()), found, atol=2e-3)


def test_nccl_gives_the_plain_result(project):
    line = "train train.h5 --head compnet --fresh --concepts 16 --epochs 1 --device cuda"
    project(f"{line} -o plain.h5")
    launch = f"{sys.executable} -m torch.distributed.run --standalone --local-addr 127.0.0.1"
    shell(
        f"{launch} --nproc-per-node gpu -m -- cbctool {line} -o ranks.h5",
        GLOO_SOCKET_IFNAME="lo",
        NCCL_SOCKET_IFNAME="lo",
    )
    np.testing.assert_allclose(
        probabilities(project, "plain.h5", "cpu"), probabilities(project, "ranks.h5", "cpu"), atol=0.03
    )
