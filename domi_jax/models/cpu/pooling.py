"""Max-pooling as slices, which XLA runs well on a CPU, on maps `[any, height, width, ...]`."""

import jax
import jax.numpy as jnp
import numpy as np


def max_pool(x: jax.Array) -> jax.Array:
    """3×3, stride 2. Of equal values the first gets the gradient, as in XLA and PyTorch."""
    return _pool(_pad(x, (0, x.shape[1] % 2), (0, x.shape[2] % 2), -np.inf))


@jax.custom_vjp
def _pool(x: jax.Array) -> jax.Array:
    return _forward(x)[0]


def _forward(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each window's maximum, and which of its nine taps holds it. The sides of `x` are even."""
    lead, height, width, *rest = x.shape
    padded = _pad(x, (1, 0), (1, 0), -np.inf)
    start, strides = [0] * len(rest), (1, 2, 2, *[1] * len(rest))
    windows = [
        jax.lax.slice(
            padded, (0, i, j, *start), (lead, i + height - 1, j + width - 1, *rest), strides
        )
        for i, j in np.ndindex(3, 3)
    ]
    peak, winner = windows[0], jnp.zeros_like(windows[0])
    for tap, window in enumerate(windows[1:], 1):
        higher = window > peak  # vectorises better than `maximum`, which must look for NaN
        peak, winner = jnp.where(higher, window, peak), jnp.where(higher, tap, winner)
    return peak, winner


def _backward(winner: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    """Each input pixel collects from the four windows that can hold it; nothing is scattered."""
    lead, height, width, *rest = gradient.shape
    winner, gradient = (_pad(a, (0, 1), (0, 1), 0) for a in (winner, gradient))
    total = jnp.zeros((lead, height, 2, width, 2, *rest), gradient.dtype)
    for down, right in np.ndindex(2, 2):
        # The tap that each pixel of a 2×2 block is in this window, or -1 if it lies outside.
        row, column = np.array([1, 2]) - 2 * down, np.array([1, 2]) - 2 * right
        tap = np.where((row[:, None] < 0) | (column < 0), -1, 3 * row[:, None] + column)
        window = np.s_[:, down : down + height, None, right : right + width, None]
        won = winner[window] == tap.reshape(2, 1, 2, *[1] * len(rest)).astype(winner.dtype)
        total += jnp.where(won, gradient[window], 0)
    return (total.reshape(lead, 2 * height, 2 * width, *rest),)


_pool.defvjp(_forward, _backward)


def _pad(x: jax.Array, rows: tuple[int, int], columns: tuple[int, int], value: float) -> jax.Array:
    widths = [(0, 0, 0), (*rows, 0), (*columns, 0), *[(0, 0, 0)] * (x.ndim - 3)]
    return jax.lax.pad(x, jnp.asarray(value, x.dtype), widths)
