"""What `train` and `compare` fit: a backbone's network, a built-in model, or a user's estimator."""

from typing import Any

from domi_jax.backbones import BACKBONES, Backbone
from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.learners.base import Estimator
from domi_jax.learners.linear import Linear
from domi_jax.learners.own import Own
from domi_jax.learners.trees import Trees

Learner = Backbone | Estimator
ESTIMATORS = {"trees": Trees(), "linear": Linear()}
LEARNERS: dict[str, Learner] = {**BACKBONES, **ESTIMATORS}


def find_learner(learner: Any, role: str = "backbone") -> Learner:
    """`role` is the option that gave it."""
    if isinstance(learner, Backbone | Estimator):
        return learner
    if isinstance(learner, str):
        check_choice(role, learner, LEARNERS)
        return LEARNERS[learner]
    if isinstance(learner, type) or not (hasattr(learner, "fit") and hasattr(learner, "predict")):
        raise DomiError(
            f"{keyword(role)} must be a name, a Backbone, or an object with fit and predict, not "
            f"{learner!r:.80}"
        )
    return Own(learner)
