"""The one training loop, and `train`, its front door."""

from domi_jax.training.api import train

__all__ = ["train"]
