from pathlib import Path

import numpy as np
import pytest
from support import graph_model

from cbctool.graph.taxonomy import place
from cbctool.graph.wordnet import wordnet
from cbctool.options import Naming

ANIMALS = ["leopard", "snow leopard", "hyena", "paper towel", "custard apple"]
RELIANCE = [[0.95, 0.85, 0], [0.95, 0, 0], [0, 0.85, 0], [0, 0, 0.5], [0, 0, 0.5]]


def test_the_papers_examples_and_imagenets_chance():
    assert place([(name, None) for name in ANIMALS[:3]], Naming()).distances()[0].tolist() == [0, 1, 2]
    everything = place([(wnid, wnid) for wnid in wordnet().imagenet], Naming()).distances()
    assert np.triu(everything).sum(dtype=int) == 2_508_509


@pytest.mark.parametrize("source", ["model.h5", "g.gml", "g.graphml", "g.json"])
def test_a_model_and_its_graphs_score_alike(cbctool, source):
    graph_model(ANIMALS, RELIANCE, "model.h5")
    if source != "model.h5":
        cbctool(f"scg --drop-isolated -o {source}")
    result = cbctool(f"wordnet-score {source} --json").json
    distances = place([(name, None) for name in ANIMALS], Naming()).distances()
    assert (result["edges"], result["mean_distance"], result["histogram"]) == (2, 1.5, {"1": 1, "2": 1})
    assert result["chance_distance"] == pytest.approx(distances.sum() / 20)
    assert cbctool(f"wordnet-score {source} --json --threshold 0.85").json["edges"] == 1


def test_sweep_rows_and_p_value(cbctool):
    graph_model(ANIMALS, RELIANCE, "model.h5")
    result = cbctool("wordnet-score --threshold 0.4 --sweep --edges --json").json
    assert [(row["class_a"], row["class_b"]) for row in result["rows"]][::2] == [tuple(ANIMALS[3:]), tuple(ANIMALS[:2])]
    assert result["rows"][-1]["ancestor"] == "big_cat.n.01"
    edges = {row["threshold"]: row["edges"] for row in result["sweep"]}
    assert [edges[t] for t in (0.1, 0.48, 0.5, 0.9, 0.96)] == [3, 3, 2, 1, 0]
    # Of the 60 ways to place a path of three, 4 have the distances 1 and 2.
    assert cbctool("wordnet-score --json").json["p_value"] == pytest.approx(4 / 60, abs=0.01)
    cbctool("scg -o g.gml")
    assert cbctool("wordnet-score g.gml --sweep --json").json["sweep"][0]["threshold"] == 0.8
    assert "only edges above 0.8" in cbctool("wordnet-score g.gml --threshold 0.4", status=1).error


def test_a_foreign_graph_counts_each_pair_once(cbctool):
    nodes = "".join(
        f'node [ id {i} label "x" wnid "{w}" ]' for i, w in enumerate(["n02128385", "n02128757", "n02117135"])
    )
    Path("g.gml").write_text(f"graph [ directed 1 {nodes} edge [ source 0 target 1 ] edge [ source 1 target 0 ] ]")
    result = cbctool("wordnet-score g.gml --json").json
    assert (result["edges"], result["mean_distance"], result["chance_distance"]) == (1, 1, pytest.approx(5 / 3))


def test_an_ambiguous_name_gets_a_mapping_to_edit(cbctool):
    graph_model(["bus", "bicycle", "car.n.01"], np.ones((3, 1)), "model.h5")
    lines = cbctool("wordnet-score model.h5", status=1).err.splitlines()
    assert len(lines) == 1 + 4 and "--synsets" in lines[0]
    Path("synsets.yaml").write_text("\n".join([lines[1].removeprefix("#"), *lines[2:]]))
    assert cbctool("wordnet-score --synsets synsets.yaml --json").json["edges"] == 3


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.yaml", b"\xef\xbb\xbfno: leopard.n.02\r\n007: n02128757\r\nNA: hyena.n.01\r\n"),
        ("s.tsv", "class\tsynset\nno\tleopard.n.02\n007\tn02128757\n\nNA\thyena.n.01\n".encode("utf-16")),
        ("s.csv", b"no; leopard.n.02\n007;n02128757;\nNA;hyena.n.01"),
    ],
)
def test_synset_maps_as_people_save_them(cbctool, name, content):
    graph_model(["no", "007", "NA"], np.ones((3, 1)), "model.h5")
    Path(name).write_bytes(content)
    assert cbctool(f"wordnet-score --synsets {name} --json").json["histogram"] == {"1": 1, "2": 2}


def test_a_users_hierarchy(cbctool):
    graph_model("abc", [[1, 1], [1, 0], [0, 1]], "model.h5")
    Path("tree.csv").write_text("child,parent\na,x\nb,x\nc,y\nx,top\ny,top\n")
    rows = cbctool("wordnet-score --hierarchy tree.csv --edges --json").json["rows"]
    assert [(row["distance"], row["ancestor"]) for row in rows] == [(2, "top"), (1, "x")]
    Path("tree.csv").write_text("a,x\nb,x\nc,x\nx,a\n")
    assert "its own ancestor" in cbctool("wordnet-score --hierarchy tree.csv", status=1).error
