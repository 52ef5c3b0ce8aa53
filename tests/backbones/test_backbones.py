import argparse
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from support import assert_same_arrays, shell

from cbctool.backbones.backbone import Backbone
from cbctool.backbones.loading import new_backbone
from cbctool.backbones.pipeline import FeatureExtractor
from cbctool.backbones.resize import warp
from cbctool.options import Extraction
from cbctool.store import shards
from cbctool.store.collection import Collection
from cbctool.store.spec import FeatureSpec

PIXELS = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def normalised(spec):
    return (PIXELS - torch.tensor(spec.mean)[:, None, None]) / torch.tensor(spec.std)[:, None, None]


def test_vgg_gives_the_true_pool4_and_pool5():
    with torch.device("meta"):
        network = timm.create_model("vgg16", num_classes=0)
    network.pre_logits = torch.nn.Identity()
    for parameter in network.to_empty(device="cpu").parameters():
        torch.nn.init.normal_(parameter, std=0.03)
    backbone = Backbone(network, FeatureSpec("vgg16.tv_in1k", "", 64, [0.4] * 3, [0.2] * 3, {}), ["pool4", "pool5"])
    for layer, end in (("pool4", 24), ("pool5", 31)):
        expected = network.features[:end](normalised(backbone.spec)).permute(0, 2, 3, 1)
        torch.testing.assert_close(backbone(PIXELS)[layer], expected, atol=1e-4, rtol=1e-3)


def test_a_transformers_lattice_is_its_normed_patch_tokens(weights):
    backbone = new_backbone(Extraction("test_vit", size=64, weights=weights("test_vit")))
    expected = backbone.network.forward_intermediates(normalised(backbone.spec), 1, norm=True, intermediates_only=True)
    torch.testing.assert_close(backbone(PIXELS)["last"], expected[0].permute(0, 2, 3, 1), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "size", "side"), [("test_convnext", 64, 2), ("test_efficientnet", 96, 3), ("test_mambaout", 64, 2)]
)
def test_other_timm_backbones(weights, name, size, side):
    assert new_backbone(Extraction(name, size=size, weights=weights(name))).spec.shapes["last"][:2] == [side, side]


def test_weights_from_a_file_travel_with_the_model(project, weights):
    torch.save({"state_dict": load_file(weights("test_resnet"))}, "w.pth")
    project("train train --backbone test_resnet --weights w.pth --size 64 --epochs 1 -o m.h5")
    Path("w.pth").unlink()
    project(f"extract-features test --backbone test_resnet --weights {weights('test_resnet')} --size 64 -o f.h5")
    assert project("predict f.h5 -m m.h5").rows[1][1:] == project("predict test -m m.h5").rows[1][1:]
    assert (
        "do not fit"
        in project(f"extract-features test --backbone resnet18 --weights {weights('test_resnet')}", status=1).error
    )


def test_missing_weights_name_fetch_and_cached_ones_need_no_network(project, weights):
    offline = {"HF_HUB_CACHE": str(Path("hub").absolute()), "HF_HUB_OFFLINE": "1"}
    line = "cbctool extract-features test --backbone resnet18 --size 32 -o f.h5"
    assert "cbctool fetch resnet18" in shell(line, status=1, **offline).error and not Path("f.h5").exists()
    repository = Path("hub/models--timm--resnet18.a1_in1k")
    for folder in ("refs", "snapshots/0"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text("0")
    shutil.copy(weights("resnet18"), repository / "snapshots/0/model.safetensors")
    shell(f"{line}; cbctool fetch resnet18 -o w.safetensors", **offline)
    project("extract-features test --backbone resnet18 --size 32 --weights w.safetensors -o g.h5")
    assert Collection("f.h5").spec == Collection("g.h5").spec


def test_an_interrupted_extraction_continues(project, monkeypatch):
    line, extract, sizes = (
        "extract-features occluded.h5 --like train.h5 --device cpu --batch-size 10 -o f.h5",
        FeatureExtractor.batches_to_store,
        [],
    )

    def interrupted(extractor, images):
        sizes.append(len(images))
        for i, batch in enumerate(extract(extractor, images)):
            if i == 4 and len(sizes) == 1:
                raise KeyboardInterrupt
            yield batch

    monkeypatch.setattr(shards, "SHORTEST_PART", 0)
    monkeypatch.setattr(FeatureExtractor, "batches_to_store", interrupted)
    project(line, status=130)
    project(line)
    assert sizes[0] == 156 and 116 <= sizes[1] < 156 and not Path("f.h5.resume").exists()
    assert_same_arrays("f.h5", "grid.h5")


def test_the_whole_photo_is_warped_and_not_cropped(project):
    wide = np.zeros((20, 200), np.uint8)
    wide[:, :50] = 255
    Image.fromarray(wide).save("wide.png")
    project("extract-features wide.png --backbone pixels --size 64 -o f.h5")
    np.testing.assert_allclose(
        Collection("f.h5").rows("features/last", [0])[0].mean(-1), [[1, -1, -1, -1]] * 4, atol=0.05
    )


@pytest.mark.parametrize(
    ("name", "shape", "lattice"),
    [
        ("test_vit", (256, 384), (16, 24)),
        ("test_vit", (64, 144), (4, 9)),  # as many tokens as a square has
        ("test_resnet", (64, 160), (2, 5)),
        ("test_mambaout", (160, 64), (5, 2)),
        ("pixels", (32, 80), (2, 5)),
    ],
)
def test_a_lattice_has_the_images_proportions(weights, name, shape, lattice):
    backbone = new_backbone(Extraction(name, size=64, weights=None if name == "pixels" else weights(name)))
    assert backbone(torch.rand(1, 3, *shape))["last"].shape == (1, *lattice, backbone.spec.shapes["last"][2])


def test_tokens_keep_their_places_on_a_wide_image(weights):
    backbone = new_backbone(Extraction("test_vit", ["patch_embed", "patch_drop"], 64, weights("test_vit")))
    image = torch.zeros(1, 3, 64, 144)
    marked = image.clone()
    marked[..., 16:32, 112:128] = 1
    for layer, before in backbone(image).items():
        assert (backbone(marked)[layer] != before).any(-1)[0].nonzero().tolist() == [[1, 7]]


def test_the_last_layer_is_the_deepest(project, weights):
    backbone = f"--backbone vit_tiny_patch16_224 --weights {weights('vit_tiny_patch16_224')} --size 32"
    layers = "--layer blocks.11 --layer patch_embed --layer blocks.8"
    project(f"extract-features train {backbone} {layers} -o f.h5")
    assert Collection("f.h5").spec.layers == ["patch_embed", "blocks.8", "blocks.11"]
    for data in ("f.h5", f"f.h5 {layers}", f"train {backbone} {layers}"):
        project(f"train {data} --head linear --epochs 0 -o m.h5")
        assert project("info m.h5 --json").json["space"]["layers"] == ["blocks.11"]


@pytest.mark.parametrize("size", [(200, 90), (20, 31)])
def test_the_tensor_warp_is_pillows(size):
    pixels = np.random.default_rng(0).integers(60, 200, (*size, 3), np.uint8)
    ours = warp(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255, 48)[0].permute(1, 2, 0)
    np.testing.assert_allclose(255 * ours, Image.fromarray(pixels).resize((48, 48), Image.Resampling.BICUBIC), atol=1.3)


@pytest.mark.parametrize("prefix", ["model.", "_orig_mod.", "module._orig_mod.", "timm"])
def test_weights_load_however_training_wrapped_them(tmp_path, weights, prefix):
    state = load_file(weights("test_resnet"))
    checkpoint = {"state_dict": {prefix + name: value for name, value in state.items()} | {"loss.weight": PIXELS}}
    if prefix == "timm":
        checkpoint = {"state_dict": state, "args": argparse.Namespace(lr=0.1), "epoch": 3}
    torch.save(checkpoint, tmp_path / "w.pth")
    ours, clean = (
        new_backbone(Extraction("test_resnet", [], 64, w)) for w in (tmp_path / "w.pth", weights("test_resnet"))
    )
    assert torch.equal(ours(PIXELS)["last"], clean(PIXELS)["last"])


@pytest.mark.parametrize("kept", [0, 0.5])
def test_weights_that_would_leave_a_random_network_are_refused(project, weights, kept):
    state = load_file(weights("test_resnet"))
    torch.save({("" if i < kept * len(state) else "net.") + name: state[name] for i, name in enumerate(state)}, "w.pth")
    assert (
        "they lack" in project("extract-features test --backbone test_resnet --weights w.pth -o f.h5", status=1).error
    )


def test_two_architectures_with_the_same_weights_are_two_spaces():
    first, second = (FeatureSpec(name, "same", 64, [0], [1], {"last": [2, 2, 8]}) for name in ("gelu.a", "quickgelu.a"))
    assert not first.holds(second) and first.fingerprint("last") != second.fingerprint("last")


def test_a_backbone_that_gives_only_its_class_tokens_is_refused(project, weights):
    for name in ("pit_ti_224", "pit_ti_distilled_224"):
        line = f"extract-features test --backbone {name} --weights {weights(name)} -o f.h5"
        assert "no spatial feature map" in project(line, status=1).error


@pytest.mark.parametrize("command", ["predict", "evaluate", "locate", "explain"])
def test_features_that_are_not_numbers_give_no_answer(project, monkeypatch, command):
    monkeypatch.setattr("cbctool.backbones.backbone.storable", lambda maps: maps.half() * torch.nan)
    assert "not numbers" in project(f"{command} test -m cbc.h5", status=1).error


def test_a_layer_that_returns_a_tuple_gives_its_map(weights):
    backbone = new_backbone(Extraction("pit_ti_224", ["transformers.2"], 64, weights("pit_ti_224")))
    assert backbone(PIXELS)["transformers.2"].shape == (2, 2, 2, 256)


@pytest.mark.parametrize(("name", "expected"), [("test_vit", True), ("test_convnext", False), ("test_resnet", False)])
def test_one_test_tells_a_transformer_and_features_record_it(project, weights, name, expected):
    project(f"extract-features test --backbone {name} --weights {weights(name)} --size 64 --precision float32 -o f.h5")
    assert Collection("f.h5").spec.transformer is expected
