"""A factor too large to hold. As F = W·S[pivots], its columns are made anew when needed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.threads import parallel_map
from domi_jax.sampling import kdpp
from domi_jax.sampling.factor import (
    EXPLAINED,
    PIVOTS_AT_ONCE,
    add_lower,
    factor_shape,
    settle,
    whitening_of,
)
from domi_jax.sampling.kernels import cross_kernel, dot
from domi_jax.sampling.programs import Program, pad, put
from domi_jax.sampling.similarity import Similarity

LARGEST_HELD = 2**27  # numbers, which is 1 GiB
COLUMNS_AT_ONCE = 512  # with every pivot, a block that stays in a core's cache
LANES = 16
MOST_CONDITION = 1e3


def streams(similarity: Similarity, rank: int, given: int) -> bool:
    """Where the kernel is dear beside the factor's products, remaking it would take too long."""
    cheap = similarity.name not in ("precomputed", "manhattan") and 4 * similarity.columns <= rank
    return cheap and given <= rank and rank * len(similarity) > LARGEST_HELD


class StreamedFactor:
    """As `Factor`, in O(rank²) memory, for a pass over the features with each block of pivots."""

    def __init__(self, similarity: Similarity, room: int, after: "StreamedFactor | None" = None):
        self._similarity, self._room, self.size = similarity, room, 0
        self._accounted = 0  # of its rows, in `residual`
        self.residual: np.ndarray = (after.settled() if after else similarity.diagonal).copy()
        self._pivots: np.ndarray = after._pivots if after else np.empty(0, int)
        self._mixing: np.ndarray = after._mixing if after else np.empty((0, 0))  # W, `after`'s too

    def extend(self, pivots: np.ndarray) -> None:
        similarity, count = self._similarity, len(pivots)
        known = self._mixing @ similarity.block(self._pivots, pivots)
        corner = similarity.block(pivots, pivots) - known.T @ known
        whitening, added = whitening_of(similarity, pad(corner, *[PIVOTS_AT_ONCE] * 2), pivots)
        if added:
            own = np.asarray(whitening)[:added, :count]
            new = np.hstack([-own @ known.T @ self._mixing, own])
            self._mixing = np.vstack([np.pad(self._mixing, ((0, 0), (0, count))), new])
            self._pivots, self.size = np.concatenate([self._pivots, pivots]), self.size + added
            if self.size == self._room:
                return  # no more pivots are needed, which saves a pass
        settle(self.settled(), similarity, pivots)

    def settled(self) -> np.ndarray:
        """`residual`, with the last rows accounted for."""
        if new := self.size - self._accounted:
            squares = self._squares(pad(self._mixing[-new:], PIVOTS_AT_ONCE))
            self.residual -= squares[: len(self.residual)]
            self._accounted = self.size
            settle(self.residual, self._similarity, self._pivots)
        return self.residual

    def weigh(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        self._weights = put(pad(weights, len(self._similarity.resident)))
        # W·(SSᵀ)·Wᵀ takes half the time of (WS)·(WS)ᵀ, but squares W's condition.
        afterwards = self.size and np.linalg.cond(self._mixing) < MOST_CONDITION
        program = partial(_dual, self._weights, mixed=not afterwards)
        lower = np.tril(np.sum(self._over_lanes(program, self._own), axis=0))
        dual, count = lower + np.tril(lower, -1).T, len(self._pivots)
        if afterwards:
            dual = self._own @ dual[:count, :count] @ self._own.T
        dual, before = dual[: self.size, : self.size], float(self.residual @ weights**2)
        left_over = before - dual.diagonal()[self._accounted :].sum()
        return dual, left_over if left_over > EXPLAINED * dual.trace() else 0.0

    @property
    def height(self) -> int:
        return factor_shape(self._room, len(self._similarity))[0]

    def draw(self, uniforms: Any, table: jax.Array, vectors: jax.Array, k: jax.Array) -> jax.Array:
        most = len(table)
        mixing = np.asarray(_basis(uniforms[:most], table, vectors, k)) @ self._own
        lengths = self._squares(mixing) * np.asarray(self._weights) ** 2
        return _rows(uniforms[most:], lengths, self._weights, k, *self._arrays(mixing), self._name)

    @property
    def _name(self) -> str:
        return self._similarity.name

    @property
    def _own(self) -> np.ndarray:
        return pad(self._mixing[len(self._mixing) - self.size :], self.height)

    def _squares(self, mixing: np.ndarray) -> np.ndarray:
        """Of each column of mixing·S[pivots], padded."""
        return np.concatenate(self._over_lanes(_squares, mixing))

    def _over_lanes(self, program: Callable[..., jax.Array], mixing: np.ndarray) -> list[Any]:
        """One program keeps one core busy, so each takes a share of the columns."""
        arrays, share = self._arrays(mixing), -(-len(self._similarity.resident) // LANES)
        blocks = share // np.gcd(share, COLUMNS_AT_ONCE)

        def lane(number: int) -> np.ndarray:
            starts = number * share + np.arange(blocks) * (share // blocks)
            return np.asarray(program(starts, *arrays, name=self._name, size=share // blocks))

        total = len(self._similarity.resident) // share
        return [lane(0), *parallel_map(lane, range(1, total))]  # the first one compiles

    def _arrays(self, mixing: np.ndarray) -> tuple[Any, ...]:
        similarity, count = self._similarity, -(-len(self._pivots) // PIVOTS_AT_ONCE)
        pivots = pad(np.asarray(similarity.resident)[self._pivots], count * PIVOTS_AT_ONCE)
        mixing = pad(mixing, len(mixing), len(pivots))
        return put(mixing), put(pivots), similarity.resident, similarity.width


_basis = Program(kdpp.pick_basis)


@partial(Program, static_argnames=("name", "size"))
def _squares(
    starts: jax.Array,
    mixing: jax.Array,
    pivots: jax.Array,
    points: jax.Array,
    width: float,
    *,
    name: str,
    size: int,
) -> jax.Array:
    def of_block(at: jax.Array) -> jax.Array:
        block = cross_kernel(name, pivots, jax.lax.dynamic_slice_in_dim(points, at, size), width)
        return dot(jnp.ones(len(mixing)), dot(mixing, block) ** 2)

    return jax.lax.map(of_block, starts).ravel()


@partial(Program, static_argnames=("name", "size", "mixed"))
def _dual(
    weights: jax.Array,
    starts: jax.Array,
    mixing: jax.Array,
    pivots: jax.Array,
    points: jax.Array,
    width: float,
    *,
    name: str,
    size: int,
    mixed: bool,
) -> jax.Array:
    def add(dual: jax.Array, at: jax.Array) -> tuple[jax.Array, None]:
        own, q = (jax.lax.dynamic_slice_in_dim(each, at, size) for each in (points, weights))
        block = cross_kernel(name, pivots, own, width) * q
        return add_lower(dual, dot(mixing, block) if mixed else block), None

    return jax.lax.scan(add, jnp.zeros((len(mixing if mixed else pivots),) * 2), starts)[0]


@partial(Program, static_argnums=8)
def _rows(
    uniforms: jax.Array,
    lengths: jax.Array,
    weights: jax.Array,
    k: jax.Array,
    mixing: jax.Array,
    pivots: jax.Array,
    points: jax.Array,
    width: float,
    name: str,
) -> jax.Array:
    def vectors_of(rows: jax.Array) -> jax.Array:
        return dot(cross_kernel(name, points[rows], pivots, width), mixing.T) * weights[rows, None]

    return kdpp.pick_rows(uniforms, vectors_of, lengths, k, len(mixing))
