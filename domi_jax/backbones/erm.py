"""Empirical risk minimisation: the class loss alone."""

from domi_jax.backbones.base import ADAM, Backbone, Phase

ERM = Backbone("erm", (Phase,), (30,), ADAM)
