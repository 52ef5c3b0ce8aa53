"""Tables and figures for a paper."""

import csv
import html
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

from cbctool.views import markup, plots
from cbctool.views.style import DPI
from cbctool.views.tables import Share, Table

NAMES = ["a_b & 50%", "x|y", "</b>", "[1] *a* `b` _c_", "\\|$x^2$ ~#{}", 'a--b "c"', "&amp;"]
BOTH = "-m em.h5 -m linear.h5"


@given(st.lists(st.text("ab_*`[]()<>&|\\~$!#;", min_size=1), min_size=1, max_size=4))
@example(NAMES)
def test_names_stay_text_in_markdown(names):
    table = Table([names[0], "share"], [[name, Share(0.5)] for name in names], note=f"Of {names[-1]}")
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markup.markdown(table))
    cells = re.findall(r"<(?:t[hd]|p)\b[^>]*>(.*?)</(?:t[hd]|p)>", page)
    expected = [names[0], "share", *(cell for name in names for cell in (name, "50.0")), table.note]
    assert "<" not in "".join(cells) and list(map(html.unescape, cells)) == expected


def test_names_stay_text_in_latex():
    text = markup.latex(Table(["name", "share"], [[name, Share(0.5)] for name in NAMES], "Share (%)"))
    rows = [line.removesuffix(r"\\").split(" & ") for line in text.splitlines() if line.endswith(r"\\")]
    assert [name.strip() for name, _ in rows[1:6]] == [
        r"a\_b \& 50\%",
        r"x\textbar{}y",
        r"\textless{}/b\textgreater{}",
        r"{[}1{]} {*}a{*} \textasciigrave{}b\textasciigrave{} \_c\_",
        r"\textbackslash{}\textbar{}\$x\textasciicircum{}2\$ \textasciitilde{}\#\{\}",
    ]
    assert r"\caption{Share (\%)}" in text and r"{tabular}{lr}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
def test_the_latex_compiles_and_fits_a_column(project):
    shutil.copy("cbc.h5", "a_b & 50%.h5")
    project(f"evaluate grid.h5 {BOTH} --per-class --confusion -o tables.tex -m", "a_b & 50%.h5")
    body = r"\input{tables}" + markup.latex(Table(["name"], [[name] for name in NAMES], note=" ".join(NAMES)))
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
    Path("paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True, check=False)
    assert done.returncode == 0 and rb"Overfull \hbox" not in done.stdout, done.stdout


@pytest.mark.parametrize(("format", "ending", "words"), [("markdown", "md", "| em "), ("latex", "tex", r"\toprule")])
def test_the_ending_or_the_option_gives_the_format(project, format, ending, words):
    project(f"evaluate grid.h5 {BOTH} -o table.{ending}")
    text = Path(f"table.{ending}").read_text()
    assert text == project(f"evaluate grid.h5 {BOTH} --format {format}").out
    assert words in text and "resamples the 12 test photos" in text


def test_the_command_line_beats_a_configured_format(project):
    Path("c.yaml").write_text("evaluate:\n  format: latex\n  panel: roc\n")
    assert project("evaluate test -m cbc.h5 --json --config c.yaml").json["model"] == "cbc"
    assert "--json" in project("evaluate test -m cbc.h5 --json --format latex", status=2).error


@pytest.mark.parametrize(
    ("panel", "shown", "left_out"),
    [
        ("accuracy", "texture", "confusion"),
        ("accuracy:noise", "noise", "texture"),
        ("difference", "paired", "occlusion level"),
        ("roc:L3", "occluder, L3", "occluder, L2"),
        ("confusion:linear", "linear: confusion", "em: confusion"),
    ],
)
def test_a_panel_comes_alone_at_the_width_of_a_column(project, panel, shown, left_out):
    project(f"evaluate grid.h5 {BOTH} --plot p.svg --panel {panel}")
    picture = Path("p.svg").read_text()
    assert 'width="234pt"' in picture and shown in picture and left_out not in picture


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("test -m cbc.h5 --plot p.png --panel accuracy", 1, "single point"),
        (f"test {BOTH} --plot p.png --panel difference", 1, "single point"),
        ("test -m cbc.h5 --plot p.png --panel roc", 1, "masks"),
        ("grid.h5 -m cbc.h5 --plot p.png --panel accuracy:fog", 1, "accuracy:white"),
        ("test -m cbc.h5 --plot p.png --panel acuracy", 2, "did you mean 'accuracy'"),
        ("test -m cbc.h5 --panel accuracy", 2, "with --plot"),
    ],
)
def test_a_panel_that_cannot_be_drawn_is_refused(project, line, status, words):
    assert words in project(f"evaluate {line}", status=status).error and not Path("p.png").exists()


def test_no_chart_has_a_single_point(project):
    project("evaluate test -m cbc.h5 --plot p.svg")
    assert "confusion" in Path("p.svg").read_text() and "accuracy" not in Path("p.svg").read_text()
    assert "single point" in project("evaluate test --classes trousers -m cbc.h5 --plot none.png").err
    assert not Path("none.png").exists()
    for epochs in (0, 1):
        project(f"train train.h5 --head linear --epochs {epochs} -o {epochs}.h5")
    assert "single point" in project("info 0.h5 --plot p.png", status=1).error
    project("info 1.h5 --plot p.png")
    assert Image.open("p.png").width == 2 * 3.2 * DPI  # the validation's two curves, without the training loss


def test_a_page_gets_a_remark_in_place_of_a_single_point():
    figure = plots.training_curves([{"epoch": 0, "training_loss": None}, {"epoch": 1, "training_loss": 1.0}])
    assert not figure.axes and figure.texts


def test_conditions_with_any_names_stay_apart_in_tables_and_plots(project):
    long = "photographed in the winter of 20{} by the northern station, at dusk and in fog"
    names = ["Lake-side", "mean", "$x_1$", "waterbird-on-water", long.format(19), long.format(20)]
    photos = sorted(Path("test").glob("*/*.jpg"))
    with open("l.csv", "w", newline="") as file:
        rows = [(photo, photo.parent.name, names[i % 6]) for i, photo in enumerate(photos)]
        csv.writer(file).writerows([("path", "label", "condition"), *rows])
    header, accuracy, _, _, worst, *_ = project("evaluate l.csv -m cbc.h5 -m em.h5 --plot p.svg").rows
    assert header[2:-1] == names and worst[1] == "worst_accuracy"
    result = project("evaluate l.csv -m cbc.h5 --json").json
    assert float(worst[-1]) == result["worst_accuracy"] == min(map(float, accuracy[2:-1]))
    words = " ".join(element.text for element in ElementTree.parse("p.svg").iterfind(".//{*}text"))
    assert all(name in words for name in names[:4]) and "(5)" in words and "(6)" in words
    assert "Lake-side" in project("evaluate l.csv -m cbc.h5 --format latex").out
