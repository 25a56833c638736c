"""Trees of arrays with a versioned description, as one safetensors file."""

import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, document_text, parse_document, write_atomically
from domi_jax.legacy import documents
from domi_jax.models.network import Tree

FORMAT_VERSIONS = {"model": 4, "resume": 3}


def write_checkpoint(path: PathLike, kind: str, tree: Tree, about: Mapping[str, Any]) -> None:
    tensors = {
        _name(key): np.array(leaf, order="C") for key, leaf in jax.tree.leaves_with_path(tree)
    }
    about = {**about, "sha256": _checksum(kind, tensors, about)}
    write_atomically(
        path, save(tensors, {"domi": document_text(kind, FORMAT_VERSIONS[kind], about)})
    )


def read_checkpoint(path: PathLike, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any], int]:
    """The tensors by their slash-separated names, the description, and the format's version."""
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("domi", "{}")
            about, version = parse_document(text, kind, FORMAT_VERSIONS[kind], path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise DomiError(f"cannot read {path} as a {kind} file: {error}") from error
    if version == 1:
        intact = documents.is_intact(tensors)
    else:
        intact = about.pop("sha256", None) == _checksum(kind, tensors, about)
    if not intact:
        raise DomiError(
            f"{path} is damaged: its content is not what was saved; copy it anew, or train again"
        )
    return tensors, about, version


def _checksum(kind: str, tensors: Mapping[str, np.ndarray], about: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(document_text(kind, 2, about).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()


def restore(template: Tree, tensors: Mapping[str, np.ndarray], path: PathLike) -> Tree:
    """`template` with each leaf replaced by the tensor of its name."""
    try:
        return jax.tree.map_with_path(lambda key, _: tensors[_name(key)], template)
    except KeyError as error:
        raise DomiError(f"{path} is damaged: it lacks the tensor {error}") from error


def _name(key: Any) -> str:
    return jax.tree_util.keystr(key, simple=True, separator="/")
