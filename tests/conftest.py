import io
import os
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from support import FIXTURES, Result

from cbctool.cli.app import run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime would report its use over the network
CLASSES = ("sandal", "sneaker", "trousers")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Compiled backbones stay out of the user's cache. The workers share them, since each takes seconds."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"))
        yield


def pytest_addoption(parser):
    parser.addoption("--stand-in", action="store_true", help="run the GPU tests on the device of tests/stand_in.py")


def pytest_configure(config):
    if config.getoption("--stand-in"):
        import stand_in  # noqa: F401


@pytest.fixture(scope="session")
def gpu(request):
    """The name of a device other than the CPU."""
    if request.config.getoption("--stand-in"):
        return "standin"
    if not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        pytest.skip("no GPU")
    return "cuda" if torch.cuda.is_available() else "mps"


def _call(line, *more, status=0):
    """Run a command in this process, with nothing piped. Words with spaces go in `more`."""
    out, err, stdin = io.TextIOWrapper(io.BytesIO()), io.StringIO(), sys.stdin
    with open(os.devnull) as sys.stdin, redirect_stdout(out), redirect_stderr(err):
        try:
            found = run([*line.split(), *map(str, more)])
        finally:
            sys.stdin = stdin
    out.flush()
    assert found == status, err.getvalue()
    return Result(out.buffer.getvalue(), err.getvalue())


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """Photos of three classes, and one artifact of each kind made from them."""
    folder = tmp_path_factory.mktemp("made")
    for split, amount in (("train", 20), ("test", 4)):
        for name in CLASSES:
            (folder / split / name).mkdir(parents=True)
            for photo in sorted((FIXTURES / "photos" / split / name).iterdir())[:amount]:
                shutil.copy(photo, folder / split / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for line in (
            "extract-features train --backbone pixels --size 112 -o train.h5",
            "learn-vcs train.h5 --concepts 48 -o concepts.h5",
            "fit-em train.h5 -m concepts.h5 -o em.h5",
            "fit-em train.h5 -m concepts.h5 --kind bernoulli -o hard.h5",
            "train train.h5 --head compnet -m em.h5 --epochs 3 -o compnet.h5",
            "train train.h5 --epochs 5 -o cbc.h5",
            "train train.h5 --head linear --epochs 5 -o linear.h5",
        ):
            _call(f"{line} --device cpu")
        _call("combine linear.h5 em.h5 -o gate.h5")
        _call("occlude test --size 112 -o occluded.h5 --occluders", FIXTURES / "cutouts")
        _call("extract-features occluded.h5 --like train.h5 -o grid.h5 --device cpu")
    return folder


@pytest.fixture
def cbctool(tmp_path, monkeypatch):
    """Runs commands in an empty folder, with its own TMPDIR."""
    (tmp_path / "work").mkdir()
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    return _call


@pytest.fixture
def project(cbctool, made):
    """Like `cbctool`, in a copy of what `made` holds."""
    shutil.copytree(made, ".", dirs_exist_ok=True)
    return cbctool


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """Files of random weights by timm's name, so that no test needs the network."""
    import timm
    from safetensors.torch import save_file

    folder = tmp_path_factory.mktemp("weights")

    def file(name):
        if not (path := folder / f"{name}.safetensors").exists():
            torch.manual_seed(0)
            save_file(timm.create_model(name).state_dict(), path)
        return path

    return file


@pytest.fixture
def offline_hub(cbctool, weights):
    """The environment for a hub cache with random weights for the default backbone, in `cbctool`'s folder."""
    repository = Path("hub/models--timm--vit_small_patch14_reg4_dinov2.lvd142m")
    for folder in ("refs", "snapshots/0"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text("0")
    (repository / "snapshots/0/model.safetensors").symlink_to(weights("vit_small_patch14_reg4_dinov2"))
    return {"HF_HUB_CACHE": str(Path("hub").absolute()), "HF_HUB_OFFLINE": "1"}
