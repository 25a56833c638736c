"""What `validation="auto"` holds out."""

from dataclasses import replace
from typing import Literal

import numpy as np

from domi_jax.core.batches import BATCH_SIZE, keep_rows
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.formatting import counted
from domi_jax.core.groups import ranks_within
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection

VALIDATION_EVERY = 10
FEWEST_TO_SPARE_ONE = 5  # labelled domains
MOST_TEST_UNITS = 64
HELD_OUT_ROWS = 5000  # enough for ±1.4 points; they are scored after every epoch

Spare = Literal["domains", "rows"] | None
"""What may be taken from the training rows: whole domains if there are enough, rows, or nothing."""


def training_splits(
    given: Splits, selection: Selection | None, seed: int, spare: Spare
) -> tuple[Splits, Selection | None]:
    """Validates and tests on domains that the selection leaves out, or else on what is `spare`."""
    data = given.train
    if given.validation is not None:
        return given, selection
    if selection is None or _is_everything(selection, data):
        return _with_validation(given, seed, spare), None
    if spare and len(selection.indices) == len(
        data
    ):  # its lists or its schedule still say what meets what
        held = _spare_rows(data, seed)
        selection = keep_rows(selection, ~np.isin(np.arange(len(data)), held))
        selection = replace(selection, fingerprint=data.own_fingerprint(selection.indices))
    random = generator(seed, "held-out domains")
    unseen = np.setdiff1d(data.domain_ids[data.labelled], data.domain_ids[selection.indices])
    if len(unseen) == 0:
        left = random.permutation(
            np.setdiff1d(np.flatnonzero(data.labelled), data.whole_sequences(selection.indices))
        )
        if len(left) == 0:
            return given, selection
        validation = data.subset(np.sort(left[:HELD_OUT_ROWS]))
        source = f"{given.source}; validation on rows that the selection leaves out"
        return replace(given, validation=validation, source=source), selection
    unseen = random.permutation(unseen)
    splits = replace(given, validation=_first_domains(data, unseen[::2]))
    roles = "validation"
    if given.test is None and len(unseen) > 1:
        splits, roles = (
            replace(splits, test=_first_domains(data, unseen[1::2])),
            "validation and test",
        )
    source = f"{given.source}; {roles} on domains that the selection leaves out"
    return replace(splits, source=source), selection


def _first_domains(data: DomainData, domains: np.ndarray) -> DomainData:
    enough = np.searchsorted(np.cumsum(data.domain_sizes[domains]), HELD_OUT_ROWS) + 1
    return data.subset(np.isin(data.domain_ids, domains[:enough]))


def _is_everything(selection: Selection, data: DomainData) -> bool:
    """Whether training on it is the same as training without a selection."""
    plain = len(selection.lists) == 1 and selection.schedule is None
    return (
        plain
        and selection.batch_rows.shape[1] == BATCH_SIZE
        and len(selection.indices) == len(data)
    )


def _spare_rows(data: DomainData, seed: int) -> np.ndarray:
    """A random tenth of the labelled rows, or of their sequences. Every domain keeps one."""
    labelled = np.flatnonzero(data.labelled)
    rows = generator(seed, "validation rows").permutation(data.first_frames(labelled))
    spare = rows[ranks_within(data.domain_ids[rows]) > 0]
    most = HELD_OUT_ROWS * len(rows) // max(len(labelled), 1)
    return data.whole_sequences(spare[: min(len(rows) // VALIDATION_EVERY, most)])


def _spare_domains(data: DomainData, seed: int) -> np.ndarray:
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


def _with_validation(splits: Splits, seed: int, spare: Spare) -> Splits:
    data = splits.train
    if spare == "domains" and len(domains := _spare_domains(data, seed)):
        held = np.flatnonzero(np.isin(data.domain_ids, domains))
        scored = spread_over_domains(data, held[data.labelled[held]], HELD_OUT_ROWS, seed)
        what = counted(len(domains), "whole domain")
    elif spare and len(held := _spare_rows(data, seed)):
        scored, what = held, f"{len(held):,} rows"
    else:
        return splits
    train = data.subset(np.setdiff1d(np.arange(len(data)), held))
    source = f"{splits.source}; validation on {what} held out"
    return Splits(train, data.subset(scored), splits.test, source)
