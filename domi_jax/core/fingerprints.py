"""Names and fingerprints for what users pass in: functions, modules, estimators and arrays.

A fingerprint changes when the code or the data behind the object does. It enters the identity of a
stored run, so a change to what is hashed here makes finished runs look new.
"""

import dataclasses
import hashlib
import os
import sys
import types
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import PurePath
from typing import Any, Generic, TypeVar

import numpy as np

from domi_jax.core.files import Json

T = TypeVar("T")

_PLAIN_TYPES = (type(None), bool, int, float, complex, str, bytes, range, slice, types.EllipsisType)
_MAX_LISTED_ITEMS = 20  # a longer list is described by its fingerprint
_FRAMEWORKS = ("jax", "flax", "optax", "numpy", "scipy", "sklearn")
NOT_IN_FINGERPRINT = {"in_fingerprint": False}
"""The metadata of a dataclass field that changes no result."""


def name_of(value: object) -> str:
    if isinstance(value, partial):
        return name_of(value.func)
    name = getattr(value, "__name__", None)
    return name if isinstance(name, str) else type(value).__name__


def describe_value(value: object) -> Json:
    """`value` fit for JSON: as it is if it is plain, and else its name and its fingerprint."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple) and len(value) <= _MAX_LISTED_ITEMS:
        return [describe_value(item) for item in value]
    return f"{name_of(value)}#{fingerprint(value)}"


def fingerprint(value: object) -> str:
    """A digest of a value, or of a function, class or object and the user's code that it reaches.

    It follows constants, defaults, closures, globals and attributes. Installed libraries count by
    name alone, and comments and line numbers do not count.
    """
    return _Hasher(_package(value)).digest(value)[:10]


@dataclasses.dataclass(frozen=True)
class Fingerprinted(Generic[T]):
    """A user's object as a key of compiled programs: equal while its fingerprint is."""

    value: T = dataclasses.field(compare=False)
    key: tuple[type, str]

    @classmethod
    def of(cls, value: T) -> "Fingerprinted[T]":
        return cls(value, (type(value), fingerprint(value)))


class _Hasher:
    """Hashes a value from the hashes of its pieces, and those from theirs.

    `root_package` is where the first value comes from. It counts as the user's code even if it is
    installed.
    """

    def __init__(self, root_package: str) -> None:
        self._root_package = root_package
        self._seen: dict[int, tuple[object, str]] = {}  # holds each value, so that no id is reused

    def digest(self, value: object) -> str:
        if isinstance(value, _PLAIN_TYPES):
            return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "a cycle"
            pieces = " ".join(map(self.digest, self._pieces(value)))
            self._seen[id(value)] = value, hashlib.sha256(pieces.encode()).hexdigest()
        return self._seen[id(value)][1]

    def _pieces(self, value: Any) -> Iterator[object]:
        if isinstance(value, list | tuple):
            yield from value
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.digest, value))
        elif isinstance(value, types.ModuleType):
            yield value.__name__
        elif isinstance(value, type):
            yield from self._class_pieces(value)
        elif isinstance(value, Mapping) or (hasattr(value, "items") and np.ndim(value) == 1):
            yield from sorted(map(self.digest, value.items()))
        elif hasattr(value, "__array__"):
            array = np.asarray(value.detach().cpu().float() if hasattr(value, "detach") else value)
            yield from (str(array.dtype), array.shape)
            hasobject = array.dtype.hasobject
            yield array.tolist() if hasobject else hashlib.sha256(array.tobytes()).digest()
        elif isinstance(value, types.CodeType):
            yield from (value.co_code, value.co_consts, value.co_names)
        elif isinstance(value, partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, property):
            yield value.fget
        elif hasattr(value, "__wrapped__"):
            yield value.__wrapped__
        elif isinstance(value, types.FunctionType):
            yield from self._function_pieces(value)
        else:
            yield from (type(value), name_of(value), self._state(value))

    def _class_pieces(self, cls: type) -> Iterator[object]:
        yield cls.__qualname__
        for base in filter(self._is_user_code, cls.__mro__):
            yield {
                name: member
                for name, member in vars(base).items()
                if not name.startswith("__") or name in ("__call__", "__init__", "__post_init__")
            }

    def _function_pieces(self, function: types.FunctionType) -> Iterator[object]:
        yield function.__qualname__
        # A library's closure, such as an initialiser, still holds the user's settings.
        for cell in function.__closure__ or ():
            yield cell.cell_contents if cell != types.CellType() else None
        if not self._is_user_code(function):
            return
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        names = sorted(set(_referenced_names(function.__code__)))
        for value in (function.__globals__[n] for n in names if n in function.__globals__):
            yield value
            if isinstance(value, types.ModuleType) and self._is_user_code(value):
                yield [vars(value).get(name) for name in names]

    def _state(self, value: Any) -> object:
        """What tells one instance from another of its class."""
        if hasattr(value, "get_params"):  # an estimator's settings, without what it has learnt
            return value.get_params(deep=False)
        if dataclasses.is_dataclass(value):
            names = (
                field.name
                for field in dataclasses.fields(value)
                if field.name != "parent" and field.metadata != NOT_IN_FINGERPRINT
            )
            return {name: getattr(value, name, None) for name in names}
        if self._is_user_code(type(value)) or isinstance(value, types.SimpleNamespace):
            return getattr(value, "__dict__", None)
        if hasattr(value, "fingerprint") and hasattr(value, "__len__"):
            return value.fingerprint(np.arange(len(value)))
        if hasattr(value, "dist") and hasattr(value, "kwds"):  # one of SciPy's distributions
            return [value.dist.name, value.args, value.kwds]
        if isinstance(value, np.random.RandomState):
            return value.get_state()
        if hasattr(value, "tocoo"):
            return vars(value.tocoo())
        text = repr(value)
        return None if " at 0x" in text else text

    def _is_user_code(self, value: object) -> bool:
        """Whether it is the user's own code, and not that of an installed library."""
        package = _package(value)
        if package == "domi_jax" or package in sys.stdlib_module_names - {"__main__"}:
            return package == "builtins" and _is_python_code(value)
        folders = PurePath(getattr(sys.modules.get(package), "__file__", None) or "").parts
        installed = "site-packages" in folders or "dist-packages" in folders
        return not installed or (package == self._root_package and package not in _FRAMEWORKS)


def _package(value: object) -> str:
    name = value.__name__ if isinstance(value, types.ModuleType) else None
    return str(name or getattr(value, "__module__", None) or "builtins").partition(".")[0]


def _is_python_code(value: object) -> bool:
    """Whether a supposed builtin is Python code, which `exec` ran without a module's name."""
    members = vars(value).values() if isinstance(value, type) else [value]
    return any(isinstance(member, types.FunctionType) for member in members)


def _referenced_names(code: types.CodeType) -> Iterator[str]:
    """The globals and attributes that code refers to, nested functions included."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _referenced_names(constant)
