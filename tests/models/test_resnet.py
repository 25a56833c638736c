import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from domi_jax.models.architectures import ResidualBlock
from domi_jax.models.cpu import convolution, large_maps, winograd
from domi_jax.models.layers import Engine
from domi_jax.models.network import Network
from domi_jax.sampling import programs

PLAIN = runpy.run_path(str(Path(__file__).parents[2] / "experiments/benchmarks/plain_flax.py"))


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def as_after_training(variables, seed=0):
    """Batch norm as after training, with negative scales among the others."""
    random = np.random.default_rng(seed)

    def change(path, leaf):
        name = path[-1].key
        if name in ("kernel", "steps"):
            return leaf
        values = leaf + 0.1 * random.standard_normal(leaf.shape, np.float32)
        return (
            values * random.choice(np.float32([1, 1, -1]), leaf.shape)
            if name == "scale"
            else values
        )

    return jax.tree.map_with_path(change, variables)


@pytest.fixture
def float64():
    """In float32, rounding flips a few ReLUs, and each flip moves the gradient by a percent."""
    with programs.float64():
        yield


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(28, 28, 1), (101, 110, 3)])
def test_fast_resnet_equals_the_plain_one_in_outputs_and_gradients(shape, float64):
    network = Network("resnet18", shape)
    variables = jax.tree.map(np.float64, as_after_training(network.init(0)))
    params, stats = variables["params"], variables["stats"]
    random = np.random.default_rng(1)
    x = random.random((6, *shape))
    direction = random.standard_normal((6, 512))

    def plain(params, training):
        given = {"params": params, "batch_stats": stats}
        return PLAIN["PlainResNet18"]().apply(given, x, training, mutable="batch_stats")[0]

    def fast(packed):
        return network.features(packed, stats, x[None], jnp.ones((1, 6), bool))[0][0]

    def with_gradient(function, params):
        features, pull_back = jax.vjp(function, params)
        return features, pull_back(direction)[0]

    expected, expected_gradient = jax.jit(lambda p: with_gradient(lambda p: plain(p, True), p))(
        params
    )
    found, gradient = jax.jit(lambda p: with_gradient(fast, p))(network.pack(params))
    assert relative_error(found, expected) < 1e-9
    # The taps that were cut have no gradient in the plain network either.
    gradient = network.unpack(gradient, jax.tree.map(np.zeros_like, params))
    assert np.max(jax.tree.leaves(jax.tree.map(relative_error, gradient, expected_gradient))) < 1e-8

    single = jax.tree.map(np.float32, (params, stats, x))
    evaluated = jax.jit(network.embed)(*single)
    assert evaluated.dtype == np.float32
    assert relative_error(evaluated, jax.jit(plain, static_argnums=1)(params, False)) < 1e-5


def test_weights_are_standard_outside_and_fewer_inside():
    network = Network("resnet18", (28, 28, 3))
    params = network.init(0)["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == 11_689_512 - 513_000
    assert sum(leaf.size for leaf in jax.tree.leaves(network.pack(params))) < 4_500_000
    assert params["layer4.1"]["conv2"]["kernel"].std() == pytest.approx((2 / 9 / 512) ** 0.5, 0.01)


def convolution_error(form, layout, shape, size, stride):
    """The largest error against XLA's, of the output and of both gradients."""
    random = np.random.default_rng(0)
    x = random.standard_normal([shape["NHWC".index(axis)] for axis in layout], np.float32)
    kernel = random.standard_normal((size, size, shape[-1], 5), np.float32)
    rows, columns = (convolution.plan_axis(length, size, stride) for length in shape[1:3])

    def ours(x, kernel):
        return form(x, kernel[rows.live, columns.live], rows, columns, stride)

    def xlas(x, kernel):
        layouts, padding = (layout, "HWIO", layout), [(size // 2,) * 2] * 2
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, layouts)

    direction = random.standard_normal(jax.eval_shape(xlas, x, kernel).shape, np.float32)

    def outcome(function, x, kernel, direction):
        y, pull_back = jax.vjp(function, x, kernel)
        return function(x, kernel), y, *pull_back(direction)

    both = (jax.jit(outcome, static_argnums=0)(f, x, kernel, direction) for f in (ours, xlas))
    return np.max(list(map(relative_error, *both)))  # `max` would pass over a NaN


@pytest.mark.parametrize(
    ("height", "width", "channels", "size", "stride"),
    [
        (8, 5, 4, 3, 1),
        (2, 7, 4, 3, 1),
        (1, 6, 4, 3, 1),
        (9, 9, 4, 3, 1),
        (6, 3, 4, 3, 2),
        (3, 13, 3, 7, 4),
    ],
)
def test_odd_small_shapes_convolve_as_xla_does(height, width, channels, size, stride):
    shape = (2, height, width, channels)
    assert convolution_error(convolution.convolve, "HWNC", shape, size, stride) < 1e-5


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        ((2, 14, 23, 4), 3, 1),  # band by band
        ((12, 7, 7, 64), 3, 1),  # in groups
        ((3, 3, 2, 260), 3, 1),  # all at once, and narrower than a window
        ((2, 1, 9, 4), 3, 1),
        ((2, 40, 33, 4), 3, 2),
        ((2, 2, 5, 4), 3, 2),
        ((2, 6, 7, 4), 1, 2),
        ((2, 37, 34, 3), 7, 2),
        ((2, 35, 40, 1), 7, 4),
        ((2, 3, 400, 3), 7, 4),
    ],
)
def test_odd_large_shapes_convolve_as_xla_does(shape, size, stride):
    assert convolution_error(large_maps.convolve, "NHWC", shape, size, stride) < 2e-5


@pytest.mark.parametrize("tile", [(1, 2), (3, 4), (5, 6), (7, 7)])
def test_every_length_of_tile_rounds_little(tile, monkeypatch):
    monkeypatch.setattr(winograd, "best_tile", lambda *_: tile)
    assert convolution_error(large_maps.convolve, "NHWC", (2, 15, 20, 16), 3, 1) < 2e-5


def test_tiles_can_be_differentiated_twice():
    x, kernel = (np.random.default_rng(0).random(s, "f") for s in [(2, 9, 8, 4), (3, 3, 4, 4)])
    axes = [convolution.plan_axis(length, 3, 1) for length in (9, 8)]

    def curvature(form):
        def slope(x, kernel):
            return jax.grad(lambda x: jnp.square(form(x, kernel, *axes, 1)).sum())(x).sum()

        return jax.jit(jax.grad(slope, 1))(x, kernel)

    assert relative_error(curvature(large_maps.convolve), curvature(convolution.native)) < 1e-5


@pytest.mark.slow
def test_large_maps_are_normalised_as_in_the_native_form():
    x, mask = np.random.default_rng(0).random((1, 3, 136, 140, 1), np.float32), [[1, 1, 0]]

    def outcome(native):
        network = Network("convnet", x.shape[2:], Engine(native))
        variables = network.init(0)

        def loss(params):
            features, stats = network.features(params, variables["stats"], x, np.bool_(mask))
            return features[0, 0].sum() + stats["BatchNorm_0"]["var"].sum(), stats["BatchNorm_0"]

        gradient, stats = jax.jit(jax.grad(loss, has_aux=True))(variables["params"])
        return gradient["Conv_0"]["kernel"], stats["mean"], stats["var"]

    for found, expected in zip(outcome(False), outcome(True), strict=True):
        assert relative_error(found, expected) < 1e-2


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("shape", [(6, 6), (7, 4), (1, 3)])
def test_pooling_breaks_ties_as_xla_does(shape, large):
    x = np.random.default_rng(0).integers(3, size=(2, *shape, 3)).astype(np.float32)

    def pooled(engine):
        def total(x):
            flat = engine.flatten(engine.max_pool(engine.to_maps(x)))
            return (flat * jnp.arange(flat.shape[1])).sum()

        return jax.jit(jax.value_and_grad(total))(x)

    jax.tree.map(
        np.testing.assert_array_equal, pooled(Engine(large=large)), pooled(Engine(native=True))
    )


def convnet_features(x, mask, **engine):
    network = Network("convnet", (28, 28, 1), Engine(**engine))
    variables = network.init(0)
    return jax.jit(network.features)(variables["params"], variables["stats"], x, mask)


IMAGES = np.random.default_rng(0).random((2, 8, 28, 28, 1), np.float32)


@pytest.mark.parametrize("native", [False, True])
def test_masked_rows_count_for_nothing(native):
    mask = np.broadcast_to(np.arange(8) < 5, (2, 8))
    features, stats = convnet_features(IMAGES, mask, native=native)
    expected = convnet_features(IMAGES[:, :5], mask[:, :5])
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=2e-4), (features[:, :5], stats), expected
    )


@pytest.mark.slow
def test_photos_have_gradients_in_bfloat16_and_for_stacked_runs():
    x, mask = (
        np.random.default_rng(0).random((2, 1, 4, 60, 57, 3), np.float32),
        np.ones((1, 4), bool),
    )
    block = ResidualBlock(Engine(large=True), 8, 2, False)
    variables = block.init(jax.random.key(0), x[0, 0], None)

    def gradient(x):
        def loss(params):
            y, _ = block.apply(variables | {"params": params}, x[0], mask[0], mutable="stats")
            return jnp.square(y.astype(jnp.float32) - 1).mean()

        return jax.grad(loss)(variables["params"])["conv1"]["kernel"]

    alone = jax.jit(gradient)(x[1])
    assert relative_error(jax.jit(jax.vmap(gradient))(x)[1], alone) < 1e-3
    assert 1e-4 < relative_error(jax.jit(gradient)(x[1].astype(jnp.bfloat16)), alone) < 0.2


def test_bfloat16_stays_near_float32_and_returns_float32():
    mask = np.ones((2, 8), bool)
    features, stats = convnet_features(IMAGES, mask, precision="bfloat16")
    assert {leaf.dtype for leaf in jax.tree.leaves((features, stats))} == {np.dtype("float32")}
    assert 1e-5 < relative_error(features, convnet_features(IMAGES, mask)[0]) < 0.05
