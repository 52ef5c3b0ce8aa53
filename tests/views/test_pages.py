"""The pages in a real browser."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from support import ODD_NAMES, graph_model, write_list

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed, so the HTML pages are not tested")


@pytest.fixture(scope="module")
def visit():
    from playwright.sync_api import sync_playwright

    @contextmanager
    def opened(path):
        page, faults, address = browser.new_page(), [], Path(path).absolute().as_uri()
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith((address, "data:")) or faults.append(request.url))
        page.goto(address)
        yield page
        assert page.evaluate("[...document.images].every((image) => image.complete && image.naturalWidth > 0)")
        page.close()
        assert faults == []

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        yield opened
        browser.close()


def visible_edges(page):
    return page.evaluate("cy.edges().filter((edge) => edge.style('display') !== 'none').length")


def slide(page, value):
    page.locator("#threshold").evaluate(
        "(slider, to) => { slider.value = to; slider.dispatchEvent(new Event('input')) }", value
    )


def click_strongest_edge(page):
    page.locator("#graph").scroll_into_view_if_needed()
    page.locator("#graph").click(position=page.evaluate("cy.edges()[0].renderedMidpoint()"))
    page.wait_for_selector("#details :text('Strength')")


def test_slider_search_and_surprising_edges(cbctool, visit):
    classes = ["leopard", "snow leopard", "hyena", "paper towel", "custard apple"]
    graph_model(classes, [[0.9, 0.5, 0], [0.9, 0, 0], [0, 0.5, 0], [0.85, 0, 0.1], [0, 0, 0.01]], "model.h5")
    cbctool("scg -o g.html")
    with visit("g.html") as page:
        assert visible_edges(page) == 3
        for threshold, edges in ((0.85, 1), (0.95, 0), (0.3, 4), (0.8, 3)):
            slide(page, threshold)
            assert visible_edges(page) == edges and f"{edges} edges" in page.inner_text("#status")
        page.fill("#search", "LEOP")
        assert page.evaluate("cy.$('.found').map((node) => node.data('name'))") == classes[:2]
        assert page.evaluate("cy.$('edge.surprising').map((edge) => edge.target().data('name'))") == ["paper towel"] * 2
        page.click("#fit")
        click_strongest_edge(page)
        assert "big_cat.n.01" in page.inner_text("#details")


def test_a_page_says_how_sure_an_edge_is_or_that_there_is_none(cbctool, visit):
    graph_model(["<b>x", "y"], [[35 / 41], [38 / 41]], "model.h5", photos=[40, 40])
    cbctool("scg -o g.html")
    with visit("g.html") as page:
        click_strongest_edge(page)
        assert "35 of 40 photos" in page.inner_text("#details") and "73 to 96 %" in page.inner_text("#details")
    cbctool("scg --threshold 0.9 -o g.html")
    with visit("g.html") as page:
        assert "Nothing is shared at threshold 0.9; the strongest pair is <b>x - y" in page.inner_text("#details")


def test_an_edge_shows_its_patches_and_names_stay_text(project, visit):
    write_list("odd.csv", ODD_NAMES)
    project("train odd.csv --backbone pixels --size 64 --epochs 1 -o m.h5")
    project("scg m.h5 --top 1 --train odd.csv -o g.html")
    with visit("g.html") as page:
        assert sorted(page.evaluate("cy.nodes().map((node) => node.data('name'))")) == sorted(ODD_NAMES)
        click_strongest_edge(page)
        assert page.locator("#details img").count() >= 8
        page.fill("#search", "script")
        assert "</script><b>" in page.inner_text("#details") and page.locator("b").count() == 0


@pytest.mark.parametrize("head", ["cbc", "linear", "compnet --fresh --concepts 32"])
def test_the_report(project, visit, head):
    write_list("odd.csv", ODD_NAMES)
    write_list("test.csv", ODD_NAMES, "test")
    project(f"train odd.csv --head {head} --backbone pixels --size 64 --epochs 2 -o m.h5")
    project("occlude test.csv --size 64 --level L0 --level L2 --kind noise -o o.h5")
    project("report odd.csv -m m.h5 --test o.h5 --top 2 -o r.html")
    accuracy = project("evaluate o.h5 -m m.h5 --json").json["mean_accuracy"]
    with visit("r.html") as page:
        text = page.inner_text("main")
        assert all(name in text for name in ODD_NAMES) and f"{100 * accuracy:.1f}" in text
        assert ("Viewpoint 0" in text) == ("compnet" in head)
        assert page.locator("img.mistake").count() > 0 and page.locator("img.patch").count() > 8
        click_strongest_edge(page)


def test_a_thousand_classes(cbctool, visit):
    reliance = np.random.default_rng(0).random((1000, 5000)) ** 700
    graph_model([f"class {i}" for i in range(1000)], reliance, "model.h5")
    edges = len(cbctool("scg --format json").json["edges"])
    cbctool("scg -o g.html")
    with visit("g.html") as page:
        assert page.evaluate("cy.nodes().length") == 1000 and visible_edges(page) == edges > 100
