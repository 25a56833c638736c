"""The k-DPP of L = diag(q) S diag(q), conditioned on the included rows."""

import math
from typing import Any

import numpy as np

from domi_jax.core.seeds import generator
from domi_jax.sampling.factor import Factor, condition, factor_shape, nystrom
from domi_jax.sampling.programs import check_memory, coarse_bucket
from domi_jax.sampling.request import Prepared, Request
from domi_jax.sampling.spectrum import Spectrum, decompose, decompose_root
from domi_jax.sampling.streamed import StreamedFactor, streams

DENSE_ROWS = 3000
DENSE_ROWS_FOR_LARGE_K = 8000
LOWEST_RANK, HIGHEST_RANK = 512, 2048
NOISE = 1e-13  # eigenvalues below this share of the trace are rounding errors
JITTER = 1e-9  # of the mean diagonal
VECTORS_HELD = 10  # of a number for each row
COPIES = 7  # of a square matrix, held while it is decomposed


def prepare(request: Request) -> Prepared:
    # Dense: O(n³) time and O(n²) memory. Factored: O(nr²) and O(nr), no gain once r nears n.
    limit = np.clip(8 * request.k, DENSE_ROWS, DENSE_ROWS_FOR_LARGE_K)
    dense = request.rank is None and len(request.candidates) <= limit
    n, given = len(request.similarity), len(request.included)
    work = f"dpp on {request.k + given:,} of {n:,} rows"
    remedy = "lower k or rank, or use kcenter"
    check_memory(_numbers_held(request, dense), work, remedy)
    return _dense(request) if dense else _factored(request)


def _numbers_held(request: Request, dense: bool) -> int:
    n, given, rank = len(request.similarity), len(request.included), _rank(request)
    if dense:
        held = COPIES * coarse_bucket(len(request.candidates)) ** 2
    elif request.k <= rank and streams(request.similarity, rank, given):
        return VECTORS_HELD * n + COPIES * (rank + given) ** 2
    elif request.k <= rank:
        held = math.prod(factor_shape(rank, n)) + COPIES * rank**2
    else:
        # A later round holds the first factor, its own, and one of all the rows so far.
        held, given = 2 * math.prod(factor_shape(rank, n)) + COPIES * rank**2, given + request.k
    return held + (math.prod(factor_shape(given, n)) if given else 0)


def _rank(request: Request) -> int:
    asked = request.rank or int(np.clip(4 * request.k, LOWEST_RANK, HIGHEST_RANK))
    return min(int(asked), len(request.similarity))


def _dense(request: Request) -> Prepared:
    rows, k, similarity = request.candidates, request.k, request.similarity
    part = slice(None) if len(rows) == len(similarity) else rows
    kernel = similarity.block(part, part)
    if len(request.included):
        known = condition(similarity, request.included).to_numpy()[:, rows]
        kernel -= known.T @ known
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
    details = {"path": "dense", "rank": int(rank), "jitter": jitter}
    return Prepared(lambda rng, lists: rows[spectrum.draw(rng, lists)], details)


class _Round:
    """As many of `wanted` rows as one factor of the kernel conditioned on `given` can draw."""

    def __init__(
        self,
        request: Request,
        given: np.ndarray,
        q: np.ndarray,
        wanted: int,
        rng: np.random.Generator,
    ):
        asked, q = _rank(request), q / q.max()
        kind = StreamedFactor if streams(request.similarity, asked, len(given)) else Factor
        factor = nystrom(request.similarity, given, q, asked, rng, kind)
        # The dual kernel FFᵀ has L's eigenvalues; F carries its eigenvectors over to L's.
        dual, left_over = factor.weigh(q)
        values, vectors = decompose(dual)
        # Eigenvectors found this way are orthogonal only to rounding × λ₁/λ.
        self.rank = int(np.count_nonzero(values > 1e3 * NOISE * values.sum()))
        self.missed = left_over / ((left_over + float(values.sum())) or 1)
        # A draw of a truncated factor's whole rank would hardly leave its landmarks.
        truncated = self.rank == asked and left_over > 0 and wanted > self.rank
        self.k = max(self.rank // 2, 1) if truncated else min(wanted, self.rank)
        if self.k:
            values, vectors = values[: self.rank], vectors[: self.rank]
            rotation = vectors / np.sqrt(values)[:, None]
            self.spectrum = Spectrum(values, rotation, self.k, factor)


def _factored(request: Request) -> Prepared:
    landmarks = generator(request.seed, "landmarks")
    first = _Round(request, request.included, request.weights, request.k, landmarks)
    details: dict[str, Any] = {"path": "factored", "rank": first.rank, "rounds": 1}
    details["missed_trace"] = first.missed

    def in_rounds(rng: np.random.Generator) -> np.ndarray:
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
                details["rounds"] = max(details["rounds"], len(drawn))
                return np.concatenate(drawn)
            del current  # frees its factor before the next one is made
            current = _Round(request, given, q, wanted, rng)

    def draw(rng: np.random.Generator, lists: int) -> np.ndarray:
        if first.k == request.k:
            return first.spectrum.draw(rng, lists)
        return np.stack([in_rounds(rng) for _ in range(lists)])

    return Prepared(draw, details)
