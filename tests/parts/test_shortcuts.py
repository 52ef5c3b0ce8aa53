"""What `audit` and the report say of surroundings and marks."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from planted import distinct, photo, scenes, tagged_scenes
from support import FIXTURES, blocks, shell, write_features

PIXELS = "--backbone pixels --size 128"


def shortcuts(cbctool, line):
    return [row for row in cbctool(f"audit {line} --json").json if row["kind"] == "shortcut"]


def write_scenes(folder, telling):
    """Warm and cool objects before one of two blues, which if `telling` goes with the class in nine of ten photos."""
    for label, name in enumerate(("warm", "cool")):
        Path(folder, name).mkdir(parents=True)
        for i in range(30):
            box = (60 + i % 7, 60 + i % 5, 160 + i % 7, 160 + i % 5)
            pixels = np.array(photo((224, 224), [(name, box)], seed=100 * label + i))
            if (label == (i % 10 != 0)) if telling else i % 2:
                around = np.ones((224, 224), bool)
                around[box[1] : box[3], box[0] : box[2]] = False
                pixels[around] += np.uint8([35, 35, 0])
            Image.fromarray(pixels).save(Path(folder, name, f"{i}.png"))


def test_surroundings_are_a_shortcut_only_where_they_tell_the_class(cbctool):
    write_scenes("telling", True)
    write_scenes("control", False)
    (row,) = shortcuts(cbctool, f"telling {PIXELS}")
    assert row["score"] == pytest.approx(0.9, abs=0.05) and "surroundings alone" in row["reason"]
    assert row["command"] == f"cbctool train telling {PIXELS} --look object -o object.h5"
    done = cbctool(f"audit control {PIXELS} --json")
    assert not [row for row in done.json if row["kind"] == "shortcut"]
    assert int(re.search(r"surroundings alone tell the class of (\d+) %", done.err)[1]) < 70

    cbctool(row["command"].removeprefix("cbctool "))
    (row,) = shortcuts(cbctool, "telling -m object.h5")
    assert row["command"] is None and "reads the object alone" in row["reason"]
    cbctool(f"report {Path('telling').absolute()} -m object.h5 -o r.html")
    page = Path("r.html").read_text()
    assert "so it is a shortcut" in page and page.count("painted grey") == 6 and str(Path.cwd()) not in page


def test_the_outline_of_the_paint_does_not_pass_for_surroundings(cbctool):
    for label, (name, box) in enumerate({"warm": (30, 80, 194, 144), "cool": (80, 30, 144, 194)}.items()):
        Path("shapes", name).mkdir(parents=True)
        for i in range(20):
            photo((224, 224), [(name, tuple(np.add(box, i % 5)))], seed=100 * label + i).save(f"shapes/{name}/{i}.png")
    done = cbctool(f"audit shapes {PIXELS} --json")
    assert int(re.search(r"surroundings alone tell the class of (\d+) %", done.err)[1]) < 70


def test_features_alone_say_that_the_surroundings_were_not_tested(project):
    assert "that needs the photos" in project("audit train.h5").err


def test_a_mark_comes_with_its_parts_and_the_commands_that_remove_them(cbctool):
    write_features("my features.h5", *tagged_scenes([[0, 1, 2, 3], [0, 1, 2, 3]], 20, marked=1))
    rows = cbctool("audit --json --seed 2", "my features.h5").json
    (row,) = [row for row in rows if row["kind"] == "shortcut"]
    assert (row["label"], row["score"]) == ("1", 0.9) and "18 of 20 of its photos, and in 0 of 20" in row["reason"]
    shell(row["command"])
    first = cbctool("parts -m default.h5 --between 0 1 --json", "my features.h5").json[0]
    assert first["part"] in row["parts"] and cbctool("info edited.h5 --json").json["removed_parts"] == row["parts"]
    again, mended = (
        cbctool(f"audit -m {model} --json", "my features.h5").json[0] for model in ("default.h5", "edited.h5")
    )
    assert again["command"].endswith("-o edited-2.h5") and mended["reason"].endswith("removed from this model")


def test_objects_that_differ_all_over_and_a_mark_on_every_class_are_no_shortcut(cbctool):
    write_features("unlike.h5", *scenes(distinct(3), 20)[:2])
    maps, labels = tagged_scenes([[0, 1, 2, 3]], 40, marked=0)
    write_features("everywhere.h5", maps, np.arange(len(labels)) // 20)
    assert shortcuts(cbctool, "unlike.h5") == shortcuts(cbctool, "everywhere.h5") == []


def test_the_manuals_walk_finds_removes_and_verifies(cbctool):
    """On the backbone `pixels`, because random weights do not see the tag."""
    Path("fixtures").symlink_to(FIXTURES)
    done = shell(
        "".join(blocks("docs/parts.md", "sh")).replace("extract-features", "extract-features --backbone pixels")
    )
    printed = [line.split() for line in done.out.splitlines()]
    for block in blocks("docs/parts.md", "text"):
        assert block.splitlines()[0].split() in printed or block.splitlines()[0] in done.out
    swapped = {row[0]: float(row[3]) for row in printed if row[1:2] == ["accuracy"]}
    assert swapped["mended"] > swapped["model"]
    assert all(Path("build/shortcut", name).stat().st_size for name in ("audit.html", "between.png", "scores.csv"))
