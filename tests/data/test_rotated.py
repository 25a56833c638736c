import numpy as np
import pytest
from scipy import ndimage, stats

from domi_jax.data import rotated
from domi_jax.data.benchmarks import rotation
from domi_jax.data.benchmarks.base_images import base_images

ROLES = ("train", "validation", "test")


def recipe(data):
    return data.fingerprint(np.arange(0))


def test_rotation_matches_scipy_and_compiles_once():
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(1100, 28, 28), dtype=np.uint8)
    angles = rng.integers(-180, 181, size=1100)
    turned = rotation.rotate(images, angles)
    for row in range(0, 1100, 37):
        truth = ndimage.rotate(
            images[row].astype(float), angles[row], reshape=False, order=1, mode="grid-constant"
        )
        assert np.abs(turned[row] - truth).max() < 0.51
    upright, quarter = rotation.rotate(images[:2], np.array([0, 90]))
    np.testing.assert_array_equal(upright, images[0])
    np.testing.assert_array_equal(quarter, np.rot90(images[1]))
    assert rotation._resample._cache_size() == 1


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist"])
def test_default_benchmark(name):
    bench, base = rotated(name, "sample"), base_images(name, "sample")
    assert bench.source == "bundled sample (8,000 of 70,000 images)"
    assert bench.train.domain_names == bench.validation.domain_names == list(range(15, 76))
    assert bench.test.domain_names == [0, 90]
    assert bench.train.class_names == list(range(10))
    assert set(bench.train.domain_sizes) == {2000} and set(bench.validation.domain_sizes) == {400}
    ids = bench.test.x.base_ids
    np.testing.assert_array_equal(bench.test.y, base.labels[ids])
    np.testing.assert_array_equal(bench.test.x[:5, :, :, 0], base.images[ids[:5]])
    np.testing.assert_array_equal(bench.test.x[-1, :, :, 0], np.rot90(base.images[ids[-1]]))
    assert bench.test.x[:0].shape == (0, 28, 28, 1)


@pytest.mark.parametrize("development", [False, True])
def test_splits_share_no_base_image(development):
    bench = rotated("mnist", "sample", 3, development=development)
    train, validation, test = (set(getattr(bench, role).x.base_ids.tolist()) for role in ROLES)
    assert not train & validation and not train & test and not validation & test
    assert max(train | validation) < 6000
    assert max(test) < 6000 if development else min(test) >= 6000


def test_each_domain_has_its_own_draw_without_repeats():
    draws = rotated("mnist", "sample", train_per_domain=50).train.x.base_ids.reshape(61, 50)
    assert len({frozenset(draw) for draw in draws.tolist()}) == 61
    assert all(len(set(draw)) == 50 for draw in draws.tolist())


def test_only_the_seed_changes_training_and_validation():
    first = rotated("mnist", "sample", 1, shortcut=0.9)
    same = rotated("mnist", "sample", 1, shortcut=0.9, test_angles=[5], test_per_domain=7)
    other = rotated("mnist", "sample", 2, shortcut=0.9)
    assert len(same.test) == 7
    assert recipe(first.train) == recipe(same.train) != recipe(other.train)
    assert recipe(first.validation) == recipe(same.validation) != recipe(other.validation)


def test_shortcut_names_the_class_in_training_and_nothing_at_test():
    bench = rotated("mnist", "sample", shortcut=0.95)
    for data in (bench.train, bench.validation):
        honest = np.bincount(data.domain_ids, data.x.marks == data.y) / data.domain_sizes
        np.testing.assert_allclose(honest, 0.95)
    offsets = (bench.train.x.marks - bench.train.y) % 10
    assert stats.chisquare(np.bincount(offsets)[1:]).pvalue > 0.001
    assert stats.chisquare(np.bincount((bench.test.x.marks - bench.test.y) % 10)).pvalue > 0.001


def test_marks_are_drawn_upright_and_change_nothing_else():
    rows = np.arange(0, 122_000, 500)
    plain = rotated("mnist", "sample").train.subset(rows).x
    marked = rotated("mnist", "sample", shortcut=0.95).train.subset(rows).x
    assert plain.marks is None
    expected = plain[:]
    for image, mark in zip(expected, marked.marks, strict=True):
        image[24 * (mark // 5) :][:4, 6 * (mark % 5) :][:, :4] = 255
    np.testing.assert_array_equal(marked[:], expected)


def test_default_sizes_shrink_to_the_source(idx_folder):
    bench = rotated("mnist", idx_folder[0], angles=[10])
    assert [len(getattr(bench, role)) for role in ROLES] == [500, 100, 200]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"name": "cifar"}, "mnist, fashion_mnist"),
        ({"source": "smaple"}, "not 'tfds', 'sample' or an existing folder"),
        ({"train_per_domain": 5001}, "from 1 to 5000"),
        ({"test_per_domain": 0}, "test_per_domain"),
        ({"angles": [15, 15]}, "distinct"),
        ({"angles": [1.5]}, "whole number"),
        ({"test_angles": []}, "test_angles"),
        ({"shortcut": 1.5}, "shortcut"),
        ({"seed": -1}, "seed"),
    ],
)
def test_impossible_requests(refusal, settings, words):
    assert words in refusal(rotated, **{"source": "sample", **settings})
