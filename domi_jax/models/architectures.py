"""The built-in networks. Each is called as `(x, mask) -> features [n, d]`.

In training, `mask [n]` is False for the rows that are padding. In evaluation it is None.
Flax names an unnamed layer after its class, and stored models know their weights by those names.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax

from domi_jax.models.layers import BatchNorm, Conv, Engine, at_least_float32

# In evaluation on a CPU: some stages of a ResNet, and how many pixels of their input pass through
# them together. The early stages take few, so that their large maps fit the cache. The late stages
# take many, because their large weights never fit and should be read seldom.
EVALUATION_SEGMENTS = ((range(2), 18_000), (range(2, 3), 4_000), (range(3, 4), math.inf))


class ResidualBlock(nn.Module):
    """A residual block, with the layer names of torchvision and timm."""

    engine: Engine
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None) -> jax.Array:
        if self.bottleneck:
            layers = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        else:
            layers = [(self.width, 3, self.stride), (self.width, 3, 1)]
        y = x
        for number, (features, size, stride) in enumerate(layers, 1):
            if number > 1:
                y = nn.relu(y)
            y = Conv(features, size, stride, self.engine, name=f"conv{number}")(y)
            y = BatchNorm(self.engine, name=f"bn{number}")(y, mask)
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = Conv(y.shape[-1], 1, self.stride, self.engine, name="downsample.0")(x)
            x = BatchNorm(self.engine, name="downsample.1")(x, mask)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """He et al. (2016), with the ImageNet stem."""

    engine: Engine
    depths: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False

    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        x = self.engine.to_maps(x)
        if mask is None and not self.is_initializing():
            # Evaluation needs no batch statistics, so the examples can pass in small groups.
            module, variables = self.unbind()
            for stages, pixels in EVALUATION_SEGMENTS:
                segment: Callable[..., Any] = partial(
                    module.apply, variables, stages=stages, method="run_stages"
                )
                x = self.engine.map_in_groups(segment, x, pixels)
        else:
            x = self.run_stages(x, range(len(self.depths)), mask)
        return at_least_float32(x).mean(self.engine.spatial_axes)

    @nn.compact
    def run_stages(self, x: jax.Array, stages: range, mask: jax.Array | None = None) -> jax.Array:
        if 0 in stages:
            stem = Conv(64, 7, 2, self.engine, name="conv1")
            x = nn.relu(BatchNorm(self.engine, name="bn1")(x, mask, stem))
        for stage in stages:
            for index in range(self.depths[stage]):
                stride = 2 if stage > 0 and index == 0 else 1
                name = f"layer{stage + 1}.{index}"
                x = ResidualBlock(self.engine, 64 << stage, stride, self.bottleneck, name=name)(
                    x, mask
                )
        return x


class ConvNet(nn.Module):
    """Strided convolutions down to a map of at most 4×4, then one dense layer."""

    engine: Engine

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        x = self.engine.to_maps(x)
        features, size, stride = 32, 7, 4  # the first layer, which every input gets
        while size == 7 or max(x.shape[axis] for axis in self.engine.spatial_axes) > 4:
            x = Conv(features, size, stride, self.engine)(x)
            x = nn.relu(BatchNorm(self.engine)(x, mask))
            features, size, stride = 64, 3, 2
        x = nn.Dense(128, use_bias=False, dtype=self.engine.dtype)(self.engine.flatten(x))
        return at_least_float32(nn.relu(BatchNorm(self.engine)(x, mask)))


class MLP(nn.Module):
    """Two hidden layers. No batch norm: a domain's batch of vectors may be a single row."""

    engine: Engine

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        x = x.reshape(len(x), -1)
        for features in (256, 128):
            x = nn.relu(nn.Dense(features, dtype=self.engine.dtype)(x))
        return at_least_float32(x)


MODELS: dict[str, Callable[[Engine], nn.Module]] = {
    "resnet18": ResNet,
    "resnet50": partial(ResNet, depths=(3, 4, 6, 3), bottleneck=True),
    "convnet": ConvNet,
    "mlp": MLP,
}
