"""Which labelled rows are a fair sample to score a model on.

Rows that `suggest` chose are harder than most, and labels given beside a model's suggestion agree
with that model too often. Whole domains and rows drawn at random have neither bias.
"""

import numpy as np

from domi_jax.campaign.identity.content_keys import content_columns, content_keys
from domi_jax.core.data import DomainData

RANDOM_ONE_IN = 4  # so a quarter of a round's rows is drawn at random
NEARLY_ALL = 0.9
MIN_WHOLE_DOMAIN_ROWS = 5  # all rows of a smaller domain may have been chosen one by one


def scorable_rows(data: DomainData) -> np.ndarray:
    """A mask of the labelled rows that were drawn at random, or labelled with their domain."""
    scorable, unrecorded = whole_domains(data)[data.domain_ids], data.labelled
    if (added := data.added) is not None:
        # Without the rows that had a suggestion, the rest of their domain is no fair sample.
        scorable &= ~np.isin(data.domain_ids, data.domain_ids[added.prompted])
        scorable |= added.chances > 0
        unrecorded = data.labelled & (added.rounds == 0)
    if (unrecorded & ~scorable).any():
        scorable |= unrecorded & reserved_rows(data)
    return data.labelled & scorable


def whole_domains(data: DomainData) -> np.ndarray:
    """Per domain, whether its rows were labelled together, and not chosen one by one.

    Only answered rows count, so that asking for the next round does not change the score.
    """
    added, sizes = data.added, data.domain_sizes
    answered = data.labelled if added is None else data.labelled | added.answered
    whole = np.bincount(data.domain_ids, answered) >= NEARLY_ALL * sizes
    whole &= sizes >= MIN_WHOLE_DOMAIN_ROWS
    # In data that came with nearly all its labels, even small domains are whole.
    came_labelled = np.full(len(sizes), answered.mean() >= NEARLY_ALL)
    if added is not None:
        whole[data.domain_ids[added.whole & answered]] = True
        came_labelled[data.domain_ids[added.answered]] = False  # such as a small target's domain
    return whole | came_labelled


def reserved_rows(data: DomainData) -> np.ndarray:
    """A mask of the quarter of all rows that is reserved for random draws, by a hash of each.

    Without a campaign's folder, nothing records which rows were drawn at random. So `suggest` then
    draws only from these rows and never chooses one, and those that have a label are a fair sample.
    """
    return is_reserved(content_keys(data, content_columns(data)))


def is_reserved(keys: np.ndarray) -> np.ndarray:
    return keys % np.uint64(RANDOM_ONE_IN) == 0
