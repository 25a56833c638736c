"""The format of model files and checkpoints: arrays and a versioned description, in safetensors."""

import hashlib
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from domi_jax.core.array_trees import Tree
from domi_jax.core.errors import DomiError
from domi_jax.core.files import (
    JsonObject,
    PathLike,
    document_text,
    parse_document,
    write_atomically,
)
from domi_jax.legacy.models import has_checksum, looks_intact

FileKind = Literal["model", "resume"]
FORMAT_VERSIONS = {"model": 5, "resume": 3}
_CHECKSUM_VERSION = 2  # the checksum covers the description as that version wrote it


class ArraysFile(NamedTuple):
    """A file's content. The names of the `tensors` are their paths in a tree, with slashes."""

    tensors: dict[str, np.ndarray]
    description: dict[str, Any]
    version: int


def write_arrays_file(path: PathLike, kind: FileKind, tree: Tree, description: JsonObject) -> None:
    import jax  # slow to import, and reading does not need it

    tensors = {
        _tensor_name(key): np.array(leaf, order="C")
        for key, leaf in jax.tree.leaves_with_path(tree)
    }
    description = {**description, "sha256": _checksum(kind, tensors, description)}
    metadata = {"domi": document_text(kind, FORMAT_VERSIONS[kind], description)}
    write_atomically(path, save(tensors, metadata))


def read_arrays_file(path: PathLike, kind: FileKind) -> ArraysFile:
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("domi", "{}")
            description, version = parse_document(text, kind, FORMAT_VERSIONS[kind], path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise DomiError(f"cannot read {path} as a {kind} file: {error}") from error
    if has_checksum(version):
        is_intact = description.pop("sha256", None) == _checksum(kind, tensors, description)
    else:
        is_intact = looks_intact(tensors)
    if not is_intact:
        raise DomiError(
            f"{path} is damaged: its content is not what was saved; copy it anew, or train again"
        )
    return ArraysFile(tensors, description, version)


def restore_tree(template: Tree, tensors: Mapping[str, np.ndarray], path: PathLike) -> Tree:
    """`template` with each leaf replaced by the tensor of its name."""
    import jax

    try:
        return jax.tree.map_with_path(lambda key, _: tensors[_tensor_name(key)], template)
    except KeyError as error:
        raise DomiError(f"{path} is damaged: it lacks the tensor {error}") from error


def _checksum(kind: FileKind, tensors: Mapping[str, np.ndarray], description: JsonObject) -> str:
    checksum = hashlib.sha256(document_text(kind, _CHECKSUM_VERSION, description).encode())
    for name, tensor in sorted(tensors.items()):
        checksum.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        checksum.update(tensor.tobytes())
    return checksum.hexdigest()


def _tensor_name(key: tuple[object, ...]) -> str:
    import jax

    return jax.tree_util.keystr(key, simple=True, separator="/")
