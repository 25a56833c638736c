"""The random draws of what to hold out: folds, validation domains and validation rows.

There are two draws of validation rows, one for `train` and one for the comparisons. Stored runs
are paired by the rows that they drew, so neither can replace the other.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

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
_MOST_LOST_TO_COPIES = 0.2  # of the training rows
FEWEST_TO_SPARE_A_DOMAIN = 5  # labelled domains

ValidationUnit = Literal["domains", "rows"] | None
"""What validation may take from the training rows: whole domains if there are enough, only rows,
or nothing."""


def assign_folds(
    groups: np.ndarray, labels: np.ndarray, seed: int, count: int = FOLDS
) -> np.ndarray:
    """For each row, its fold of a cross-validation. The rows of one of the `groups` stay together.

    Groups with similar `labels` go to different folds. Otherwise a fold that holds most positives
    would be predicted by a model that has seen few of them.
    """
    random, group_of_row = generator(seed, "folds"), np.unique(groups, return_inverse=True)[1]
    mean_labels = np.bincount(group_of_row, labels) / np.bincount(group_of_row)
    order = np.lexsort((random.random(len(mean_labels)), mean_labels))
    # In that order, each run of `count` groups is dealt out to all folds at random.
    deals = random.permuted(np.tile(range(count), (-(-len(order) // count), 1)), axis=1)
    return deals.ravel()[np.argsort(order)][group_of_row]


def folds_without_copies(
    groups: np.ndarray,
    copies: np.ndarray | None,
    fold_of_row: np.ndarray,
    scored: np.ndarray,
    trainable: np.ndarray,
    seed: int,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each fold of the `scored` rows, those to score, and the `trainable` ones to learn from.

    These share neither one of the `groups` nor one of the `copies`. A row with copies is scored in
    only one of the folds that it occurs in, so all other folds may learn from it.
    """
    if copies is not None:
        order = generator(seed, "folds of copies").permutation(len(scored))
        _, first, number_of_row = np.unique(copies[scored[order]], True, True)
        first_row = order[first][number_of_row][np.argsort(order)]
        counts = (copies[scored] < 0) | (fold_of_row == fold_of_row[first_row])
        scored, fold_of_row = scored[counts], fold_of_row[counts]
    for fold in np.unique(fold_of_row):
        held = scored[fold_of_row == fold]
        trained = trainable[~np.isin(groups[trainable], groups[held])]
        if copies is not None:
            trained = trained[~are_copies(copies[trained], copies[held])]
        if len(trained):
            yield held, trained


def are_copies(copies: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A mask of the rows with the numbers `copies` that are copies of one of the `others`."""
    return np.isin(copies, others[others >= 0])


def keep_apart(
    data: DomainData,
    trained: np.ndarray,
    held_data: DomainData,
    held: np.ndarray,
    seed: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Those of the rows `trained` of `data` and `held` of `held_data` that share no copies.

    The held-out rows give way. If that leaves less than half of them and there is a `seed`,
    training gives up random rows too, but at most a fifth.
    """
    if data.copies is None or held_data.copies is None:
        return trained, held
    of_trained, of_held = data.copies[trained], held_data.copies[held]
    is_shared = are_copies(of_held, of_trained)
    lacking = is_shared.sum() - held_data.labelled[held].sum() / 2
    if seed is not None and lacking > 0:
        shared = generator(seed, "copies held out").permutation(np.unique(of_held[is_shared]))
        gained, lost = (np.bincount(numbers + 1)[shared + 1] for numbers in (of_held, of_trained))
        count = min(
            np.searchsorted(np.cumsum(gained), lacking) + 1,
            np.sum(np.cumsum(lost) <= _MOST_LOST_TO_COPIES * data.labelled[trained].sum()),
        )
        trained = trained[~np.isin(of_trained, shared[:count])]
        is_shared &= ~np.isin(of_held, shared[:count])
    return trained, held[~is_shared]


def burst_ids(data: DomainData) -> np.ndarray:
    """Per row, a number that it shares only with the other frames of its burst."""
    return np.arange(len(data)) if data.sequences is None else data.sequences


def burst_and_copy_ids(data: DomainData) -> np.ndarray:
    """Per row, a number that it shares only with the frames of its burst and with its copies."""
    ids = burst_ids(data)
    if data.copies is None:
        return ids
    ids, rows = np.unique(ids, return_inverse=True)[1], np.flatnonzero(data.copies >= 0)
    nodes = len(data) + max(data.copies.max() + 1, 0)
    links = coo_array(
        (np.ones(len(rows)), (ids[rows], len(data) + data.copies[rows])), (nodes,) * 2
    )
    return connected_components(links, directed=False)[1][ids]


def validation_domains(
    data: DomainData, seed: int, fewest: int = FEWEST_TO_SPARE_A_DOMAIN
) -> np.ndarray:
    """A fifth of the labelled domains, or a tenth of many. Empty if there are under `fewest`.

    They hold at most a third of the labelled rows, and at most half of the rows of any class.
    """
    labelled = np.flatnonzero(data.labelled)
    domains, classes = data.domain_ids[labelled], data.class_ids[labelled]
    candidates, sizes = np.unique(domains), np.bincount(domains)
    if len(candidates) < fewest:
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
    """For `train`: a tenth of the labelled rows, each with its burst and its copies.

    A domain's share is left to chance, except that it keeps at least one row.
    """
    labelled, units = np.flatnonzero(data.labelled), burst_and_copy_ids(data)
    shuffled = _one_row_of_each(units, labelled, seed)
    spare = shuffled[ranks_within(data.domain_ids[shuffled]) > 0]
    most = HELD_OUT_ROWS * len(shuffled) // max(len(labelled), 1)
    held = spare[: min(len(shuffled) // VALIDATION_EVERY, most)]
    return np.flatnonzero(np.isin(units, units[held]))


def validation_rows_by_domain(
    data: DomainData, rows: np.ndarray, seed: int, every: int = VALIDATION_EVERY
) -> np.ndarray:
    """For comparisons: the same share of each domain's `rows`, so that equal domains stay equal."""
    labelled = rows[data.labelled[rows]]
    share = min(1 / every, HELD_OUT_ROWS / len(labelled))
    units = burst_and_copy_ids(data)
    shuffled = _one_row_of_each(units, labelled, seed)
    domains = data.domain_ids[shuffled]
    ranks = ranks_within(domains)
    held = shuffled[ranks < np.round(share * np.bincount(domains))[domains]]
    wanted = int(share * len(shuffled))
    if 2 * len(held) < wanted:  # the domains are so small that most shares round to no row
        held = shuffled[ranks > 0][:wanted]
    return np.sort(rows[np.isin(units[rows], units[held])])


def _one_row_of_each(units: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    first_rows = rows[np.sort(np.unique(units[rows], return_index=True)[1])]
    return generator(seed, "validation rows").permutation(first_rows)


def spread_over_domains(data: DomainData, rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At `most` so many of the `rows`, sorted. The largest domains lose rows first."""
    return first_of_each_domain(data, generator(seed, "scored rows").permutation(rows), most)


def first_of_each_domain(data: DomainData, shuffled: np.ndarray, most: int) -> np.ndarray:
    """As `spread_over_domains`, for rows that the caller has shuffled."""
    order = np.argsort(ranks_within(data.domain_ids[shuffled]), kind="stable")
    return np.sort(shuffled[order[:most]])
