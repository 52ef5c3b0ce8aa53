"""The manual says what the program does."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support import FIXTURES, ROOT, arrays_of, blocks, shell

from cbctool.cli.app import program
from cbctool.cli.manual import pages


def test_the_manual_pages_are_up_to_date():
    assert {path.name: path.read_text() for path in (ROOT / "man/man1").iterdir()} == pages(), "run `make man`"


def terms_of(page):
    """The names that a manual page sets in bold or italics. Its prose has words such as `a` anyway."""
    marked = re.findall(r"\\f[BI](.*?)(?=\\f)", page) + re.findall(r"^\.BI? (.*)", page, re.MULTILINE)
    return set(re.findall(r"[a-z_]+", " ".join(marked)))


def test_prose_does_not_count_as_a_term():
    assert terms_of("a word, \\fBindex/names\\fR and \\fB.mu\\fR b\n.B held_out\nc") == {
        "index",
        "names",
        "mu",
        "held_out",
    }


def test_the_format_page_names_every_array(made):
    terms = terms_of((ROOT / "man/man5/cbctool-format.5").read_text())
    for path in [*made.glob("*.h5"), FIXTURES / "format-3/painted/views.h5"]:
        arrays = arrays_of(path)
        words = {word for name in arrays for word in re.findall(r"[a-z_]+", name)}
        assert (words | {*json.loads(arrays["meta"].tobytes())}) - {"last"} <= terms


def test_every_example_in_the_help_parses():
    group = program()
    lines = [
        line for command in (group, *group.commands.values()) for line in command.help.split("Examples:")[1].split("\n")
    ]
    stages = [shlex.split(stage.split(">")[0]) for line in lines if line for stage in line.split("|")]
    for _, name, *arguments in stages:
        assert group.commands[name].make_context(name, arguments).params
    assert {stage[1] for stage in stages} == set(group.commands)


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


@pytest.fixture
def new_user(offline_hub):
    """A few photos, and the environment in which to run the default backbone on them."""
    for split, amount in (("train", 4), ("test", 1)):
        for name in ("sandal", "sneaker", "trousers"):
            Path("photos", split, name).mkdir(parents=True)
            for photo in sorted((FIXTURES / "photos" / split / name).iterdir())[:amount]:
                shutil.copy(photo, Path("photos", split, name))
    shutil.copy(photo, "new.jpg")
    shutil.copy(FIXTURES / "synsets.yaml", ".")
    shutil.copytree(FIXTURES / "cutouts", "cutouts")
    return offline_hub


def test_the_readmes_examples_run(new_user):
    examples = [block for block in blocks("README.md", "sh") if block.startswith("cbctool")]
    done = shell("".join(examples), **new_user)
    assert "could not be compiled" not in done.err
    assert all(words in done.out for words in ("new.jpg\t", "L3-object", "chance_distance"))
    assert Path("report.html").exists() and len(list(Path("pictures").iterdir())) == 4


def test_the_python_examples_run(new_user):
    Path("example.py").write_text("".join(blocks("docs/api.md", "python") + blocks("docs/deploying.md", "python")))
    *_, in_torch, in_onnx = lines = shell(f"{sys.executable} example.py", **new_user).out.splitlines()
    assert len(lines) == 9 and Path("why.png").exists()
    assert (
        in_torch == "torch.Size([1, 3, 224, 224])" and in_onnx.split()[0] == lines[4].split()[0] == lines[1].split()[0]
    )
