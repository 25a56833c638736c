"""What `train` and `compare` fit: a backbone's network, a built-in model, or a user's estimator."""

from domi_jax.backbones import BACKBONES, Backbone
from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.learners.auto.learner import AutoLearner
from domi_jax.learners.base import Learner, SklearnLike
from domi_jax.learners.linear import Linear
from domi_jax.learners.network.learner import NetworkLearner
from domi_jax.learners.trees import Trees
from domi_jax.learners.user_estimator import UserEstimator

LearnerLike = str | Backbone | Learner | SklearnLike
DEFAULT_BACKBONE = "erm"
AVERAGE_SUFFIX = "+average"  # to the name of a backbone, for `average=True`
ESTIMATORS = {"auto": AutoLearner(), "trees": Trees(), "linear": Linear()}
LEARNERS = {
    **{name: NetworkLearner(backbone) for name, backbone in BACKBONES.items()},
    **ESTIMATORS,
}


def find_learner(learner: LearnerLike, role: str = "backbone") -> Learner:
    """`role` is the name of the option that gave it, for an error message."""
    match learner:
        case Learner():
            return learner
        case Backbone():
            return NetworkLearner(learner)
        case str():
            check_choice(role, learner, LEARNERS)
            return LEARNERS[learner]
    if isinstance(learner, type) or not (hasattr(learner, "fit") and hasattr(learner, "predict")):
        raise DomiError(
            f"{keyword(role)} must be a name, a Backbone, or an object with fit and predict, not "
            f"{learner!r:.80}"
        )
    return UserEstimator(learner)
