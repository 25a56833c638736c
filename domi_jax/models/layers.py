"""The layers that the encoders are made of."""

import math
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from domi_jax.models import convolution

MOMENTUM = 0.1
EPSILON = 1e-5


@dataclass(frozen=True)
class Engine:
    """How layers compute. It changes neither the weights nor, rounding aside, the function.

    Attributes:
        native: XLA's own convolution on `[n, h, w, c]` maps, or matmuls on `[h, w, n, c]`.
        precision: "float32", "tensorfloat32" (matmuls only) or "bfloat16" (activations too).
        axis: the mapped axis over which a batch's examples are split, if any.
    """

    native: bool = False
    precision: str = "float32"
    axis: str | None = None

    @property
    def dtype(self) -> Any:
        """Of the activations; None leaves them as the inputs are."""
        return jnp.bfloat16 if self.precision == "bfloat16" else None

    @property
    def spatial_axes(self) -> tuple[int, int]:
        return (1, 2) if self.native else (0, 1)

    def to_maps(self, images: jax.Array) -> jax.Array:
        maps = images if self.native else images.transpose(1, 2, 0, 3)
        return maps.astype(self.dtype or maps.dtype)

    def flatten(self, maps: jax.Array) -> jax.Array:
        maps = maps if self.native else maps.transpose(2, 0, 1, 3)
        return maps.reshape(len(maps), -1)

    def max_pool(self, maps: jax.Array) -> jax.Array:
        if self.native:
            return nn.max_pool(maps, (3, 3), (2, 2), ((1, 1), (1, 1)))
        return convolution.max_pool(maps)


def widened(x: jax.Array) -> jax.Array:
    """At least float32."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


class Conv(nn.Module):
    """A convolution that starts from a standard kernel, and also takes one cut to its live taps.

    Training carries the cut kernels, which spares the optimiser over half of ResNet-18 at 28×28.
    """

    features: int
    size: int
    stride: int
    engine: Engine

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        rows, columns = (
            convolution.plan_axis(x.shape[axis], self.size, self.stride)
            for axis in self.engine.spatial_axes
        )
        if self.is_initializing():
            shape = (self.size, self.size, x.shape[-1], self.features)
            self.param("kernel", nn.initializers.variance_scaling(2, "fan_out", "normal"), shape)
            self.put_variable("live_taps", "kernel", LiveTaps(rows.live, columns.live))
        kernel: jax.Array = self.get_variable("params", "kernel")
        if kernel.shape[:2] != (rows.taps, columns.taps):
            kernel = kernel[rows.live, columns.live]
        kernel = kernel.astype(x.dtype)
        form = convolution.native if self.engine.native else convolution.convolve
        return form(x, kernel, rows, columns, self.stride)


@jax.tree_util.register_static
@dataclass(frozen=True)
class LiveTaps:
    rows: slice
    columns: slice

    def __hash__(self) -> int:  # slices hash only from Python 3.12
        return hash(repr(self))


class BatchNorm(nn.Module):
    """Batch norm over the unmasked examples of all devices; running statistics if `mask` is None.

    The running statistics start as a plain average, so that short runs evaluate soundly.
    With `pool`, the result is max-pooled.
    """

    engine: Engine

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None, pool: bool = False) -> jax.Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape, jnp.float32)
        running_mean = self.variable("stats", "mean", jnp.zeros, shape, jnp.float32)
        running_var = self.variable("stats", "var", jnp.ones, shape, jnp.float32)
        steps = self.variable("stats", "steps", jnp.zeros, (), jnp.float32)
        if mask is None:
            mean, var = running_mean.value, running_var.value
        else:
            count, mean, var = self._moments(widened(x), mask)
            rate = jnp.maximum(MOMENTUM, 1 / (steps.value + 1))
            unbiased = var * count / jnp.maximum(count - 1, 1)
            running_mean.value += rate * (mean - running_mean.value)
            running_var.value += rate * (unbiased - running_var.value)
            steps.value += 1
        if pool:  # normalising is monotone, so pooling first leaves a quarter of the work
            sign = jnp.where(scale < 0, -1, 1).astype(x.dtype)
            x = sign * self.engine.max_pool(sign * x)
        gain = scale * jax.lax.rsqrt(var + EPSILON)
        return ((x - mean) * gain + bias).astype(x.dtype)

    def _moments(self, x: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        axes = self.engine.spatial_axes if x.ndim == 4 else ()
        weights = mask.astype(jnp.float32)[:, None]
        count = weights.sum() * math.prod(x.shape[axis] for axis in axes)
        sums = (count, *((weights * _pixel_sums(power, axes)).sum(0) for power in (x, x * x)))
        if self.engine.axis is not None:
            sums = jax.lax.psum(sums, self.engine.axis)
        count, total, squares = sums
        mean = total / count
        return count, mean, jnp.maximum(squares / count - mean**2, 0)


def _pixel_sums(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    large = axes == (0, 1) and min(x.shape[:2]) > 32
    return _sum_of_slabs(x) if large else x.sum(axes)


@jax.custom_jvp
def _sum_of_slabs(x: jax.Array) -> jax.Array:
    """On a CPU, XLA sums a large map slowly, but adds slabs of it as fast as it can read them."""
    slabs = x.reshape(math.gcd(x.shape[0] * x.shape[1], 16), -1, *x.shape[2:])
    return jnp.sum(sum(slabs), axis=0)


_sum_of_slabs.defjvps(lambda change, *_: change.sum((0, 1)))
