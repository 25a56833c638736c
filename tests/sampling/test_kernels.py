import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

from domi_jax import DomiError
from domi_jax.sampling import Chooser, kernel_matrix, median_distance, mmd_features
from domi_jax.sampling.similarity import ALL, Similarity

ROWS = np.random.default_rng(0).normal(size=(70, 5))
BITS = np.random.default_rng(0).random((70, 40)) < 0.3


def radial(metric, power):
    distances = pdist(ROWS, metric)
    return np.exp(-((squareform(distances) / np.median(distances)) ** power) / power)


@pytest.mark.parametrize(
    ("kernel", "rows", "expected"),
    [
        ("rbf", ROWS, radial("euclidean", 2)),
        ("laplace", ROWS, radial("euclidean", 1)),
        ("manhattan", ROWS, radial("cityblock", 1)),
        ("cosine", ROWS, 1 - cdist(ROWS, ROWS, "cosine")),
        ("tanimoto", BITS, 1 - cdist(BITS, BITS, "jaccard")),
        ("precomputed", radial("euclidean", 2), radial("euclidean", 2)),
    ],
)
def test_both_builders_match_scipy(kernel, rows, expected):
    np.testing.assert_allclose(kernel_matrix(rows, kernel), expected, atol=2e-6)
    similarity = Similarity(rows, kernel)
    np.testing.assert_allclose(similarity.block(ALL), expected, atol=1e-12)
    np.testing.assert_allclose(similarity.row(7)[0], expected[7], atol=1e-12)
    some = np.array([9, 2])
    np.testing.assert_allclose(similarity.block(some, some), expected[some][:, some], atol=1e-12)


@pytest.mark.parametrize(
    ("bandwidth", "width"), [("0.5*median", np.median(pdist(ROWS)) / 2), (2, 2), ("2.5", 2.5)]
)
def test_bandwidths(truth, bandwidth, width):
    expected = truth.rbf(ROWS, width)
    np.testing.assert_allclose(kernel_matrix(ROWS, bandwidth=bandwidth), expected, atol=2e-6)
    assert Chooser(ROWS, 2, bandwidth=bandwidth).details["bandwidth"] == pytest.approx(width)


@pytest.mark.parametrize("bandwidth", ["mean", "0*median", "x*median", "nan", -1, 0, True, None])
def test_bad_bandwidths_are_refused(bandwidth):
    with pytest.raises(DomiError, match="bandwidth must be"):
        kernel_matrix(ROWS, bandwidth=bandwidth)


def test_mapped_kernels_survive_offsets_scales_and_copies(truth):
    mostly_equal = ROWS * (np.arange(70) < 5)[:, None]
    batch = np.float32([ROWS + 1e4, ROWS * 1e-6, ROWS * 1e6, mostly_equal, ROWS * 0])
    kernels = jax.jit(jax.vmap(kernel_matrix))(batch)
    for rows, kernel in zip(batch, kernels, strict=True):
        distances = pdist(rows)
        width = np.median(distances[distances > 0]) if distances.any() else 1
        np.testing.assert_allclose(kernel, truth.rbf(rows, width), atol=2e-6)
        assert median_distance(rows) == pytest.approx(width)


def test_gradients_are_finite_at_copies_and_reach_a_traced_bandwidth():
    rows = np.float32([[0, 0], [0, 0], [3, 4]])
    total = jax.grad(lambda x, width: kernel_matrix(x, "laplace", width).sum(), (0, 1))
    by_rows, by_width = jax.jit(total)(rows, 5.0)
    assert np.isfinite(by_rows).all()
    assert by_width == pytest.approx(4 / 5 / np.e, rel=1e-5)


@pytest.mark.parametrize("kernel", ["cosine", "tanimoto"])
def test_rows_of_zeros_are_like_each_other_only(kernel):
    rows, expected = [[0, 0], [0, 0], [1, 1]], [[1, 1, 0], [1, 1, 0], [0, 0, 1]]
    np.testing.assert_allclose(kernel_matrix(rows, kernel), expected, atol=1e-6)
    np.testing.assert_allclose(Similarity(rows, kernel).block(ALL), expected, atol=1e-12)


def test_the_median_of_many_rows_is_estimated_and_never_zero():
    uniform = np.random.default_rng(0).random(50_000)
    assert median_distance(uniform) == pytest.approx(1 - 0.5**0.5, rel=0.03)
    assert median_distance(np.r_[np.zeros(50_000), 7]) == pytest.approx(7)
    assert median_distance([[3.0]]) == 1


def test_mean_fourier_features_give_the_mmd():
    a, b = ROWS[:35], 3 * ROWS[35:]

    def mean_kernel(x, y):
        return np.exp(-cdist(x, y, "sqeuclidean") / 8).mean()

    exact = (mean_kernel(a, a) + mean_kernel(b, b) - 2 * mean_kernel(a, b)) ** 0.5
    gap = mmd_features(a, 2.0, 4097).mean(0) - mmd_features(b, 2.0, 4097).mean(0)
    assert np.linalg.norm(gap) == pytest.approx(exact, rel=0.04)
    np.testing.assert_allclose(mmd_features(a[:3], 2.0), mmd_features(a, 2.0)[:3], atol=1e-6)
    assert not np.allclose(mmd_features(a, 2.0, seed=1), mmd_features(a, 2.0))
