"""benchmarks/hide_objects.py."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import ROOT


@pytest.mark.parametrize("named", ["{}/photos/a.jpg", "../photos/a.jpg"])
def test_photos_are_never_written_over(tmp_path, named):
    for folder in ("photos", "lists"):
        (tmp_path / folder).mkdir()
    Image.new("RGB", (96, 96), "white").save(photo := tmp_path / "photos/a.jpg")
    before = photo.read_bytes()
    (tmp_path / "lists/boxes.csv").write_text(
        f"path,label,xmin,ymin,xmax,ymax\n{named.format(tmp_path)},car,8,8,88,88\n"
    )
    script = ROOT / "benchmarks/hide_objects.py"
    subprocess.run(
        [sys.executable, script, "lists/boxes.csv", ROOT / "fixtures/cutouts", "out"], cwd=tmp_path, check=True
    )
    assert photo.read_bytes() == before
    assert (tmp_path / "out/boxes.csv").read_text().splitlines()[1] == "000000.jpg,car,8,8,88,88"
    assert (np.asarray(Image.open(tmp_path / "out/000000.jpg")) < 250).any(-1).mean() > 0.2
