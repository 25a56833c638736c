"""The layers that the built-in networks are made of."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from domi_jax.models.cpu import convolution, large_maps, pooling
from domi_jax.models.cpu.pieces import divisor_at_least

Output = TypeVar("Output")

MOMENTUM = 0.1  # of batch norm's running statistics, as PyTorch counts it
EPSILON = 1e-5
MAX_SMALL_IMAGE_PIXELS = 56 * 56
STEM_GROUP_PIXELS = 96 * 96  # so many go through the stem together, to fit a core's cache

PowerSums = tuple[jax.Array, jax.Array, jax.Array]
"""Each example's sums over its pixels of 1, x and x²."""


@dataclass(frozen=True)
class Engine:
    """How layers compute. It changes neither the weights' shapes nor, rounding aside, predictions.

    A *map* is a batch of feature maps, with the axes n (examples), h, w and c (channels).

    Attributes:
        native: use XLA's own convolution, on maps `[n, h, w, c]`. Otherwise convolutions are the
            matmuls of `models/cpu`, on maps `[h, w, n, c]`.
        precision: "float32", "tensorfloat32" (matmuls only) or "bfloat16" (activations too).
        axis: the mapped axis over which a batch's examples are split, if any.
        large: whether the images are so large that even the matmuls' maps are `[n, h, w, c]`.
        fixed_statistics: batch norm uses its running statistics in training too, and keeps them.
    """

    native: bool = False
    precision: str = "float32"
    axis: str | None = None
    large: bool = False
    fixed_statistics: bool = False

    def for_inputs(self, shape: tuple[int, ...]) -> "Engine":
        return replace(self, large=math.prod(shape[:-1]) > MAX_SMALL_IMAGE_PIXELS)

    @property
    def in_pieces(self) -> bool:
        """Whether maps are processed in pieces that fit the cache of one CPU core."""
        return self.large and not self.native

    @property
    def examples_first(self) -> bool:
        return self.native or self.large

    @property
    def dtype(self) -> DTypeLike | None:
        """The activations' type, or None for that of the inputs."""
        return jnp.bfloat16 if self.precision == "bfloat16" else None

    @property
    def spatial_axes(self) -> tuple[int, int]:
        return (1, 2) if self.examples_first else (0, 1)

    def to_maps(self, images: jax.Array) -> jax.Array:
        """Images `[n, h, w, c]` in this engine's order of axes and type."""
        maps = images if self.examples_first else images.transpose(1, 2, 0, 3)
        return maps.astype(self.dtype or maps.dtype)

    def flatten(self, maps: jax.Array) -> jax.Array:
        maps = maps if self.examples_first else maps.transpose(2, 0, 1, 3)
        return maps.reshape(len(maps), -1)

    def max_pool(self, maps: jax.Array) -> jax.Array:
        if self.native:
            return nn.max_pool(maps, (3, 3), (2, 2), ((1, 1), (1, 1)))
        return pooling.max_pool(maps) if self.large else pooling.max_pool(maps[None])[0]

    def map_in_groups(
        self, function: Callable[[jax.Array], Output], maps: jax.Array, pixels: float
    ) -> Output:
        """`function(maps)`; if `in_pieces`, on the smallest groups of examples with `pixels`."""
        if not self.in_pieces:
            return function(maps)
        group = divisor_at_least(len(maps), pixels / math.prod(maps.shape[1:3]))
        if group == len(maps):
            return function(maps)
        parts = jax.lax.map(function, maps.reshape(-1, group, *maps.shape[1:]))
        return jax.tree.map(lambda part: part.reshape(len(maps), *part.shape[2:]), parts)

    @property
    def convolve(self) -> Callable[..., jax.Array]:
        if self.native:
            return convolution.native
        return large_maps.convolve if self.large else convolution.convolve


def at_least_float32(x: jax.Array) -> jax.Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


class Conv(nn.Module):
    """A convolution whose kernel is either whole or cut to its live taps.

    A *tap* is one position in the kernel. On a small map some taps only ever meet padding, and the
    others are *live*. Training carries the cut kernels, which spares the optimiser over half of
    ResNet-18 at 28×28.
    """

    features: int
    size: int
    stride: int
    engine: Engine

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.for_maps_like(x)(x)

    @nn.compact
    def for_maps_like(self, x: jax.Array) -> Callable[[jax.Array], jax.Array]:
        """The convolution as a pure function, for maps of the size and type of `x`."""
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
        return partial(
            self.engine.convolve, kernel=kernel, rows=rows, columns=columns, stride=self.stride
        )


@jax.tree_util.register_static
@dataclass(frozen=True)
class LiveTaps:
    """The part of a kernel that meets pixels, and not only padding."""

    rows: slice
    columns: slice

    def __hash__(self) -> int:  # slices hash only from Python 3.12
        return hash(repr(self))


class BatchNorm(nn.Module):
    """Batch norm over the unmasked examples of all devices; running statistics if `mask` is None.

    The running statistics start as a plain average, so that short runs evaluate soundly.
    Given a `stem`, it returns `max_pool(batch_norm(stem(x)))`, which is quicker in one step.
    """

    engine: Engine

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None, stem: Conv | None = None) -> jax.Array:
        shape = x.shape[-1:] if stem is None else (stem.features,)
        scale = self.param("scale", nn.initializers.ones, shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape, jnp.float32)
        running_mean = self.variable("stats", "mean", jnp.zeros, shape, jnp.float32)
        running_var = self.variable("stats", "var", jnp.ones, shape, jnp.float32)
        steps = self.variable("stats", "steps", jnp.zeros, (), jnp.float32)
        if stem is None:
            power_sums = self._power_sums(x)
        else:
            x, power_sums = self._pooled_stem(x, stem, scale)
        if mask is None or self.engine.fixed_statistics:
            mean, var = running_mean.value, running_var.value
        else:
            count, mean, var = self._moments(power_sums, mask)
            rate = jnp.maximum(MOMENTUM, 1 / (steps.value + 1))
            unbiased = var * count / jnp.maximum(count - 1, 1)
            running_mean.value += rate * (mean - running_mean.value)
            running_var.value += rate * (unbiased - running_var.value)
            steps.value += 1
        gain = scale * jax.lax.rsqrt(var + EPSILON)
        return (x * gain + (bias - mean * gain)).astype(x.dtype)

    def _pooled_stem(
        self, x: jax.Array, stem: Conv, scale: jax.Array
    ) -> tuple[jax.Array, PowerSums]:
        """The pooled `stem(x)`, and its power sums before pooling.

        Normalising is monotone, so it can follow the pooling, on a quarter of the pixels. Where
        `scale` is negative it reverses the order, so there the minimum is pooled.
        """
        convolve, sign = stem.for_maps_like(x), jnp.where(scale < 0, -1, 1).astype(x.dtype)

        def pool(images: jax.Array) -> tuple[jax.Array, PowerSums]:
            y = convolve(images)
            return sign * self.engine.max_pool(sign * y), self._power_sums(y)

        # For the backward pass, convolving again is as quick as storing this largest map.
        per_group = jax.checkpoint(pool, prevent_cse=False) if self.engine.in_pieces else pool
        return self.engine.map_in_groups(per_group, x, STEM_GROUP_PIXELS)

    @nn.nowrap
    def _power_sums(self, x: jax.Array) -> PowerSums:
        axes = self.engine.spatial_axes if x.ndim == 4 else ()
        total, squares = at_least_float32(x).sum(axes), jnp.square(at_least_float32(x)).sum(axes)
        pixels = math.prod(x.shape[axis] for axis in axes)
        return jnp.full((len(total), 1), pixels, jnp.float32), total, squares

    def _moments(
        self, power_sums: PowerSums, mask: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        sums = [(mask.astype(jnp.float32)[:, None] * values).sum(0) for values in power_sums]
        if self.engine.axis is not None:
            sums = jax.lax.psum(sums, self.engine.axis)
        count, total, squares = sums
        mean = total / count
        return count, mean, jnp.maximum(squares / count - mean**2, 0)
