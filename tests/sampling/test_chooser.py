import json
from itertools import combinations

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from domi_jax import DomiError
from domi_jax.sampling import KERNELS, SAMPLERS, Chooser, choose

ROWS = np.random.default_rng(0).normal(size=(30, 4))
DIVERSE = [("dpp", None), ("dpp", 16), ("greedy", None), ("kcenter", None), ("coverage", None)]


def awkward_rows(rng):
    n, d = rng.choice([1, 2, 3, 9, 30]), rng.choice([1, 2, 12])
    rows = rng.normal(size=(rng.choice([1, 2, 5, n]), d))
    rows = rows[rng.permutation(n) % len(rows)]
    forms = [rows, rows * 1e-6, rows * 1e6, rows * 1e200, rows + 1e8, rows * 0, rows > 0]
    forms += [rows.astype(np.float16), (rows * 40).clip(-128, 127).astype(np.int8)]
    forms += [rows + 1e-7 * rng.normal(size=rows.shape)]
    return forms[rng.integers(len(forms))]


@pytest.mark.parametrize(("sampler", "rank"), [*DIVERSE, ("dpp", 1), ("random", None)])
@pytest.mark.filterwarnings("error")
def test_any_awkward_request_gives_k_different_allowed_rows(sampler, rank):
    for seed in range(250):
        rng = np.random.default_rng(seed)
        rows, kernel = awkward_rows(rng), str(rng.choice(KERNELS))
        n = len(rows)
        if kernel == "precomputed":
            rows = rows / (np.abs(rows.astype(float)).max() or 1)
            rows = (rows @ rows.T).astype(np.float32)
        k = rng.choice([0, 1, n // 2, n - 1, n])
        order = rng.permutation(n)
        include = order[: rng.integers(k + 1) * rng.integers(2)]
        exclude = order[n - rng.integers(n - k + 1) * rng.integers(2) :]
        weights = [None, rng.random(n), rng.integers(2, size=n), 10 ** rng.uniform(-150, 150, n)]
        chooser = Chooser(
            rows,
            k,
            sampler,
            weights=weights[rng.integers(4)],
            include=include,
            exclude=exclude,
            kernel=kernel,
            bandwidth=["median", "0.01*median", 1e4][rng.integers(3)],
            rank=rank,
        )
        for drawn in chooser.draw(seed, 16 if (sampler, rank) == ("dpp", None) else 1 + seed % 2):
            assert len(drawn) == len(set(drawn) & set(range(n)) - set(exclude)) == k, seed
            assert (drawn[: len(include)] == include).all(), seed
        json.dumps(chooser.details, allow_nan=False)


@pytest.mark.parametrize(("sampler", "rank"), DIVERSE)
@pytest.mark.parametrize("kernel", KERNELS[:-1])
def test_no_copy_is_taken_while_a_different_row_is_left(sampler, rank, kernel):
    distinct = np.random.default_rng(0).random((6, 12))
    owner = np.repeat(np.arange(6), [40, 9, 3, 1, 1, 1])
    for k in 5, 6, 14:
        drawn = choose(distinct[owner], k, sampler, k, kernel=kernel, rank=rank)
        assert len(set(owner[drawn])) == min(k, 6)


@pytest.mark.parametrize(("sampler", "rank"), DIVERSE)
def test_units_and_equal_weights_change_nothing(sampler, rank):
    expected = choose(ROWS, 6, sampler, rank=rank)
    for rows in ROWS * 1e-6, ROWS * 1e6, ROWS + 1e5, ROWS.tolist(), jnp.asarray(ROWS):
        assert (choose(rows, 6, sampler, weights=np.full(30, 7), rank=rank) == expected).all()


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_seed_fixes_the_rows_and_inputs_are_left_alone(truth, sampler):
    kernel, weights = truth.rbf(ROWS), np.linspace(1, 2, 30)
    chooser = Chooser(kernel, 6, sampler, kernel="precomputed", weights=weights, include=[2])
    drawn = choose(kernel, 6, sampler, 3, kernel="precomputed", weights=weights, include={2})
    assert (chooser.draw(3) == drawn).all()
    assert (chooser.draw(3, 20) == chooser.draw(3, 20)).all()
    assert (chooser.draw(3, 20) != chooser.draw(4, 20)).any()
    assert (kernel == truth.rbf(ROWS)).all()
    assert (weights == np.linspace(1, 2, 30)).all()


@pytest.mark.parametrize("sampler", SAMPLERS[:-1])
def test_rows_of_weight_zero_come_last(sampler):
    weights = np.arange(30) < 4
    assert choose(ROWS, 3, sampler, weights=weights).max() < 4
    assert set(choose(ROWS, 6, sampler, weights=weights)[:4]) == {0, 1, 2, 3}


def test_random_is_uniform_whatever_the_weights(truth):
    chooser = Chooser(ROWS[:7], 3, "random", weights=np.arange(7), include=[6], exclude=[5])
    uniform = {(*pair, 6): 0.1 for pair in combinations(range(5), 2)}
    assert truth.fit(chooser.draw(0, 2000), uniform) > 1e-3


def test_a_users_sampler_gets_the_request_and_its_answer_is_checked():
    def least_like_the_included(request, rng):
        likeness = request.similarity.block(request.included, request.candidates).max(axis=0)
        return request.candidates[np.argsort(likeness)[: request.k]]

    chooser = Chooser(np.arange(10), 3, least_like_the_included, include=[0], exclude=[9])
    assert chooser.draw().tolist() == [[0, 8, 7]]
    assert chooser.details["sampler"] == "least_like_the_included"
    for answer in [1, 1], [1], [1, 9], [1.0, 2.0], None:
        with pytest.raises(DomiError, match="must return 2 different rows"):
            choose(np.arange(10), 2, lambda request, rng, answer=answer: answer, exclude=[9])


def spoilt(value):
    rows = ROWS.copy()
    rows[17, 2] = value
    return rows


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"k": 31}, "k must be a whole number from 0 to 30, not 31"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"sampler": "dp"}, "unknown sampler 'dp'; choose from dpp, greedy"),
        ({"kernel": "gauss"}, "unknown kernel 'gauss'; choose from rbf"),
        ({"seed": None}, "seed must be a whole number"),
        ({"rank": 0}, "rank must be a whole number"),
        ({"features": spoilt(np.nan)}, "row 17 holds nan in column 2"),
        ({"features": spoilt(-np.inf), "sampler": "random"}, "row 17 holds -inf"),
        ({"features": np.ones((0, 3))}, r"shape \[n, d\]"),
        ({"features": np.ones((5, 2, 2))}, r"shape \[n, d\]"),
        ({"features": [[1, 2], [3]]}, "rectangular"),
        ({"features": list("abcd")}, "real numbers"),
        ({"weights": np.r_[np.ones(29), -1]}, "row 29 has -1"),
        ({"weights": np.r_[np.nan, np.ones(29)]}, "row 0 has nan"),
        ({"weights": [1, 2]}, "one number for each of 30 rows"),
        ({"include": [30]}, "include names row 30"),
        ({"exclude": [-1]}, "exclude names row -1"),
        ({"exclude": [True, False]}, "whole row numbers"),
        ({"include": [1], "exclude": [1]}, "row 1 is in both"),
        ({"include": range(4)}, "k counts the 4 included rows"),
        ({"exclude": range(28)}, "leaves only 2"),
        ({"kernel": "precomputed"}, r"shape \[n, n\]"),
        ({"kernel": "precomputed", "features": np.tri(4)}, r"symmetric, but \[1, 0\]"),
        ({"kernel": "precomputed", "features": cdist(ROWS, ROWS)}, "indefinite.*distances"),
    ],
)
def test_impossible_requests_are_refused_in_one_line(changes, message):
    with pytest.raises(DomiError, match=message) as refusal:
        choose(**{"features": ROWS, "k": 3} | changes)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, jnp.bfloat16])
def test_a_rounded_kernel_with_slightly_negative_eigenvalues_is_accepted(truth, dtype):
    kernel = truth.rbf(np.arange(61)).astype(dtype)
    assert np.linalg.eigvalsh(kernel.astype(float))[0] < -1e-8
    assert len(set(choose(kernel, 40, kernel="precomputed"))) == 40
