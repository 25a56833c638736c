"""`choose` and `Chooser`: check the arguments, and hand any real choice over to a sampler."""

import numpy as np

from domi_jax.core.errors import DomiError, check_count
from domi_jax.core.seeds import generator
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import ArrayLike
from domi_jax.sampling.arguments import RowNumbers, read_per_row, read_rows
from domi_jax.sampling.programs import check_memory
from domi_jax.sampling.request import Details, PreparedSampler, Request, Sampler
from domi_jax.sampling.samplers import find_sampler
from domi_jax.sampling.similarity import Similarity, as_similarity

SAMPLER_VERSION = 2  # rises whenever a seed comes to give other rows
LOWEST_WEIGHT = 1e-100  # of the largest, so that q² stays above 0


class Chooser:
    """Does the costly part of `choose` once, so that each further draw is cheap.

    The arguments are those of `choose`. Here `seed` fixes only what all draws share, which is
    the landmarks or the subsample of a large input.
    """

    @one_blas_thread
    def __init__(
        self,
        features: ArrayLike | Similarity,
        k: int,
        sampler: str | Sampler = "dpp",
        *,
        weights: ArrayLike | None = None,
        include: RowNumbers | None = None,
        exclude: RowNumbers | None = None,
        kernel: str = "rbf",
        bandwidth: str | float = "median",
        rank: int | None = None,
        seed: int = 0,
    ) -> None:
        name, prepare = find_sampler(sampler)
        check_count("seed", seed, low=0)
        if rank is not None:
            check_count("rank", rank)
        similarity = as_similarity(features, kernel, bandwidth)
        n = len(similarity)
        included, free = _read_constraints(n, k, include, exclude)
        q = np.ones(n) if weights is None else read_per_row("weights", weights, n)
        q = free * (1.0 if sampler == "random" else q)
        if np.count_nonzero(q) < k - len(included):
            # Too few rows have a weight above 0. Take them all, and treat the rest as equals.
            included = np.concatenate([included, np.flatnonzero(q)])
            q = 1.0 * (free & (q == 0))
        self._included, self._k, wanted = included, int(k), int(k) - len(included)
        if wanted == 0 or (wanted == np.count_nonzero(q) and sampler in ("dpp", "random")):
            # There is nothing to choose. A deterministic sampler would still order the rows.
            forced = np.flatnonzero(q)[:wanted]
            self._prepared = PreparedSampler(
                lambda _, lists: np.tile(forced, (lists, 1)), {"path": "none"}
            )
        else:
            q = np.where(q > 0, np.maximum(q / q.max(), LOWEST_WEIGHT), 0)
            request = Request(similarity.features, similarity, wanted, q, included, rank, seed)
            self._prepared = prepare(request)
        self._settings: Details = {"sampler": name, "sampler_version": SAMPLER_VERSION}
        if self._prepared.details["path"] != "none":
            self._settings |= {"kernel": similarity.name, "bandwidth": similarity.bandwidth}

    @property
    def details(self) -> Details:
        """How the rows are drawn, fit for JSON. Read it after `draw`, which counts the rounds."""
        return self._settings | self._prepared.details

    def draw(self, seed: int = 0, lists: int = 1) -> np.ndarray:
        """`[lists, k]` rows. With several lists, a deterministic sampler starts each at random."""
        check_count("seed", seed, low=0)
        check_count("lists", lists)
        if lists > 1:
            work = f"drawing {lists:,} lists of {self._k:,} rows"
            check_memory(2 * int(lists) * self._k, work, "ask for fewer at a time")
        drawn = self._prepared.draw(generator(seed, "draw"), lists)
        rows, given = np.empty((lists, self._k), np.int64), len(self._included)
        rows[:, :given], rows[:, given:] = self._included, drawn
        return rows


def choose(
    features: ArrayLike | Similarity,
    k: int,
    sampler: str | Sampler = "dpp",
    seed: int = 0,
    *,
    weights: ArrayLike | None = None,
    include: RowNumbers | None = None,
    exclude: RowNumbers | None = None,
    kernel: str = "rbf",
    bandwidth: str | float = "median",
    rank: int | None = None,
) -> np.ndarray:
    """Pick `k` different, diverse rows of `[n, d]` features.

    Args:
        features: one row per item, or an `[n, n]` matrix for `kernel="precomputed"`. A
            `Similarity` may take its place, and brings its own kernel and bandwidth.
        k: how many rows to return, the included ones among them.
        sampler: one of `SAMPLERS`, or a function `(Request, rng) -> rows`.
        seed: the same seed gives the same rows.
        weights: `[n]`, the quality q of L = diag(q) S diag(q). `random` ignores them.
        include: rows that are already chosen. They come first; the rest avoid their like.
        exclude: rows that are never chosen.
        kernel: one of `KERNELS`.
        bandwidth: "median", a multiple such as "0.5*median", or a number.
        rank: makes `dpp` use a factored kernel of this rank. By default, size decides.

    Returns:
        `int64[k]`. `greedy`, `kcenter` and `coverage` give their rows in the order picked.
    """
    chooser = Chooser(
        features,
        k,
        sampler,
        weights=weights,
        include=include,
        exclude=exclude,
        kernel=kernel,
        bandwidth=bandwidth,
        rank=rank,
        seed=seed,
    )
    return chooser.draw(seed)[0]


def _read_constraints(
    n: int, k: int, include: RowNumbers | None, exclude: RowNumbers | None
) -> tuple[np.ndarray, np.ndarray]:
    """The included rows, and a mask of the rows that are neither included nor excluded."""
    included = read_rows("include", include, n)
    excluded = read_rows("exclude", exclude, n)
    check_count("k", k, low=0, high=n)
    if len(both := np.intersect1d(included, excluded)):
        raise DomiError(f"row {both[0]} is in both include and exclude")
    if k < len(included):
        raise DomiError(f"k counts the {len(included)} included rows, so it cannot be {k}")
    if k > n - len(excluded):
        raise DomiError(f"k is {k}, but exclude leaves only {n - len(excluded)} of the {n} rows")
    free = np.ones(n, bool)
    free[included] = free[excluded] = False
    return included, free
