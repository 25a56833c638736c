"""The k-DPP of L = diag(q) S diag(q), conditioned on the included rows.

On few rows it decomposes the *dense* kernel, in O(n³) time and O(n²) memory. On many it uses a
*factored* kernel of rank r, in O(nr²) and O(nr), which gains nothing once r nears n.
"""

import math

import numpy as np

from domi_jax.core.seeds import generator
from domi_jax.sampling.factor import StoredFactor, factor_shape
from domi_jax.sampling.programs import check_memory, coarse_bucket
from domi_jax.sampling.request import Details, PreparedSampler, Request
from domi_jax.sampling.spectrum import Spectrum, decompose, decompose_root
from domi_jax.sampling.streamed_factor import StreamedFactor, should_stream

DENSE_ROWS = 3000
DENSE_ROWS_FOR_LARGE_K = 8000
LOWEST_RANK, HIGHEST_RANK = 512, 2048
NOISE = 1e-13  # eigenvalues below this share of the trace are rounding errors
JITTER = 1e-9  # of the mean diagonal; added to the eigenvalues if fewer than k are above 0
# For the estimate of memory:
VECTORS_HELD = 10  # arrays with a number for each row
COPIES = 7  # of a square matrix, held while it is decomposed


def prepare(request: Request) -> PreparedSampler:
    most_dense_rows = np.clip(8 * request.k, DENSE_ROWS, DENSE_ROWS_FOR_LARGE_K)
    dense = request.rank is None and len(request.candidates) <= most_dense_rows
    n, given = len(request.similarity), len(request.included)
    work = f"dpp on {request.k + given:,} of {n:,} rows"
    check_memory(_numbers_held(request, dense), work, "lower k or rank, or use kcenter")
    return _prepare_dense(request) if dense else _prepare_factored(request)


def _numbers_held(request: Request, dense: bool) -> int:
    """An estimate of the most float64 numbers that are in memory at once."""
    n, given, rank = len(request.similarity), len(request.included), _factor_rank(request)
    if dense:
        held = COPIES * coarse_bucket(len(request.candidates)) ** 2
    elif request.k <= rank and should_stream(request.similarity, rank, given):
        return VECTORS_HELD * n + COPIES * (rank + given) ** 2
    elif request.k <= rank:
        held = math.prod(factor_shape(rank, n)) + COPIES * rank**2
    else:
        # A later round holds the first factor, its own, and one of all the rows so far.
        held, given = 2 * math.prod(factor_shape(rank, n)) + COPIES * rank**2, given + request.k
    return held + (math.prod(factor_shape(given, n)) if given else 0)


def _factor_rank(request: Request) -> int:
    rank = request.rank or int(np.clip(4 * request.k, LOWEST_RANK, HIGHEST_RANK))
    return min(int(rank), len(request.similarity))


def _prepare_dense(request: Request) -> PreparedSampler:
    rows, k, similarity = request.candidates, request.k, request.similarity
    index = slice(None) if len(rows) == len(similarity) else rows
    kernel = similarity.block(index, index)
    if len(request.included):
        explained = StoredFactor.conditioned_on(similarity, request.included).to_numpy()[:, rows]
        kernel -= explained.T @ explained
    diagonal, q = similarity.diagonal[rows], request.weights[rows] / request.weights.max()
    weighted, jitter = q.min() < 1, 0.0
    values, vectors = decompose(kernel * np.outer(q, q) if weighted else kernel)
    rank = np.count_nonzero(values > NOISE * (diagonal @ q**2))
    if rank < k:
        # Either S is short of rank, or the weights span more than an eigensolver resolves.
        if weighted:
            values, vectors = decompose(kernel)
            rank = np.count_nonzero(values > NOISE * diagonal.sum())
        jitter = JITTER if rank < k else 0.0
        values = values + jitter
        if weighted:
            values, vectors = decompose_root(np.sqrt(values)[:, None] * vectors * q)
    spectrum = Spectrum(values, vectors, k)
    details: Details = {"path": "dense", "rank": int(rank), "jitter": jitter}
    return PreparedSampler(lambda rng, lists: rows[spectrum.draw(rng, lists)], details)


class _FactoredRound:
    """The DPP of one factor of the kernel, conditioned on the rows `given`.

    Attributes:
        rank: the factor's numerical rank.
        missed_trace: the share of the kernel's trace that the factor leaves out.
        k: how many of the `wanted` rows it can draw. If that is 0, it has no `spectrum`.
    """

    def __init__(
        self,
        request: Request,
        given: np.ndarray,
        q: np.ndarray,
        wanted: int,
        rng: np.random.Generator,
    ) -> None:
        similarity, full_rank, q = request.similarity, _factor_rank(request), q / q.max()
        kind = StreamedFactor if should_stream(similarity, full_rank, len(given)) else StoredFactor
        factor = kind.nystrom(similarity, given, q, full_rank, rng)
        # The dual kernel FFᵀ has L's eigenvalues; F carries its eigenvectors over to L's.
        dual, missed = factor.apply_weights(q)
        values, vectors = decompose(dual)
        # Eigenvectors found this way are orthogonal only to rounding × λ₁/λ.
        self.rank = int(np.count_nonzero(values > 1e3 * NOISE * values.sum()))
        self.missed_trace = missed / ((missed + float(values.sum())) or 1)
        # A draw of a truncated factor's whole rank would hold little but its pivots.
        truncated = self.rank == full_rank and missed > 0 and wanted > self.rank
        self.k = max(self.rank // 2, 1) if truncated else min(wanted, self.rank)
        if self.k:
            values, vectors = values[: self.rank], vectors[: self.rank]
            rotation = vectors / np.sqrt(values)[:, None]
            self.spectrum = Spectrum(values, rotation, self.k, factor)


def _prepare_factored(request: Request) -> PreparedSampler:
    """If k exceeds the factor's rank, each further round is conditioned on the rows so far."""
    pivot_rng = generator(request.seed, "landmarks")
    first = _FactoredRound(request, request.included, request.weights, request.k, pivot_rng)
    most_rounds = 1
    details: Details = {"path": "factored", "rank": first.rank, "rounds": most_rounds}
    details["missed_trace"] = first.missed_trace

    def draw_in_rounds(rng: np.random.Generator) -> np.ndarray:
        nonlocal most_rounds
        q, given, current = request.weights.copy(), request.included, first
        drawn: list[np.ndarray] = []
        wanted = request.k
        while True:
            if current.k:
                drawn.append(current.spectrum.draw(rng, 1)[0])
                given = np.concatenate([given, drawn[-1]])
                q[drawn[-1]] = 0
                wanted -= current.k
            elif len(given):
                given = given[:0]  # they explain every row: start afresh among the others
            else:
                drawn.append(rng.choice(np.flatnonzero(q), wanted, replace=False))  # S is 0
                wanted = 0
            if not wanted:
                details["rounds"] = most_rounds = max(most_rounds, len(drawn))
                return np.concatenate(drawn)
            del current  # frees its factor before the next one is made
            current = _FactoredRound(request, given, q, wanted, rng)

    def draw(rng: np.random.Generator, lists: int) -> np.ndarray:
        if first.k == request.k:
            return first.spectrum.draw(rng, lists)
        return np.stack([draw_in_rounds(rng) for _ in range(lists)])

    return PreparedSampler(draw, details)
