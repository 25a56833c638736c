"""Convolutions of photos on a CPU, on maps laid out as `[examples, height, width, channels]`.

Inside a loop, XLA's own convolution is fast there, but the gradients that JAX derives are not.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.models.cpu import winograd
from domi_jax.models.cpu.convolution import Axis, native, pad, windows

NATIVE_WIDTH = 8  # XLA multiplies a row of the map at a time, which is slow for shorter ones


def convolve(x: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int) -> jax.Array:
    """`kernel` is `[rows.taps, columns.taps, in, out]`."""
    pointwise = kernel.shape[:2] == (1, 1)
    if pointwise and stride == 1:
        return _patched(x, kernel, rows, columns, stride)
    if kernel.shape[:2] == (3, 3) and stride == 1 and x.dtype != jnp.bfloat16:
        return winograd.convolve(x, kernel)
    form = _patched if pointwise or columns.outputs < NATIVE_WIDTH else native
    forward = jax.custom_vjp(partial(form, rows=rows, columns=columns, stride=stride))

    def backward(given: tuple[jax.Array, ...], gradient: jax.Array) -> tuple[jax.Array, ...]:
        x, kernel = given
        of_x = _of_map(kernel, gradient, rows, columns, stride)[:, : x.shape[1], : x.shape[2]]
        of_taps = _of_image_taps if x.shape[-1] <= 3 else _of_taps
        of_kernel = of_taps(pad(x, rows, columns, 1), gradient, rows, columns, stride)
        return of_x, of_kernel.reshape(kernel.shape)

    forward.defvjp(lambda *given: (forward(*given), given), backward)
    return forward(x, kernel)


def _patched(x: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int) -> jax.Array:
    patches = jnp.concatenate(windows(pad(x, rows, columns, 1), rows, columns, stride, 1), axis=-1)
    y = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(patches.shape[-1], -1)
    return y.reshape(*patches.shape[:3], -1)


def _of_map(
    kernel: jax.Array, gradient: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    """Pixels at the same place within the stride meet the same taps: a small convolution each."""
    shape = (len(gradient), rows.outputs, stride, columns.outputs, stride, kernel.shape[2])
    total = jnp.zeros(shape, kernel.dtype)
    for i, j in np.ndindex(stride, stride):
        down, across = _turned(rows, i, stride), _turned(columns, j, stride)
        if down.taps and across.taps:
            corner, steps = (down.live.start, across.live.start, 0, 0), (stride, stride, 1, 1)
            taps = jax.lax.slice(kernel, corner, kernel.shape, steps)[::-1, ::-1].swapaxes(2, 3)
            here = np.zeros((stride, 1, stride, 1), bool)
            here[i, :, j] = True
            part = native(gradient, taps, down, across, 1)
            total = jnp.where(here, part[:, :, None, :, None], total)
    return total.reshape(len(total), rows.outputs * stride, -1, shape[-1])


def _turned(axis: Axis, place: int, stride: int) -> Axis:
    """The axis of that small convolution. Its taps start at `live.start`, a stride apart."""
    after, first = divmod(place + axis.padding[0], stride)
    taps = len(range(first, axis.taps, stride))
    return Axis(slice(first, first + taps), (taps - 1 - after, after), axis.outputs)


def _of_taps(
    padded: jax.Array, gradient: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    flat = gradient.reshape(-1, gradient.shape[-1])
    met = windows(padded, rows, columns, stride, 1)
    return jnp.stack([pixels.reshape(len(flat), -1).T @ flat for pixels in met])


def _of_image_taps(
    padded: jax.Array, gradient: jax.Array, rows: Axis, columns: Axis, stride: int
) -> jax.Array:
    """With its few channels apart, an image gives its patches a whole row at a time."""
    patches = padded.transpose(3, 0, 1, 2)
    for number, axis in ((3, columns), (2, rows)):
        length = (axis.outputs - 1) * stride + 1
        met = [
            jax.lax.slice_in_dim(patches, i, i + length, stride, number) for i in range(axis.taps)
        ]
        patches = jnp.concatenate(met)
    return patches.reshape(len(patches), -1) @ gradient.reshape(-1, gradient.shape[-1])
