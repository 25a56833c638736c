"""Empirical risk minimisation: the class loss alone."""

from domi_jax.backbones.base import ADAM, FINE_TUNING_ADAM, Backbone, Phase

ERM = Backbone("erm", phases=(Phase,), epochs=(30,), settings=ADAM, fine_tuning=FINE_TUNING_ADAM)
