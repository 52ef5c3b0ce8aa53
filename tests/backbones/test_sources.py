"""Backbones from the hub, which a small server plays here, and from folders."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import constants, file_download
from safetensors.torch import save_file

from cbctool import load
from cbctool.backbones.loading import new_backbone
from cbctool.backbones.sources import find_source
from cbctool.options import Extraction
from cbctool.store.collection import Collection

OLD, NEW = "a" * 40, "b" * 40
PIXELS = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
PLAIN = "--size 64 --precision float32"


def publish(folder, seed=0, file="model.safetensors", unlisted=(), **arguments):
    """A model as timm saves it for the hub."""
    torch.manual_seed(seed)
    network = timm.create_model("test_vit", num_classes=7, **arguments).eval()
    Path(folder).mkdir(parents=True)
    (save_file if file.endswith("safetensors") else torch.save)(network.state_dict(), Path(folder, file))
    channels = arguments.get("in_chans", 3)
    described = {"mean": [0.3] * channels, "std": [0.2] * channels, "input_size": [channels, 160, 160]}
    config = {
        "architecture": "test_vit",
        "num_classes": 7,
        "model_args": {name: value for name, value in arguments.items() if name not in unlisted},
        "pretrained_cfg": described | {"fixed_input_size": True, "classifier": "head"},
    }
    Path(folder, "config.json").write_text(json.dumps(config))
    return network


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        _, _, name, _, revision, file = self.path.partition("?")[0].split("/")
        commit = {"main": NEW, "v1": OLD}.get(revision, revision)
        path, content = self.server.root / name / commit / file, b""
        if self.server.busy:
            self.server.busy -= 1
            status, error = 429, ""
        elif name == "gated":
            status, error = 401, "GatedRepo"
        elif path.exists():
            status, error, content = 200, "", path.read_bytes()
        else:
            missing = [path.parents[1].exists(), path.parent.exists(), False].index(False)
            status, error = 404, ("RepoNotFound", "RevisionNotFound", "EntryNotFound")[missing]
        self.send_response(status)
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(content).hexdigest(), "X-Error-Code": error}
        for key, value in (headers | {"Content-Length": len(content), "Retry-After": 0}).items():
            self.send_header(key, value)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(project, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.busy = Path("served").absolute(), 0
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        for module in (constants, file_download):  # releases differ in where they look for it
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        assert file_download.hf_hub_url("lab/cells", "config.json").startswith(address)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_model_keeps_the_revision_that_it_was_trained_on(project, hub):
    publish(f"served/cells/{OLD}", 1, depth=2), publish(f"served/cells/{NEW}", 2, "pytorch_model.bin", depth=3)
    project(f"train train --head linear --backbone hf-hub:lab/cells@v1 {PLAIN} --validation 0 -o m.h5")
    assert project("info m.h5 --json").json["space"]["revision"] == f"lab/cells@{OLD}"
    assert f"backbone: hf-hub:lab/cells@{OLD}" in project("info m.h5 --config").out
    expected = project("predict test -m m.h5 --precision float32").rows
    shutil.rmtree("hub")
    assert project("predict test -m m.h5 --precision float32 --backbone hf_hub:lab/cells").rows == expected
    assert "contradicts" in project("predict test -m m.h5 --backbone hf-hub:lab/cells@main", status=1).error
    project(f"extract-features test --backbone hf-hub:lab/cells {PLAIN} -o f.h5")
    assert Collection("f.h5").spec.revision == f"lab/cells@{NEW}"
    assert "--like" in project("predict f.h5 -m m.h5", status=1).error


def test_a_busy_hub_is_asked_again(project, hub):
    publish(f"served/cells/{NEW}")
    hub.busy = 2
    project("fetch hf-hub:lab/cells -o w.safetensors")
    assert Path("w.safetensors").read_bytes() == Path(f"served/cells/{NEW}/model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("hf-hub:lab/gated", "hf auth login"),
        ("hf-hub:lab/absent", "no model lab/absent"),
        ("hf-hub:lab/cells@v9", "no revision 'v9'"),
        ("hf-hub:lab/other", "names a timm architecture"),
        ("lab/cells", "write hf-hub:lab/cells"),
        ("local-dir:absent", "no config.json"),
    ],
)
def test_what_cannot_be_had_says_why(project, hub, name, words):
    publish(f"served/cells/{NEW}"), publish(f"served/other/{NEW}")
    Path(f"served/other/{NEW}/config.json").write_text('{"model_type": "vit"}')
    assert words in project("fetch", name, status=1).error


@pytest.mark.parametrize("channels", [1, 3])
def test_a_folder_gives_the_features_that_timm_gives(cbctool, channels):
    network, images = publish("cells", in_chans=channels, depth=2), torch.rand(2, 1, 160, 160).expand(-1, 3, -1, -1)
    expected = network.forward_features((images[:, :channels] - 0.3) / 0.2)[:, 1:]
    ours = new_backbone(Extraction("local-dir:cells", size=160))(images)["last"].flatten(1, 2)
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-3)


def test_a_model_does_not_need_its_backbones_folder_and_is_compiled(project):
    publish("cells", depth=2)
    project(f"train train --head linear {PLAIN} --validation 0 -o m.h5 --backbone", f"local-dir:{Path.cwd()}/cells")
    shutil.rmtree("cells")
    assert str(Path.cwd()).encode() not in Path("m.h5").read_bytes()
    quick, plain = (load("m.h5", "cpu", precision=one).predict(PIXELS) for one in ("auto", "float32"))
    np.testing.assert_allclose(quick, plain, atol=0.05)


def test_weights_that_the_configuration_has_no_place_for_are_refused(project):
    publish("cells", init_values=0.5, unlisted=["init_values"])
    assert "ls1.gamma" in project(f"extract-features test --backbone local-dir:cells {PLAIN} -o f.h5", status=1).error


def test_a_configuration_cannot_name_files(cbctool):
    publish("cells")
    config = json.loads(Path("cells/config.json").read_text())
    config["model_args"] = {"checkpoint_path": "absent.pth", "pretrained_cfg_overlay": {"file": "absent.pth"}}
    Path("cells/config.json").write_text(json.dumps(config))
    assert new_backbone(Extraction("local-dir:cells", size=64)).spec.shapes == {"last": [4, 4, 64]}


def test_deprecated_names_and_weights_that_are_not_on_the_hub(cbctool, weights, monkeypatch):
    assert find_source("vit_base_patch16_224_in21k").config().hf_hub_id == "timm/vit_base_patch16_224.augreg_in21k"
    monkeypatch.setenv("TORCH_HOME", "torch")
    config = timm.models.PretrainedCfg(url=weights("test_vit").as_uri())
    monkeypatch.setattr(timm.models, "get_pretrained_cfg", lambda name: config)
    cbctool("fetch test_vit -o w.safetensors")
    assert Path("w.safetensors").read_bytes() == weights("test_vit").read_bytes()
