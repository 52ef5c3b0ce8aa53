import copy
import multiprocessing
import os
import shutil
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from support import FIXTURES, assert_same_arrays, shell

from cbctool import load
from cbctool.backbones import compiled, compiler
from cbctool.backbones.compiled import Request
from cbctool.backbones.compiler import agreement
from cbctool.backbones.conversion import converted
from cbctool.backbones.loading import new_backbone
from cbctool.backbones.presets import PRESETS
from cbctool.backbones.runner import Runner, runner_for
from cbctool.data.inputs import open_images
from cbctool.options import Extraction, Reading
from cbctool.runtime import cache
from cbctool.runtime.device import CPU

pytestmark = pytest.mark.skipif(find_spec("openvino") is None, reason="OpenVINO is only for x86-64")


def photos(size=64):
    return next(open_images(FIXTURES / "photos/test", Reading(), "").batches(size, 6)).arrays["pixels"]


def runner(weights, name, precision="auto", layers=()):
    return runner_for(None, Extraction(name, list(layers), 64, weights(name), precision), CPU)


@pytest.fixture
def model(project, weights):
    backbone = f"--backbone test_vit --weights {weights('test_vit')} --size 64"
    project(f"train train --head linear {backbone} --epochs 0 --validation 0 --device cpu -o m.h5")
    return load("m.h5", "cpu")


@pytest.mark.parametrize(("precision", "least"), [("auto", 0.999), ("int8", 0.99)])
@pytest.mark.parametrize(("name", "layers"), [("test_vit", []), ("test_resnet", ["layer2", "layer3"])])
def test_a_graph_keeps_the_features_at_any_size_and_in_any_batch(weights, name, layers, precision, least):
    quick, plain = runner(weights, name, precision, layers), runner(weights, name, "float32", layers)
    wide = np.concatenate(photos(96)[:2], 1)[None]
    for pixels in (photos(), wide, wide.swapaxes(1, 2).copy()):
        ours, reference = quick.features(pixels), plain.features(pixels)
        assert list(ours) == list(reference) and all(agreement(ours[key], reference[key]) > least for key in ours)
    assert all(quick.graphs.values()) and len(quick.graphs) == 2 and not plain.graphs
    assert (quick.arithmetic() == "int8") == (precision == "int8")
    for layer, maps in quick.features(photos()).items():
        assert torch.equal(maps[3], quick.features(photos()[3:4])[layer][0])


def test_an_arithmetic_that_loses_the_features_gives_way_to_the_next(project, weights, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    monkeypatch.setattr(compiled, "MIN_COSINE", {"int8": 1.1, "bfloat16": 1.1, "float32": 0.999})
    line = f"extract-features test --backbone test_vit --weights {weights('test_vit')} --size 64 --device cpu"
    told = project(f"{line} --precision int8 -o f.h5").err
    assert "in float32" in told and "int8 is not used" in told
    project(f"{line} --precision float32 -o plain.h5")
    assert_same_arrays("f.h5", "plain.h5", 5e-3)


@pytest.mark.parametrize(
    ("preset", "layers"),
    [*((name, []) for name in PRESETS), ("dinov2-reg", ["blocks.8", "last"]), ("vgg16", ["pool4", "pool5"])],
)
def test_no_preset_falls_back_to_torch(weights, preset, layers):
    """Random weights need not keep their features in 16 or 8 bits, so each graph is tested at a bound of its own."""
    backbone = new_backbone(Extraction(preset, layers, 112, weights(PRESETS[preset].model)))
    for any_size in (False, True):
        graph = converted(backbone, compiler._probes(backbone.spec, any_size)[0], any_size)
        request = Request(backbone.spec, None, any_size, {"float32": 0.999, "int8": 0.9}, 1)
        assert all(compiler._tested(backbone, graph, arithmetic, request) for arithmetic in request.min_cosines)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("import os; os.kill(os.getpid(), 9)", "SIGKILL"),
        ("import absent_module", "absent_module"),
        (f"import torch; torch.export.export = lambda *a, **k: bytearray(1 << 60){compiled.COMPILER}", "MemoryError"),
    ],
)
def test_a_failure_is_a_warning_and_no_verdict(project, weights, monkeypatch, fault, cause):
    line = f"extract-features test --backbone test_vit --weights {weights('test_vit')} --size 64 --device cpu"
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    monkeypatch.setattr(compiled, "COMPILER", fault)
    told = project(f"{line} -q -o f.h5").err
    assert told.count("could not be compiled") == 1 and cause in told and not Path("cache").exists()
    project(f"{line} --precision float32 -o plain.h5")
    assert_same_arrays("f.h5", "plain.h5")


def test_ctrl_c_while_compiling_stops_the_command_and_leaves_nothing(project, weights, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    monkeypatch.setattr(compiled, "COMPILER", "import os, time; os.kill(os.getppid(), 2); time.sleep(60)")
    line = f"extract-features test --backbone test_vit --weights {weights('test_vit')} --device cpu -o f.h5"
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        project(line, status=130)
    finally:
        signal.signal(signal.SIGINT, before)
    assert not Path("cache").exists() and not list(Path(os.environ["TMPDIR"]).glob("cbctool-*"))


def test_a_verdict_is_kept_but_only_for_the_code_and_libraries_that_gave_it(tmp_path, weights, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    asked = Mock(side_effect=lambda request: dict.fromkeys(request.min_cosines, b""))
    monkeypatch.setattr(compiled, "_ask_compiler", asked)
    assert [runner(weights, "test_vit").arithmetic() for _ in range(2)] == ["float32"] * 2 and asked.call_count == 1
    monkeypatch.setattr(compiled, "_toolchain", lambda: "another")
    assert runner(weights, "test_vit").arithmetic() == "float32" and asked.call_count == 2


def test_features_of_all_precisions_work_together(project, weights):
    backbone = f"--backbone test_resnet --weights {weights('test_resnet')} --layer layer3 --size 64 --device cpu"
    for shard, precision in enumerate(("auto", "int8", "float32")):
        project(f"extract-features train {backbone} --precision {precision} --shard {shard}/3 -o {shard}.h5")
    project("merge 0.h5 1.h5 2.h5 -o f.h5")
    project("train f.h5 --head linear --epochs 0 --validation 0 -o m.h5")
    accuracies = [
        project(f"evaluate test -m m.h5 --precision {one} --json").json["mean_accuracy"] for one in ("int8", "float32")
    ]
    assert min(accuracies) > 0.7


def test_with_a_cached_graph_predict_needs_no_timm_reports_nothing_and_ignores_the_threads(model):
    script = "import sys; from cbctool.cli.app import run; run('predict test/sandal -m m.h5 --device cpu'.split()); "
    script += "print([name for name in ('timm', 'openvino_telemetry') if sys.modules.get(name)])"
    one, two = (shell(f'{sys.executable} -c "{script}"', OMP_NUM_THREADS=threads).out for threads in "12")
    assert one.endswith("[]\n") and one.count("sandal/") == 4
    np.testing.assert_allclose(
        *([float(row.split("\t")[2]) for row in out.splitlines()[1:-1]] for out in (one, two)), atol=1e-4
    )


def called(model):
    return model(torch.from_numpy(photos()).permute(0, 3, 1, 2) / 255).softmax(1).detach().numpy()


def network_of(model):
    return model.backbone.backbones()[0].network


def negated(module, inputs, output):
    return -output if isinstance(module, torch.nn.LayerNorm) else output


CHANGES = {
    "in place": lambda model: network_of(model).norm.weight.neg_(),
    "data": lambda model: network_of(model).norm.weight.data.neg_(),
    "numpy": lambda model: np.random.default_rng(0).shuffle(network_of(model).patch_embed.proj.weight.numpy()),
    "hook": lambda model: network_of(model).norm.register_forward_hook(negated),
    "pre-hook": lambda model: network_of(model).norm.register_forward_pre_hook(lambda _, inputs: -inputs[0]),
    "global hook": lambda model: torch.nn.modules.module.register_module_forward_hook(negated),
    "outer hook": lambda model: model.backbone.register_forward_hook(lambda *call: {k: -v for k, v in call[2].items()}),
    "layer": lambda model: setattr(network_of(model), "norm", torch.nn.Threshold(0, -3)),
    "forward": lambda model: setattr(network_of(model).norm, "forward", torch.neg),
}


@pytest.mark.parametrize("change", CHANGES)
def test_predict_follows_the_network_that_the_program_holds(model, change):
    before = model.predict(photos())
    handle = CHANGES[change](model)
    try:
        assert abs(called(model) - before).max() > 0.1
        for twin in (model, copy.deepcopy(model)):
            np.testing.assert_allclose(twin.predict(photos()), called(model), atol=0.01)
    finally:
        if "hook" in change:
            handle.remove()
            np.testing.assert_array_equal(model.predict(photos()), before)


def test_nothing_that_a_program_does_reaches_the_cache(model, monkeypatch):
    expected = model.predict(photos())
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cold"))
    changed = load("m.h5", "cpu")
    CHANGES["data"](changed)
    changed.predict(photos())
    with monkeypatch.context() as patch, torch.backends.flags(fp32_precision="tf32"):
        patch.setattr("timm.layers.Mlp.forward", lambda self, tokens: 9 * tokens.flip(-1))
        load("m.h5", "cpu").predict(photos())
    assert list(Path("cold/cbctool").iterdir())
    np.testing.assert_array_equal(load("m.h5", "cpu").predict(photos()), expected)


def test_stored_weights_are_not_taken_on_the_word_of_their_digest(weights):
    honest = runner(weights, "test_vit")
    forged = copy.deepcopy(honest.spec)
    forged.weights["norm.weight"] *= -1
    assert agreement(honest.features(photos())["last"], Runner(forged, Extraction()).features(photos())["last"]) < 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_predict(model):
    expected, context = model.predict(photos()), multiprocessing.get_context("fork")
    results = context.Queue()

    def predict():
        torch.set_num_threads(1)  # as a DataLoader's workers do
        results.put(model.predict(photos()))

    context.Process(target=predict, daemon=True).start()
    np.testing.assert_allclose(results.get(timeout=60), expected, atol=0.05)


def test_the_cache_is_bounded_and_never_in_the_way(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 250)
    folder = Path(tmp_path, "cbctool")
    for age, key in enumerate("ab"):
        cache.keep(key, bytes(100))
        os.utime(folder / f"{key}.cached", (age, age))
    assert cache.kept("a") == bytes(100)
    cache.keep("c", bytes(100))
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c"]
    (folder / "a.cached").write_bytes((folder / "a.cached").read_bytes()[:-1])
    assert cache.kept("a") is None
    shutil.rmtree(folder)
    folder.touch()
    cache.keep("a", b"not kept")
    assert cache.kept("a") is None
