import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from planted import photo, write_photos
from support import FIXTURES, assert_same_arrays

from cbctool import load
from cbctool.data.occluded_views import HIDDEN, VIEWS, Occluders, occluder, on_own_colour
from cbctool.heads.compnet.segmenter import Segmenter
from cbctool.store.model import read_model
from cbctool.training import loop, plan

QUICK = "--backbone pixels --size 112 --occluders others"
COMPNET = "--head compnet --fresh --concepts 16"
PINK = (250, 60, 140)


def write_others(folder, colour, amount=6):
    """Photos of a thing of one colour before black."""
    Path(folder).mkdir()
    for i in range(amount):
        image = Image.new("RGB", (120, 100))
        image.paste(colour, (20 + i, 15, 95 + i, 85))
        image.save(f"{folder}/{i}.png")


@pytest.fixture
def painter(cbctool, monkeypatch):
    """Crops of painted objects, other things to hide them behind, and a cache of its own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    write_photos("crops", whole=False, each=8)
    write_others("others", PINK)
    return cbctool


def disc():
    cutout = Image.new("RGBA", (21, 21), (255, 255, 255, 0))
    cutout.paste((9, 200, 9, 255), mask=Image.fromarray(np.hypot(*np.mgrid[-10:11, -10:11]) < 10))
    return cutout


@given(st.integers(0, 10**6), st.sampled_from(sorted({*VIEWS})), st.booleans(), st.booleans())
def test_a_view_hides_its_share_of_the_object_and_never_behind_white(seed, kind, is_boxed, has_cutouts):
    target = np.ones((48, 48), bool)
    target[20:] = target[:, :9] = not is_boxed
    occluders = Occluders([on_own_colour(disc())], [disc()] * has_cutouts)
    pixels, mask = occluder(kind, target, occluders, np.random.default_rng(seed))
    assert HIDDEN[0] <= mask[target].mean() < HIDDEN[1]
    assert pixels[mask][:, 0].max() < 30


def test_the_segmenter_agrees_with_its_formulas():
    random = torch.Generator().manual_seed(0)
    mu, bias, centre, maps = (torch.randn(*shape, generator=random) for shape in ((10, 5), (10,), (5,), (1, 2, 2, 5)))
    state = {"mu": mu, "bias": bias, "centre": centre, "log_doubt": torch.tensor([-1.0])}
    segmenter = Segmenter({"classes": 3, "own": 2, "kappa": 4.0}, state)
    cosines = torch.cosine_similarity((maps - centre).view(4, 1, 5), mu[None], dim=-1)
    kinds = (4 * cosines + bias).softmax(1).view(4, 5, 2).sum(2)
    gains = torch.log1p(kinds[:, :3] / kinds[:, 3:].sum(1, keepdim=True)).mean(0)
    segmentation = segmenter(maps)
    torch.testing.assert_close(segmenter.terms(segmentation)[0].sum(0), gains / (gains.max() + np.exp(-1.0)))
    torch.testing.assert_close(segmentation.occlusion()[0], kinds[:, 4].logit())
    on_object, hidden = torch.tensor([[True, True, False, False]]), torch.tensor([[0, 1, 0.25, 0]])
    logs = kinds.log()
    expected = -(logs[0, 1] + logs[1, 4] + 0.25 * logs[2, 4] + 0.75 * logs[2, 3] + logs[3, 3]) / 4
    torch.testing.assert_close(segmentation.cross_entropy(torch.tensor([1]), on_object, hidden)[0], expected)


@pytest.mark.parametrize("head", ["--head linear", "--head cbc", COMPNET])
def test_views_teach_every_head_an_occluder_that_looks_like_a_class(painter, head):
    for seed in range(4):
        image = photo((224, 224), [("cool", (20, 20, 200, 200))], seed=seed)
        image.paste(PINK, (20, 20, 200, 145) if seed % 2 else (75, 20, 200, 200))
        Path("hidden/cool").mkdir(parents=True, exist_ok=True)
        image.save(f"hidden/cool/{seed}.png")
    painter(f"train crops {head} {QUICK} -o taught.h5")
    assert painter("evaluate hidden -m taught.h5 --json").json["mean_accuracy"] == 1
    assert painter("evaluate crops -m taught.h5 --json").json["mean_accuracy"] == 1
    if head == "--head linear":
        painter("train crops --head linear --backbone pixels --size 112 -o plain.h5")
        assert painter("evaluate hidden -m plain.h5 --json").json["mean_accuracy"] == 0


def test_masks_teach_the_map_and_explanations_add_up(painter):
    painter(f"train crops {COMPNET} {QUICK} -o m.h5")
    image = photo((224, 224), [("warm", (20, 20, 200, 200))])
    image.paste(PINK, (0, 0, 224, 140))
    classifier = (model := load("m.h5", "cpu")).classifier
    (scores, occlusion), attribute = classifier.explain(model.backbone.of_images([image]))
    rows = len(occlusion[0]) * 140 // 224
    assert (occlusion[0, :rows] > 0).all() and (occlusion[0, rows + 1 :] > 0).float().mean() < 0.2
    for label in (0, 1):
        attribution = attribute(0, label)
        assert attribution.baseline == pytest.approx(0, abs=1e-5)
        assert sum(part.contribution for part in attribution.parts) == pytest.approx(float(scores[0, label]), abs=1e-5)


def test_views_are_extracted_once_for_all_seeds_and_heads_and_again_for_other_photos(painter):
    def extracts(more, output="m.h5"):
        return f"from {16 * len(VIEWS)} images" in painter(f"train crops {QUICK} --epochs 1 {more} -o {output}").err

    assert extracts("", "first.h5")
    assert not extracts("--seed 1") and not extracts("--head linear") and not extracts("", "again.h5")
    assert_same_arrays("first.h5", "again.h5")
    (kept,) = Path("cache").rglob("*.cached")
    kept.write_bytes(b"damaged")
    assert extracts("", "mended.h5")
    assert_same_arrays("first.h5", "mended.h5")
    photo((224, 224), [("warm", (9, 9, 200, 200))]).save("crops/warm/0.png")
    assert extracts("")
    shutil.copy(FIXTURES / "photos/test/shirt/0004.jpg", "others")
    assert extracts("")


@pytest.mark.parametrize("options", ["--head linear", "--head cbc", f"{COMPNET} --occluders others"])
def test_one_photo_a_class_is_enough(painter, options):
    write_photos("one", whole=False, each=1)
    said = painter(f"train one --backbone pixels --size 64 --look object {options} -o m.h5").err
    assert "nothing was held out" in said
    assert painter("evaluate crops -m m.h5 --json").json["mean_accuracy"] == 1


def test_a_cache_that_cannot_be_written_does_not_stop_training(painter):
    Path("cache").write_text("a file")
    assert "occluded views" in painter(f"train crops {QUICK} --head linear -o m.h5").err


def test_a_view_stays_in_its_photos_fold(painter, monkeypatch):
    trained, start = [], loop.Trainer.__init__
    monkeypatch.setattr(loop.Trainer, "__init__", lambda *given: (trained.append(given[2]), start(*given))[1])
    painter(f"train crops {QUICK} --epochs 1 -o m.h5")
    assert len(trained) > 2 and min(map(len, trained)) < max(map(len, trained)) == 16 * (1 + len(VIEWS))
    for data in trained:
        photos, rows = np.unique(data.originals().rows, return_counts=True)
        assert (rows == 1 + len(VIEWS)).all() and np.isin(photos, data.rows).all()
        assert data.labels.tolist() == (data.originals().rows // 8).tolist()


def test_a_batch_of_images_and_views_keeps_its_order(painter, monkeypatch):
    def read_both_ways(*given):
        data = (made := with_views(*given)).with_views()
        order = np.random.default_rng(0).permutation(len(data))
        torch.testing.assert_close(next(data.read([order]))[0], torch.cat([maps[0] for maps, _ in data])[order])
        return made

    with_views = plan.with_views
    monkeypatch.setattr(plan, "with_views", read_both_ways)
    assert "occluded views" in painter(f"train crops {QUICK} --head linear -o m.h5").err


def test_photos_are_cut_out_and_those_of_a_trained_class_are_left_out(painter):
    line = "train crops --head linear --backbone pixels --size 112 -o m.h5 --occluders"
    assert "6 photos and 6 cut-outs" in painter(f"{line} others").err
    Path("sorted").mkdir()
    shutil.copytree("others", "sorted/pink")
    shutil.copytree("crops/warm", "sorted/warm")
    assert "using 6 photos" in painter(f"{line} sorted").err
    for folder in ("deep/a/x", "deep/b/y"):
        shutil.copytree("others", folder)
    assert "using 12 photos" in painter(f"{line} deep").err
    assert "needs other things" in painter(f"{line} crops", status=1).error


def test_testing_behind_the_training_occluders_is_pointed_out(painter):
    shutil.copytree(FIXTURES / "cutouts", "bags")
    painter("occlude crops --kind object --level L1 --size 112 --occluders bags -o grid.h5")
    for folder, is_leak in (("bags", True), ("others", False)):
        painter(f"train crops --head linear --backbone pixels --size 112 --occluders {folder} -o m.h5")
        assert ("trained behind the occluders" in painter("evaluate grid.h5 -m m.h5").err) == is_leak


def test_a_model_is_edited_followed_and_continued(painter):
    painter("extract-features crops --backbone pixels --size 112 -o f.h5")
    painter(f"train crops f.h5 {COMPNET} --occluders others --epochs 1 -o m.h5")
    assert "trained behind others" in painter("edit f.h5 -m m.h5 --remove 1 -o e.h5", status=2).error
    painter("edit crops f.h5 -m m.h5 --remove 1 --occluders others -o e.h5")
    painter("train crops f.h5 --like m.h5 --occluders others -o like.h5")
    assert "without the --occluders" in painter("train f.h5 --like m.h5 -o plain.h5").err
    assert "without --occluders" in painter("train f.h5 --head compnet -m m.h5 --epochs 1 -o more.h5").err
    kept = {name: "segmenter.mu" in read_model(f"{name}.h5").parameters for name in ("e", "like", "plain", "more")}
    assert kept == {"e": True, "like": True, "plain": False, "more": False}
    assert "edit DATA features.h5 -m trained.h5 --remove 1 --occluders others" in painter("info e.h5 --config").out


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("f.h5 --occluders others", 1, "name the photos"),
        ("crops f.h5 --occluders missing", 1, "missing"),
        ("crops --occluders others --augment cutout", 2, "cannot go with"),
        (f"crops f.h5 {COMPNET} --occluders others --hide 0.5", 2, "--hide only applies without --occluders"),
    ],
)
def test_what_cannot_be_trained_on_views_is_refused(painter, line, status, words):
    painter("extract-features crops --backbone pixels --size 112 -o f.h5")
    assert words in painter(f"train {line} -o m.h5", status=status).error
    assert not Path("m.h5").exists()
