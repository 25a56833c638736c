"""Trees of arrays with a versioned description, as one safetensors file."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, document_text, parse_document, write_atomically
from domi_jax.models.network import Tree

FORMAT_VERSION = 2


def write_checkpoint(path: PathLike, kind: str, tree: Tree, about: Mapping[str, Any]) -> None:
    tensors = {
        _name(key): np.array(leaf, order="C") for key, leaf in jax.tree.leaves_with_path(tree)
    }
    write_atomically(path, save(tensors, {"domi": document_text(kind, FORMAT_VERSION, about)}))


def read_checkpoint(path: PathLike, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The tensors by their slash-separated names, and the description."""
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("domi", "{}")
            about = parse_document(text, kind, FORMAT_VERSION, path)
            return {name: file.get_tensor(name) for name in file.keys()}, about  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise DomiError(f"cannot read {path} as a {kind} file: {error}") from error


def restore(template: Tree, tensors: Mapping[str, np.ndarray], path: PathLike) -> Tree:
    """`template` with each leaf replaced by the tensor of its name."""
    try:
        return jax.tree.map_with_path(lambda key, _: tensors[_name(key)], template)
    except KeyError as error:
        raise DomiError(f"{path} is damaged: it lacks the tensor {error}") from error


def _name(key: Any) -> str:
    return jax.tree_util.keystr(key, simple=True, separator="/")
