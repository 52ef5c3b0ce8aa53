"""Copies are recognised by their content."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import FIXTURES

from cbctool.data.inputs import open_data
from cbctool.data.photo import Photo, load
from cbctool.options import Reading, Validation
from cbctool.runtime.device import CPU
from cbctool.store.copies import no_sketches, photo_numbers, sketch, stored_sketches
from cbctool.store.model import read_model
from cbctool.training.datasets import StoredFeatures
from cbctool.training.folds import held_out_folds

CHANGES = [("jpg", 112, {"quality": 40}), ("png", 64, {}), ("webp", 300, {}), ("gif", 112, {})]


def copy_changed(source, target):
    for i, photo in enumerate(sorted(Path(source).glob("*/*.jpg"))):
        ending, side, options = CHANGES[i % len(CHANGES)]
        Path(target, photo.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(photo).resize((side, side)).save(
            Path(target, photo.parent.name, f"{photo.stem}-copy.{ending}"), **options
        )


def numbers(images):
    return photo_numbers(np.arange(len(images)), np.stack([sketch(image.convert("RGB")) for image in images]))


def test_changed_training_photos_are_noticed_and_other_photos_are_not(project):
    copy_changed("train", "copies")
    project("occlude copies --size 112 --kind white --level L3 -o hidden.h5")
    for data, seen in (("copies", 60), ("hidden.h5", 60), ("test", 0)):
        result = project(f"evaluate {data} -m gate.h5 --json")
        assert result.json["seen_in_training"] == seen and ("flatter" in result.err) == bool(seen)


def test_split_and_the_folds_keep_copies_on_one_side(project):
    copy_changed("train", "train")
    project("split train --backbone pixels --test 0.3 -o list.csv")
    with open("list.csv") as file:
        rows = {(Path(row["path"]).parent, Path(row["path"]).stem[:4], row["split"]) for row in csv.DictReader(file)}
    assert len(rows) == 60 and sum(split == "test" for *_, split in rows) == 18
    project("extract-features train --like train.h5 -o f.h5")
    stored = open_data("f.h5", Reading())
    index, data = stored.index, StoredFeatures(stored, stored.collection.spec, 0, CPU)
    originals = np.array([name.partition(".")[0].removesuffix("-copy") for name in index.names])
    for fold in held_out_folds(data, Validation(), 0):
        assert fold.any() and not {*originals[fold]} & {*originals[~fold]}


def test_different_photos_of_one_kind_are_no_copies():
    photos = [Image.open(path) for path in sorted((FIXTURES / "photos").glob("*/*/*.jpg"))]
    assert len({*numbers(photos)}) == len(photos) > 300


def test_colour_tells_photos_apart_unless_one_has_lost_it():
    grey = np.asarray(Image.open(next((FIXTURES / "photos/train/coat").iterdir())).convert("RGB"))
    red, blue = (Image.fromarray((grey * tint).astype(np.uint8)) for tint in ((1, 0.3, 0.3), (0.3, 0.45, 1)))
    blank = [Image.new("RGB", (40, 40), colour) for colour in ("white", "black", "white")]
    assert numbers([red, blue, *blank]).tolist() == [0, 1, 2, 3, 2]
    assert numbers([red, red.convert("L")]).tolist() == [0, 0]


def test_a_crop_has_the_sketch_of_its_photo():
    path = str(next((FIXTURES / "photos/train/coat").iterdir()))
    np.testing.assert_array_equal(load(Photo(path, "a", box=(5, 9, 60, 70))).sketch, load(Photo(path, "a")).sketch)


def test_a_sketch_never_changes():
    ramp = Image.fromarray((np.outer(np.arange(24), np.arange(24)) % 251).astype(np.uint8)).convert("RGB")
    assert sketch(ramp).tobytes().hex() == (
        "cbdf7d56bc211d80895807e0fed73f95b58ebf26168a259fda5b4ce1e565704e55808001"
        "e7fff30047ff3eff45ffb200f2fffffc2dfd6e00d2fcc4fd72003400afffb8fffeffd000afffe0fd2efff9fe410059ff"
        "260186fc7bffa203deff0d0287001800"
    )


@pytest.mark.parametrize("flipped", [0, 12, 20])
def test_copies_are_found_among_many(flipped):
    random, amount = np.random.default_rng(0), 5000
    bits = random.integers(0, 2, (amount, 256), np.uint8)
    changed = bits[:200] ^ (random.random((200, 256)).argsort(1) < flipped)
    sketches = np.hstack([np.packbits(np.vstack([bits, changed]), 1), np.ones((amount + 200, 4), np.uint8)])
    found = photo_numbers(np.arange(amount + 200), stored_sketches(sketches, amount + 200))
    assert (found[:200] == found[amount:]).all() and len({*found}) == amount


def test_without_sketches_only_equal_files_are_copies():
    assert photo_numbers(np.array([7, 8, 7]), no_sketches(3)).tolist() == [0, 1, 0]
    old = read_model(next((FIXTURES / "format-1").glob("cbc*.h5")))
    assert len(old.digests) and len(old.sketches) == 0


def shots(amount, side=96):
    """One product under a fixed camera, which every other time has a scratch."""
    random, product = (
        np.random.default_rng(0),
        Image.open(min((FIXTURES / "photos/train/sneaker").iterdir())).convert("L"),
    )
    for i in range(amount):
        shot = product.resize((side, side)).rotate(0, translate=tuple(random.integers(-1, 2, 2)))
        if i % 2:
            x, y = random.uniform(0.3 * side, 0.6 * side, 2)
            ImageDraw.Draw(shot).line((x, y, x + side / 6, y + side / 10), 255, max(1, side // 64))
        noisy = np.asarray(shot) * random.normal(1, 0.02) + random.normal(0, 3, (side, side))
        yield Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def forms(amount):
    random = np.random.default_rng(0)
    for _ in range(amount):
        draw = ImageDraw.Draw(page := Image.new("L", (600, 800), 255))
        for top in range(100, 700, 50):
            draw.rectangle((200, top, 560, top + 35), outline=0, width=2)
            draw.text((210, top + 5), "".join(random.choice([*"abcdefgh "], random.integers(3, 25))), 0, font_size=20)
        yield page


def saved_again(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


@pytest.mark.parametrize("series", [lambda: shots(40), lambda: shots(200, 256), lambda: forms(40), lambda: forms(3)])
def test_a_series_of_look_alikes_has_no_copies(series):
    images = list(series())
    assert len({*numbers(images)}) == len(images)


def test_a_lossless_copy_is_found_within_a_series():
    images = list(shots(40))
    found = numbers([*images, images[3].copy()])
    assert found[-1] == found[3] and len({*found}) == 40


def test_a_series_is_split_like_any_other_photos(cbctool):
    for i, shot in enumerate(shots(40)):
        Path("set", label := ("good", "scratched")[i % 2]).mkdir(parents=True, exist_ok=True)
        shot.save(f"set/{label}/{i}.png")
    assert "32 images for training and 8 for testing" in cbctool("split set --backbone pixels -o list.csv").err
    assert "0 copies" in cbctool("audit set --backbone pixels --size 32").err


def test_sketches_of_version_2_find_copies_but_none_in_a_series():
    photo = Image.open(min((FIXTURES / "photos/train/coat").iterdir()))
    images = [photo, saved_again(photo, 50), *forms(20)]
    old = stored_sketches(np.stack([sketch(image.convert("RGB"))[:36] for image in images]), 22)
    assert photo_numbers(np.arange(22), old).tolist() == [0, *range(21)]
