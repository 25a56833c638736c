"""Which labelled rows are a fair sample to score a model on."""

import numpy as np

from domi_jax.campaign.identity.content_keys import set_aside
from domi_jax.core.data import DomainData

NEARLY_ALL = 0.9
FEWEST_OF_A_WHOLE_DOMAIN = 5  # rows; fewer may all have been chosen, one by one


def scorable_rows(data: DomainData) -> np.ndarray:
    """A mask of the labelled rows that were neither chosen for being hard nor led by a model."""
    fair, unrecorded = whole_domains(data)[data.domain_ids], data.labelled
    if (added := data.added) is not None:
        # Without the rows that had a suggestion, the rest of their domain is no fair sample.
        fair &= ~np.isin(data.domain_ids, data.domain_ids[added.prompted])
        fair |= added.chances > 0
        unrecorded = data.labelled & (added.rounds == 0)
    if (unrecorded & ~fair).any():
        fair |= unrecorded & set_aside(data)
    return data.labelled & fair


def whole_domains(data: DomainData) -> np.ndarray:
    """Per domain, whether its rows were labelled together, and not picked one by one.

    Only answers count, so that asking for the next round does not change the score.
    """
    added, sizes = data.added, data.domain_sizes
    done = data.labelled if added is None else data.labelled | added.answered
    whole = np.bincount(data.domain_ids, done) >= NEARLY_ALL * sizes
    whole &= sizes >= FEWEST_OF_A_WHOLE_DOMAIN
    nearly_all = np.full(len(sizes), done.mean() >= NEARLY_ALL)
    if added is not None:
        whole[data.domain_ids[added.whole & done]] = True
        nearly_all[data.domain_ids[added.answered]] = False  # such as a small target's
    return whole | nearly_all
