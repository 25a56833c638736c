"""DOMI's two levels: diverse domains, then diverse batches or examples."""

from domi_jax.selection.api import select

__all__ = ["select"]
