"""Names and hierarchies that would change a score in silence."""

from pathlib import Path

import pytest
from support import graph_model

from cbctool.errors import InputError
from cbctool.graph.names import resolve
from cbctool.graph.taxonomy import place
from cbctool.graph.wordnet import wordnet
from cbctool.options import Naming


def synsets(names, mapping=None):
    return [wordnet().synset(wnid) for wnid in resolve([(name, None) for name in names], mapping or {})]


def test_a_mouse_is_the_computers_only_among_its_like():
    with pytest.raises(InputError, match="a kind of rodent"):
        synsets(["mouse", "hamster", "beaver"])
    assert synsets(["mouse", "laptop", "joystick"])[0] == "mouse.n.04"


def test_a_key_that_is_nearly_a_class_is_an_error():
    rodent = wordnet().exact("mouse.n.01")
    for key in ("Mouse", "mosue"):
        with pytest.raises(InputError, match="did you mean 'mouse'"):
            synsets(["mouse", "laptop"], {key: rodent})
    assert synsets(["mouse", "aardvark"], {"mouse": rodent, "zebra": rodent})[0] == "mouse.n.01"


def distances(text):
    Path("tree.csv").write_text(text)
    return place([(name, None) for name in ("bus", "car", "ship")], Naming(hierarchy=Path("tree.csv"))).distances()[0]


@pytest.mark.parametrize("header", ["parent,child", "Superclass,Sub-class", "parent_id,class name", "category,name"])
def test_a_header_may_put_the_parent_first(cbctool, header):
    assert distances(f"{header}\nroad,bus\nroad,car\nwater,ship\n").tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("text", "words"),
    [("bus,road\ncar,Road\nship,water\n", "differ only in case"), ("road,bus\nroad,car\nwater,ship\n", "child first")],
)
def test_a_hierarchy_that_would_be_misread_is_refused(cbctool, text, words):
    with pytest.raises(InputError, match=words):
        distances(text)


def test_gml_says_that_it_is_undirected_and_graph_files_have_the_edge_limit(cbctool, monkeypatch):
    graph_model(["hamster", "zebra", "gorilla"], [[1], [1], [1]], "m.h5")
    cbctool("scg m.h5 -o g.gml")
    assert "  directed 0\n" in Path("g.gml").read_text()
    monkeypatch.setattr("cbctool.graph.formats.MAX_EDGES", 2)
    assert "limit of 2 edges" in cbctool("wordnet-score g.gml", status=1).error
