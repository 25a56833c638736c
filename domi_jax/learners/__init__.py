"""What `train` and `compare` fit: a backbone's network, a built-in model, or a user's estimator."""

from functools import cache
from typing import TYPE_CHECKING, TypeAlias, Union

from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.learners.auto.learner import AutoLearner
from domi_jax.learners.base import Learner, SklearnLike
from domi_jax.learners.choices import BACKBONE_NAMES
from domi_jax.learners.linear import Linear
from domi_jax.learners.trees import Trees
from domi_jax.learners.user_estimator import UserEstimator

if TYPE_CHECKING:  # JAX is slow to import, so only the functions for networks do so
    from domi_jax.backbones import Backbone

LearnerLike: TypeAlias = Union[str, "Backbone", Learner, SklearnLike]
DEFAULT_BACKBONE = "erm"
AVERAGE_SUFFIX = "+average"  # to the name of a backbone, for `average=True`
ESTIMATORS = {"auto": AutoLearner(), "trees": Trees(), "linear": Linear()}
LEARNERS = (*BACKBONE_NAMES, *ESTIMATORS)


def find_learner(learner: LearnerLike, role: str = "backbone") -> Learner:
    """`role` is the name of the option that gave it, for an error message."""
    if isinstance(learner, Learner):
        return learner
    if isinstance(learner, str):
        check_choice(role, learner, LEARNERS)
        return ESTIMATORS[learner] if learner in ESTIMATORS else _built_in_network(learner)
    from domi_jax.backbones import Backbone
    from domi_jax.learners.network.learner import NetworkLearner

    if isinstance(learner, Backbone):
        return NetworkLearner(learner)
    if isinstance(learner, type) or not (hasattr(learner, "fit") and hasattr(learner, "predict")):
        raise DomiError(
            f"{keyword(role)} must be a name, a Backbone, or an object with fit and predict, not "
            f"{learner!r:.80}"
        )
    return UserEstimator(learner)


@cache
def _built_in_network(name: str) -> Learner:
    from domi_jax.backbones import BACKBONES
    from domi_jax.learners.network.learner import NetworkLearner

    return NetworkLearner(BACKBONES[name])
