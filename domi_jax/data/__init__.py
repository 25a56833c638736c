"""Readers for the supported formats, and the benchmarks. Importing this imports no JAX."""

from domi_jax.data.rotated_benchmark import rotated
from domi_jax.data.writers_benchmark import writers

__all__ = ["rotated", "writers"]
