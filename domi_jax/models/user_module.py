"""A user's own Flax module as the encoder."""

import inspect
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.fingerprints import name_of
from domi_jax.models.network import Network, Tree


@dataclass(frozen=True)
class UserNetwork(Network):
    """`model` is a `Part` that holds a module: `__call__(x, train=False) -> [n, d]`.

    Its `stats` are the module's `collections` other than the weights, and the `noise` that seeds
    its next step, so a backbone need not know of dropout. The noise is a pair of floats, which
    stays a fresh seed when a backbone blends statistics, as FISH does.
    """

    @property
    def module(self) -> nn.Module:
        return self.model.value

    @property
    def width(self) -> int:
        return _outline(self)[0].shape[-1]

    def shapes(self) -> Tree:
        return _outline(self)[1]

    def init(self, seed: int) -> Tree:
        _outline(self)
        return jax.device_get(_initial(self, seed)[1])

    def embed(self, params: Tree, stats: Tree, x: jax.Array) -> jax.Array:
        variables = {"params": params, **stats["collections"]}
        with self._precision():
            features = self.module.apply(variables, x, **self._mode(train=False))
        return jnp.asarray(features, jnp.float32)

    def features(
        self, params: Tree, stats: Tree, x: jax.Array, mask: jax.Array
    ) -> tuple[jax.Array, Tree]:
        # The module knows no mask, so real rows take the padding's place in its batch norm.
        real, flat = mask.ravel(), x.reshape(-1, *self.input_shape)
        spare = jnp.argsort(~real)[jnp.cumsum(~real) % jnp.maximum(real.sum(), 1)]
        filled = flat[jnp.where(real, jnp.arange(len(real)), spare)]
        return super().features(params, stats, filled.reshape(x.shape), mask)

    def _training_pass(
        self, params: Tree, stats: Tree, x: jax.Array, mask: jax.Array
    ) -> tuple[jax.Array, Tree]:
        first, second = jax.lax.bitcast_convert_type(stats["noise"], jnp.uint32)
        key, following = jax.random.split(jax.random.fold_in(jax.random.key(first), second))
        axis = self.engine.axis
        features, collections = self.module.apply(
            {"params": params, **stats["collections"]},
            x,
            rngs=_streams(
                key if axis is None else jax.random.fold_in(key, jax.lax.axis_index(axis))
            ),
            mutable=list(stats["collections"]),
            **self._mode(train=True),
        )
        if axis is not None:
            collections = jax.tree.map(
                lambda own: jax.lax.pmean(own, axis).astype(own.dtype), collections
            )
        noise = jax.random.uniform(following, (2,), jnp.float32)
        return jnp.asarray(features, jnp.float32), {"collections": collections, "noise": noise}

    def _own_examples(self, array: jax.Array, padding: str = "constant") -> jax.Array:
        return super()._own_examples(array, "wrap")

    def _live_taps(self) -> dict[tuple[str, ...], Any]:
        return {}

    def _mode(self, train: bool) -> dict[str, Any]:
        takes = inspect.signature(type(self.module).__call__).parameters
        return {name: train for name in ("train", "training") if name in takes}


def _streams(key: jax.Array) -> dict[str, jax.Array]:
    """Flax serves any other stream that a module asks for from `params`."""
    return dict(zip(("params", "dropout"), jax.random.split(key), strict=True))


@partial(jax.jit, static_argnums=0)
def _initial(network: UserNetwork, seed: Any) -> tuple[jax.Array, Tree]:
    key, noise = jax.random.split(jax.random.key(seed))
    x = jnp.zeros((2, *network.input_shape), jnp.float32)
    features, variables = network.module.init_with_output(_streams(key), x, **network._mode(False))
    collections = dict(nn.meta.unbox(variables))
    params = collections.pop("params", {})
    stats = {"collections": collections, "noise": jax.random.uniform(noise, (2,), jnp.float32)}
    return features, {"params": params, "stats": stats}


@cache
def _outline(network: UserNetwork) -> tuple[jax.ShapeDtypeStruct, Tree]:
    features, variables = _initial.eval_shape(network, np.int32(0))
    if not hasattr(features, "shape") or len(features.shape) != 2 or features.shape[0] != 2:
        raise DomiError(
            f"the model {name_of(network.module)} must return features [n, d]; for n = 2 it gave "
            f"{jax.tree.map(lambda part: list(part.shape), features)}"
        )
    return features, variables
