"""The readers of the supported formats, and the benchmarks. Importing this imports no JAX.

This file only lists the public names, and no other module of the package imports it. They are
imported on first use, because `load` also reads campaigns and so stands above the readers.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "LoadOptions": "data.options",
    "colored_mnist": "data.benchmarks.mnist_variants",
    "domain_differences": "data.differences",
    "embed": "data.embedding",
    "load": "loading.api",
    "load_splits": "loading.api",
    "rotated": "data.benchmarks.rotated",
    "writers": "data.benchmarks.mnist_variants",
}
__all__ = [
    "LoadOptions",
    "colored_mnist",
    "domain_differences",
    "embed",
    "load",
    "load_splits",
    "rotated",
    "writers",
]

if TYPE_CHECKING:
    from domi_jax.data.benchmarks.mnist_variants import colored_mnist, writers
    from domi_jax.data.benchmarks.rotated import rotated
    from domi_jax.data.differences import domain_differences
    from domi_jax.data.embedding import embed
    from domi_jax.data.options import LoadOptions
    from domi_jax.loading.api import load, load_splits
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"domi_jax.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
