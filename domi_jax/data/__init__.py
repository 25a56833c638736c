"""Readers for the supported formats, and the benchmarks. Importing this imports no JAX."""

from domi_jax.data.benchmarks.colored import colored_mnist
from domi_jax.data.benchmarks.rotated import rotated
from domi_jax.data.benchmarks.writers import writers
from domi_jax.data.embedded import embed
from domi_jax.data.loading import load, load_splits
from domi_jax.data.options import LoadOptions

__all__ = ["LoadOptions", "colored_mnist", "embed", "load", "load_splits", "rotated", "writers"]
