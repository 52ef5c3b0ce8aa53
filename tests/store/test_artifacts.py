import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from released import answers
from support import FIXTURES, arrays_of, assert_same_arrays

from cbctool import api
from cbctool.errors import InputError
from cbctool.parts.settings import FINDING, FITTING, READING, tuning
from cbctool.runtime.files import scratch
from cbctool.store.collection import MASKS, PIXELS, Batch, Collection, write_collection
from cbctool.store.index import Index
from cbctool.store.migrations import migrated
from cbctool.store.model import ModelRecord, read_model, write_model

names = st.lists(st.text(min_size=1), min_size=3, max_size=3, unique=True)


@given(names, arrays("float32", (3, 4), elements=st.floats(0, 1, width=32)), st.floats(0.001, 1000))
def test_a_model_survives_a_round_trip(classes, values, temperature):
    with scratch() as folder:
        write_model(
            folder / "m",
            ModelRecord("cbc", classes, parameters={"a": values}, reliance=values, temperature=temperature),
        )
        model = read_model(folder / "m")
    assert (model.classes, model.temperature) == (classes, temperature)
    assert model.parameters["a"].tobytes() == model.reliance.tobytes() == values.tobytes()


@given(names, arrays("uint8", (3, 5, 11, 3)), arrays(bool, (3, 5, 11)), arrays("uint64", 3))
def test_images_survive_a_round_trip(texts, pixels, masks, digests):
    column = np.array(texts, object)
    index = Index(texts, column, np.array([2, -1, 0]), column[::-1], column, digests)
    with scratch() as folder:
        write_collection(folder / "i", [Batch(index, {PIXELS: pixels, MASKS: masks})], 9, None, {})
        (batch,) = Collection(folder / "i").batches()
    assert batch.index.digest() == index.digest()
    assert np.array_equal(batch.arrays[PIXELS], pixels) and np.array_equal(batch.arrays[MASKS], masks)


@pytest.mark.parametrize(
    ("name", "kind"), [("occluded", "images"), ("train", "features"), ("concepts", "concepts"), ("gate", "model")]
)
def test_plain_h5py_reads_them_and_they_hold_no_paths(project, name, kind):
    with h5py.File(f"{name}.h5") as file:
        assert dict(file.attrs) == {"format": "cbctool", "format-version": 3, "kind": kind}
    described = project(f"info {name}.h5 --json").json
    assert (described["kind"], described["format_version"], described["classes"]) == (
        kind,
        3,
        ["sandal", "sneaker", "trousers"],
    )
    assert described["n"] == (156 if kind == "images" else 60)
    assert str(FIXTURES).encode() not in Path(f"{name}.h5").read_bytes()


def test_absolute_inputs_leave_no_trace(project):
    options = "--backbone pixels --size 32"
    photos = sorted(Path("test").absolute().glob("*/*"))
    for inputs in ([Path("test").absolute()], photos):
        assert os.getcwd().encode() not in project(f"extract-features {options}", *inputs).data


def test_no_changed_bit_changes_a_result_in_silence(project):
    project("extract-features test/sandal --backbone pixels --size 16 -o small.h5")
    for path in (Path("small.h5"), Path("linear.h5")):
        content, expected, described, refused = path.read_bytes(), arrays_of(path), api.info(path), 0
        for at in np.random.default_rng(0).integers(len(content), size=150):
            Path("bad.h5").write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
            try:
                assert api.info("bad.h5") == described
                assert all(np.array_equal(array, expected[name]) for name, array in arrays_of("bad.h5").items())
            except InputError:
                refused += 1
        assert refused > 30


def external_link(file):
    file["more"] = h5py.ExternalLink("train.h5", "meta")


def external_storage(file):
    file.create_dataset("more", (4,), "u1", external=[("train.h5", 0, 4)])


def virtual(file):
    layout = h5py.VirtualLayout((4,), "u1")
    layout[:] = h5py.VirtualSource("absent.h5", "x", (4,))
    file.create_virtual_dataset("more", layout)


def huge(file):
    del file["reliance"]
    file.create_dataset("reliance", (10**6, 10**6), "f4", chunks=(1, 1000), fletcher32=True)


def unwritten(file):
    del file["reliance"]
    file.create_dataset("reliance", (3, 3), "f4", fletcher32=True)


def newer(file):
    file.attrs["format-version"] = 4


def foreign(file):
    file.attrs.clear()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (external_link, "elsewhere"),
        (external_storage, "another file"),
        (virtual, "another file"),
        (huge, "more data than it holds"),
        (unwritten, "not a whole"),
        (newer, "upgrade cbctool"),
        (foreign, "not a cbctool artifact"),
    ],
)
def test_unsound_files_are_refused(project, change, words):
    with h5py.File("linear.h5", "r+") as file:
        change(file)
    assert words in project("scg linear.h5", status=1).error


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_truncated_file_is_refused(project, share):
    os.truncate("train.h5", int(share * os.path.getsize("train.h5")))
    assert "cut short" in project("learn-vcs train.h5", status=1).error


def test_merged_shards_equal_one_run(project):
    line = "extract-features occluded.h5 --like train.h5 --device cpu"
    for i in range(3):
        project(f"{line} --shard {i}/3 -o {i}.h5")
    assert project("merge 2.h5 0.h5 1.h5").data == Path("grid.h5").read_bytes()
    project("extract-features train --like train.h5 --shard 1/3 -o other.h5")
    for shards, words in (
        ("0 2", "shard 1 of 3 is missing"),
        ("0 1 1 2", "repeated"),
        ("0 other 2", "foreign"),
        ("0 1 2 grid", "not a shard"),
    ):
        assert words in project("merge", *(f"{name}.h5" for name in shards.split()), status=1).error


def test_more_shards_than_images(project):
    line = "extract-features test/sandal --backbone pixels --size 32"
    for i in range(6):
        project(f"{line} --shard {i}/6 -o {i}.h5")
    project("merge 0.h5 1.h5 2.h5 3.h5 4.h5 5.h5 -o merged.h5")
    project(f"{line} -o whole.h5")
    assert_same_arrays("merged.h5", "whole.h5")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_released_files_open_and_give_the_same_results(cbctool, version):
    old = FIXTURES / f"format-{version}"
    for name, expected in json.loads((old / "results.json").read_text()).items():
        for data in ("images.h5", "features.h5"):
            rows = cbctool("predict --json --device cpu", old / data, "-m", old / name).json
            assert [row["label"] for row in rows] == expected["labels"]
            assert [row["probability"] for row in rows] == pytest.approx(expected["probabilities"], abs=1e-3)
        links = cbctool("scg --format json --top 2", old / name).json["edges"]
        assert [[edge["source"], edge["target"], edge["strength"]] for edge in links] == expected["edges"]
    cbctool("train --head compnet --epochs 1 -o m.h5", old / "features.h5", "-m", old / "compnet.h5")
    cbctool("fit-em --no-foreground -o m.h5", old / "features.h5", "-m", old / "concepts.h5")
    np.testing.assert_array_equal(
        read_model("m.h5").parameters["layers.0.mu"], arrays_of(old / "concepts.h5")["parameters/mu/last"]
    )


def assert_alike(ours, theirs):
    if isinstance(theirs, list):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs):
            assert_alike(*pair)
    else:
        assert ours == (pytest.approx(theirs, abs=1e-3) if isinstance(theirs, float) else theirs)


@pytest.mark.parametrize(
    "model", sorted(FIXTURES.glob("format-*/*/*.h5")), ids=lambda path: str(path.relative_to(FIXTURES))
)
def test_released_models_give_the_answers_that_they_gave_whatever_is_tuned_since(model, monkeypatch):
    for settings in (FITTING, READING, FINDING):
        for name in vars(settings):
            monkeypatch.setitem(vars(settings), name, None)
    expected, found = (
        json.loads((model.parent / "answers.json").read_text())[model.name],
        answers(model, FIXTURES / "format-2/a55ca51/photos"),
    )
    for key, theirs in expected.items():
        assert_alike(found[key], theirs)


def test_a_model_stores_its_tuned_numbers_and_they_are_at_most_fifty(made):
    stored = read_model(made / "cbc.h5").settings["tuning"]
    assert stored == json.loads(json.dumps(tuning()))
    assert sum(np.size(value) for group in stored.values() for value in group.values()) <= 50


def test_a_compnet_that_cropped_its_photos_is_not_continued(project):
    line = f"train train --head compnet -m {FIXTURES}/format-2/a55ca51/self-cropped.h5 -o m.h5"
    assert "make it again with fit-em" in project(line, status=1).error


def test_a_cbc_of_version_1_still_shows_its_parts(cbctool):
    old = FIXTURES / "format-1"
    explained = cbctool("explain --json", old / "images.h5", "-m", old / "cbc.h5").json
    sides = [[part["side"] for part in one["models"][0]["classes"][0]["parts"]] for one in explained]
    assert min(own.count("for") for own in sides) == 2  # the class's own


def test_version_1_masks_keep_their_pixels():
    path = FIXTURES / "format-1/images.h5"
    bits = arrays_of(path)["masks"]
    masks = Collection(path).rows(MASKS, range(len(bits)))
    assert masks.any() and np.array_equal(masks, np.unpackbits(bits, axis=-1)[..., : bits.shape[1]])


@pytest.mark.parametrize(
    ("head", "layers"),
    [("compnet", ["stem", "blocks.11", "blocks.8", "last"]), (None, ["stem", "blocks.8", "blocks.11", "last"])],
)
def test_version_1_layers_are_put_in_order_but_a_compnet_keeps_its_numbering(head, layers):
    shapes = {"last": [4, 4, 8], "blocks.11": [4, 4, 8], "blocks.8": [4, 4, 8], "stem": [8, 8, 2]}
    gate = migrated({"members": [{"head": head, "space": {"backbone": "vit_x", "shapes": shapes}}]}, 1)
    assert gate["members"][0]["space"]["layers"] == layers
