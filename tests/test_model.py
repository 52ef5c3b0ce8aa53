"""The public Model."""

import copy
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import shell

from cbctool import load
from cbctool.errors import InputError

MODELS = ["em", "hard", "compnet", "cbc", "linear", "gate"]


def photos():
    return sorted(Path("test").glob("*/*.jpg"))


def as_tensor(path):
    return torch.from_numpy(np.array(Image.open(path).convert("RGB"))).permute(2, 0, 1)


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_image_gives_the_commands_answer(project, name):
    model = load(f"{name}.h5", device="cpu")
    rows = project(f"predict test -m {name}.h5 --top 3 --json --device cpu").json
    by_key = {(row["image"], row["label"]): row["probability"] for row in rows}
    expected = np.array([[by_key[str(photo), label] for label in model.classes] for photo in photos()])
    tensors = torch.stack([as_tensor(photo) for photo in photos()])
    arrays = tensors.permute(0, 2, 3, 1).numpy()
    for images in (
        photos(),
        [str(p) for p in photos()],
        [Image.open(p) for p in photos()],
        arrays,
        tensors,
        tensors / 255,
    ):
        np.testing.assert_allclose(model.predict(images), expected, atol=1e-5)
        np.testing.assert_allclose(model.predict(images[3]), expected[3:4], atol=1e-5)
        np.testing.assert_allclose(model.predict(iter(images)), expected, atol=1e-5)
    assert model.predict([]).shape == (0, 3)
    assert np.median(abs(model(tensors / 255).softmax(1).numpy() - expected)) < 1e-3


def test_a_pil_image_is_turned_upright_and_laid_over_white_like_its_file(project):
    pixels = np.array(Image.open(photos()[0]).convert("RGBA"))
    pixels[:40, :, 3] = 0
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save("turned.png", exif=exif)
    model, opened = load("em.h5"), Image.open("turned.png")
    np.testing.assert_array_equal(model.predict(opened), model.predict("turned.png"))
    assert np.array_equal(opened, pixels) and not np.allclose(model.predict(pixels), model.predict(opened))


@pytest.mark.parametrize("name", ["compnet", "cbc", "linear", "gate"])
def test_gradients_reach_the_pixels_of_any_shape(project, name):
    model = load(f"{name}.h5", "cpu").double()
    photo = Image.open(photos()[0]).convert("RGB").resize((150, 70))
    pixels = (0.2 + 0.6 * torch.from_numpy(np.array(photo)).permute(2, 0, 1)[None].double() / 255).requires_grad_()
    (gradient,) = torch.autograd.grad(model(pixels)[0, 0], pixels)
    step = 1e-6 * gradient / gradient.norm()
    slope = (model(pixels + step) - model(pixels - step))[0, 0].item() / 2e-6
    assert slope == pytest.approx(gradient.norm().item(), rel=1e-3) and slope > 0


def test_explain_gives_what_the_command_gives(project):
    photo, model = photos()[0], load("gate.h5", "cpu")
    (expected,) = project(f"explain {photo} -m gate.h5 --class trousers --json --device cpu").json[0]["models"]
    found = model.explain(Image.open(photo), "why.svg", asked="trousers")
    assert json.loads(json.dumps(found)) == expected and "trousers" in Path("why.svg").read_text()


def test_the_backbone_is_loaded_once_and_the_model_is_an_ordinary_module(project, weights, monkeypatch):
    backbone = f"--backbone test_resnet --weights {weights('test_resnet')} --layer layer3 --size 64"
    project(f"train train --head linear {backbone} --epochs 0 -o m.h5")
    model = load("m.h5", "cpu")
    Path("m.h5").unlink()
    monkeypatch.setattr("timm.create_model", None)
    expected = model.predict(photos())
    assert isinstance(model, torch.nn.Module) and sum(p.numel() for p in model.parameters()) > 100_000
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.train()):
        np.testing.assert_array_equal(twin.predict(photos()), expected)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(np.concatenate(list(pool.map(model.predict, photos()))), expected, atol=5e-3)


@pytest.mark.parametrize(
    ("images", "words"),
    [
        ("absent.jpg", "cannot read absent.jpg"),
        ("test", "is a folder"),
        (np.zeros((8, 8, 3)), "float64"),
        (np.zeros((3, 8, 8), np.uint8), r"shape \(3, 8, 8\)"),
        (-torch.ones(3, 8, 8), "normalisation"),
        ([None], "NoneType"),
    ],
)
def test_what_is_no_image_is_refused(project, images, words):
    with pytest.raises(InputError, match=words):
        load("linear.h5").predict(images)


@pytest.mark.parametrize("pixels", [torch.zeros(1, 3, 8, 8).byte(), torch.zeros(3, 8, 8), torch.zeros(1, 8, 8, 3)])
def test_calling_needs_a_float_batch(project, pixels):
    with pytest.raises(InputError, match="float tensor"):
        load("linear.h5")(pixels)


def test_importing_is_light_and_changes_no_global_state(project):
    Path("check.py").write_text("""
import sys, warnings
import cbctool
assert not {"torch", "numpy", "PIL"} & set(sys.modules)
assert {"Model", "load", "api", "options"} <= set(dir(cbctool)) and "export" in dir(cbctool.api)
from PIL import Image
limit = Image.MAX_IMAGE_PIXELS
assert all(callable(getattr(cbctool.api, name)) for name in 2 * cbctool.api.__all__)
cbctool.load("cbc.h5").predict("test/trousers/0002.jpg")
print(Image.MAX_IMAGE_PIXELS == limit, [entry for entry in warnings.filters if "PIL" in str(entry)])
""")
    assert shell(f"{sys.executable} check.py").out == "True []\n"
