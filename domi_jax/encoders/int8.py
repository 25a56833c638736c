"""Dense layers in 8-bit integers, which processors multiply several times as fast as floats.

Weights have a scale for each output, and inputs one for each token. A few input channels are far
larger than the others and would use up the 255 levels, so part of each channel's size moves into
its weights (as in SmoothQuant, Xiao et al. 2023). Those sizes are measured on made-up inputs, so
that a row's embedding never depends on the user's other rows.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from domi_jax.models.network import Tree

PEAKS = "peaks"
"""The Flax collection in which a network notes how large each layer's input channels get."""

_MAX_LEVEL = 127
_TINY = 1e-20  # against division by zero
_SMOOTHING_EXPONENT = 0.35  # the exponent of a channel's size that moves into its weights
# Channels up to this quantile count as equally large. After the activation, most channels are near
# zero for a few made-up inputs, and only the size of the very largest holds for all inputs.
_FLOOR_QUANTILE, _FLOOR_QUANTILE_AFTER_ACTIVATION = 0.5, 0.98


class Int8Dense(nn.Module):
    """A dense layer whose parameters `in_8_bits` has made from those of an `nn.Dense`."""

    def __call__(self, x: jax.Array) -> jax.Array:
        params = self.variables["params"]
        x = x * params["smoothing"]
        steps = jnp.maximum(jnp.abs(x).max(-1, keepdims=True), _TINY) / _MAX_LEVEL
        levels = jnp.round(x * (1 / steps)).astype(jnp.int8)
        sums = jnp.einsum("ti,oi->to", levels, params["levels"], preferred_element_type=jnp.int32)
        return sums * steps * params["steps"] + params["bias"]


def in_8_bits(module: nn.Module, params: Tree, *made_up_inputs: np.ndarray) -> Tree:
    """`params`, with every layer that notes its `PEAKS` converted for `Int8Dense`."""
    with jax.default_matmul_precision("highest"):
        peaks_by_layer = jax.jit(module.apply, static_argnames="mutable")(
            {"params": params}, *made_up_inputs, mutable=PEAKS
        )[1][PEAKS]
    flat = flatten_dict(params)
    for layer, peaks in flatten_dict(jax.device_get(peaks_by_layer)).items():
        kernel = flat.pop((*layer, "kernel"))
        smoothing = _smoothing(kernel, peaks, after_activation=layer[-1] == "down")
        kernel = kernel / smoothing[:, None]
        steps = np.maximum(np.abs(kernel).max(0), _TINY) / _MAX_LEVEL
        flat[*layer, "levels"] = np.round(kernel / steps).astype(np.int8).T.copy()
        flat[*layer, "steps"], flat[*layer, "smoothing"] = steps, smoothing
    return unflatten_dict(flat)


def _smoothing(kernel: np.ndarray, peaks: np.ndarray, after_activation: bool) -> np.ndarray:
    """A factor for each input channel: larger for large weights, and smaller for large peaks."""
    quantile = _FLOOR_QUANTILE_AFTER_ACTIVATION if after_activation else _FLOOR_QUANTILE
    floor = np.quantile(peaks, quantile)
    ratios = (np.linalg.norm(kernel, axis=1) + _TINY) / (np.maximum(peaks, floor) + _TINY)
    # In coarse steps, so that the rounding errors of another machine seldom change it.
    return np.exp2(np.round(8 * _SMOOTHING_EXPONENT * np.log2(ratios)) / 8).astype(np.float32)
