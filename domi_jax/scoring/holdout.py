"""What `validation="auto"` holds out."""

from typing import Literal

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.groups import ranks_within
from domi_jax.core.seeds import generator

FOLDS = 5
FEWEST_DOMAINS = 3
"""With fewer, nothing shows how much domains differ."""
VALIDATION_EVERY = 10
FEWEST_TO_SPARE_ONE = 5  # labelled domains
MOST_TEST_UNITS = 64
HELD_OUT_ROWS = 5000  # enough for ±1.4 points; they are scored after every epoch

Spare = Literal["domains", "rows"] | None
"""What may be taken from the training rows: whole domains if there are enough, rows, or nothing."""


def validation_rows_at_random(data: DomainData, seed: int) -> np.ndarray:
    """A random tenth of the labelled rows, or of their sequences. Every domain keeps one."""
    labelled = np.flatnonzero(data.labelled)
    rows = generator(seed, "validation rows").permutation(data.first_frames(labelled))
    spare = rows[ranks_within(data.domain_ids[rows]) > 0]
    most = HELD_OUT_ROWS * len(rows) // max(len(labelled), 1)
    return data.whole_sequences(spare[: min(len(rows) // VALIDATION_EVERY, most)])


def validation_domains(data: DomainData, seed: int) -> np.ndarray:
    """A fifth of the labelled domains, or a tenth of many. They leave most rows of every class."""
    labelled = np.flatnonzero(data.labelled)
    owners, classes = data.domain_ids[labelled], data.class_ids[labelled]
    candidates, sizes = np.unique(owners), np.bincount(owners)
    if len(candidates) < FEWEST_TO_SPARE_ONE:
        return np.empty(0, int)
    wanted = max(min(round(len(candidates) / 5), 5), len(candidates) // VALIDATION_EVERY)
    by_domain = np.split(classes[np.argsort(owners, kind="stable")], np.cumsum(sizes))
    room, rows, held = np.bincount(classes) // 2, 0, list[int]()
    for domain in generator(seed, "validation domains").permutation(candidates):
        taken = np.bincount(by_domain[domain], minlength=len(room))
        if (taken <= room).all() and 3 * (rows + sizes[domain]) <= len(labelled):
            room, rows = room - taken, rows + int(sizes[domain])
            held.append(domain)
        if len(held) == wanted or (len(held) >= 5 and rows >= HELD_OUT_ROWS):
            break
    return np.array(held, int)


def spread_over_domains(data: DomainData, rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At most so many of the `rows`, sorted. The large domains give up theirs first."""
    shuffled = generator(seed, "scored rows").permutation(rows)
    order = np.argsort(ranks_within(data.domain_ids[shuffled]), kind="stable")
    return np.sort(shuffled[order[:most]])


def validation_rows_by_domain(
    data: DomainData, rows: np.ndarray, seed: int, every: int = VALIDATION_EVERY
) -> np.ndarray:
    """The same share of every domain, so that domains of one size stay so."""
    labelled = rows[data.labelled[rows]]
    share = min(1 / every, HELD_OUT_ROWS / len(labelled))
    drawn = generator(seed, "validation rows").permutation(data.first_frames(labelled))
    owners = data.domain_ids[drawn]
    ranks = ranks_within(owners)
    held = drawn[ranks < np.round(share * np.bincount(owners))[owners]]
    wanted = int(share * len(drawn))
    held = held if 2 * len(held) >= wanted else drawn[ranks > 0][:wanted]
    return np.intersect1d(data.whole_sequences(held), rows)


def assign_folds(groups: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """For each row its fold. The rows of one of the `groups` stay together.

    Groups with like `labels` go to different folds. Otherwise a fold that holds the positives
    would be predicted by a model that has seen few of them.
    """
    random, units = generator(seed, "folds"), np.unique(groups, return_inverse=True)[1]
    means = np.bincount(units, labels) / np.bincount(units)
    order = np.lexsort((random.random(len(means)), means))
    turns = random.permuted(np.tile(range(FOLDS), (-(-len(means) // FOLDS), 1)), axis=1)
    return turns.ravel()[np.argsort(order)][units]
