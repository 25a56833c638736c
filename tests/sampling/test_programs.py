"""The samplers run as jitted programs, compile little, and leave the caller's JAX alone."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
import scipy.linalg

import domi_jax as domi
from domi_jax.sampling import SAMPLER_VERSION, Chooser, choose, draw_schedule, kernels, spectrum

ROWS = np.random.default_rng(0).normal(size=(60, 4))
SOLVERS = ("eig", "eigh", "eigvals", "eigvalsh", "svd", "svdvals")


@pytest.fixture
def decompositions(monkeypatch):
    """Forbids the host's eigensolvers, and lists the dtypes that the jitted one was given."""

    def forbidden(*_, **__):
        raise AssertionError("a host eigensolver was called")

    for library in np.linalg, scipy.linalg:
        for name in SOLVERS:
            monkeypatch.setattr(library, name, forbidden)
    seen, program = [], spectrum._eigenpairs

    def watched(matrix):
        values, vectors = program(matrix)
        assert isinstance(vectors, jax.Array)
        seen.append(vectors.dtype)
        return values, vectors

    monkeypatch.setattr(spectrum, "_eigenpairs", watched)
    return seen


@pytest.mark.parametrize(
    "work",
    [
        lambda: choose(ROWS, 5),
        lambda: choose(ROWS, 5, rank=16, include=[3]),
        lambda: choose(ROWS, 5, weights=np.r_[1e9, np.ones(59)]),
        lambda: choose(ROWS @ ROWS.T, 9, kernel="precomputed"),
        lambda: Chooser(ROWS, 4).draw(0, 300),
        lambda: draw_schedule(ROWS, 4, np.full(60, 2), 40),
    ],
    ids=["dense", "factored", "extreme weights", "past the rank", "bulk", "schedule"],
)
def test_the_dpp_calls_no_host_eigensolver(decompositions, work):
    work()
    assert set(decompositions) == {np.dtype("float64")}


def test_both_levels_run_the_jitted_dpp_and_record_its_version(decompositions, blobs):
    chosen = domi.select(blobs(), 3, features="raw")
    assert (len(decompositions), chosen.details["sampler_version"]) == (1, SAMPLER_VERSION)
    thinned = domi.select(blobs(), 3, features="raw", examples=0.5, erm_epochs=1)
    assert len(decompositions) > 2
    assert thinned.details["sampler_version"] == SAMPLER_VERSION


def test_new_sizes_and_counts_within_a_bucket_compile_nothing():
    compiled = []

    def listen(event, *_, **__):
        compiled.append(event == "/jax/core/compile/jaxpr_to_mlir_module_duration")

    choose(ROWS, 5), choose(ROWS, 20)
    jax.monitoring.register_event_duration_secs_listener(listen)
    for n in range(22, 60, 3):
        choose(ROWS[:n, : 1 + n % 4], n // 2, weights=np.arange(1, n + 1))
    assert not any(compiled)
    jax.jit(lambda x: x + 1)(1)
    assert any(compiled)


def test_the_callers_settings_and_trace_change_nothing():
    expected = choose(ROWS, 5)
    assert jnp.zeros(1).dtype == jnp.float32
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert (choose(ROWS, 5) == expected).all()
    assert (jax.jit(lambda rows: rows[choose(ROWS, 5)])(np.arange(60)) == expected).all()


@pytest.mark.parametrize("name", ["rbf", "laplace", "manhattan", "cosine", "tanimoto"])
def test_a_kernel_of_two_point_sets_is_a_corner_of_their_joint_one(name):
    joint = domi.sampling.kernel_matrix(ROWS, name, 1.5)
    corner = kernels.cross_kernel(name, jnp.asarray(ROWS[:7]), jnp.asarray(ROWS[7:]), 1.5)
    np.testing.assert_allclose(corner, joint[:7, 7:], atol=1e-6)


@pytest.mark.parametrize("sampler", ["dpp", "greedy"])
def test_a_k_beyond_the_memory_is_refused_before_any_kernel(monkeypatch, sampler):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=16e9))
    monkeypatch.setattr(domi.sampling.similarity.Similarity, "median", None)
    message = rf"{sampler} on 50,000 of 100,000 rows needs 4\d\.\d GB .* 16\.0 GB is free; lower k"
    with pytest.raises(domi.DomiError, match=message):
        choose(np.arange(100_000), 50_000, sampler)
