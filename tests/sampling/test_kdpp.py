from functools import partial

import jax
import numpy as np
import pytest

from domi_jax import DomiError
from domi_jax.sampling import kernel_matrix, sample_kdpp

KEY = jax.random.key(0)


@partial(jax.jit, static_argnums=(1, 2))
def draws(L, k, count):
    return jax.vmap(lambda key: sample_kdpp(key, L, k))(jax.random.split(KEY, count))


@pytest.mark.parametrize("k", [1, 4])
def test_sets_follow_their_determinants(truth, points, k):
    L = truth.rbf(points)
    drawn = np.asarray(draws(L, k, 20_000))
    assert drawn.dtype == np.int32
    assert truth.fit(drawn, truth.kdpp(L, k)) > 1e-3


@pytest.mark.parametrize(
    ("k", "count", "scales"), [(300, 12, [1e-6, 1, 100]), (900, 3, [1e-6, 1e6])]
)
def test_large_draws_have_the_exact_marginals_at_any_scale(truth, large_kernel, k, count, scales):
    draw = jax.jit(jax.vmap(partial(sample_kdpp, k=k), (0, None)))
    keys = jax.random.split(KEY, (len(scales), count))
    drawn = [draw(key, large_kernel * scale) for key, scale in zip(keys, scales, strict=True)]
    truth.check_inclusion(np.concatenate(drawn), truth.inclusion(large_kernel, k))


def test_impossible_kernels_give_minus_one_and_spare_the_rest_of_a_batch():
    line = np.arange(61.0)
    thin = np.random.default_rng(0).normal(size=(61, 20))
    holed = np.eye(61)
    holed[3, 9] = np.nan
    possible = [np.eye(61), kernel_matrix(line, "laplace"), thin @ thin.T]
    impossible = [kernel_matrix(line), thin[:, 1:] @ thin[:, 1:].T, np.ones((61, 61)), holed]
    impossible += [np.zeros((61, 61)), -np.eye(61), abs(line - line[:, None])]
    drawn = jax.vmap(lambda L: sample_kdpp(KEY, L, 20))(np.stack(possible + impossible))
    assert [len(set(rows) - {-1}) for rows in drawn.tolist()] == [20] * 3 + [0] * 7


def test_the_extremes_of_k():
    assert sample_kdpp(KEY, np.eye(3), 0).shape == (0,)
    assert sorted(sample_kdpp(KEY, np.eye(3, dtype=int), 3).tolist()) == [0, 1, 2]
    assert sample_kdpp(KEY, np.eye(3), 4).tolist() == [-1] * 4
    with pytest.raises(DomiError, match="k must be a whole number"):
        sample_kdpp(KEY, np.eye(3), -1)
    with pytest.raises(DomiError, match=r"shape \[n, n\]"):
        sample_kdpp(KEY, np.ones((3, 2)), 1)


def test_features_to_rows_trace_as_one_function_without_a_callback(points):
    traced = jax.make_jaxpr(lambda rows: sample_kdpp(KEY, kernel_matrix(rows), 3))(points)
    assert "eigh" in str(traced)
    assert "callback" not in str(traced)
