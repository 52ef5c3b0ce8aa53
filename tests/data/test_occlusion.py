from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from support import arrays_of, noise_photo

from cbctool.data.conditions import BANDS, GRID
from cbctool.data.occluders import texture_source
from cbctool.data.occlusion import occlude_one
from cbctool.data.photo import Picture
from cbctool.data.scattered import SCATTERED
from cbctool.store.collection import MASKS, PIXELS, Collection


def disc(size, box):
    image = Image.new("L", (size, size))
    ImageDraw.Draw(image).ellipse(box, fill=255)
    return image


@given(st.integers(0, 10**6), st.integers(24, 64), st.sampled_from([None, (2, 2, 14, 20), (0, 10, 23, 12)]))
def test_the_hidden_share_of_the_object_is_inside_its_band(seed, size, box):
    silhouette, cutout = box and disc(size, box), Image.new("RGB", (20, 20), "red")
    cutout.putalpha(disc(20, (0, 4, 19, 15)))
    target = np.asarray(silhouette) > 0 if box else np.ones((size, size), bool)
    picture = Picture(Image.new("RGB", (size, size), "blue"), 0, None, silhouette)
    made = occlude_one(picture, GRID[1:], size, [seed], texture_source(None, size), [cutout])
    for condition, (pixels, mask) in zip(GRID[1:], made):
        low, high = BANDS[condition[:2]]
        assert low <= mask[target].mean() < high
        assert (pixels[~mask] == (0, 0, 255)).all()


def test_the_default_is_the_whole_grid_and_masks_mark_what_changed(made):
    grid = Collection(made / "occluded.h5")
    assert grid.index.conditions.tolist() == GRID * 12
    pixels, masks = grid.rows(PIXELS, range(13)), grid.rows(MASKS, range(13))
    assert not masks[0].any() and (pixels[1][masks[1]] == 255).all() and pixels[2][masks[2]].std() > 60
    assert not ((pixels != pixels[0]).any(-1) & ~masks).any()


def test_chosen_conditions_textures_and_seed(project):
    Image.new("RGB", (9, 9), (1, 2, 3)).save("cloth.png")
    line = "occlude test --size 32 --kind texture --level L1 --level L3 --textures cloth.png"
    project(f"{line} -o o.h5")
    grid = Collection("o.h5")
    assert set(grid.index.conditions) == {"L1-texture", "L3-texture"}
    assert (grid.rows(PIXELS, [0])[grid.rows(MASKS, [0])] == (1, 2, 3)).all()
    assert project(line).data == project(line).data != project(f"{line} --seed 1").data
    assert "--occluders" in project("occlude test --kind object", status=2).error


def test_in_a_whole_photo_the_level_is_a_share_of_the_objects_box(cbctool):
    noise_photo("a.png", (200, 100))
    Path("list.csv").write_text("path,label,xmin,ymin,xmax,ymax\na.png,thing,100,0,200,50\n")
    cbctool("occlude list.csv --no-crop --kind white --level L3 --size 64 -o grid.h5")
    (mask,) = np.unpackbits(arrays_of("grid.h5")["masks"], axis=-1)
    assert 0.6 <= mask[:32, 32:].mean() < 0.8 and mask.mean() < 0.5


@given(st.integers(0, 10**6), st.integers(24, 96), st.sampled_from([None, (2, 2, 14, 20)]))
def test_fences_and_leaves_hide_their_share_too(seed, size, box):
    silhouette, conditions = box and disc(size, box), [f"{level}-{kind}" for level in BANDS for kind in SCATTERED]
    target = np.asarray(silhouette) > 0 if box else np.ones((size, size), bool)
    picture = Picture(Image.new("RGB", (size, size), "blue"), 0, None, silhouette)
    for condition, (pixels, mask) in zip(conditions, occlude_one(picture, conditions, size, [seed], None, [])):
        low, high = BANDS[condition[:2]]
        assert low <= mask[target].mean() < high
        assert ((pixels != (0, 0, 255)).any(-1) == mask).all()


def test_scattered_occluders_leave_many_gaps_and_come_only_when_asked_for(project):
    project("occlude test/sandal --kind leaves --kind white --kind fence --level L2 -o o.h5")
    grid = Collection("o.h5")
    assert grid.index.conditions.tolist() == ["L2-white", "L2-fence", "L2-leaves"] * 4
    edges = np.diff(grid.rows(MASKS, range(12)), axis=2).sum(2).mean(1).reshape(4, 3)
    assert (edges[:, 0] < 4).all() and (edges[:, 1:] > 6).all()
