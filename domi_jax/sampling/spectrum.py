"""Exact k-DPP draws on the host, from an eigendecomposition that is made once.

A draw picks k eigenvectors (Kulesza and Taskar 2012, algorithms 7 and 8), then the rows of their
projection DPP. Rows come by rejection: propose a row by its squared length in the eigenvectors,
and accept it with the share of that length which the rows so far leave unexplained. That takes
k·ln k proposals in all, however many rows there are.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

ROWS_AT_ONCE = 16384
DRAWS_AT_ONCE = 8192
BULK_K = 24  # above this, BLAS on one draw beats NumPy's loops over many
BULK_LISTS = 16
SPENT = 1e-12  # an unexplained share this small is rounding: the row is already taken


class Spectrum:
    """The k-DPP of a kernel with descending eigenvalues `values`, of which k are above 0.

    The eigenvectors are the columns of `vectors`, or of `vectors @ rotation` for a factored
    kernel, whose product is never formed.
    """

    def __init__(
        self, values: np.ndarray, vectors: np.ndarray, k: int, rotation: np.ndarray | None = None
    ):
        self._vectors, self._rotation, self._k = vectors, rotation, k
        self._polynomials = _log_polynomials(values, k)

    def draw(self, rng: np.random.Generator, lists: int) -> np.ndarray:
        """`[lists, k]` independent draws."""
        in_bulk = self._rotation is None and self._k <= BULK_K and lists >= BULK_LISTS
        drawn = np.empty((lists, self._k), np.int64)
        for start in range(0, lists, DRAWS_AT_ONCE):
            part = drawn[start : start + DRAWS_AT_ONCE]
            picks = self._pick_eigenvectors(rng, len(part))
            if in_bulk:
                part[:] = self._draw_many(rng, picks).T
            else:
                part[:] = [_draw_one(rng, *self._basis(columns)) for columns in picks.T]
        return drawn

    def _pick_eigenvectors(self, rng: np.random.Generator, lists: int) -> np.ndarray:
        """`[k, lists]`. Each row of the table is the log-CDF of the last eigenvector of a set."""
        picks = np.empty((self._k, lists), np.intp)
        skipped = np.full(lists, self._polynomials.shape[1] - 1)
        for size in reversed(range(self._k)):
            table = self._polynomials[size]
            skipped = table.searchsorted(table[skipped] - rng.standard_exponential(lists))
            picks[size] = size + skipped
        return picks

    def _basis(self, columns: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
        """A function that gives rows of these eigenvectors, and all rows' squared lengths."""
        if self._rotation is None:
            basis = self._vectors[:, columns]
            return np.ascontiguousarray(basis).__getitem__, _squares(basis)
        rotation = self._rotation[:, columns]
        starts = range(0, len(self._vectors), ROWS_AT_ONCE)
        lengths = [_squares(self._vectors[at : at + ROWS_AT_ONCE] @ rotation) for at in starts]
        return lambda rows: self._vectors[rows] @ rotation, np.concatenate(lengths)

    @cached_property
    def _proposals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The eigenvectors end to end, their running squares, and a guide to invert those."""
        entries = self._vectors.T.ravel()
        n, count = self._vectors.shape
        totals = np.cumsum(entries.reshape(count, n) ** 2, axis=1)
        totals *= n / totals[:, -1:]
        totals[:, -1] = n
        totals = (np.minimum(totals, n) + n * np.arange(count)[:, None]).ravel()
        # guide[m] counts the totals below m, which is where a search for m or more may begin.
        guide = np.cumsum(np.bincount(totals.astype(np.intp) + 1))
        return entries, totals, guide

    def _draw_many(self, rng: np.random.Generator, picks: np.ndarray) -> np.ndarray:
        """All draws in step, on the last axis. A row is proposed through one eigenvector."""
        entries, totals, guide = self._proposals
        (k, lists), n = picks.shape, len(self._vectors)
        offsets = picks * n
        drawn = np.empty((k, lists), np.intp)
        used = np.empty((k, k, lists))
        for step in range(k):
            waiting, bases, spans = np.arange(lists), offsets, used[:step]
            while len(waiting):
                count = len(waiting)
                tries = max(k // (k - step), min(512 // count, 4 * k)) if step else 1
                offset = offsets[rng.integers(k, size=(tries, count)), waiting]
                target = offset + rng.random((tries, count)) * n
                rows = np.clip(_search(totals, guide, target) - offset, 0, n - 1)
                vectors = entries.take(bases[:, None] + rows)
                along = np.einsum("skb,ktb->stb", spans, vectors)
                lengths = np.einsum("ktb,ktb->tb", vectors, vectors)
                explained = np.einsum("stb,stb->tb", along, along)
                accepted = explained < lengths * (rng.random((tries, count)) - SPENT)
                done = accepted.any(axis=0)
                # Every waiting draw is written; those still waiting are overwritten later.
                first = accepted.argmax(axis=0) * count + np.arange(count)
                drawn[step, waiting] = rows.take(first)
                left = np.flatnonzero(~done)
                waiting, bases, spans = waiting[left], bases.take(left, 1), spans.take(left, 2)
            if step < k - 1:
                vector, spans = entries.take(offsets + drawn[step]), used[:step]
                vector -= np.einsum("sb,skb->kb", np.einsum("skb,kb->sb", spans, vector), spans)
                used[step] = vector / np.sqrt(np.einsum("kb,kb->b", vector, vector))
        return drawn


def _search(totals: np.ndarray, guide: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """`totals.searchsorted(targets)`, in a few steps forward from where the guide points."""
    flat = targets.ravel()
    found = guide.take(flat.astype(np.intp))
    for _ in range(2):
        found += totals.take(found) < flat
    behind = np.flatnonzero(totals.take(found) < flat)
    found[behind] = totals.searchsorted(flat[behind])
    return found.reshape(targets.shape)


def _draw_one(
    rng: np.random.Generator, vectors_of: Callable[[np.ndarray], np.ndarray], lengths: np.ndarray
) -> np.ndarray:
    totals = np.cumsum(lengths)
    k = round(totals[-1])
    drawn, used, step = np.empty(k, np.intp), np.empty((k, k)), 0
    while step < k:
        # Enough proposals for about 32 acceptances; each acceptance updates those after it.
        tries = min(32, k - step) * k // (k - step) + 4
        rows = totals.searchsorted(rng.random(tries) * totals[-1])
        bars = lengths[rows] * (rng.random(tries) + SPENT)
        vectors = vectors_of(rows)
        vectors -= (vectors @ used[:step].T) @ used[:step]
        spare, start = _squares(vectors) - bars, step
        while step < k and len(rows) and spare[at := int((spare > 0).argmax())] > 0:
            direction = vectors[at] - (used[start:step] @ vectors[at]) @ used[start:step]
            used[step] = direction / np.sqrt(direction @ direction)
            drawn[step] = rows[at]
            rows, vectors = rows[at + 1 :], vectors[at + 1 :]
            spare = spare[at + 1 :] - (vectors @ used[step]) ** 2
            step += 1
    return drawn


def _log_polynomials(values: np.ndarray, k: int) -> np.ndarray:
    """Entry [l, j] is log e_{l+1} of the first l + 1 + j values: all that a draw can visit."""
    logs = np.log(values[values > 0] / values[k - 1])
    table = np.zeros((k + 1, len(logs) - k + 1))
    for size in range(k):
        ending_here = logs[size : size + table.shape[1]] + table[size]
        np.logaddexp.accumulate(ending_here, out=table[size + 1])
    return table[1:]


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("nk,nk->n", rows, rows)
