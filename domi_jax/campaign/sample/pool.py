from domi_jax.campaign.pool import RoundPool

__all__ = ["RoundPool"]
