"""A network bound to an input shape and to the devices: what a backbone computes with."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from domi_jax.core.array_trees import Tree
from domi_jax.models.architectures import MODELS, ResNet
from domi_jax.models.layers import Engine, LiveTaps

_MATMUL_PRECISIONS = {"float32": "highest", "tensorfloat32": "high", "bfloat16": "default"}
PRECISIONS = tuple(_MATMUL_PRECISIONS)


@dataclass(frozen=True)
class Network:
    """A network's body as pure functions of its weights (`params`) and batch statistics (`stats`).

    It hides the devices: every device passes the whole batch and gets all of its features.

    *Standard* weights have whole kernels, as files store them. *Packed* ones lack the taps that
    meet only padding at this input size (see `layers.Conv`), and are what training updates.
    """

    model: str  # a name in `MODELS`
    input_shape: tuple[int, ...]
    engine: Engine = field(default_factory=Engine)

    @property
    def module(self) -> nn.Module:
        return MODELS[self.model](self.engine.for_inputs(self.input_shape))

    @property
    def in_pieces(self) -> bool:
        """Whether it processes its maps in pieces that fit the cache of one CPU core."""
        module = self.module
        return isinstance(module, ResNet) and module.engine.in_pieces

    @property
    def width(self) -> int:
        """The number of features."""
        features, _ = _trace_shapes(self)
        return features.shape[-1]

    def shapes(self) -> Tree:
        """The shapes of the standard variables."""
        _, variables = _trace_shapes(self)
        return {"params": variables["params"], "stats": variables.get("stats", {})}

    def init(self, seed: int) -> Tree:
        """Standard variables, `params` and `stats`, as NumPy arrays."""
        return initialise(self.shapes(), seed)

    def pack(self, params: Tree) -> Tree:
        """The packed form of standard parameters, or of an optimiser's moments of them."""
        flat, standard = flatten_dict(params), flatten_dict(self.shapes()["params"])
        cut = {
            path: flat[path][live.rows, live.columns]
            for path, live in self._live_taps().items()
            if np.shape(flat.get(path)) == standard[path].shape  # a factored moment is not cut
        }
        return unflatten_dict(flat | cut) if cut else params

    def unpack(self, packed: Tree, initial: Tree) -> Tree:
        """Standard NumPy parameters. The cut taps take their values from `initial`."""
        flat, standard, whole = flatten_dict(packed), flatten_dict(initial), {}
        for path, live in self._live_taps().items():
            if np.shape(flat.get(path)) == standard[path][live.rows, live.columns].shape:
                whole[path] = np.array(standard[path])
                whole[path][live.rows, live.columns] = flat[path]
        return unflatten_dict(flat | whole) if whole else packed

    def embed(self, params: Tree, stats: Tree, x: jax.Array) -> jax.Array:
        """Features `[n, d]` in evaluation mode."""
        chex.assert_shape(x, (None, *self.input_shape))
        with self.precision():
            return self.module.apply({"params": params, "stats": stats}, x)  # type: ignore[return-value]

    def features(
        self, params: Tree, stats: Tree, x: jax.Array, mask: jax.Array
    ) -> tuple[jax.Array, Tree]:
        """Features `[domains, examples, d]` in training mode, and the new statistics."""
        chex.assert_shape(x, (*mask.shape, *self.input_shape))
        domains, examples = mask.shape
        x, mask = self._local_examples(x), self._local_examples(mask)
        with self.precision():
            features, updated = self._training_pass(
                params, stats, x.reshape(-1, *self.input_shape), mask.ravel()
            )
        features = features.reshape(domains, -1, features.shape[-1])
        if self.engine.axis is not None:
            features = jax.lax.all_gather(features, self.engine.axis, axis=1, tiled=True)
        return features[:, :examples], stats | updated

    def _training_pass(
        self, params: Tree, stats: Tree, x: jax.Array, mask: jax.Array
    ) -> tuple[jax.Array, Tree]:
        variables = {"params": params, "stats": stats}
        features, updated = self.module.apply(variables, x, mask, mutable="stats")
        return features, updated.get("stats", {})

    def gradient(
        self, loss: Callable[[Tree], tuple[jax.Array, Tree]], params: Tree
    ) -> tuple[jax.Array, Tree, Tree]:
        """The value, new statistics and gradient of `loss`, the same on every device."""
        value, backward, stats = jax.vjp(loss, params, has_aux=True)
        with self.precision():  # a `custom_vjp` traces its backward pass only now
            (gradient,) = backward(jnp.ones_like(value))
        if self.engine.axis is not None:
            # Each device differentiates its own copy of the one loss.
            gradient = jax.lax.pmean(gradient, self.engine.axis)
        return value, stats, gradient

    def precision(self) -> AbstractContextManager[object]:
        """Products and convolutions that are traced inside take the engine's precision."""
        return jax.default_matmul_precision(_MATMUL_PRECISIONS[self.engine.precision])

    def on_one_device(self) -> "Network":
        return replace(self, engine=replace(self.engine, axis=None))

    def _local_examples(self, array: jax.Array, padding: str = "constant") -> jax.Array:
        """This device's share of axis 1, which is padded so that all shares are equal."""
        if self.engine.axis is None:
            return array
        devices = jax.lax.axis_size(self.engine.axis)
        share = -(-array.shape[1] // devices)
        widths = [(0, 0), (0, share * devices - array.shape[1])] + [(0, 0)] * (array.ndim - 2)
        start = share * jax.lax.axis_index(self.engine.axis)
        return jax.lax.dynamic_slice_in_dim(jnp.pad(array, widths, padding), start, share, axis=1)

    def _live_taps(self) -> dict[tuple[str, ...], LiveTaps]:
        _, variables = _trace_shapes(self)
        return flatten_dict(variables.get("live_taps", {}))


def initialise(shapes: Tree, seed: int) -> Tree:
    """He's normal for convolutions, LeCun's for dense layers, and neutral batch norm.

    NumPy draws them, since compiling JAX's generator for every shape takes longer than a short run.
    """
    generator = np.random.default_rng(seed)

    def draw(path: tuple[jax.tree_util.DictKey, ...], leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        name, shape = path[-1].key, leaf.shape
        if name != "kernel":
            return np.full(shape, name in ("scale", "var"), np.float32)
        variance = 2 / (shape[0] * shape[1] * shape[3]) if len(shape) == 4 else 1 / shape[0]
        return generator.standard_normal(shape, np.float32) * variance**0.5

    return jax.tree.map_with_path(draw, shapes)


@cache
def _trace_shapes(network: Network) -> tuple[jax.ShapeDtypeStruct, Tree]:
    """The shapes of the features and of the variables, found without computing anything."""
    x = jax.ShapeDtypeStruct((1, *network.input_shape), jnp.float32)
    return jax.eval_shape(lambda x: network.module.init_with_output(jax.random.key(0), x), x)
