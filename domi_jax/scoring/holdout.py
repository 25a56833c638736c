"""The random draws of what to hold out: folds, validation domains and validation rows.

There are two draws of validation rows, one for `train` and one for the comparisons. Stored runs
are paired by the rows that they drew, so neither can replace the other.
"""

from typing import Literal

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.groups import ranks_within
from domi_jax.core.seeds import generator

FOLDS = 5
FEWEST_DOMAINS = 3
"""With fewer, nothing shows how much domains differ."""
VALIDATION_EVERY = 10
"""One row in so many is held out for validation, or one domain of very many."""
HELD_OUT_ROWS = 5000
"""The most that are scored after every epoch. They give an accuracy to ±1.4 points."""
MOST_TEST_UNITS = 64
"""An interval treats at most so many groups of test rows as its independent units."""
_FEWEST_TO_SPARE_A_DOMAIN = 5  # labelled domains

ValidationUnit = Literal["domains", "rows"] | None
"""What validation may take from the training rows: whole domains if there are enough, only rows,
or nothing."""


def assign_folds(groups: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """For each row, its fold of a cross-validation. The rows of one of the `groups` stay together.

    Groups with similar `labels` go to different folds. Otherwise a fold that holds most positives
    would be predicted by a model that has seen few of them.
    """
    random, group_of_row = generator(seed, "folds"), np.unique(groups, return_inverse=True)[1]
    mean_labels = np.bincount(group_of_row, labels) / np.bincount(group_of_row)
    order = np.lexsort((random.random(len(mean_labels)), mean_labels))
    # In that order, each run of `FOLDS` groups is dealt out to all folds at random.
    deals = random.permuted(np.tile(range(FOLDS), (-(-len(order) // FOLDS), 1)), axis=1)
    return deals.ravel()[np.argsort(order)][group_of_row]


def validation_domains(data: DomainData, seed: int) -> np.ndarray:
    """A fifth of the labelled domains, or a tenth of many. Empty if there are too few.

    They hold at most a third of the labelled rows, and at most half of the rows of any class.
    """
    labelled = np.flatnonzero(data.labelled)
    domains, classes = data.domain_ids[labelled], data.class_ids[labelled]
    candidates, sizes = np.unique(domains), np.bincount(domains)
    if len(candidates) < _FEWEST_TO_SPARE_A_DOMAIN:
        return np.empty(0, int)
    wanted = max(min(round(len(candidates) / 5), 5), len(candidates) // VALIDATION_EVERY)
    classes_by_domain = np.split(classes[np.argsort(domains, kind="stable")], np.cumsum(sizes))
    spare_by_class, held_rows, held_domains = np.bincount(classes) // 2, 0, list[int]()
    for domain in generator(seed, "validation domains").permutation(candidates):
        counts = np.bincount(classes_by_domain[domain], minlength=len(spare_by_class))
        if (counts <= spare_by_class).all() and 3 * (held_rows + sizes[domain]) <= len(labelled):
            spare_by_class, held_rows = spare_by_class - counts, held_rows + int(sizes[domain])
            held_domains.append(domain)
        if len(held_domains) == wanted or (len(held_domains) >= 5 and held_rows >= HELD_OUT_ROWS):
            break
    return np.array(held_domains, int)


def validation_rows_at_random(data: DomainData, seed: int) -> np.ndarray:
    """For `train`: a tenth of the labelled rows, or of their bursts, drawn over all domains.

    So a domain's share is left to chance, except that it keeps at least one row.
    """
    labelled = np.flatnonzero(data.labelled)
    shuffled = generator(seed, "validation rows").permutation(data.first_frames(labelled))
    spare = shuffled[ranks_within(data.domain_ids[shuffled]) > 0]
    most = HELD_OUT_ROWS * len(shuffled) // max(len(labelled), 1)
    return data.whole_sequences(spare[: min(len(shuffled) // VALIDATION_EVERY, most)])


def validation_rows_by_domain(
    data: DomainData, rows: np.ndarray, seed: int, every: int = VALIDATION_EVERY
) -> np.ndarray:
    """For comparisons: the same share of each domain's `rows`, so that equal domains stay equal."""
    labelled = rows[data.labelled[rows]]
    share = min(1 / every, HELD_OUT_ROWS / len(labelled))
    shuffled = generator(seed, "validation rows").permutation(data.first_frames(labelled))
    domains = data.domain_ids[shuffled]
    ranks = ranks_within(domains)
    held = shuffled[ranks < np.round(share * np.bincount(domains))[domains]]
    wanted = int(share * len(shuffled))
    if 2 * len(held) < wanted:  # the domains are so small that most shares round to no row
        held = shuffled[ranks > 0][:wanted]
    return np.intersect1d(data.whole_sequences(held), rows)


def spread_over_domains(data: DomainData, rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At `most` so many of the `rows`, sorted. The largest domains lose rows first."""
    shuffled = generator(seed, "scored rows").permutation(rows)
    order = np.argsort(ranks_within(data.domain_ids[shuffled]), kind="stable")
    return np.sort(shuffled[order[:most]])
