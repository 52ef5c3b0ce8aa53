from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from planted import scenes
from support import ODD_NAMES, write_features, write_list

from cbctool.heads.compnet.layer import LayerModel
from cbctool.store.model import read_model, write_model

PHOTO = "test/trousers/0002.jpg"


def texts(path):
    return [element.text for element in ElementTree.parse(path).iterfind(".//{*}text")]


@pytest.mark.parametrize("model", ["em", "hard", "compnet", "cbc", "linear", "gate"])
def test_the_contributions_drawn_add_up_to_the_score(project, model):
    (result,) = project(f"explain {PHOTO} -m {model}.h5 --json --format svg -o out").json
    (answer,), (predicted,) = result["models"], project(f"predict {PHOTO} -m {model}.h5 --json").json
    assert (answer["label"], answer["probability"]) == (predicted["label"], pytest.approx(predicted["probability"]))
    drawn = [float(text) for text in texts(result["picture"]) if text[0] in "+-" and text[-4:-3] == "."]
    for case in answer["classes"]:
        assert sum(part["contribution"] for part in case["parts"]) + case["rest"] + case["baseline"] == pytest.approx(
            case["score"], abs=1e-4
        )
        leads = sorted(
            (part["lead"] for part in case["parts"] if part["side"] == "for" and part["lead"] > 0), reverse=True
        )
        leads += [part["lead"] for part in case["parts"] if part["side"] == "absent"]
        others = case["score"] - case["baseline"] - case["shared"] - sum(leads)
        terms = [*leads, *filter(None, [case["shared"]]), others, *filter(None, [case["baseline"]])]
        assert drawn[: len(terms) + 1] == pytest.approx([*terms, case["score"]], abs=6e-4)
        del drawn[: len(terms) + 1]
        assert len({part["number"] for part in case["parts"]}) == len(case["parts"])
        for part in case["parts"]:
            found = part["box"] is not None
            assert found == (part["heat"] is not None) and (part["side"] == "against") == (found == part["negative"])
    assert "Key" in texts(result["picture"])
    if model != "gate":
        first, second = answer["classes"]
        temperature = project(f"info {model}.h5 --json").json["temperature"]
        odds = np.log(first["probability"] / second["probability"])
        assert (first["score"] - second["score"]) / temperature == pytest.approx(odds, abs=1e-3)


@pytest.mark.parametrize("options", ["", "--head compnet --fresh --concepts 16 --epochs 0"])
def test_a_part_that_both_classes_have_speaks_for_neither(cbctool, options):
    maps, labels, truth = scenes([[0, 1, 2, 3], [0, 1, 2, 4], [10, 11, 12, 13]], 15)
    write_features("f.h5", maps, labels)
    cbctool(f"train f.h5 {options} -o m.h5")
    first, second = cbctool("explain f.h5 -m m.h5 --json").json[0]["models"][0]["classes"]
    assert (first["label"], second["label"]) == ("0", "1") and first["shared"] == pytest.approx(second["shared"])
    leads = defaultdict(float)
    for part in first["parts"]:
        leads[truth[0].flat[np.argmax(part["heat"])]] += part["lead"]
    assert leads[3] > 0.7 * sum(leads.values()) > 0
    ours, theirs = ({part["number"]: part for part in case["parts"]} for case in (first, second))
    pairs = [(part, theirs[part["counterpart"]]) for part in ours.values() if part["counterpart"] in theirs]
    assert len(pairs) >= 3 and all(min(one["lead"], other["lead"]) <= 0 for one, other in pairs)


def test_stored_features_give_the_numbers_of_their_photos_but_no_picture(project):
    of_photos, of_features = (project(f"explain {data} -m cbc.h5 --json").json for data in ("occluded.h5", "grid.h5"))
    assert [row["models"] for row in of_photos] == [row["models"] for row in of_features]
    assert "--json does without" in project("explain grid.h5 -m cbc.h5", status=1).error


@pytest.mark.parametrize(("y", "x"), [(0, 1), (1, 0)])
def test_the_mask_lies_on_an_occluder_in_one_corner_of_a_wide_photo(project, y, x):
    pixels = np.array(Image.open(PHOTO).convert("RGB").resize((420, 140)))
    truth = np.zeros((140, 420), bool)
    truth[80 * y : 80 * y + 60, 240 * x : 240 * x + 180] = True
    pixels[truth] = (255, 0, 0)
    Image.fromarray(pixels).save("wide.png")
    (result,) = project("explain wide.png -m em.h5 --json -o out").json
    mask = np.asarray(Image.open(result["models"][0]["mask"])) > 0
    assert mask.shape == truth.shape and mask[truth].mean() > 0.9 and mask[~truth].mean() < 0.3
    regions = np.asarray(Image.open(result["models"][0]["region_mask"]))
    assert np.array_equal(regions == 2, mask) and set(regions.flat) == {0, 1, 2}


def test_why_not_this_class_and_nearest_training_patches(project):
    known = min(Path("train/sneaker").iterdir())
    (result,) = project(f"explain {known} -m cbc.h5 -m em.h5 --class trousers --train train --json").json
    cbc, compnet = result["models"]
    assert [case["label"] for case in compnet["classes"]] == ["sneaker", "trousers"]
    assert "against" in {part["side"] for part in cbc["classes"][1]["parts"]}
    for part in cbc["classes"][0]["parts"]:
        matches = [patch["match"] for patch in part["nearest"]]
        assert matches == sorted(matches, reverse=True) and matches[0] >= part["match"] - 1e-5
    assert "did you mean 'trousers'" in project(f"explain {known} -m cbc.h5 --class trouser", status=1).error


def test_equal_base_names_do_not_collide_and_odd_ones_stay_in_the_folder(project):
    photos = ["a/x.jpg", "b/x.jpg", 'c/..a"b&c $x_1$ 猫.jpg']
    for photo, source in zip(photos, Path("test/sandal").iterdir()):
        Path(photo).parent.mkdir()
        Path(photo).write_bytes(source.read_bytes())
    rows = project("explain -m cbc.h5 -o out", *photos).rows[1:]
    assert [row[0] for row in rows] == photos
    assert sorted(row[-1] for row in rows) == sorted(map(str, Path("out").iterdir())) and len(rows) == 3


def test_odd_class_names_stay_text_in_every_plot(project):
    write_list("odd.csv", ODD_NAMES)
    project("train odd.csv --backbone pixels --size 64 --epochs 1 -o m.h5")
    record = read_model("m.h5")
    record.reliance[:, 0] = 10 / 11  # so that the graph draws every class
    write_model("m.h5", record)
    project("occlude odd.csv --size 64 --level L1 --kind white -o o.h5")
    project("evaluate o.h5 -m m.h5 --plot evaluation.svg")
    project("info o.h5 --plot sheet.svg")
    project("scg m.h5 --threshold 0 --train odd.csv -o graph.svg")
    for picture in ("evaluation.svg", "sheet.svg", "graph.svg"):
        assert set(ODD_NAMES) <= set(texts(picture))
    (result,) = project(f"explain {PHOTO} -m m.h5 --class $x_1$ --format svg --json -o out").json
    assert "$x_1$" in texts(result["picture"])


@pytest.mark.parametrize(("ending", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_plots_in_each_format(project, ending, start):
    Path("tree.csv").write_text("sandal,shoe\nsneaker,shoe\ntrousers,garment\n")
    for line in (
        "evaluate grid.h5 test -m em.h5 -m linear.h5 --plot",
        "wordnet-score cbc.h5 --hierarchy tree.csv --threshold 0.1 --plot",
        "wordnet-score cbc.h5 --hierarchy tree.csv --threshold 1 --plot",
        "info cbc.h5 --plot",
        "info concepts.h5 --plot",
        "scg cbc.h5 --threshold 1 -o",
    ):
        project(f"{line} plot.{ending}")
        assert Path(f"plot.{ending}").read_bytes().startswith(start)
        Path(f"plot.{ending}").unlink()


def test_no_two_labels_of_a_graph_overlap():
    import networkx as nx

    from cbctool.views.layout import LINE, label_width, positions

    graph = nx.disjoint_union_all([nx.complete_graph(12), nx.gnm_random_graph(120, 110, 0), nx.star_graph(25)])
    graph = nx.relabel_nodes(graph, lambda node: f"class {'w' * (node % 15)}{node}")
    places = positions(graph, str)
    points, widths = np.array(list(places.values())), np.array([label_width(node) for node in places])
    apart = abs(points[:, None] - points)
    assert ((apart[..., 0] < (widths[:, None] + widths) / 2) & (apart[..., 1] < LINE)).sum() == len(graph)


@pytest.mark.parametrize("model", ["compnet.h5", "hard.h5", "cbc.h5", "gate.h5"])
def test_a_batch_is_scored_once_and_explained_as_its_images_are_alone(project, monkeypatch, model):
    def numbers(value):
        if isinstance(value, dict | list):
            return [x for item in (value.values() if isinstance(value, dict) else value) for x in numbers(item)]
        return [value]

    line, sizes, cosines = f"explain hidden.h5 -m {model} --json --device cpu --batch-size", [], LayerModel.cosines
    project("occlude test --size 112 --kind white --level L1 -o hidden.h5")
    alone = project(f"{line} 1").json
    monkeypatch.setattr(LayerModel, "cosines", lambda self, maps: sizes.append(len(maps)) or cosines(self, maps))
    assert numbers(project(f"{line} 12").json) == pytest.approx(numbers(alone), abs=2e-3)
    assert sizes == ([] if model == "cbc.h5" else [12])
