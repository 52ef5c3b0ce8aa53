"""Exported models against torch."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from support import ODD_NAMES, ROOT, shell, write_list

from cbctool import load


def pixels(size):
    photos = [Image.open(path).convert("RGB").resize((size, size)) for path in sorted(Path("test").glob("*/*.jpg"))]
    clean = np.stack(photos).transpose(0, 3, 1, 2) / 255
    return (0.9 * clean + 0.1 * np.random.default_rng(0).random(clean.shape)).astype(np.float32)


def assert_agrees(project, path):
    before = set(Path().iterdir())
    assert project(f"export {path} -o m.onnx -q").err == ""
    assert set(Path().iterdir()) == before | {Path("m.onnx")} and str(ROOT).encode() not in Path("m.onnx").read_bytes()
    model, runtime = load(path, "cpu"), onnxruntime.InferenceSession("m.onnx")
    metadata = runtime.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == model.classes
    images = pixels(int(metadata["size"]))
    for batch in (images[:1], images[1:3], images):
        expected = model.classifier(model.backbone(torch.from_numpy(batch)))
        found = runtime.run(None, {"pixels": batch})
        np.testing.assert_allclose(found[0], model(torch.from_numpy(batch)).softmax(1), atol=1e-3)
        if expected.occlusion is not None:
            np.testing.assert_allclose(found[1], expected.occlusion, atol=1e-2)


@pytest.mark.parametrize("name", ["compnet", "hard", "cbc"])
def test_every_head(project, name):
    assert_agrees(project, f"{name}.h5")


def test_a_compnet_that_was_trained_on_views(project):
    project("train train train.h5 --head compnet -m em.h5 --occluders test/sandal --epochs 1 --validation 0 -o m.h5")
    assert_agrees(project, "m.h5")


@pytest.mark.parametrize(
    ("backbone", "options"),
    [("test_vit", "--window 2"), ("test_resnet", "--head compnet --fresh --concepts 16 --layer layer2 --layer layer3")],
)
def test_real_backbones_and_odd_class_names(project, weights, backbone, options):
    write_list("odd.csv", ODD_NAMES)
    project(f"train odd.csv --backbone {backbone} --weights {weights(backbone)} --size 64 --epochs 1 {options} -o m.h5")
    assert_agrees(project, "m.h5")


def test_a_gate_of_two_sizes_runs_without_cbctool_or_torch(project):
    project("train train --head linear --backbone pixels --size 80 --epochs 1 -o small.h5")
    project("combine small.h5 em.h5 --gate 0.9 -o two.h5")
    assert_agrees(project, "two.h5")
    np.save("pixels.npy", pixels(112))
    Path("run.py").write_text("""
import sys
sys.modules.update(cbctool=None, torch=None)
import numpy, onnxruntime
print(onnxruntime.InferenceSession("m.onnx").run(None, {"pixels": numpy.load("pixels.npy")})[0].tolist())
""")
    expected = load("two.h5", "cpu")(torch.from_numpy(pixels(112))).softmax(1)
    np.testing.assert_allclose(shell(f"{sys.executable} run.py").json, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["compnet", "cbc"])
def test_a_model_without_a_part(project, name):
    project(f"edit train.h5 -m {name}.h5 --remove 3 --remove 8 -o edited.h5")
    assert_agrees(project, "edited.h5")
