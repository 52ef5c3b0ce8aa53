"""What a machine without a GPU can show of other devices and systems."""

import errno
import re
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from support import ROOT, assert_same_arrays, shell

from cbctool.backbones.backbone import Backbone
from cbctool.runtime import device as devices
from cbctool.runtime.signals import stop_on_signals
from cbctool.store.spec import FeatureSpec

CUDA = torch.device("cuda")


@pytest.mark.skipif(torch.__version__ < "2.10", reason="this torch cannot register a device from Python")
def test_every_command_on_a_strict_stand_in_for_a_gpu(tmp_path):
    line = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-m",
        "gpu",
        "--stand-in",
        "--basetemp",
        tmp_path,
        "tests/test_gpu.py",
    ]
    done = subprocess.run([*line, "-p", "no:cacheprovider"], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-6000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 30


@pytest.fixture
def unsupported_gpu(monkeypatch):
    ones = torch.ones

    def no_kernel(*shape, device=None, **keywords):
        if device is not None and torch.device(device).type == "cuda":
            raise RuntimeError("no kernel image is available for execution on the device")
        return ones(*shape, device=device, **keywords)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)


def test_a_gpu_that_torch_does_not_support_is_passed_over_unless_it_was_named(project, unsupported_gpu):
    passed_over = project("predict test -m cbc.h5")
    assert "using the CPU" in passed_over.err and "no kernel image" in passed_over.err
    assert "CUDA 12" in passed_over.err and "running on the CPU" in passed_over.err
    assert passed_over.rows == project("predict test -m cbc.h5 --device cpu").rows
    assert "--device cpu" in project("predict test -m cbc.h5 --device cuda", status=1).error


def test_a_gpu_whose_driver_is_too_old_gets_a_warning_with_the_remedy(project):
    Path("nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100, 470.82'")
    Path("nvidia-smi").chmod(0o755)
    line = "PATH=.:$PATH cbctool predict test -m cbc.h5"
    told = shell(f"{line} -q", CUDA_VISIBLE_DEVICES="7").err
    assert "using the CPU" in told and "update the driver" in told and ("V100" in told or not torch.version.cuda)
    told = shell(line, CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1").err
    assert told.startswith("cbctool predict: running on the CPU, with 1 thread\n")


def test_threads_follow_the_cpu_quota(project):
    """joblib reads the container's quota, and takes this variable as one more."""
    told = shell("env -u OMP_NUM_THREADS cbctool predict test -m cbc.h5 --device cpu", LOKY_MAX_CPU_COUNT="1").err
    assert "with 1 thread\n" in told


@pytest.mark.parametrize("setting", ["tf32", "ieee"])
def test_a_program_may_set_torchs_float32_precision(project, setting):
    with torch.backends.flags(fp32_precision=setting):
        before = torch.backends.cudnn.conv.fp32_precision
        with devices.computing_in(CUDA, None):
            assert torch.backends.cudnn.conv.fp32_precision == "ieee"
        project("export linear.h5 -o m.onnx")
        assert (torch.backends.fp32_precision, torch.backends.cudnn.conv.fp32_precision) == (setting, before)


def test_outputs_are_written_where_there_are_no_file_locks(project, monkeypatch):
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks available")))
    project("extract-features train --like train.h5 --device cpu -o f.h5")
    project("train f.h5 --head linear -o m.h5")
    assert_same_arrays("f.h5", "train.h5")
    assert Path("m.h5").exists() and not list(Path().glob("*.resume"))


@pytest.mark.parametrize(("native", "learning"), [(True, torch.bfloat16), (False, None)])
def test_only_a_learning_backbone_takes_bfloat16_and_only_where_it_is_native(monkeypatch, native, learning):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: native or including_emulation)
    assert devices.mixed_precision(CUDA, learning=True) == learning
    assert devices.mixed_precision(CUDA) == torch.float16


def test_a_frozen_backbone_is_trained_on_and_validated_in_one_precision(project, weights, monkeypatch):
    asked = Mock(return_value=None)
    monkeypatch.setattr("cbctool.backbones.backbone.mixed_precision", asked)
    monkeypatch.setattr("cbctool.backbones.runner.can_compile", lambda spec: False)
    backbone = f"--backbone test_resnet --weights {weights('test_resnet')} --size 64"
    project(f"train train --head linear {backbone} --augment cutout --epochs 1 --validation 0.5 --device cpu -o m.h5")
    assert {call.args[1] for call in asked.call_args_list} == {False}


class Loud(torch.nn.Sequential):
    """Its inner values pass float16's range in bright images."""

    def __init__(self):
        super().__init__(torch.nn.Conv2d(3, 2, 8, 8, bias=False), torch.nn.Conv2d(2, 2, 1, bias=False))
        torch.nn.init.constant_(self[0].weight, 1000)
        torch.nn.init.constant_(self[1].weight, 1e-3)

    def forward_features(self, images):
        return self(images)


def test_images_that_overflow_float16_are_redone_in_float32(monkeypatch):
    backbone = Backbone(Loud(), FeatureSpec("loud", "", 32, [0] * 3, [1] * 3, {}), ["last"])
    pixels = torch.tensor([10, 255, 20], dtype=torch.uint8)[:, None, None, None].expand(3, 32, 32, 3)
    exact = backbone.features(pixels)["last"]
    with torch.autocast("cpu", torch.float16):
        assert backbone(pixels.permute(0, 3, 1, 2) / 255)["last"][1].isinf().all()
    monkeypatch.setattr("cbctool.backbones.backbone.mixed_precision", lambda device, learning: torch.float16)
    np.testing.assert_allclose(backbone.features(pixels)["last"], exact, rtol=5e-3)


def test_it_starts_where_there_is_no_sighup(monkeypatch):
    handle = Mock()
    monkeypatch.delattr(signal, "SIGHUP")
    monkeypatch.setattr(signal, "signal", handle)
    monkeypatch.setattr(signal, "getsignal", lambda number: None)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    stop_on_signals()
    assert [call.args[0] for call in handle.call_args_list] == [signal.SIGINT, signal.SIGTERM]
