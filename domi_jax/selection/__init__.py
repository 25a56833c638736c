"""DOMI's two levels: diverse domains, then diverse batches or examples."""

from domi_jax.selection.api import score_curve, select

__all__ = ["score_curve", "select"]
