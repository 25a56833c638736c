"""A frozen network, run on all of this process's devices."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict

from domi_jax.core.errors import DomiError
from domi_jax.devices.layout import Layout
from domi_jax.encoders.base import Encoder
from domi_jax.encoders.hub import ModelFiles
from domi_jax.models.network import Tree

ACCELERATOR_BATCH_FACTOR = 32  # times the batch of a CPU core, which must stay within its cache
MAX_PENDING_CALLS = 4  # queued ahead, so that no device waits for the host or for another


@dataclass(frozen=True)
class Forward:
    """A module's forward pass in full float32, so that all platforms give the same embeddings."""

    module: nn.Module

    def __call__(self, shared: jax.Array, params: Tree, *inputs: jax.Array) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            return jnp.asarray(self.module.apply({"params": params}, *inputs))


class FrozenNetwork(Encoder):
    """A subclass reads its `weights`, and gives the `program` that uses them."""

    weights: Tree

    @property
    def program(self) -> Callable[..., jax.Array]:
        """`program(shared, weights, *inputs)` for `Layout.map`, as the `usage` requires it."""
        raise NotImplementedError

    def int8_weights(self) -> Tree:
        raise NotImplementedError

    def identify(self, files: ModelFiles) -> None:
        """Take the name and the checksum from `files`, once all settings have been read."""
        files.weights()
        self.name, self.revision, self.checksum = files.name, files.revision, files.checksum()
        self._placed_weights: dict[bool, Tree] = {}  # by `usage.int8`; its copies share this

    @cached_property
    def layout(self) -> Layout:
        return Layout.one_run(jax.local_devices()).on_cores()

    def device_batch(self, core_batch: int) -> int:
        """How many rows a device takes at a time, where a CPU core takes `core_batch`."""
        return core_batch * (1 if self.layout.platform == "cpu" else ACCELERATOR_BATCH_FACTOR)

    def run(self, device_batch: int, *inputs: np.ndarray) -> np.ndarray:
        """The program's output for all rows of `inputs`.

        The last call repeats the last row, so one compiled shape serves any number of rows.
        """
        if (int8 := self.usage.int8) not in self._placed_weights:
            weights = self.int8_weights() if int8 else self.weights
            self._placed_weights[int8] = self.layout.place([weights])
        mapped, count = self.layout.map(self.program), len(inputs[0])
        rows_per_call = self.layout.seats * device_batch
        outputs, pending = [], deque[jax.Array]()
        for start in range(0, count, rows_per_call):
            rows = np.arange(start, start + rows_per_call).clip(max=count - 1)
            per_seat = (array[rows.reshape(*self.layout.shape, device_batch)] for array in inputs)
            pending.append(mapped(self._placed_weights[int8], *per_seat))
            if len(pending) > MAX_PENDING_CALLS:
                outputs.append(np.asarray(pending.popleft()))
        outputs += map(np.asarray, pending)
        by_row = [output.reshape(rows_per_call, *output.shape[3:]) for output in outputs]
        return np.concatenate(by_row)[:count]


def check_shapes(params: Tree, module: nn.Module, *inputs: np.ndarray) -> None:
    """Refuse `params` that lack the shapes which `module` needs for such inputs."""
    needed = jax.eval_shape(module.init, jax.random.key(0), *inputs)["params"]
    stored = flatten_dict(params, sep=".")
    for name, leaf in flatten_dict(needed, sep=".").items():
        if stored[name].shape != leaf.shape:
            raise DomiError(
                f"its weights for {name} have the shape {stored[name].shape}, and its config.json "
                f"needs {leaf.shape}"
            )
