"""Empirical risk minimisation: the class loss alone."""

from domi_jax.backbones.base import ADAM, GENTLE_ADAM, Backbone, Phase

ERM = Backbone("erm", (Phase,), (30,), ADAM, fine_tuning=GENTLE_ADAM)
