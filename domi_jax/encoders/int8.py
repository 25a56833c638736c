"""Dense layers in 8-bit integers, which processors multiply several times as fast as floats.

Weights have a scale for each output, and inputs one for each token. A few input channels are far
larger than the others and would use up the 255 levels, so part of each channel's size moves into
its weights (as in SmoothQuant, Xiao et al. 2023). Made-up inputs show those sizes, so that a vector
never depends on the user's other rows.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from domi_jax.models.network import Tree

PEAKS = "peaks"
"""The collection in which a model notes how large each layer's input channels get."""

_TOP = 127
_TINY = 1e-20
_MOVED = 0.35  # the power of a channel's size that its weights take over
# Channels up to this quantile count as equally large. After the activation most are silent for any
# few inputs, and only the largest are so for all.
_ORDINARY, _ORDINARY_AFTER_ACTIVATION = 0.5, 0.98


class Int8Dense(nn.Module):
    """It takes the parameters that `in_8_bits` makes of an `nn.Dense`'s."""

    def __call__(self, x: jax.Array) -> jax.Array:
        params = self.variables["params"]
        x = x * params["smoothing"]
        steps = jnp.maximum(jnp.abs(x).max(-1, keepdims=True), _TINY) / _TOP
        levels = jnp.round(x * (1 / steps)).astype(jnp.int8)
        sums = jnp.einsum("ti,oi->to", levels, params["levels"], preferred_element_type=jnp.int32)
        return sums * steps * params["steps"] + params["bias"]


def in_8_bits(module: nn.Module, params: Tree, *made_up: np.ndarray) -> Tree:
    """`params`, with every layer that notes its `PEAKS` made ready for `Int8Dense`."""
    with jax.default_matmul_precision("highest"):
        noted = jax.jit(module.apply, static_argnames="mutable")(
            {"params": params}, *made_up, mutable=PEAKS
        )[1][PEAKS]
    flat = flatten_dict(params)
    for layer, peaks in flatten_dict(jax.device_get(noted)).items():
        kernel = flat.pop((*layer, "kernel"))
        smoothing = _smoothing(kernel, peaks, after_activation=layer[-1] == "down")
        kernel = kernel / smoothing[:, None]
        steps = np.maximum(np.abs(kernel).max(0), _TINY) / _TOP
        flat[*layer, "levels"] = np.round(kernel / steps).astype(np.int8).T.copy()
        flat[*layer, "steps"], flat[*layer, "smoothing"] = steps, smoothing
    return unflatten_dict(flat)


def _smoothing(kernel: np.ndarray, peaks: np.ndarray, after_activation: bool) -> np.ndarray:
    """A channel gets finer levels the more it matters, and coarser ones the larger it gets."""
    ordinary = np.quantile(peaks, _ORDINARY_AFTER_ACTIVATION if after_activation else _ORDINARY)
    ratios = (np.linalg.norm(kernel, axis=1) + _TINY) / (np.maximum(peaks, ordinary) + _TINY)
    # In coarse steps, so that the rounding errors of another machine seldom change it.
    return np.exp2(np.round(8 * _MOVED * np.log2(ratios)) / 8).astype(np.float32)
