"""The report in a real browser, as a reader who does not know the tool sees it."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from browser import DESKTOP, PHONE, assert_enlarges_and_marks_its_spot, layout, needs_chromium, tap_strongest_edge
from support import FIXTURES, ODD_NAMES, graph_model, shell, write_list

from cbctool.explain import patches
from cbctool.metrics.tally import MAX_MISTAKES, Tally
from cbctool.store.model import read_model, write_model
from cbctool.views.report import confusion, gallery
from cbctool.views.report.wording import percent

pytestmark = needs_chromium
OPENING = ["What it does.", "How well.", "Where it fails.", "Shortcuts.", "What looks wrong in the data."]


def text(page, selector):
    return " ".join(page.inner_text(selector).split())


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def in_words(share):
    return " ".join(percent(share).split())


def assert_is_plain(page):
    assert texts(page, "h1 + #summary b") == OPENING and texts(page, "h2")[-1] == "Settings"
    assert not re.findall(r"concept|component|pattern|mixture|\bNone\b|\bnan\b", text(page, "main"))


def test_a_grid_is_summed_up_and_its_terms_are_explained(project, visit):
    project("report train train.h5 -m compnet.h5 --test occluded.h5 --test grid.h5 -o r.html")
    result = project("evaluate grid.h5 -m compnet.h5 --json").json
    clean, conditions = result["conditions"][0], [row["condition"] for row in result["conditions"]]
    worst = min(result["conditions"], key=lambda row: row["accuracy"])
    for width in (DESKTOP, PHONE):
        with visit("r.html", width) as page:
            assert_is_plain(page)
            summary, results = text(page, "#summary"), text(page, "#results")
            assert f"right for {in_words(clean['accuracy'])} of the 12 test images with nothing hidden" in summary
            assert f"({worst['condition']}): {in_words(worst['accuracy'])} right" in summary
            assert f"mean over them is {in_words(result['mean_accuracy'])}" in summary
            assert "L2-noise 40\N{EN DASH}60 % of the object hidden by random noise" in results
            assert all(words in results for words in ("interval is where", "AUC is the chance", "blue if it is right"))
            assert f"pools all 13 conditions: {', '.join(conditions)}." in text(page, "#confusion")
            diagonal = [f"{100 * share:.0f}" for share in result["per_class"].values() if share]
            assert texts(page, ".matrix .right") == diagonal
            assert page.locator("#results .chart").count() == 4

            photos = [name.split("/", 1)[1] for name in texts(page, ".mistake .name")]
            assert len(set(photos)) == len(photos) > 1
            assert texts(page, ".mistake .true b") == [photo.split("/")[0] for photo in photos]
            for side in page.locator(".mistake .true, .mistake .predicted").all():
                sources = side.locator(".trained .marked").evaluate_all("(all) => all.map((one) => one.title)")
                assert sources and all(f" in {side.locator('b').inner_text()}/" in title for title in sources)
            assert all(map(str.__ne__, texts(page, ".mistake .true b"), texts(page, ".mistake .predicted b")))


@pytest.mark.parametrize("batch", [1, 7, 130])
def test_each_group_counts_for_its_worst_mistake(batch):
    tally, photos = Tally(["a", "b"]), np.arange(130) % 10
    of_true = np.random.default_rng(0).random(130) / 20 + photos / 30
    where, probabilities = np.column_stack([0 * photos, np.arange(130)]), np.column_stack([of_true, 1 - of_true])
    for start in range(0, 130, batch):
        rows = slice(start, start + batch)
        tally.add(np.full(130, "L0")[rows], 0 * photos[rows], probabilities[rows], where[rows], where[rows, 1])
    tally.groups = photos
    assert [one.probability for one in tally.mistakes] == sorted(of_true.reshape(13, 10).min(0))[:MAX_MISTAKES]


@pytest.mark.parametrize("model", ["linear.h5", "gate.h5", "format-1/cbc.h5", "format-1/gate.h5"])
def test_any_model_with_one_condition_has_no_chart_of_one_point(project, visit, model):
    shutil.copytree(FIXTURES / "format-1", "format-1")
    write_list("test.csv", ["sneaker", "trousers", "sandal"], "test")
    project(f"report train -m {model} --test test.csv -o r.html")
    with visit("r.html", PHONE) as page:
        assert_is_plain(page)
        assert page.locator("#results .chart").count() == 0 and "AUC" not in text(page, "#results")
        assert "counts only the test images in “test”" in text(page, "#confusion")
        assert "do not show that it is better than guessing" in text(page, "#summary")
        assert ("joins two models" in text(page, "#summary")) == ("gate" in model)
        assert page.locator(".mistake .true .trained img").count() >= 3 * MAX_MISTAKES
        settings = text(page, "#settings")
        assert not re.findall("margin|occluder models|vmf weight|finetune", settings)
        assert ("dropout" in settings) == ("cbc" in model)


def test_without_a_test_it_claims_no_result_and_shows_all_parts_with_foreign_patches_named(project, visit):
    model = read_model("cbc.h5")
    model.reliance = np.kron(np.eye(3, dtype=np.float32), np.float32([0.9, 0.9, 0.9, 0.9, 0.3]))
    model.reliance[0, 5:] = 0.6
    write_model("m.h5", model)
    project("report train train.h5 -m m.h5 -o r.html")
    with visit("r.html") as page:
        assert_is_plain(page)
        assert "cannot say how well" in text(page, "#summary") and page.locator("#results, #mistakes").count() == 0
        classes = page.locator(".class").all()
        shown = [one.locator(".part").evaluate_all("(all) => all.map((part) => +part.dataset.part)") for one in classes]
        assert list(map(sorted, shown)) == [list(range(15)), [5, 6, 7, 8], [10, 11, 12, 13]]
        assert page.locator(".foreign").count() > 0
        for name, one in zip(model.classes, classes):
            found = one.locator(".patches > div").evaluate_all(
                "(all) => all.map((patch) => [patch.children[0].title, patch.textContent])"
            )
            for title, label in found:
                source = re.search(r" in (\w+)/", title)[1]
                assert label.strip() == ("" if source == name else f"from {source}")


def test_it_shows_what_is_wrong_in_the_data(project, visit):
    shutil.move(sorted(Path("train/trousers").iterdir())[0], "train/sandal/moved.jpg")
    shutil.copy(sorted(Path("train/sneaker").iterdir())[0], "train/sneaker/twin.jpg")
    shutil.copy(sorted(Path("train/sandal").iterdir())[0], "test/sandal/leaked.jpg")
    project("report train -m cbc.h5 --test test -o r.html")
    with visit("r.html", PHONE) as page:
        summary = text(page, "#summary")
        assert "trained on 1 of the 13 test images" in summary and "probably score" not in summary
        assert re.search("the 61 training images found .*may be wrong.* 1 copy of another photo", summary)
        suspects = text(page, "#data")
        assert "sandal/moved.jpg" in suspects and "looks like trousers" in suspects and "twin.jpg" in suspects


def test_it_says_what_it_cuts(project, visit, monkeypatch):
    for module, name, most in (
        (patches, "MAX_SEARCHED", 15),
        (patches, "MAX_SEARCHED_A_CLASS", 5),
        (gallery, "MAX_CLASSES", 2),
        (gallery, "MAX_CARDS", 4),
        (confusion, "MAX_CLASSES", 2),
    ):
        monkeypatch.setattr(module, name, most)
    project("report train train.h5 -m cbc.h5 --test grid.h5 -o r.html")
    with visit("r.html") as page:
        assert "a sample of 15 of the 60 training images" in text(page, "#summary")
        assert "2 of the 3 classes" in text(page, "#parts") and "only the strongest 2" in text(page, "#parts")
        assert page.locator(".part").count() == 4
        assert "Of 3 classes it shows only 2" in text(page, "#confusion")
        assert "only as features" in text(page, "#mistakes") and page.locator(".mistake .photo img").count() == 0


def test_gallery_and_matrix_stay_bounded_for_a_thousand_classes():
    random, names = np.random.default_rng(0), [f"class {i}" for i in range(1000)]
    parts = gallery.Gallery(graph_model(names, random.random((1000, 2000))))
    assert len(parts.parts) == gallery.MAX_CLASSES and len(parts.wanted()) == gallery.MAX_CARDS
    counts = random.integers(0, 3, (1000, 1000))
    counts[998, 999] = 50
    cut = confusion.confusion(counts, names)
    assert len(cut["rows"]) == confusion.MAX_CLASSES and len(cut["pairs"]) == confusion.MAX_PAIRS
    assert cut["classes"] == 1000 and cut["rows"][-1]["name"] == cut["pairs"][0]["predicted"] == "class 999"


def test_names_stay_text_and_viewpoints_are_shown(project, visit):
    write_list("odd.csv", ODD_NAMES)
    write_list("<i>test.csv", ODD_NAMES, "test")
    options = "--head compnet --fresh --concepts 32 --mixtures 2 --backbone pixels --size 64 --epochs 1"
    project(f"train odd.csv {options} -o <i>m.h5")
    project("report odd.csv -m <i>m.h5 --test <i>test.csv --top 2 -o r.html")
    with visit("r.html", PHONE) as page:
        assert_is_plain(page)
        assert sorted(texts(page, ".class h3")) == sorted(ODD_NAMES) and page.locator("section i, h1 i").count() == 0
        assert "<i>test" in text(page, "#summary") and "Viewpoint 1" in text(page, "#viewpoints")
        tap_strongest_edge(page)


def test_the_wheel_scrolls_a_report_past_its_graph_and_its_patches_enlarge(project, visit):
    project("report train train.h5 -m cbc.h5 --top 2 -o r.html")
    for width in (DESKTOP, PHONE):
        with visit("r.html", width) as page:
            assert_enlarges_and_marks_its_spot(page, page.locator("figure .marked").first)
            page.click("nav >> text=Shared parts")
            page.hover("#graph")
            page.wait_for_timeout(300)  # Cytoscape ignores the wheel just after a scroll
            zoom, scrolled = page.evaluate("[cy.zoom(), scrollY]")
            page.keyboard.down("Control")
            page.mouse.wheel(0, 100)
            page.keyboard.up("Control")
            page.wait_for_function("(zoom) => cy.zoom() < zoom", arg=zoom)
            before = layout(page)
            page.mouse.wheel(0, 100)
            page.wait_for_function("(scrolled) => scrollY > scrolled", arg=scrolled)
            assert layout(page) == before


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_mark_and_the_most_confused_pair_are_shown_with_the_names_of_their_parts(cbctool, visit, width):
    shell(f"python {FIXTURES}/make_shortcut.py . coat pullover")
    cbctool("train train --backbone pixels -o m.h5")
    first = cbctool("parts train -m m.h5 --between coat pullover --json").json[0]["part"]
    cbctool("edit -m m.h5 -o n.h5 --name", f"{first}={ODD_NAMES[0]}")
    title = f"{first} ({ODD_NAMES[0]})"
    cbctool("report train -m n.h5 --test swapped --threshold 0 -o r.html")
    with visit("r.html", width) as page:
        assert_is_plain(page)
        assert "One mark nearly decides coat: it is in 27 of 30" in text(page, "#summary")
        assert f"It is part {title} of this model" in text(page, ".shortcut")
        assert text(page, ".shortcut pre") == f"cbctool edit train -m n.h5 --remove {first} -o edited.h5"
        assert page.locator(".shortcut .sighting").count() == 6
        assert texts(page, "#between h3") == ["coat and pullover"] and page.locator("#between .sighting").count() == 18
        assert texts(page, "#between h4")[0].startswith(f"Part {title} of coat")
        assert f"Part {title}" in text(page, "#parts")
    cbctool("parts train -m n.h5 -o p.html")
    with visit("p.html", width) as page:
        assert page.locator(".sighted").count() == 10 and page.locator(".sighting img").count() == 80
        assert f"Part {title}" in texts(page, "h4")[0]
    cbctool("audit train -m n.h5 -o a.html")
    with visit("a.html", width) as page:
        assert page.locator(".shortcut .sighting").count() == 6
    cbctool("edit -m m.h5 -o g.h5", *(f"--name={part}={ODD_NAMES[0]}" for part in range(10)))
    cbctool("report train -m g.h5 --test swapped --threshold 0 -o g.html")
    with visit("g.html", width) as page:
        assert f"({ODD_NAMES[0]}) here" in text(page, "#mistakes")
        tap_strongest_edge(page)
        assert (
            f"({ODD_NAMES[0]})" in text(page, "#parts-above") and f"({ODD_NAMES[0]})" in texts(page, "#details h4")[0]
        )
