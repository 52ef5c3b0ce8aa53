"""Archives and shards give what their unpacked photos would."""

import io
import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from support import arrays_of, assert_same_arrays
from trees import BOX, YOLO, photos, reading, tree, voc

from cbctool.data.choosing import FITTING
from cbctool.data.inputs import open_data
from cbctool.errors import InputError
from cbctool.options import Reading
from cbctool.runtime import archives

CLASSES = ["sandal", "sneaker", "trousers"]


def samples(split="train"):
    return [(file, CLASSES.index(file.parent.name)) for file in sorted(Path(split).glob("*/*.jpg"))]


def write_tar(path, members):
    with tarfile.open(path, "w:gz" if str(path).endswith("gz") else "w") as tar:
        for name, content in members.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(entry, io.BytesIO(content))


def write_webdataset(path, rows):
    members = {}
    for file, label in rows:
        members |= {f"{label}{file.stem}.jpg": file.read_bytes(), f"{label}{file.stem}.cls": b"%d" % label}
    write_tar(path, members)


def write_parquet(path, rows, **more):
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": CLASSES}}
    images = [{"bytes": file.read_bytes(), "path": file.name} for file, _ in rows]
    table = pa.table({"image": images, "label": [label for _, label in rows], **more})
    described = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(table.replace_schema_metadata(described), path, row_group_size=7)


def write_shards(write, ending, count=4):
    Path("shards").mkdir()
    for i, rows in enumerate(np.array_split(np.array(samples(), object), count)):
        write(f"shards/part-{i:03}.{ending}", rows.tolist())


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_archive_of_class_folders(project, form, wrapped):
    shutil.copytree("train", "Shoes")
    Path("Shoes/sandal/._junk.jpg").write_text("junk")
    path = shutil.make_archive("packed", form, *((".", "Shoes") if wrapped else ("Shoes",)))
    project(f"extract-features {path} --like train.h5 -o f.h5")
    ours, theirs = arrays_of("f.h5"), arrays_of("train.h5")
    for name in ("features/last", "index/labels", "index/digests"):
        np.testing.assert_array_equal(ours[name], theirs[name])
    assert not list(Path("../tmp").iterdir())


def test_annotations_inside_an_archive_and_beside_archives(cbctool):
    tree(photos("train/images/a.jpg") | {"train/labels/a.txt": YOLO.format(0), "data.yaml": "names: [cat]"})
    tree(photos("valid/images/a.jpg") | {"valid/labels/a.txt": YOLO.format(0)})
    assert reading(shutil.make_archive("yolo", "zip", "set")) == reading()
    shutil.rmtree("set")
    tree(photos("train/a.jpg", "test/b.jpg") | {"train/a.xml": voc("cat")})
    for split in ("train", "test"):
        shutil.make_archive(f"packed/{split}", "zip", "set", split)
    assert reading("packed") == {("train", "cat", BOX): 1, ("test", None): 1}


def test_a_list_and_a_command_name_photos_inside_an_archive(project):
    shutil.make_archive("packed", "zip", "train")
    project("split packed.zip --backbone pixels -o list.csv")
    assert project("evaluate list.csv -m cbc.h5 --json").json["seen_in_training"] == 12
    (row,) = project("predict -m cbc.h5 --json", f"packed.zip/sandal/{samples()[0][0].name}").json
    assert row["probability"] == project("predict -m cbc.h5 --json", samples()[0][0]).json[0]["probability"]
    assert "both an input and the output" in project("extract-features list.csv -o packed.zip", status=1).error


SHARDS = [(write_webdataset, "tar"), (write_webdataset, "tar.gz"), (write_parquet, "parquet")]


@pytest.mark.parametrize(("write", "ending"), SHARDS)
def test_shards_in_a_folder_or_by_name(project, write, ending):
    write_shards(write, ending)
    project("extract-features shards --like train.h5 -o f.h5")
    project("extract-features --like train.h5 -o named.h5", *sorted(Path("shards").iterdir()))
    assert_same_arrays("f.h5", "named.h5")
    ours, theirs = arrays_of("f.h5"), arrays_of("train.h5")
    for name in ("features/last", "index/labels"):
        np.testing.assert_array_equal(ours[name], theirs[name])
    assert project("info f.h5 --json").json["classes"] == (CLASSES if ending == "parquet" else ["0", "1", "2"])


@pytest.mark.parametrize(("write", "ending"), SHARDS)
@pytest.mark.parametrize("parts", [2, 5])
def test_shard_divides_them(project, write, ending, parts):
    write_shards(write, ending)
    project("extract-features shards --like train.h5 -o whole.h5")
    for i in range(parts):
        project(f"extract-features shards --like train.h5 --shard {i}/{parts} -o {i}.h5")
    project("merge -o merged.h5", *(f"{i}.h5" for i in range(parts)))
    assert_same_arrays("merged.h5", "whole.h5")


def test_a_part_lists_only_its_own_files(project, monkeypatch):
    write_shards(write_webdataset, "tar")
    read, paths = archives.Tar.read, set()
    monkeypatch.setattr(archives.Tar, "read", lambda tar, name: paths.add(tar.path) or read(tar, name))
    project("extract-features shards --like train.h5 --shard 1/2 -o 1.h5")
    assert paths == {"shards/part-002.tar", "shards/part-003.tar"}


def test_parquet_has_splits_in_its_names_and_columns_like_any_table(project):
    Path("repo/data").mkdir(parents=True)
    write_parquet("repo/data/train-00000-of-00001.parquet", samples(), owner=[i // 2 for i in range(60)])
    write_parquet("repo/data/test-00000-of-00001.parquet", [(file, -1) for file, _ in samples("test")])
    index = open_data("repo", Reading(column=["group=owner"])).index
    assert index.label_names()[:12] == [None] * 12 and index.groups[12:16].tolist() == ["0", "0", "1", "1"]
    assert len(open_data("repo", Reading(), FITTING)) == 60
    assert len(open_data("repo/data/test-00000-of-00001.parquet", Reading(), FITTING)) == 12


def test_a_samples_json_is_its_row_and_two_images_have_two_readings(project):
    content, described = samples()[0][0].read_bytes(), b'{"species": "cat", "url": "x"}'
    write_tar("00000.tar", {"./a.jpg": content, "./a.seg.png": content, "./a.json": described})
    with pytest.raises(InputError, match=r"--column path=jpg or --column path=seg\.png"):
        reading("00000.tar")
    with pytest.raises(InputError, match="--column label=species for cat"):
        reading("00000.tar", column=["path=jpg"])
    assert reading("00000.tar", column=["path=jpg", "label=species"]) == {("", "cat"): 1}


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz", "a.parquet"])
def test_a_truncated_archive_is_refused(project, name):
    if name == "a.zip":
        shutil.make_archive("a", "zip", "train")
    else:
        (write_parquet if name == "a.parquet" else write_webdataset)(name, samples())
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: len(content) // 2 + 100])
    assert f"cannot read {name}" in project(f"extract-features {name} --like train.h5 -o f.h5", status=1).error


def test_a_damaged_member_can_be_skipped_and_no_name_leads_outside(project):
    with zipfile.ZipFile("a.zip", "w") as packed:
        for i, (file, _) in enumerate(samples()[:3]):
            packed.writestr(f"../../cat/{i}.jpg", file.read_bytes())
    content = bytearray(Path("a.zip").read_bytes())
    content[300] ^= 1
    Path("a.zip").write_bytes(content)
    assert "a.zip/cat/0.jpg" in project("predict a.zip -m cbc.h5", status=1).error
    rows = project("predict a.zip -m cbc.h5 --skip-bad --json").json
    assert [row["image"] for row in rows] == ["a.zip/cat/1.jpg", "a.zip/cat/2.jpg"]


@pytest.mark.parametrize(
    ("name", "remedy"), [("a.7z", "unpack it"), ("cat/a.mp4", "--folders class/group"), ("a.xlsx", "CSV UTF-8")]
)
def test_what_is_not_read_has_its_own_remedy(cbctool, name, remedy):
    tree({name: "\0"})
    for path in ("set", f"set/{name}"):
        assert remedy in cbctool(f"extract-features {path} -o f.h5", status=1).error


def test_an_archive_without_its_ending_is_told_from_a_list(project):
    Path(shutil.make_archive("packed", "zip", "test")).rename("download")
    assert "ends in .zip" in project("predict download -m cbc.h5", status=1).error
