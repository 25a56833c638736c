"""Which learner `train` takes if the call names none."""

from collections.abc import Collection

import jax

from domi_jax.campaign.folder import CAMPAIGN_LEARNER
from domi_jax.core.data import DomainData
from domi_jax.core.selection import Selection
from domi_jax.learners import DEFAULT_BACKBONE
from domi_jax.learners.estimator import ESTIMATOR_OPTIONS


def default_learner(
    asked: Collection[str],
    on_campaign: bool,
    data: DomainData | None = None,
    selection: Selection | None = None,
) -> str:
    """`auto`, unless something asks for a network or for another learner's settings.

    Args:
        asked: the options that the call sets, and "checkpoint" if it has one to write or resume.
        data, selection: once they are read. They change the learner only if it was `auto`.
    """
    if set(asked) - {*ESTIMATOR_OPTIONS, "hyperparameters"} or jax.process_count() > 1:
        return DEFAULT_BACKBONE
    if "hyperparameters" in asked or (data is not None and data.x.ndim == 4):
        # `auto` has no hyperparameters, and is not made for pixels.
        return CAMPAIGN_LEARNER if on_campaign else DEFAULT_BACKBONE
    if selection is not None and (len(selection.lists) > 1 or selection.schedule is not None):
        return DEFAULT_BACKBONE  # they say what each step of a network sees
    return "auto"
