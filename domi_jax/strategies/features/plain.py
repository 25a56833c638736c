"""Features that take no model: the rows themselves, or the caller's own embeddings."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from domi_jax.core.arrays import as_inputs
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.rows import Inputs
from domi_jax.learners.network.feed import BLOCK_BYTES, Scaling, row_bytes
from domi_jax.strategies.features.base import Features, Featurizer, Setting

RAW_IMAGE_SIDE = 32


class Raw(Features):
    def make(self, setting: Setting) -> Featurizer:
        return Featurizer("raw", setting.data.x, _raw, own_columns=True, one_unit=True)

    def default_options(self, data: DomainData) -> dict[str, Any]:
        return {"features": "raw", "kernel": "tanimoto"} if data.kind == "fingerprints" else {}


class Standardised(Features):
    def make(self, setting: Setting) -> Featurizer:
        x, vector_of = setting.data.x, setting.data.encoding.embedding_numbers
        scale = Scaling.of(x, vector_of=vector_of).scale if x.ndim == 2 else 1
        return Featurizer(
            "standardised", x, lambda x, rows: _raw(x, rows) * scale, True, vector_of=vector_of
        )


def plain_for(data: DomainData) -> Features:
    """The pixels of images, and vectors standardised."""
    return Raw() if data.x.ndim == 4 else Standardised()


@dataclass(frozen=True, eq=False)
class Embeddings(Features):
    """`source` is an array, or a .npy file."""

    source: Any

    def make(self, setting: Setting) -> Featurizer:
        return Featurizer("embeddings", self.given(setting.data), _raw)

    def given(self, data: DomainData) -> np.ndarray:
        array, name = array_or_path("features", self.source), keyword("features")
        try:
            embeddings = as_inputs(array)
        except DomiError as error:
            raise DomiError(f"{name}: {error}") from error
        if embeddings.ndim != 2 or len(embeddings) != len(data):
            raise DomiError(f"{name} must have shape [{len(data)}, d], not {embeddings.shape}")
        return embeddings  # type: ignore[return-value]


def array_or_path(option: str, given: Any) -> Any:
    """`given`, or its array if it names a .npy file."""
    if not (isinstance(given, str | os.PathLike) and os.fspath(given).endswith(".npy")):
        return given
    try:
        return np.load(given, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise DomiError(
            f"cannot read {keyword(option)} {given} as an array of numbers: {error}"
        ) from error


def _raw(x: Inputs, rows: np.ndarray) -> np.ndarray:
    if x.ndim == 2:
        return x[rows].astype(np.float32)
    down, across = (-(-side // RAW_IMAGE_SIDE) for side in x.shape[1:3])
    parts = np.array_split(rows, -(-len(rows) * row_bytes(x) // BLOCK_BYTES))
    thinned = np.concatenate([x[part][:, ::down, ::across].astype(np.float32) for part in parts])
    return thinned.reshape(len(rows), -1)
