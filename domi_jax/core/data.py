"""`DomainData`: examples with their labels and domains, in memory or read on demand."""

import hashlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError

Name = str | int | float


class LazyRows(ABC):
    """Rows that are produced only when asked for, such as image files or rotations."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @abstractmethod
    def read(self, rows: np.ndarray) -> np.ndarray:
        """The given rows (a 1-D integer array; it may repeat rows), in that order."""

    @abstractmethod
    def subset(self, rows: np.ndarray) -> "LazyRows":
        """The given rows, still unread."""

    @abstractmethod
    def fingerprint(self, rows: np.ndarray) -> str:
        """A digest of what is cheap to know about all rows, and of the content of `rows`."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) else (key,)
        rows = np.asarray(np.arange(len(self))[first])
        block = self.read(rows.ravel()).reshape(rows.shape + self.shape[1:])
        return block[(slice(None),) * rows.ndim + tuple(rest)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)


class DomainData:
    """Examples, their labels and the domain that each came from.

    Args:
        x: vectors `[n, d]` or images `[n, h, w, c]` (uint8 or float), as a NumPy, pandas,
            PyTorch or JAX array.
        y: `n` labels (numbers or strings), or None.
        domain: `n` domain names (numbers or strings).

    Attributes:
        domain_names, class_names: the distinct values, sorted.
        domain_ids, class_ids: each row's position in those lists.
    """

    def __init__(self, x: Any, y: Any, domain: Any) -> None:
        self.x = as_inputs(x)
        self.domain = _as_names(domain, "domain", len(self.x))
        self.y = None if y is None else _as_names(y, "y", len(self.x))
        self.domain_names, self.domain_ids = _encode(self.domain)
        self.class_names, self.class_ids = (
            ([], np.zeros(len(self), np.int32)) if self.y is None else _encode(self.y)
        )

    def __len__(self) -> int:
        return len(self.x)

    def __repr__(self) -> str:
        return (
            f"DomainData({len(self)} rows of shape {self.x.shape[1:]}, "
            f"{len(self.domain_names)} domains, {len(self.class_names)} classes)"
        )

    @cached_property
    def domain_sizes(self) -> np.ndarray:
        return np.bincount(self.domain_ids)

    def subset(self, rows: Any) -> "DomainData":
        """The given rows (indices or a boolean mask) as data of their own."""
        rows = np.arange(len(self))[rows]
        x = self.x.subset(rows) if isinstance(self.x, LazyRows) else self.x[rows]
        return DomainData(x, None if self.y is None else self.y[rows], self.domain[rows])

    def fingerprint(self, rows: np.ndarray) -> str:
        """A digest that changes with the data. Of lazy rows, only `rows` are opened."""
        lazy = self.x.fingerprint(rows) if isinstance(self.x, LazyRows) else ""
        return hashlib.sha256((self._digest + lazy).encode()).hexdigest()

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256(json.dumps([self.domain_names, self.class_names]).encode())
        arrays = [self.domain_ids, self.class_ids]
        for array in arrays if isinstance(self.x, LazyRows) else [*arrays, self.x]:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


@dataclass(frozen=True)
class Splits:
    """A data set with its own splits. `source` says where the examples came from."""

    train: DomainData
    validation: DomainData | None
    test: DomainData | None
    source: str


def to_numpy(values: Any) -> np.ndarray:
    """A NumPy view of a NumPy, pandas, PyTorch or JAX array, without importing any of them."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if "bfloat16" in str(values.dtype) else values
        return values.numpy()
    return np.asarray(values)


def as_inputs(x: Any) -> np.ndarray | LazyRows:
    """Checked examples: uint8 stays uint8, and every other type becomes float32."""
    if isinstance(x, LazyRows):
        return x
    try:
        array = to_numpy(x)
        if array.dtype.kind == "c":
            raise TypeError("it is complex")
        if array.dtype != np.uint8:
            with np.errstate(over="ignore"):
                array = array.astype(np.float32, copy=False)
    except (TypeError, ValueError) as error:
        raise DomiError(f"x must be a rectangular array of numbers: {error}") from error
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim not in (2, 4) or array.size == 0:
        raise DomiError(
            f"x must hold vectors [n, d] or images [n, h, w, c], not shape {array.shape}"
        )
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > 4:
        raise DomiError(
            f"x has shape {array.shape}, which looks channels-first; images must be "
            "[n, h, w, c], so move axis 1 to the end"
        )
    if array.dtype == np.float32:
        finite = np.isfinite(array).all(axis=tuple(range(1, array.ndim)))
        if not finite.all():
            raise DomiError(
                f"x has NaN or infinite values in row {np.argmin(finite)} "
                f"({np.sum(~finite)} of {len(array)} rows); all must be finite in float32"
            )
    return array


def _as_names(values: Any, role: str, rows: int) -> np.ndarray:
    # A list goes through objects, or NumPy would turn a NaN among strings into "nan".
    names = np.array(values, object) if isinstance(values, list | tuple) else to_numpy(values)
    if names.shape == (rows, 1):
        names = names[:, 0]
    if names.shape != (rows,):
        raise DomiError(f"{role} must have one value per row of x ({rows}), not {names.shape}")
    if names.dtype == object:
        missing = np.array([_is_missing(name) for name in names])
        names = names if missing.any() else _one_type(names.tolist(), role)
    elif names.dtype.kind in "fmM":
        missing = ~np.isfinite(names)
    else:
        missing = names == "" if names.dtype.kind == "U" else np.zeros(rows, bool)
    if missing.any():
        raise DomiError(
            f"{role} is missing or NaN in row {np.argmax(missing)}; every row needs one"
        )
    return names if names.dtype.kind in "biufU" else names.astype(str)


def _is_missing(name: Any) -> bool:
    if isinstance(name, float | np.floating):
        return not np.isfinite(name)
    if isinstance(name, str):
        return not name
    return name is None or type(name).__name__ in ("NAType", "NaTType")


def _one_type(values: list[Any], role: str) -> np.ndarray:
    try:
        names, distinct = np.array(values), len(set(values))
    except (TypeError, ValueError) as error:
        raise DomiError(f"{role} must hold one number or string per row") from error
    if names.dtype.kind == "U" and len(np.unique(names)) < distinct:
        raise DomiError(f"{role} has the same name as a number and as text, such as 7 and '7'")
    return names


def _encode(names: np.ndarray) -> tuple[list[Name], np.ndarray]:
    distinct, ids = np.unique(names, return_inverse=True)
    return distinct.tolist(), ids.astype(np.int32)
