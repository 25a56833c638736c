"""Convolution and max-pooling as matmuls and slices, which XLA runs well on a CPU.

Maps are `[height, width, examples, channels]`, so that a pixel is a contiguous matrix. Kernels
are odd and square, with "same" padding on both sides, as in PyTorch.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.models import winograd
from domi_jax.models.bilinear import factors

# Above this many pixels the bilinear form's own matrices cost more than it saves.
BILINEAR_PIXELS = 64
BILINEAR_CHANNELS = 256  # on a 7×7 map; with more, its 94 mixed kernels overflow the cache
PATCHED_PIXELS = 1024  # of larger maps, copying the patches takes as long as their product


class Axis(NamedTuple):
    """One spatial axis of a convolution, without the taps that meet only padding."""

    live: slice
    padding: tuple[int, int]
    outputs: int

    @property
    def taps(self) -> int:
        return self.live.stop - self.live.start


def plan_axis(length: int, size: int, stride: int) -> Axis:
    reach = size // 2
    outputs = (length - 1) // stride + 1
    last_centre = (outputs - 1) * stride
    first, stop = max(0, reach - last_centre), min(size, reach + length)
    return Axis(slice(first, stop), (reach - first, last_centre + stop - reach - length), outputs)


def convolve(x: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int) -> jax.Array:
    """`kernel` is `[rows.taps, columns.taps, in, out]`."""
    height, width, _, channels = x.shape
    small = height * width <= BILINEAR_PIXELS
    if kernel.shape[:2] == (3, 3) and stride == 1 and x.dtype != jnp.bfloat16:
        if min(height, width) >= 7 and (not small or channels > BILINEAR_CHANNELS):
            return winograd.tiled(x, kernel)
        if small:
            return _bilinear(x, kernel)
    if height * width > PATCHED_PIXELS and kernel.shape[:2] != (1, 1):
        return _native_forward(x, kernel, rows, columns, stride)
    return _patched(x, kernel, rows, columns, stride)


def native(
    images: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    """XLA's own, on `[examples, height, width, channels]`."""
    padding, layout = (rows.padding, columns.padding), ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), padding, dimension_numbers=layout
    )


def _patched(x: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int) -> jax.Array:
    padded, matrix = _pad(x, rows, columns, 0.0), kernel.reshape(-1, kernel.shape[-1])
    if x.shape[-1] <= 3:
        patches = _strip_patches(padded, rows, columns, stride)
    else:
        patches = jnp.concatenate(_windows(padded, rows, columns, stride), axis=-1)
    y = patches.reshape(-1, len(matrix)) @ matrix
    return y.reshape(rows.outputs, columns.outputs, x.shape[2], -1)


def _native_forward(
    x: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    """Inside a loop on a CPU, XLA's convolution is fast, but its gradients are not."""
    patched = partial(_patched, rows=rows, columns=columns, stride=stride)

    @jax.custom_vjp
    def forward(x: jax.Array, kernel: jax.Array) -> jax.Array:
        return native(x.transpose(2, 0, 1, 3), kernel, rows, columns, stride).transpose(1, 2, 0, 3)

    def backward(given: tuple[jax.Array, ...], gradient: jax.Array) -> tuple[jax.Array, ...]:
        of_x, of_kernel = jax.vjp(patched, *given)[1](gradient)
        if given[0].shape[-1] <= 3:
            of_kernel = _image_taps(given[0], gradient, rows, columns, stride)
        return of_x, of_kernel

    forward.defvjp(lambda *given: (forward(*given), given), backward)
    return forward(x, kernel)


def _image_taps(
    x: jax.Array, gradient: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    """The kernel's gradient, row by row. With the channels apart, no patch is copied."""
    planes, width = (
        _pad(x, rows, columns, 0.0).transpose(0, 3, 1, 2),
        (columns.outputs - 1) * stride + 1,
    )
    shifted = [jax.lax.slice_in_dim(planes, j, j + width, stride, 2) for j in range(columns.taps)]
    lines = jnp.stack(shifted, axis=1).reshape(len(planes), columns.taps * x.shape[-1], -1)

    def add(row: jax.Array, total: jax.Array) -> jax.Array:
        patches = jax.lax.dynamic_slice_in_dim(lines, row * stride, rows.taps)
        return total + patches.reshape(len(total), -1) @ jnp.asarray(gradient)[row].reshape(
            -1, total.shape[1]
        )

    none = jnp.zeros(
        (rows.taps * lines.shape[1], gradient.shape[-1]), jnp.promote_types(x.dtype, "float32")
    )
    total = jax.lax.fori_loop(0, rows.outputs, add, none)
    return total.reshape(rows.taps, columns.taps, x.shape[-1], -1).astype(x.dtype)


def max_pool(x: jax.Array) -> jax.Array:
    """3×3, stride 2. Of equal values the first gets the gradient, as in XLA and PyTorch."""
    height, width = x.shape[:2]
    even = [(0, height % 2, 0), (0, width % 2, 0), (0, 0, 0), (0, 0, 0)]
    return _pool(jax.lax.pad(x, jnp.asarray(-np.inf, x.dtype), even))


@jax.custom_vjp
def _pool(x: jax.Array) -> jax.Array:
    return _pool_forward(x)[0]


def _pool_forward(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    rows, columns = (Axis(slice(0, 3), (1, 0), length // 2) for length in x.shape[:2])
    windows = _windows(_pad(x, rows, columns, -np.inf), rows, columns, 2)
    peak, winner = windows[0], jnp.zeros_like(windows[0])
    for tap, window in enumerate(windows[1:], 1):
        higher = window > peak  # vectorises better than `maximum`, which must look for NaN
        peak, winner = jnp.where(higher, window, peak), jnp.where(higher, tap, winner)
    return peak, winner


def _pool_backward(winner: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    """Each input pixel collects from the four windows that can hold it; nothing is scattered."""
    height, width, *rest = gradient.shape
    after = [(0, 1), (0, 1), (0, 0), (0, 0)]
    winner, gradient = jnp.pad(winner, after), jnp.pad(gradient, after)
    total = jnp.zeros((height, 2, width, 2, *rest), gradient.dtype)
    for down, right in np.ndindex(2, 2):
        row, column = np.array([1, 2]) - 2 * down, np.array([1, 2]) - 2 * right
        tap = np.where((row[:, None] < 0) | (column < 0), -1, 3 * row[:, None] + column)
        window = np.s_[down : down + height, None, right : right + width, None]
        won = winner[window] == tap.reshape(2, 1, 2, 1, 1).astype(winner.dtype)
        total += jnp.where(won, gradient[window], 0)
    return (total.reshape(2 * height, 2 * width, *rest),)


_pool.defvjp(_pool_forward, _pool_backward)


def _bilinear(x: jax.Array, kernel: jax.Array) -> jax.Array:
    height, width, examples, channels = x.shape
    pixels, taps, out = (matrix.astype(x.dtype) for matrix in factors(height, width))

    def share(part: slice) -> jax.Array:
        mixed_x = (pixels[part] @ x.reshape(height * width, -1)).reshape(-1, examples, channels)
        mixed_kernel = (taps[part] @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])
        products = jnp.einsum("tnc,tcd->tnd", mixed_x, mixed_kernel)
        return out[:, part] @ products.reshape(len(products), -1)

    # XLA threads a batch of small matmuls poorly, but runs two independent batches side by side.
    half = len(taps) // 2
    return (share(slice(half)) + share(slice(half, None))).reshape(height, width, examples, -1)


def _pad(x: jax.Array, rows: Axis, columns: Axis, value: float) -> jax.Array:
    widths = [(*rows.padding, 0), (*columns.padding, 0), (0, 0, 0), (0, 0, 0)]
    return jax.lax.pad(x, jnp.asarray(value, x.dtype), widths)


def _windows(padded: jax.Array, rows: Axis, columns: Axis, stride: int) -> list[jax.Array]:
    """What each tap meets, at every output pixel."""
    height, width = ((axis.outputs - 1) * stride + 1 for axis in (rows, columns))
    return [
        jax.lax.slice(
            padded, (i, j, 0, 0), (i + height, j + width, *padded.shape[2:]), (stride, stride, 1, 1)
        )
        for i, j in np.ndindex(rows.taps, columns.taps)
    ]


def _strip_patches(padded: jax.Array, rows: Axis, columns: Axis, stride: int) -> jax.Array:
    """Patches of a map with few channels, copied a whole kernel row at a time."""
    lines = padded.transpose(0, 2, 1, 3)
    starts = range(0, columns.outputs * stride, stride)
    strips = jnp.stack([lines[:, :, j : j + columns.taps] for j in starts], axis=1)
    strips = strips.reshape(*strips.shape[:3], -1)
    height = (rows.outputs - 1) * stride + 1
    return jnp.concatenate(
        [jax.lax.slice_in_dim(strips, i, i + height, stride) for i in range(rows.taps)], axis=-1
    )
