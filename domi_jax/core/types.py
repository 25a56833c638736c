"""The types of what users pass in, where no one class names them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field
from typing import Any, ClassVar, Protocol, TypeGuard

from domi_jax.core.files import PathLike


class Shaped(Protocol):
    """An array of NumPy, pandas, PyTorch or JAX, a sparse matrix, or a data frame."""

    @property
    def shape(self) -> Sequence[int]: ...


class Frame(Shaped, Protocol):
    """A table of pandas, Polars or Arrow."""

    @property
    def columns(self) -> Any: ...


class Dataclass(Protocol):
    """An instance of any dataclass, such as a config. Its class is a `type[Dataclass]`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]


Name = str | int | float
"""The name of a domain or of a class."""
Names = Name | Iterable[Name]
ArrayLike = Shaped | Sequence[Any]
PerDomain = Mapping[Any, float] | ArrayLike | PathLike
"""A number for each domain: by name, in the order of `domain_names`, or as a table."""
NamedInputs = str | ArrayLike
"""A name such as "sex" or "chol=0", a list of names, or a value for each row."""
OneEncoderLike = PathLike | Callable[[Any], Any]
"""A short name, a hub name, a folder, or a function of a list of texts or of photos."""
EncoderLike = OneEncoderLike | Sequence[OneEncoderLike]
"""One encoder, or several whose vectors stand side by side."""
FeaturesLike = EncoderLike | ArrayLike
"""A name such as "raw", an encoder of photos, or embeddings `[n, d]`."""


def is_frame(value: object) -> TypeGuard[Frame]:
    return hasattr(value, "columns") and len(getattr(value, "shape", ())) == 2
