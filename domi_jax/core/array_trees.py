"""Arrays in nested dicts, and the same under flat names such as "trust/known/shift"."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Tree = dict[str, Any]
"""Arrays by name, in nested dicts, such as the `params` or the `stats` of a network."""


def nested(tensors: Mapping[str, np.ndarray]) -> Tree:
    """As Flax's `unflatten_dict`, which would import JAX."""
    tree: Tree = {}
    for name, tensor in tensors.items():
        *path, last = name.split("/")
        branch = tree
        for key in path:
            branch = branch.setdefault(key, {})
        branch[last] = tensor
    return tree


def tensors_under(prefix: str, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Those whose names begin with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): a for name, a in tensors.items() if name.startswith(prefix)}
