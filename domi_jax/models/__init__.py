"""Flax encoders, as pure functions of their variables, and the gradient reversal."""

from domi_jax.models.reversal import reverse_gradient

__all__ = ["reverse_gradient"]
