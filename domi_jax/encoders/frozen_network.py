"""A frozen network, run on all of this process's devices."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict

from domi_jax.core.errors import DomiError
from domi_jax.devices.layout import Layout
from domi_jax.encoders.base import Encoder
from domi_jax.encoders.hub import ModelFiles
from domi_jax.models.network import Tree

ACCELERATOR_SHARE = 32  # times the rows of a core, which must stay within its cache
IN_FLIGHT = 4  # calls, so that no device waits for the host or for another


@dataclass(frozen=True)
class Forward:
    """Floats keep all 32 bits on every platform, so it does not matter where vectors are made."""

    module: nn.Module

    def __call__(self, shared: jax.Array, params: Tree, *inputs: jax.Array) -> Tree:
        with jax.default_matmul_precision("highest"):
            return self.module.apply({"params": params}, *inputs)


class FrozenNetwork(Encoder):
    """A subclass sets `program(shared, weights, *inputs)`, for its usage, and `weights`."""

    program: Callable[..., jax.Array]
    weights: Tree

    def identify(self, files: ModelFiles) -> None:
        """Call it once all of the model's settings are read."""
        files.weights()
        self.name, self.revision, self.checksum = files.name, files.revision, files.checksum()
        self._on_devices: dict[bool, Tree] = {}  # by precision, for all its copies

    def weights_in_8_bits(self) -> Tree:
        raise NotImplementedError

    @cached_property
    def layout(self) -> Layout:
        return Layout.one_run(jax.local_devices()).on_cores()

    def share(self, on_a_core: int) -> int:
        """How many rows a device takes at a time."""
        return on_a_core * (1 if self.layout.platform == "cpu" else ACCELERATOR_SHARE)

    def run(self, share: int, *inputs: np.ndarray) -> np.ndarray:
        """The program's output for all rows of `inputs`. One shape serves any number of them."""
        mapped, rows = self.layout.map(self.program), len(inputs[0])
        step, done, pending = self.layout.seats * share, [], deque[jax.Array]()
        for start in range(0, rows, step):
            some = np.arange(start, start + step).clip(max=rows - 1)
            seated = (array[some.reshape(*self.layout.shape, share)] for array in inputs)
            pending.append(mapped(self._placed, *seated))
            if len(pending) > IN_FLIGHT:
                done.append(np.asarray(pending.popleft()))
        parts = [*done, *map(np.asarray, pending)]
        return np.concatenate([part.reshape(step, *part.shape[3:]) for part in parts])[:rows]

    @property
    def _placed(self) -> Tree:
        if (int8 := self.usage.int8) not in self._on_devices:
            weights = self.weights_in_8_bits() if int8 else self.weights
            self._on_devices[int8] = self.layout.place([weights])
        return self._on_devices[int8]


def checked(params: Tree, module: nn.Module, *inputs: np.ndarray) -> Tree:
    """`params`, if they have the shapes that `module` needs for such inputs."""
    needed = jax.eval_shape(module.init, jax.random.key(0), *inputs)["params"]
    found = flatten_dict(params, sep=".")
    for name, leaf in flatten_dict(needed, sep=".").items():
        if found[name].shape != leaf.shape:
            raise DomiError(
                f"its weights for {name} have the shape {found[name].shape}, and its config.json "
                f"needs {leaf.shape}"
            )
    return params
