"""Photos and folders as people have them."""

import shutil
import struct
import unicodedata
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms
from support import assert_same_arrays, noise_photo

from cbctool.data.choosing import FITTING, TESTING
from cbctool.data.inputs import open_data
from cbctool.data.photo import Photo, load, warp
from cbctool.options import Reading

GREY = Image.fromarray(np.add.outer(np.arange(24) * 6, np.arange(32) * 3).astype(np.uint8))
EXTRACT = "extract-features --backbone pixels --size 32"


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    GREY.rotate(90, expand=True).save(path, exif=exif, quality=98)


def deep(bits, dtype):
    return Image.fromarray((np.asarray(GREY) / 255 * (2**bits - 1)).round().astype(dtype)).save


def deep_colour(path, bits):
    """Pillow cannot write 16-bit RGB."""
    values = (np.asarray(GREY.convert("RGB")) / 255 * (2**bits - 1)).round().astype(">u2")
    rows = b"".join(b"\0" + row.tobytes() for row in values)
    chunks = [
        (b"IHDR", struct.pack(">2I5B", *GREY.size, 16, 2, 0, 0, 0)),
        (b"IDAT", zlib.compress(rows)),
        (b"IEND", b""),
    ]
    packed = (
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)) for kind, data in chunks
    )
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))


def mistyped(path):
    """Turned, and with text where the resolution unit should be a number."""
    entries = [(0x0112, 3, 1, b"\x06\0\0\0"), (0x0128, 2, 4, b"abc\0"), (0x011A, 2, 4, b"72d\0")]
    exif = b"Exif\0\0II*\0\x08\0\0\0\x03\0" + b"".join(struct.pack("<HHI4s", *entry) for entry in entries) + bytes(4)
    GREY.rotate(90, expand=True).save(path, exif=exif, quality=98)


def heic(path):
    pillow_heif.from_pillow(GREY.convert("RGB")).save(path, quality=100)


SAVED = {
    **{f"{bits}-bit.png": deep(bits, np.uint16) for bits in (8, 10, 12, 14)},
    **{f"{bits}-bit-colour.png": partial(deep_colour, bits=bits) for bits in (12, 16)},
    **{f"{bits}-bit-in-32.tif": deep(bits, np.int32) for bits in (8, 12, 16, 24)},
    "12-bit-floats.tif": deep(12, np.float32),
    "floats.tif": Image.fromarray(np.asarray(GREY, np.float32) / 255).save,
    "mistyped.jpg": mistyped,
    "iphone.HEIC": heic,
    "plain.avif": lambda path: GREY.convert("RGB").save(path, quality=100),
    "camera.MPO": lambda path: GREY.save(path, "JPEG", quality=98),
    "grey.png": GREY.save,
    "palette.png": GREY.convert("P").save,
    "cmyk.jpg": lambda path: GREY.convert("RGB").convert("CMYK").save(path, quality=98),
    "opaque.png": GREY.convert("RGBA").save,
    "deep.png": Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257).save,
    "deep.tif": Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257).save,
    "rotated.jpg": rotated,
    "rotated.tiff": lambda path: GREY.rotate(90, expand=True).save(path, tiffinfo={0x0112: 6}),
    "lossless.webp": lambda path: GREY.save(path, lossless=True),
    "plain.bmp": GREY.save,
    "CAPITALS.JPEG": lambda path: GREY.save(path, quality=98),
    "really-a-png.jpg": lambda path: GREY.save(path, "PNG"),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_kind_of_photo_gives_the_same_pixels(tmp_path, name):
    SAVED[name](tmp_path / name)
    data = open_data(tmp_path, Reading())
    data.inspect()
    np.testing.assert_allclose(np.asarray(data.picture(0).rgb), np.asarray(GREY.convert("RGB")).astype(int), atol=3)


def test_floats_just_above_one_are_highlights(tmp_path):
    Image.fromarray(np.array([[0.2, 1.02]], np.float32)).save(tmp_path / "a.tif")
    assert np.asarray(load(Photo(str(tmp_path / "a.tif"), "")).rgb)[0, :, 0].tolist() == [51, 255]


def test_a_colour_profile_is_applied_and_a_damaged_one_is_not(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"gXYZ", b"rXYZ").replace(b"....", b"gXYZ")
    for profile, expected in ((swapped, (30, 200, 90)), (srgb, (200, 30, 90)), (b"damaged", (200, 30, 90))):
        Image.new("RGB", (4, 4), (200, 30, 90)).save(tmp_path / "a.png", icc_profile=profile)
        assert load(Photo(str(tmp_path / "a.png"), "")).rgb.getpixel((0, 0)) == pytest.approx(expected, abs=2)


def test_transparency_is_white_whatever_hides_under_it(tmp_path):
    Image.new("RGBA", (4, 4), (9, 200, 9, 0)).save(tmp_path / "clear.png")
    assert (np.asarray(load(Photo(str(tmp_path / "clear.png"), "")).rgb) == 255).all()


@pytest.mark.parametrize("size", [(1, 1), (3000, 2)])
def test_very_small_and_very_wide_photos(project, size):
    Image.new("RGB", size, (10, 20, 30)).save("odd.png")
    assert (warp(load(Photo("odd.png", "")).rgb, 8) == (10, 20, 30)).all()
    assert Path(project("explain odd.png -m em.h5").rows[1][-1]).is_file()


def test_clutter_and_links_change_nothing(project):
    project(f"{EXTRACT} test -o clean.h5")
    for name in (
        ".DS_Store",
        "Thumbs.db",
        "notes.txt",
        "sandal/._0001.jpg",
        "__MACOSX/a/b.jpg",
        "sandal/.ipynb_checkpoints/c.jpg",
    ):
        Path("test", name).parent.mkdir(parents=True, exist_ok=True)
        Path("test", name).write_text("not a photo")
    shutil.move("test/trousers", "elsewhere")
    Path("test/trousers").symlink_to("../elsewhere")
    Path("test/sandal/loop").symlink_to("..")
    project(f"{EXTRACT} test -o messy.h5")
    assert_same_arrays("clean.h5", "messy.h5")


def test_nested_folders_and_both_spellings_of_an_accent(tmp_path):
    noise_photo(tmp_path / unicodedata.normalize("NFD", "große Vögel") / "2024" / "a b.png")
    noise_photo(tmp_path / "007" / "x.png")
    index = open_data(tmp_path, Reading()).index
    assert index.classes == ["007", "große Vögel"] and index.names[1] == "große Vögel/2024/a b.png"


def test_train_and_test_are_splits_but_train_may_be_a_class(tmp_path):
    for name in ("train/train/1.png", "train/car/2.png", "test/train/3.png"):
        noise_photo(tmp_path / name)
    assert open_data(tmp_path, Reading(), FITTING).index.names.tolist() == ["train/car/2.png", "train/train/1.png"]
    assert open_data(tmp_path, Reading(), TESTING).index.present() == ["train"]
    assert open_data(tmp_path / "train", Reading(), TESTING).index.classes == ["car", "train"]


@pytest.mark.parametrize("cut", [0, 10, 700])
def test_an_unreadable_photo_stops_the_run_or_is_skipped_and_recorded(project, cut):
    project(f"{EXTRACT} test -o clean.h5")
    Path("test/sneaker/bad.jpg").write_bytes(next(Path("test/sandal").iterdir()).read_bytes()[:cut])
    error = project(f"{EXTRACT} test -o f.h5", status=1).error
    assert "test/sneaker/bad.jpg" in error and "--skip-bad" in error and not Path("f.h5").exists()
    assert "bad.jpg" in project(f"{EXTRACT} test --skip-bad --batch-size 1 -o f.h5").err
    assert project("info f.h5 --json").json["skipped"] == ["sneaker/bad.jpg"]
    assert_same_arrays("clean.h5", "f.h5")
    assert project("evaluate test -m cbc.h5 --skip-bad --json").json["conditions"][0]["n"] == 12
    project("train test --backbone pixels --size 32 --skip-bad --augment cutout --epochs 1 -o m.h5")
    assert project("info m.h5 --json").json["made_by"][-1]["skipped"] == ["sneaker/bad.jpg"]


@pytest.mark.parametrize("line", [EXTRACT, "occlude", "predict -m cbc.h5", "learn-vcs --backbone pixels"])
def test_skipping_everything_is_an_error(project, line):
    Path("bad.jpg").write_text("no")
    assert "can be read" in project(f"{line} bad.jpg --skip-bad", status=1).error


@pytest.mark.parametrize("turn", [1, 3, 6])
@pytest.mark.parametrize("box", [None, (301, 203, 905, 850)])
def test_a_large_jpeg_is_decoded_smaller_and_warps_to_the_same_pixels(tmp_path, turn, box):
    coarse = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = turn
    Image.fromarray(coarse).resize((1603, 1205)).save(tmp_path / "a.jpg", exif=exif, quality=95, subsampling=0)
    one = Photo(str(tmp_path / "a.jpg"), "a", box=box, keypoints=((1, 400, 500),))
    whole, reduced = load(one), load(one, warped_to=64)
    assert 128 <= min(reduced.rgb.size) <= min(whole.rgb.size) / 3.9
    assert (reduced.box, reduced.keypoints, reduced.digest) == (whole.box, whole.keypoints, whole.digest)
    assert abs(warp(reduced.rgb, 64).astype(int) - warp(whole.rgb, 64)).mean() < 1.5
