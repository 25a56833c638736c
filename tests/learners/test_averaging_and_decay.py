import colorsys

import jax
import numpy as np
import pytest

import domi_jax as domi
from domi_jax.backbones import BACKBONES, Batch, Phase
from domi_jax.core.selection import select_all_domains
from domi_jax.learners import find_learner
from domi_jax.learners.base import TrainRequest
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.network.averaging import Averaged, weights_of
from domi_jax.models.augmentation import _cropped, domainbed, turn_hue
from domi_jax.models.network import Network

ONE_STEP = {"steps_per_epoch": 1, "score": False, "validation": "none"}


def assert_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)


def test_the_average_is_the_mean_of_the_weights_after_the_warm_up(blobs, tmp_path):
    steps = [domi.train(blobs(), epochs=n, **ONE_STEP).params for n in (2, 3, 4)]

    def killed(task, done, total):
        if done == 3:
            raise KeyboardInterrupt

    options = {"epochs": 4, "average": True, "checkpoint": tmp_path / "resume", **ONE_STEP}
    with pytest.raises(KeyboardInterrupt):
        domi.train(blobs(), progress=killed, **options)
    result = domi.train(blobs(), **options)
    assert_close(result.params, jax.tree.map(lambda *each: np.mean(each, 0), *steps))
    result.save(tmp_path / "model")
    assert_close(domi.Result.load(tmp_path / "model").params, result.params)


def test_batch_norm_has_the_statistics_of_the_mean_weights():
    network, random = Network("convnet", (8, 8, 1)), np.random.default_rng(0)
    first, second = (
        Phase(network, 2, 2).init(seed, network.init(seed), {"learning_rate": 1}, None)
        for seed in (0, 1)
    )
    batch = Batch(random.random((2, 8, 8, 8, 1), "f"), None, np.ones((2, 8), bool), None, 0.9)
    mean = Averaged.start(first).optimiser._replace(steps=np.float32(1))
    params, stats = weights_of(
        jax.jit(Averaged.updated, static_argnums=3)(mean, second, batch, network)
    )
    assert_close(params, jax.tree.map(lambda a, b: (a + b) / 2, first.params, second.params))
    expected = jax.jit(network.features)(params["encoder"], first.stats, batch.x, batch.mask)[1]
    assert_close(stats, expected)


def test_weight_decay_joins_the_gradient_once_whatever_the_optimiser(blobs):
    def weights(**settings):
        given = {"learning_rate": 0.1, **settings}
        return domi.train(blobs(), epochs=1, hyperparameters=given, **options).params

    options = {"optimiser": "sgd", **ONE_STEP}
    start, plain, decayed = (
        weights(learning_rate=0),
        weights(weight_decay=0),
        weights(weight_decay=2),
    )
    assert_close(decayed, jax.tree.map(lambda p, s: p - 0.1 * 2 * s, plain, start))
    # Adam's first step has the size of the rate, against the gradient, which the decay now is.
    options = ONE_STEP
    kernel, before = (p["classes"]["dense0"]["kernel"] for p in (weights(weight_decay=1e7), start))
    assert_close(kernel, before - 0.1 * np.sign(before))


@pytest.mark.parametrize("name", BACKBONES)
def test_every_backbone_takes_either_optimiser(name):
    adam, sgd = (BACKBONES[name].with_optimiser(each).settings for each in ("adam", "sgd"))
    assert (adam["learning_rate"], sgd["learning_rate"], sgd["momentum"]) == (1e-3, 0.01, 0.9)
    assert sgd.keys() - adam.keys() == {"momentum", "weight_decay"}


def test_hues_turn_as_in_colorsys():
    pixels = np.vstack([np.random.default_rng(0).random((50, 3)), np.eye(3), [[0.4] * 3]])
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in pixels]
    expected = [colorsys.hsv_to_rgb((h - 0.27) % 1, s, v) for h, s, v in hsv]
    assert_close(jax.jit(turn_hue)(pixels, -0.27), np.array(expected))


def test_crops_keep_seven_tenths_of_the_photo_or_more():
    ramps = np.stack(np.mgrid[:40, :60], axis=-1).astype("f")
    keys = jax.random.split(jax.random.key(0), 300)
    crops = np.asarray(jax.jit(jax.vmap(_cropped, (0, None)))(keys, ramps))
    height, width = (crops[:, 21, 31] - crops[:, 20, 30]).T
    assert 0.699 < (height * width).min() < 0.72 and 0.95 < (height * width).max() < 1.001
    assert np.abs(np.log(width / height)).max() < np.log(4 / 3) + 1e-3
    assert np.ptp(crops[:, 0, 0], axis=0).min() > 4


def test_half_of_the_photos_are_flipped_and_a_tenth_grey():
    photo = np.zeros((8, 8, 3), "f")
    photo[:, :4] = [0.6, 0.3, 0.1]
    x = np.asarray(jax.jit(domainbed)(jax.random.key(0), np.tile(photo, (2000, 1, 1, 1))))
    flipped = x[:, :, 0].sum((1, 2)) < x[:, :, -1].sum((1, 2))
    grey = np.ptp(x, axis=-1).max((1, 2)) < 1e-6
    for found, share in ((flipped, 0.5), (grey, 0.1)):
        assert found.mean() == pytest.approx(share, abs=4 * (share * (1 - share) / 2000) ** 0.5)
    assert x.min() >= 0 and x.max() <= 1


@pytest.mark.parametrize(
    ("shape", "scale", "message"), [((4,), 1, "vectors"), ((8, 8, 3), 255, "from 0 to 1")]
)
def test_the_photo_augmentation_refuses_other_inputs(shape, scale, message):
    x = scale * np.random.default_rng(0).random((20, *shape))
    with pytest.raises(domi.DomiError, match=message):
        domi.train(domi.DomainData(x, np.arange(20) % 2, np.arange(20) // 5), augment="domainbed")


def test_the_augmentation_by_name_reaches_the_step():
    """Which half is bright tells the class, until the photos are flipped."""
    y = np.arange(128) % 2
    x = np.zeros((128, 8, 8, 3), np.uint8)
    x[y == 0, :, :4] = x[y == 1, :, 4:] = 200
    data, options = (
        domi.DomainData(x, y, np.arange(128) // 64),
        {"model": "mlp", "epochs": 8, "validation": "none"},
    )
    plain, flipped = (domi.train(data, augment=name, **options) for name in (None, "domainbed"))
    assert plain.history[-1]["loss"] < 0.01 and flipped.history[-1]["loss"] > 0.9 * np.log(2)


def test_the_fits_for_a_score_repeat_the_start_of_the_run_and_not_all_of_it_faster(blobs):
    data, config = blobs(), TrainConfig(epochs=8, average=True)
    training = TrainRequest(data, select_all_domains(data, 16, 0), config, 0)
    whole = find_learner("erm").fit_untuned(training)
    again = find_learner("erm").refitter(whole._replace(best_epoch=2))(training)
    # Averaging begins after a quarter of the whole run, so it has not begun yet.
    assert_close(again.params, domi.train(data, epochs=2, validation="none").params)
