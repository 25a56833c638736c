"""Convolutions of photos on a CPU, on maps laid out as `[examples, height, width, channels]`.

Inside a loop, XLA's own convolution is fast on such maps. The gradients that JAX derives from it
are slow, so they are written out here.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.models.cpu import winograd
from domi_jax.models.cpu.convolution import Axis, native, pad, windows

MIN_NATIVE_WIDTH = 8  # XLA multiplies one row of the map at a time, which is slow for short rows


def convolve(x: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int) -> jax.Array:
    """`kernel` is `[rows.taps, columns.taps, in, out]`."""
    pointwise = kernel.shape[:2] == (1, 1)
    if pointwise and stride == 1:
        return _by_patches(x, kernel, rows, columns, stride)
    if kernel.shape[:2] == (3, 3) and stride == 1 and x.dtype != jnp.bfloat16:
        return winograd.convolve(x, kernel)
    method = _by_patches if pointwise or columns.outputs < MIN_NATIVE_WIDTH else native
    forward = jax.custom_vjp(partial(method, rows=rows, columns=columns, stride=stride))

    def backward(saved: tuple[jax.Array, ...], gradient: jax.Array) -> tuple[jax.Array, ...]:
        x, kernel = saved
        x_gradient = _input_gradient(kernel, gradient, rows, columns, stride)
        x_gradient = x_gradient[:, : x.shape[1], : x.shape[2]]
        find_gradient = _kernel_gradient_of_image if x.shape[-1] <= 3 else _kernel_gradient
        kernel_gradient = find_gradient(
            pad(x, rows, columns, row_axis=1), gradient, rows, columns, stride
        )
        return x_gradient, kernel_gradient.reshape(kernel.shape)

    forward.defvjp(lambda x, kernel: (forward(x, kernel), (x, kernel)), backward)
    return forward(x, kernel)


def _by_patches(
    x: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    padded = pad(x, rows, columns, row_axis=1)
    patches = jnp.concatenate(windows(padded, rows, columns, stride, row_axis=1), axis=-1)
    y = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(patches.shape[-1], -1)
    return y.reshape(*patches.shape[:3], -1)


def _input_gradient(
    kernel: jax.Array, gradient: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    """The gradient with respect to the input map, whose size is rounded up to whole strides.

    Input pixels at the same offset `(i, j)` within the stride meet the same taps. So each offset
    is a small convolution of `gradient` with those taps, mirrored.
    """
    shape = (len(gradient), rows.outputs, stride, columns.outputs, stride, kernel.shape[2])
    total = jnp.zeros(shape, kernel.dtype)
    for i, j in np.ndindex(stride, stride):
        down, across = _backward_axis(rows, i, stride), _backward_axis(columns, j, stride)
        if down.taps and across.taps:
            corner, steps = (down.live.start, across.live.start, 0, 0), (stride, stride, 1, 1)
            taps = jax.lax.slice(kernel, corner, kernel.shape, steps)[::-1, ::-1].swapaxes(2, 3)
            at_offset = np.zeros((stride, 1, stride, 1), bool)
            at_offset[i, :, j] = True
            part = native(gradient, taps, down, across, 1)
            total = jnp.where(at_offset, part[:, :, None, :, None], total)
    return total.reshape(len(total), rows.outputs * stride, -1, shape[-1])


def _backward_axis(axis: Axis, offset: int, stride: int) -> Axis:
    """An axis of one offset's small convolution. Its taps start at `live.start`, a stride apart."""
    after, first = divmod(offset + axis.padding[0], stride)
    taps = len(range(first, axis.taps, stride))
    return Axis(slice(first, first + taps), (taps - 1 - after, after), axis.outputs)


def _kernel_gradient(
    padded: jax.Array, gradient: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    flat = gradient.reshape(-1, gradient.shape[-1])
    tap_inputs = windows(padded, rows, columns, stride, row_axis=1)
    return jnp.stack([pixels.reshape(len(flat), -1).T @ flat for pixels in tap_inputs])


def _kernel_gradient_of_image(
    padded: jax.Array, gradient: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    """For an input with few channels. With those as the first axis, whole rows are copied."""
    patches = padded.transpose(3, 0, 1, 2)
    for dimension, axis in ((3, columns), (2, rows)):
        length = (axis.outputs - 1) * stride + 1
        shifted = [
            jax.lax.slice_in_dim(patches, i, i + length, stride, dimension)
            for i in range(axis.taps)
        ]
        patches = jnp.concatenate(shifted)
    return patches.reshape(len(patches), -1) @ gradient.reshape(-1, gradient.shape[-1])
