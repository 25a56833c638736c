"""Data, selections, options, errors, files and seeds. Nothing here imports JAX."""

__version__ = "0.1.0"
