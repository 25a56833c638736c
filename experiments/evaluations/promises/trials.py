"""One trial: a new world of one situation, and the checks of a model or of a campaign in it."""

from domi_jax.core.seeds import generator

from .campaigns import check_campaign
from .models import check_model
from .situations import SITUATIONS, World

KINDS = ("model", "campaign", "steps")


def trial(situation, kind, seed):
    world = World(SITUATIONS[situation], generator(seed, f"{situation} {kind}"))
    if kind == "model":
        checks = check_model(world, seed)
    else:
        checks = check_campaign(world, seed, with_random_steps=kind == "steps")
    return [{"situation": situation, "seed": seed, **check._asdict()} for check in checks]
