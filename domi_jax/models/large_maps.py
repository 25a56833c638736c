"""Convolutions of photos on a CPU, on maps laid out as `[examples, height, width, channels]`.

Inside a loop, XLA's own convolution is fast there, but the gradients that JAX derives are not.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.models import winograd
from domi_jax.models.convolution import Axis, native, pad, windows

NATIVE_WIDTH = 8


def convolve(x: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int) -> jax.Array:
    """`kernel` is `[rows.taps, columns.taps, in, out]`."""
    if kernel.shape[:2] == (1, 1) and stride == 1:
        return _patched(x, kernel, rows, columns, stride)
    if kernel.shape[:2] == (3, 3) and stride == 1 and x.dtype != jnp.bfloat16:
        return winograd.convolve(x, kernel)
    geometry = {"rows": rows, "columns": columns, "stride": stride}
    short = columns.outputs < NATIVE_WIDTH or kernel.shape[:2] == (1, 1)
    forward = jax.custom_vjp(partial(_patched if short else native, **geometry))

    def backward(given: tuple[jax.Array, ...], gradient: jax.Array) -> tuple[jax.Array, ...]:
        x, kernel = given
        of_taps = _of_image_taps if x.shape[-1] <= 3 else _of_taps
        padded = pad(x, rows, columns, 1)
        return (
            _of_map(kernel, gradient, x.shape, rows, columns, stride),
            of_taps(padded, gradient, rows, columns, stride).reshape(kernel.shape).astype(x.dtype),
        )

    forward.defvjp(lambda *given: (forward(*given), given), backward)
    return forward(x, kernel)


def _patched(x: jax.Array, kernel: jax.Array, rows: Axis, columns: Axis, stride: int) -> jax.Array:
    patches = jnp.concatenate(windows(pad(x, rows, columns, 1), rows, columns, stride, 1), axis=-1)
    y = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(patches.shape[-1], -1)
    return y.reshape(*patches.shape[:3], -1)


def _of_map(kernel, gradient, shape, rows, columns, stride):
    """Pixels at the same place within the stride meet the same taps: a small convolution each."""
    examples, height, width, channels = shape
    total = jnp.zeros((examples, rows.outputs, stride, columns.outputs, stride, channels), kernel.dtype)
    for i, j in np.ndindex(stride, stride):
        down, across = _turned(rows, i, stride), _turned(columns, j, stride)
        if down.taps and across.taps:
            taps = jax.lax.slice(kernel,(down.first,across.first,0,0),kernel.shape,(stride,stride,1,1))[::-1, ::-1].swapaxes(2, 3)
            part = jax.lax.conv_general_dilated(gradient, taps, (1, 1), (down.padding, across.padding), dimension_numbers=("NHWC", "HWIO", "NHWC"))
            place = np.zeros((stride, 1, stride, 1), bool)
            place[i, :, j] = True
            total = jnp.where(place, part[:, :, None, :, None], total)
    return total.reshape(examples, rows.outputs * stride, -1, channels)[:, :height, :width]


from typing import NamedTuple
class _Turned(NamedTuple):
    first: int
    taps: int
    padding: tuple[int, int]


def _turned(axis, place, stride):
    after, first = divmod(place + axis.padding[0], stride)
    taps = len(range(first, axis.taps, stride))
    return _Turned(first, taps, (taps - 1 - after, after))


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
    planes, width = padded.transpose(3, 0, 1, 2), (columns.outputs - 1) * stride + 1
    shifted = [jax.lax.slice_in_dim(planes, j, j + width, stride, 3) for j in range(columns.taps)]
    lines = jnp.concatenate(shifted)
    height = (rows.outputs - 1) * stride + 1
    patches = jnp.concatenate([jax.lax.slice_in_dim(lines, i, i + height, stride, 2) for i in range(rows.taps)])
    return patches.reshape(len(patches), -1) @ gradient.reshape(-1, gradient.shape[-1])
