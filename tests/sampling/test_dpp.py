import numpy as np
import pytest
import scipy.sparse
from dppy.finite_dpps import FiniteDPP

from domi_jax import DomiError
from domi_jax.sampling import Chooser, choose, factor, streamed_factor
from domi_jax.sampling.similarity import Similarity

Q = np.array([1, 2, 0.5, 1, 3, 1, 0.7, 1.5])


@pytest.mark.parametrize(("rank", "lists"), [(None, 20_000), (None, 10), (8, 3000)])
@pytest.mark.parametrize(
    ("weights", "include", "exclude"), [(None, [], []), (Q, [], []), (Q, [5, 0], [2])]
)
def test_sets_follow_their_determinants(truth, points, rank, lists, weights, include, exclude):
    """In bulk, one by one, and factored; plain, weighted and conditioned."""
    chooser = Chooser(points, 4, weights=weights, include=include, exclude=exclude, rank=rank)
    drawn = np.vstack([chooser.draw(seed, lists) for seed in range(max(3000 // lists, 1))])
    L = truth.rbf(points) * (1 if weights is None else np.outer(Q, Q))
    assert chooser.details["path"] == ("factored" if rank else "dense")
    assert (drawn[:, : len(include)] == include).all()
    assert truth.fit(drawn, truth.kdpp(L, 4, include, exclude)) > 1e-3


def test_a_factor_far_below_n_is_exact_for_a_kernel_of_that_rank(truth):
    rows = np.random.default_rng(0).normal(size=(14, 3))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    chooser = Chooser(rows, 2, kernel="cosine", rank=3)
    assert truth.fit(chooser.draw(0, 4000), truth.kdpp(rows @ rows.T, 2)) > 1e-3
    assert chooser.details["missed_trace"] == 0


def test_the_test_of_fit_can_fail(truth, points):
    drawn = Chooser(points, 4, bandwidth="0.8*median").draw(0, 20_000)
    assert truth.fit(drawn, truth.kdpp(truth.rbf(points), 4)) < 1e-6


@pytest.mark.parametrize(("k", "lists", "scale"), [(300, 30, 100), (900, 8, 1e-6), (20, 5000, 1e6)])
def test_large_draws_have_the_exact_marginals_at_any_scale(truth, large_kernel, k, lists, scale):
    drawn = Chooser(large_kernel * scale, k, kernel="precomputed").draw(0, lists)
    truth.check_inclusion(drawn, truth.inclusion(large_kernel, k))


def test_a_factor_of_several_blocks_keeps_the_marginals(truth):
    rows = np.random.default_rng(0).normal(size=(1100, 4))
    chooser = Chooser(rows, 20, rank=300)
    expected = truth.inclusion(truth.rbf(rows) + 1e-10 * np.eye(1100), 20)
    truth.check_inclusion(chooser.draw(0, 600), expected)
    assert chooser.details["rank"] > 128


def test_dppy_draws_from_the_distribution_that_these_tests_expect(truth, points):
    peer = FiniteDPP("likelihood", L=truth.rbf(points))
    state = np.random.RandomState(0)
    drawn = [peer.sample_exact_k_dpp(3, random_state=state) for _ in range(1500)]
    assert truth.fit(drawn, truth.kdpp(truth.rbf(points), 3)) > 1e-3


def test_weights_beyond_an_eigensolvers_range_stay_exact(truth, points):
    chooser = Chooser(points, 3, weights=[1, 1, 1, 1e9, 1, 1, 1, 1])
    assert truth.fit(chooser.draw(0, 10_000), truth.kdpp(truth.rbf(points), 3, [3])) > 1e-3
    assert chooser.details["jitter"] == 0


def test_past_the_rank_the_remedy_is_recorded_and_the_rows_stay_spread():
    line = np.arange(61)
    dense, factored = Chooser(line, 40), Chooser(line, 40, rank=64)
    gaps = [
        np.diff(np.sort(chooser.draw(0, 20)), prepend=-1, append=61).max(axis=1).mean()
        for chooser in (dense, factored, Chooser(line, 40, "random"))
    ]
    assert dense.details["rank"] < 40
    assert dense.details["jitter"] > 0
    assert factored.details["rounds"] > 1
    assert max(gaps[:2]) < gaps[2] + 0.5
    assert Chooser(line, 40, kernel="laplace").details["jitter"] == 0


def test_later_rounds_avoid_what_earlier_ones_took():
    clusters = np.repeat(np.eye(24), 5, axis=0)
    chooser = Chooser(clusters, 24, rank=8)
    assert len(set(chooser.draw(0)[0] // 5)) == 24
    assert chooser.details["rounds"] > 2


def test_many_rows_take_the_factored_path_and_still_find_a_small_remote_group():
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    rows[-2:] += 30
    chooser = Chooser(rows, 120)
    assert chooser.draw(0)[0].max() >= 19_998
    assert chooser.details["path"] == "factored"
    assert Chooser(rows[:200], 40).details["path"] == "dense"


def test_the_seed_moves_the_landmarks():
    seen = {
        row
        for seed in range(20)
        for row in choose(np.eye(40), 2, seed=seed, rank=4, bandwidth=0.01)
    }
    assert len(seen) > 15


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (16, {}),
        (16, {"kernel": "laplace", "include": range(5), "weights": np.linspace(0, 1, 5000)}),
        (16, {"kernel": "cosine"}),  # of a rank below k
        (2, {"include": range(3)}),  # nearly singular
        (16, {"rank": 64}),
    ],
)
def test_a_factor_too_large_to_hold_gives_the_same_rows(columns, options, monkeypatch):
    features = np.random.default_rng(0).normal(size=(5000, columns))
    options = {"rank": 256} | options
    held = Chooser(features, 40, **options)
    rows = held.draw(1, 3)
    monkeypatch.setattr(streamed_factor, "LARGEST_STORED", 0)
    monkeypatch.setattr(streamed_factor, "COLUMNS_IN_A_PART", 2048)
    monkeypatch.setattr(streamed_factor, "LARGEST_SHARE_APART", 0.5)
    monkeypatch.setattr(factor.StoredFactor, "extend", None)
    remade = Chooser(features, 40, **options)
    assert np.array_equal(remade.draw(1, 3), rows)
    assert remade.details == pytest.approx(held.details, abs=1e-9)


def test_a_factor_too_large_to_hold_finds_its_pivots_without_a_pass(monkeypatch):
    features = np.random.default_rng(0).normal(size=(40_000, 16))
    features[::1000] *= 30  # outliers, whose residual stays while that of the others falls
    given, weights = np.empty(0, int), np.ones(len(features))
    monkeypatch.setattr(streamed_factor, "LARGEST_SHARE_APART", 0.5)

    def pivots():
        made = streamed_factor.StreamedFactor.nystrom(
            Similarity(features), given, weights, 384, np.random.default_rng(1)
        )
        return set(made._pivots)

    with monkeypatch.context() as patch:
        patch.setattr(streamed_factor.StreamedFactor, "_over_all_columns", None)
        without_a_pass = pivots()
    monkeypatch.setattr(streamed_factor, "LARGEST_SHARE_APART", 0)
    assert without_a_pass == pivots()


def test_a_sparse_matrix_is_taken_as_its_dense_form():
    matrix = scipy.sparse.random(50, 20, 0.3, "csr", random_state=0)
    assert np.array_equal(choose(matrix, 5), choose(matrix.toarray(), 5))
    with pytest.raises(DomiError, match=r"dense copy of the sparse features .* GB"):
        choose(scipy.sparse.csr_array((10**6, 10**7)), 5)
