"""Repeats the training of a finished model on other rows, also after it was saved and loaded."""

from domi_jax.learners.adapting.centring import centred_request
from domi_jax.learners.adapting.model import AdaptedModel, CentredModel
from domi_jax.learners.base import Learner, Model, Refit, TrainRequest
from domi_jax.learners.estimator import ArrayModel
from domi_jax.learners.user_estimator import UserEstimator


def refitter_of(model: Model) -> tuple[Learner, Refit] | None:
    """Its learner, and a refit with the settings that were tuned. None for a network."""
    if isinstance(model.plain, ArrayModel):
        learner: Learner = model.plain.learner
    elif model.estimator is not None:
        learner = UserEstimator(model.estimator)
    else:
        return None
    return learner, lambda request: refitted(model, learner, request)


def refitted(model: Model, learner: Learner, request: TrainRequest) -> Model:
    """For a network, the `request` must say what was tuned."""
    if isinstance(model, AdaptedModel):
        centring, centred = centred_request(request, model.centred.centring.form)
        centred_model = CentredModel(refitted(model.centred.model, learner, centred), centring)
        return AdaptedModel(refitted(model.plain, learner, request), centred_model, model.blend)
    if isinstance(model, ArrayModel):
        return model.learner.repeated(model, request)
    return learner.fit_untuned(request).model
