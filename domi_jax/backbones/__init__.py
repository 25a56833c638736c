"""Domain-generalization algorithms. To add one, subclass `Phase` and name it in a `Backbone`."""

from domi_jax.backbones import coral, dann, erm, fish, group_dro, irm, matchdg, mixup, mmd, vrex
from domi_jax.backbones.base import Backbone, Batch, Phase, State, cross_entropy, head, masked_mean
from domi_jax.backbones.penalties import coral_penalty, mmd_penalty

BACKBONES = {
    backbone.name: backbone
    for backbone in (
        erm.ERM,
        dann.DANN,
        matchdg.MATCHDG,
        fish.FISH,
        mmd.MMD,
        coral.CORAL,
        group_dro.GROUP_DRO,
        irm.IRM,
        vrex.VREX,
        mixup.MIXUP,
    )
}

__all__ = [
    "BACKBONES",
    "Backbone",
    "Batch",
    "Phase",
    "State",
    "coral_penalty",
    "cross_entropy",
    "head",
    "masked_mean",
    "mmd_penalty",
]
