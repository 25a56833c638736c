"""The k-DPP of L = diag(q) S diag(q), conditioned on the included rows."""

from typing import Any

import numpy as np

from domi_jax.core.seeds import generator
from domi_jax.sampling.factor import condition, nystrom
from domi_jax.sampling.request import Plan, Request
from domi_jax.sampling.spectrum import ROWS_AT_ONCE, Spectrum

DENSE_ROWS = 3000
DENSE_ROWS_FOR_LARGE_K = 8000
LOWEST_RANK, HIGHEST_RANK = 512, 2048
NOISE = 1e-13  # eigenvalues below this share of the trace are rounding errors
JITTER = 1e-9  # of the mean diagonal


def prepare(request: Request) -> Plan:
    # Dense: O(n³) time and O(n²) memory. Factored: O(nr²) and O(nr), no gain once r nears n.
    limit = np.clip(8 * request.k, DENSE_ROWS, DENSE_ROWS_FOR_LARGE_K)
    if request.rank is None and len(request.candidates) <= limit:
        return _dense(request)
    return _factored(request)


def _dense(request: Request) -> Plan:
    rows, k, similarity = request.candidates, request.k, request.similarity
    part = slice(None) if len(rows) == len(similarity) else rows
    kernel = similarity.block(part, part)
    if len(request.included):
        factor, size = condition(similarity, request.included)
        known = factor.rows[:size, rows]
        kernel -= known.T @ known
    diagonal, q = similarity.diagonal[rows], request.weights[rows] / request.weights.max()
    weighted, jitter = q.min() < 1, 0.0
    values, vectors = _eigenpairs(kernel * np.outer(q, q) if weighted else kernel)
    rank = np.count_nonzero(values > NOISE * (diagonal @ q**2))
    if rank < k:
        # Either S is short of rank, or the weights span more than an eigensolver resolves.
        if weighted:
            values, vectors = _eigenpairs(kernel)
            rank = np.count_nonzero(values > NOISE * diagonal.sum())
        jitter = JITTER if rank < k else 0.0
        values = values + jitter
        if weighted:
            # Singular values resolve twice as many orders of magnitude.
            vectors, roots, _ = np.linalg.svd(q[:, None] * vectors * np.sqrt(values))
            values = np.maximum(roots**2, np.finfo(np.float64).tiny)
    spectrum = Spectrum(values, vectors, k)
    details = {"path": "dense", "rank": int(rank), "jitter": jitter}
    return Plan(lambda rng, lists: rows[spectrum.draw(rng, lists)], details)


def _eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Descending eigenvalues, none below 0, and their eigenvectors."""
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[::-1], 0), vectors[:, ::-1]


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
        asked = request.rank or int(np.clip(4 * request.k, LOWEST_RANK, HIGHEST_RANK))
        q = q / q.max()
        rows, residual = nystrom(request.similarity, given, q, min(asked, len(q)), rng)
        if q.min() < 1:
            rows *= q
        # The dual kernel FFᵀ has L's eigenvalues; Fᵀ carries its eigenvectors over to L's.
        dual = np.zeros((len(rows), len(rows)))
        for at in range(0, len(q), ROWS_AT_ONCE):
            part = rows[:, at : at + ROWS_AT_ONCE]
            dual += part @ part.T
        values, vectors = _eigenpairs(dual)
        # Eigenvectors found this way are orthogonal only to rounding × λ₁/λ.
        self.rank = int(np.count_nonzero(values > 1e3 * NOISE * values.sum()))
        left_over = float(residual @ q**2)
        self.missed = left_over / ((left_over + float(values.sum())) or 1)
        # A draw of a truncated factor's whole rank would hardly leave its landmarks.
        truncated = self.rank == asked and left_over > 0 and wanted > self.rank
        self.k = max(self.rank // 2, 1) if truncated else min(wanted, self.rank)
        if self.k:
            values, vectors = values[: self.rank], vectors[:, : self.rank]
            self.spectrum = Spectrum(values, rows.T, self.k, vectors / np.sqrt(values))


def _factored(request: Request) -> Plan:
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
            current = _Round(request, given, q, wanted, rng)

    def draw(rng: np.random.Generator, lists: int) -> np.ndarray:
        if first.k == request.k:
            return first.spectrum.draw(rng, lists)
        return np.stack([in_rounds(rng) for _ in range(lists)])

    return Plan(draw, details)
