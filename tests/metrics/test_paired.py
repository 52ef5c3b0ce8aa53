import numpy as np
import pytest
from scipy import stats

from cbctool.metrics import bootstrap
from cbctool.metrics.paired import paired_difference
from cbctool.store.index import Index


def grid(random, photos, conditions, skills=(1.0, 1.0)):
    """Two models' answers (N, 1), in which each photo is hard in general and in its own way for each model."""
    shared = random.normal(size=(photos, 1))
    noise = [random.normal(size=(photos, 1)) + random.normal(size=(photos, conditions)) for _ in skills]
    first, second = ((shared + own < skill).reshape(-1, 1) for own, skill in zip(noise, skills))
    return first, second, *np.indices((photos, conditions)).reshape(2, -1)


def test_without_a_true_difference_one_interval_in_twenty_excludes_zero(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 400)
    random, by_photo, by_image = np.random.default_rng(0), [], []
    for _ in range(400):
        first, second, photos, conditions = grid(random, 50, 8)
        for excluded, units in ((by_photo, photos), (by_image, np.arange(len(photos)))):
            low, high = paired_difference(first, second, units, conditions)[-1]["interval"]
            excluded.append(not low <= 0 <= high)
    assert 0.025 < np.mean(by_photo) < 0.08 and np.mean(by_image) > 0.12


def test_the_interval_is_scipys_with_crops_and_uneven_conditions():
    random = np.random.default_rng(1)
    first, second, photos, conditions = grid(random, 400, 3, (1.5, 1.0))
    kept = random.random(len(photos)) < np.array([1, 0.7, 0.5])[conditions]
    first, second, photos, conditions = first[kept], second[kept], photos[kept] * 2 // 3, conditions[kept]
    gains = (first * 1.0 - second)[:, 0]

    def statistic(drawn):
        weights = np.bincount(drawn, minlength=photos.max() + 1)[photos]
        each = [np.average(gains[conditions == c], weights=weights[conditions == c]) for c in range(3)]
        return np.array([*each, np.mean(each)])

    theirs = stats.bootstrap([np.unique(photos)], statistic, n_resamples=4000, method="percentile", random_state=0)
    ours = paired_difference(first, second, photos, conditions)
    np.testing.assert_allclose([row["difference"] for row in ours], statistic(np.unique(photos)), atol=1e-9)
    gaps = np.array([row["interval"] for row in ours]).T - theirs.confidence_interval
    assert (abs(gaps) < 0.15 * theirs.standard_error).all()


def test_copies_of_an_image_do_not_narrow_the_interval():
    once = grid(np.random.default_rng(2), 80, 2)
    thrice = [np.repeat(array, 3, axis=0) for array in once]
    assert paired_difference(*thrice)[-1]["interval"] == pytest.approx(paired_difference(*once)[-1]["interval"])


@pytest.mark.parametrize(("photos", "reach"), [(1, 0.79345), (20, 0.16113)])
def test_models_that_always_agree_are_not_certainly_equal(photos, reach):
    right = np.ones((photos, 1))
    row = paired_difference(right, right, np.arange(photos), np.zeros(photos, int))[-1]
    assert row["difference"] == 0 and row["interval"] == pytest.approx([-reach, reach], abs=1e-5)


def test_one_disagreement_leaves_room_for_the_other_model_to_be_better():
    first, second = np.ones((200, 1)), np.arange(200)[:, None] > 0
    low, high = paired_difference(first, second, np.arange(200), np.zeros(200, int))[-1]["interval"]
    assert low < -0.01 and high > 0.02


def test_the_seed_range_spans_every_two_seeds():
    first, second = (np.arange(10)[:, None] < right for right in ([9, 7], [6, 4, 5]))
    row = paired_difference(first, second, np.arange(10), np.zeros(10, int))[-1]
    assert (row["difference"], row["seed_range"]) == (0.3, [0.1, 0.5])


def test_images_are_of_one_photo_by_their_file_or_by_their_name():
    rows = [
        ("L0/car/a.jpg", "L0", 1, 0),
        ("L1-white/car/a.png", "L1-white", 2, 0),
        ("L1-white/car/crop of a.png", "L1-white", 2, 0),
        ("L0/car/more/a.jpg", "L0", 3, 1),
        ("carLEVELONE/b.JPEG", "L1-object", 4, 2),
        ("carLEVELNINE/b.JPEG", "L3-object", 5, 2),
        ("set.1", "", 6, 3),
        ("set.2", "", 7, 4),
    ]
    names, conditions, digests, expected = (np.array(column, object) for column in zip(*rows))
    index = Index(["car"], names, np.zeros(8, int), np.full(8, ""), conditions, digests.astype(np.uint64))
    assert index.grouping.numbers.tolist() == expected.tolist()
