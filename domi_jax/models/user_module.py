"""A user's own Flax module as the network."""

import inspect
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.fingerprints import Fingerprinted, name_of
from domi_jax.models.layers import LiveTaps
from domi_jax.models.network import Network, Tree


@dataclass(frozen=True)
class UserNetwork(Network):
    """Its `model` is a module with `__call__(x, train=False) -> [n, d]`.

    Its `stats` hold the module's `collections` other than the weights, and the `noise` that seeds
    its next step, so a backbone need not know of dropout. The noise is a pair of floats and not a
    key, so that it is still a fresh seed after a backbone blends statistics, as FISH does.
    """

    model: Fingerprinted[nn.Module]  # type: ignore[assignment]

    @property
    def module(self) -> nn.Module:
        return self.model.value

    @property
    def width(self) -> int:
        features, _ = _trace_shapes(self)
        return features.shape[-1]

    def shapes(self) -> Tree:
        _, variables = _trace_shapes(self)
        return variables

    def init(self, seed: int) -> Tree:
        _trace_shapes(self)  # refuses a module whose features have the wrong shape
        return jax.device_get(_initialise(self, seed)[1])

    def embed(self, params: Tree, stats: Tree, x: jax.Array) -> jax.Array:
        variables = {"params": params, **stats["collections"]}
        with self.precision():
            features = self.module.apply(variables, x, **self._mode_keywords(train=False))
        return jnp.asarray(features, jnp.float32)

    def features(
        self, params: Tree, stats: Tree, x: jax.Array, mask: jax.Array
    ) -> tuple[jax.Array, Tree]:
        # The module takes no mask, so padding would spoil its batch norm: repeat real rows there.
        real, flat = mask.ravel(), x.reshape(-1, *self.input_shape)
        stand_ins = jnp.argsort(~real)[jnp.cumsum(~real) % jnp.maximum(real.sum(), 1)]
        filled = flat[jnp.where(real, jnp.arange(len(real)), stand_ins)]
        return super().features(params, stats, filled.reshape(x.shape), mask)

    def _training_pass(
        self, params: Tree, stats: Tree, x: jax.Array, mask: jax.Array
    ) -> tuple[jax.Array, Tree]:
        first, second = jax.lax.bitcast_convert_type(stats["noise"], jnp.uint32)
        key, next_key = jax.random.split(jax.random.fold_in(jax.random.key(first), second))
        axis = self.engine.axis
        if axis is not None:
            key = jax.random.fold_in(key, jax.lax.axis_index(axis))
        features, collections = self.module.apply(
            {"params": params, **stats["collections"]},
            x,
            rngs=_random_streams(key),
            mutable=list(stats["collections"]),
            **self._mode_keywords(train=True),
        )
        if axis is not None:
            collections = jax.tree.map(
                lambda local: jax.lax.pmean(local, axis).astype(local.dtype), collections
            )
        noise = jax.random.uniform(next_key, (2,), jnp.float32)
        return jnp.asarray(features, jnp.float32), {"collections": collections, "noise": noise}

    def _local_examples(self, array: jax.Array, padding: str = "constant") -> jax.Array:
        return super()._local_examples(array, "wrap")

    def _live_taps(self) -> dict[tuple[str, ...], LiveTaps]:
        return {}

    def _mode_keywords(self, train: bool) -> dict[str, Any]:
        """The keyword by which the module is told that it is training, if it has one."""
        parameters = inspect.signature(type(self.module).__call__).parameters
        return {name: train for name in ("train", "training") if name in parameters}


def _random_streams(key: jax.Array) -> dict[str, jax.Array]:
    """For any other stream that a module asks for, Flax falls back on that of `params`."""
    return dict(zip(("params", "dropout"), jax.random.split(key), strict=True))


@partial(jax.jit, static_argnums=0)
def _initialise(network: UserNetwork, seed: int | jax.Array) -> tuple[jax.Array, Tree]:
    key, noise = jax.random.split(jax.random.key(seed))
    x = jnp.zeros((2, *network.input_shape), jnp.float32)
    with network.precision():
        features, variables = network.module.init_with_output(
            _random_streams(key), x, **network._mode_keywords(False)
        )
    collections = dict(nn.meta.unbox(variables))
    params = collections.pop("params", {})
    stats = {"collections": collections, "noise": jax.random.uniform(noise, (2,), jnp.float32)}
    return features, {"params": params, "stats": stats}


@cache
def _trace_shapes(network: UserNetwork) -> tuple[jax.ShapeDtypeStruct, Tree]:
    features, variables = _initialise.eval_shape(network, np.int32(0))
    if not hasattr(features, "shape") or len(features.shape) != 2 or features.shape[0] != 2:
        raise DomiError(
            f"the model {name_of(network.module)} must return features [n, d]; for n = 2 it gave "
            f"{jax.tree.map(lambda part: list(part.shape), features)}"
        )
    return features, variables
