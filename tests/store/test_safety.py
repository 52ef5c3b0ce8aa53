"""What a run must not replace, delete, or take for its own."""

import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from support import shell

from cbctool.data.inputs import open_data
from cbctool.errors import InputError
from cbctool.options import Reading
from cbctool.runtime.files import resume_folder, scratch
from cbctool.store.collection import Collection


@pytest.mark.parametrize(
    "line",
    ["info cbc.h5", "scg cbc.h5", "predict test -m cbc.h5", "split test", "report train -m cbc.h5", "export cbc.h5"],
)
def test_only_an_artifact_replaces_an_artifact_and_nothing_its_configuration(project, line):
    Path("run.yaml").write_text("train:\n  epochs: 1\n")
    for target, words in (("train.h5", "is an artifact"), ("run.yaml", "both an input and the output")):
        before = Path(target).read_bytes()
        assert words in project(f"{line} --config run.yaml -o {target}", status=1).error
        assert Path(target).read_bytes() == before


def test_features_of_other_boxes_are_other_data(project):
    photo = next(Path("test/sandal").iterdir())
    for name, right in (("first", 50), ("again", 50), ("corrected", 90)):
        Path("list.csv").write_text(f"path,label,xmin,ymin,xmax,ymax\n{photo},sandal,0,0,{right},90\n")
        project(f"extract-features list.csv --like train.h5 -o {name}.h5")
    first, again, corrected = (
        open_data(f"{name}.h5", Reading()).identity() for name in ("first", "again", "corrected")
    )
    assert first == again != corrected


def test_a_run_that_ends_leaves_the_progress_of_one_that_goes_on(cbctool):
    Path("out.h5.resume/abandoned").mkdir(parents=True)
    with resume_folder("out.h5", "slow") as slow:
        (slow / "state").touch()
        with resume_folder("out.h5", "quick"):
            pass
        assert (slow / "state").exists() and not Path("out.h5.resume/abandoned").exists()
        with pytest.raises(InputError, match="another run"), resume_folder("out.h5", "slow"):
            pass
        assert (slow / "state").exists()
    assert not Path("out.h5.resume").exists()


def test_a_file_that_is_open_in_h5py_is_not_damaged(project):
    with h5py.File("cbc.h5"):
        assert project("info cbc.h5 --json").json["head"] == "cbc"
    script = "import h5py; file = h5py.File('cbc.h5', 'r+'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        error = project("info cbc.h5", status=1).error
        other.communicate(b"\n")
    assert "open for writing" in error and "damaged" not in error


def test_a_temporary_artifact_is_closed_before_its_folder_goes(made):
    with scratch() as folder:
        (folder / "f.h5").write_bytes((made / "train.h5").read_bytes())
        collection = Collection(folder / "f.h5")
        assert collection.file
    assert not collection.file and not folder.exists()


def test_a_loops_lines_are_not_a_model(project):
    for lines in ("test\\ntest", "test"):
        assert "-m" in shell(f"printf '{lines}\\n' | while read x; do cbctool predict $x; done", status=1).error


def test_pictures_hold_no_absolute_path(project):
    photo = next(Path("test/sandal").absolute().iterdir())
    Path("other").mkdir()
    Path("other/cbc.h5").write_bytes(Path("cbc.h5").read_bytes())
    project(f"explain {photo} -m {Path.cwd()}/cbc.h5 -m {Path.cwd()}/other/cbc.h5 --format svg -o pictures")
    text = next(Path("pictures").iterdir()).read_text()
    assert f">{photo.name}<" in text and ">other/cbc.h5: predicted<" in text
