"""Each stage on a GPU against the CPU. Without one, test_devices.py runs these on a stand-in."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from planted import tagged_scenes, write_photos
from support import arrays_of, assert_same_arrays, context_of, randoms, shell, write_features

from cbctool import load
from cbctool.classifier import load_head
from cbctool.data.inputs import open_data
from cbctool.options import CbcOptions, Reading, TrainOptions
from cbctool.store.model import read_model
from cbctool.training.datasets import StoredFeatures
from cbctool.training.loop import Trainer

pytestmark = pytest.mark.gpu
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def on_both(project, gpu, line):
    for device, name in (("cpu", "cpu"), (gpu, "gpu")):
        project(f"{line} --device {device} -o {name}.h5")


def probabilities(project, model, device, data="grid.h5"):
    rows = project(f"predict {data} -m {model} --top 3 --json --device {device}").json
    return [row["probability"] for row in sorted(rows, key=lambda row: (row["image"], row["label"]))]


@pytest.mark.parametrize("name", ["resnet18", "vit_tiny_patch16_224"])
def test_features_agree_within_mixed_precision(project, gpu, weights, name):
    line = f"extract-features test --backbone {name} --weights {weights(name)} --size 64 --batch-size 5"
    project(f"{line} --device cpu --precision float32 -o cpu.h5")
    project(f"{line} --device {gpu} -o gpu.h5")
    cpu, ours = (next(v for k, v in arrays_of(f"{d}.h5").items() if k.startswith("features/")) for d in ("cpu", "gpu"))
    assert np.linalg.norm(cpu.astype(float) - ours) < 0.01 * np.linalg.norm(cpu.astype(float))


@pytest.mark.parametrize("cache", [0, 0.5])
@pytest.mark.parametrize(
    "line",
    [
        "learn-vcs train.h5 --concepts 16",
        "fit-em train.h5 -m concepts.h5 --background grid.h5 --occluder-models 1",
        "fit-em train.h5 -m concepts.h5 --kind bernoulli --mixtures 1",
    ],
)
def test_fitting_agrees(project, gpu, line, cache):
    on_both(project, gpu, f"{line} --cache {cache}")
    assert_same_arrays("cpu.h5", "gpu.h5", 0.02)


@pytest.mark.parametrize(
    "head",
    [
        "linear",
        "cbc",
        "cbc --look whole",
        "cbc --window 2 --loss margin --softness 0",
        "cbc --start patches",
        "compnet -m em.h5",
    ],
)
def test_training_agrees(project, gpu, head):
    on_both(project, gpu, f"train train.h5 --head {head} --epochs 2")
    np.testing.assert_allclose(
        probabilities(project, "cpu.h5", "cpu"), probabilities(project, "gpu.h5", "cpu"), atol=0.03
    )


@pytest.mark.parametrize("model", ["em.h5", "hard.h5", "cbc.h5", "linear.h5", "gate.h5"])
def test_predictions_and_explanations_agree(project, gpu, model):
    np.testing.assert_allclose(probabilities(project, model, "cpu"), probabilities(project, model, gpu), atol=2e-3)
    cpu, ours = (
        project(f"explain test/sandal -m {model} --train train --json --device {d}").json for d in ("cpu", gpu)
    )
    scores = [[case["score"] for one in both for case in one["models"][0]["classes"]] for both in (cpu, ours)]
    np.testing.assert_allclose(*scores, atol=2e-3)


def test_evaluation_agrees(project, gpu):
    cpu, ours = (project(f"evaluate occluded.h5 -m em.h5 --json --device {d}").json for d in ("cpu", gpu))
    assert ours["mean_accuracy"] == pytest.approx(cpu["mean_accuracy"], abs=0.01)
    assert ours["mean_occluder_auc"] == pytest.approx(cpu["mean_occluder_auc"], abs=1e-3)


@pytest.mark.parametrize("head", ["linear", "cbc", "compnet --fresh --concepts 16"])
def test_a_model_fine_tuned_on_the_gpu_works_on_the_cpu(project, gpu, weights, head):
    backbone = f"--backbone resnet18 --weights {weights('resnet18')} --size 64"
    project(f"train train --head {head} {backbone} --finetune --augment cutpaste --epochs 2 --device {gpu} -o m.h5")
    assert project("evaluate test -m m.h5 --json --device cpu").json["mean_accuracy"] > 0.6


@needs_cuda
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
def test_the_model_moves_between_devices(project, gpu, name):
    pixels, model = torch.rand(4, 3, 90, 120), load(name, "cpu")
    logits, found = model(pixels), model.predict(pixels)
    assert load(name, gpu).device.type == model.to(gpu).device.type == gpu
    torch.testing.assert_close(model(pixels.to(gpu)).cpu(), logits, atol=1e-3, rtol=1e-3)
    np.testing.assert_allclose(model.predict(pixels.to(gpu)), found, atol=2e-3)


@needs_cuda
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


@pytest.mark.parametrize(
    "line",
    [
        "locate test/sandal -m compnet.h5 --json",
        "locate test/sandal -m linear.h5 --json",
        "evaluate test -m cbc.h5 -m gate.h5 --parts --json",
        "audit train.h5",
        "audit train train.h5 -m cbc.h5",
        "parts train.h5 -m cbc.h5 --between sandal sneaker",
        "parts grid.h5 -m compnet.h5 --between sandal sneaker",
        "parts grid.h5 -m compnet.h5 --scores",
        "explain grid.h5 -m cbc.h5 --json",
        "edit train.h5 -m cbc.h5 --remove 3",
        "edit train.h5 -m compnet.h5 --remove 3",
        "train train.h5 --like cbc.h5",
        "report train train.h5 -m compnet.h5 --test test",
        "scg cbc.h5 --train train --threshold 0.3 --format html",
    ],
)
def test_the_other_commands_run(project, gpu, line):
    assert project(f"{line} --device {gpu}").data


@pytest.mark.parametrize("data", ["scenes", "scenes.h5"])
def test_the_object_is_found_in_whole_photos(cbctool, gpu, data):
    write_photos("scenes", whole=True)
    cbctool(f"extract-features scenes --backbone pixels --size 200 --device {gpu} -o scenes.h5")
    options = "--backbone pixels --size 200 --head compnet --fresh --concepts 16 --epochs 1 --validation 0"
    assert "from the object alone" in cbctool(f"train {data} {options} --device {gpu} -o m.h5").err
    assert cbctool(f"evaluate {data} -m m.h5 --json --device {gpu}").json["mean_accuracy"] > 0.9


def test_two_layers_whose_lattices_do_not_divide(project, gpu, weights):
    backbone = f"--backbone resnet18 --weights {weights('resnet18')} --size 112 --layer layer3 --layer layer4"
    project(f"train train {backbone} --head compnet --fresh --concepts 16 --epochs 1 --device {gpu} -o m.h5")
    for line in ("explain test/sandal --train train", "evaluate occluded.h5"):
        assert project(f"{line} -m m.h5 --json --device {gpu}").json


def test_a_frozen_backbone_under_augmentation_and_gradients_to_the_pixels(project, gpu, weights):
    backbone = f"--backbone resnet18 --weights {weights('resnet18')} --size 64"
    project(f"train train {backbone} --augment cutout --epochs 1 --validation 0.5 --device {gpu} -o m.h5")
    gradients = []
    for device in ("cpu", gpu):
        pixels = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0)).to(device).requires_grad_()
        load("m.h5", device)(pixels)[:, 0].sum().backward()
        gradients.append(pixels.grad.cpu().flatten())
    assert torch.cosine_similarity(*gradients, 0) > 0.99


def test_a_mark_is_found(cbctool, gpu):
    write_features("f.h5", *tagged_scenes([[0, 1, 2, 3], [0, 1, 2, 3]], 20, marked=0))
    rows = cbctool(f"audit f.h5 --json --device {gpu}").json
    assert [row["parts"] for row in rows if (row["kind"], row["label"]) == ("shortcut", "0")] not in ([], [[]])


@pytest.mark.parametrize("head", ["linear", "cbc", "compnet -m em.h5"])
def test_training_on_occluded_views_agrees(project, gpu, head):
    on_both(project, gpu, f"train train train.h5 --head {head} --per-class 8 --occluders test/sandal --epochs 1")
    np.testing.assert_allclose(
        probabilities(project, "cpu.h5", "cpu"), probabilities(project, "gpu.h5", gpu), atol=0.03
    )


def test_whole_photos_with_boxes_and_several_labels(cbctool, gpu):
    boxes = write_photos("scenes", whole=True, each=6)
    rows = [",".join([path, Path(path).parent.name, *map(str, box)]) for path, box in boxes.items()]
    Path("list.csv").write_text("\n".join(["path,label,xmin,ymin,xmax,ymax", *rows, rows[0].replace(",warm", ",cool")]))
    said = cbctool(f"train list.csv --no-crop --backbone pixels --device {gpu} -o m.h5").err
    assert "show other classes too" in said and "in photos with boxes" in said
