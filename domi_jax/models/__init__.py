"""The networks that backbones train, as pure functions of their variables."""

from domi_jax.models.reversal import reverse_gradient

__all__ = ["reverse_gradient"]
