"""Convolutions of small images as matmuls and slices, which XLA runs well on a CPU.

Maps are `[height, width, examples, channels]`, so that a pixel is a contiguous matrix. Kernels
are odd and square, with "same" padding on both sides, as in PyTorch.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.models.cpu import winograd
from domi_jax.models.cpu.bilinear import factors

# Above this many pixels the bilinear form's own matrices cost more than it saves.
BILINEAR_PIXELS = 64


class Axis(NamedTuple):
    """One spatial axis of a convolution, without the taps that meet only padding.

    Attributes:
        live: the kernel's taps that meet a pixel.
        padding: what the map needs before and after it for those taps.
        outputs: the length of the output.
    """

    live: slice
    padding: tuple[int, int]
    outputs: int

    @property
    def taps(self) -> int:
        return self.live.stop - self.live.start


def plan_axis(length: int, size: int, stride: int) -> Axis:
    """For a map of `length` pixels and a kernel of `size` taps."""
    reach = size // 2
    outputs = (length - 1) // stride + 1
    last_centre = (outputs - 1) * stride
    first, stop = max(0, reach - last_centre), min(size, reach + length)
    padding = reach - first, last_centre + stop - reach - length
    return Axis(slice(first, stop), padding, outputs)


def convolve(x: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int) -> jax.Array:
    """`kernel` is `[rows.taps, columns.taps, in, out]`."""
    if kernel.shape[:2] != (3, 3) or stride > 1 or x.dtype == jnp.bfloat16:
        return _by_patches(x, kernel, rows, columns, stride)
    if x.shape[0] * x.shape[1] <= BILINEAR_PIXELS:
        return _bilinear(x, kernel)
    return winograd.convolve(x.transpose(2, 0, 1, 3), kernel, in_one_piece=True).transpose(
        1, 2, 0, 3
    )


def native(
    images: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    """XLA's own convolution, on `[examples, height, width, channels]`."""
    padding, layout = (rows.padding, columns.padding), ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), padding, dimension_numbers=layout
    )


def _by_patches(
    x: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    """One matmul of the kernel with every output pixel's patch ("im2col")."""
    padded, matrix = pad(x, rows, columns, row_axis=0), kernel.reshape(-1, kernel.shape[-1])
    if x.shape[-1] <= 3:
        patches = _strip_patches(padded, rows, columns, stride)
    else:
        patches = jnp.concatenate(windows(padded, rows, columns, stride, row_axis=0), axis=-1)
    y = patches.reshape(-1, len(matrix)) @ matrix
    return y.reshape(rows.outputs, columns.outputs, x.shape[2], -1)


def _bilinear(x: jax.Array, kernel: jax.Array) -> jax.Array:
    height, width, examples, channels = x.shape
    pixels, taps, out = (matrix.astype(x.dtype) for matrix in factors(height, width))

    def some_products(part: slice) -> jax.Array:
        mixed_x = (pixels[part] @ x.reshape(height * width, -1)).reshape(-1, examples, channels)
        mixed_kernel = (taps[part] @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])
        products = jnp.einsum("tnc,tcd->tnd", mixed_x, mixed_kernel)
        return out[:, part] @ products.reshape(len(products), -1)

    # XLA threads a batch of small matmuls poorly, but runs two independent batches side by side.
    half = len(taps) // 2
    y = some_products(slice(half)) + some_products(slice(half, None))
    return y.reshape(height, width, examples, -1)


def pad(x: jax.Array, rows: Axis, columns: Axis, row_axis: int) -> jax.Array:
    """With zeros. A padding is negative, and so crops, where the stride skips the last pixels."""
    widths = [(0, 0, 0)] * x.ndim
    widths[row_axis : row_axis + 2] = (*rows.padding, 0), (*columns.padding, 0)
    return jax.lax.pad(x, jnp.zeros((), x.dtype), widths)


def windows(
    padded: jax.Array, rows: Axis, columns: Axis, stride: int, row_axis: int
) -> list[jax.Array]:
    """For each tap, the input pixel that it meets at every output pixel."""

    def window(i: int, j: int) -> jax.Array:
        start, stop, steps = [0] * padded.ndim, list(padded.shape), [1] * padded.ndim
        for dimension, axis, tap in ((row_axis, rows, i), (row_axis + 1, columns, j)):
            start[dimension], steps[dimension] = tap, stride
            stop[dimension] = tap + (axis.outputs - 1) * stride + 1
        return jax.lax.slice(padded, start, stop, steps)

    return [window(i, j) for i, j in np.ndindex(rows.taps, columns.taps)]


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
