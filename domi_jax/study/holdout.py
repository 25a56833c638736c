"""Validation and test sets for a user's own data, where its format brings none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, check_share
from domi_jax.core.progress import Progress
from domi_jax.core.records import digest
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection
from domi_jax.data import LoadOptions
from domi_jax.data.new_inputs import read_like
from domi_jax.training.batching import BATCH_SIZE, only_rows, ranks_within

VALIDATION_EVERY = 10
HELD_OUT_ROWS = 5000  # enough for ±1.4 points; they are scored after every epoch
MOST_TEST_UNITS = 64
FEWEST_TEST_DOMAINS = 5


def comparison_splits(
    given: Splits, test_share: float, never_tested: Sequence[int] = ()
) -> Callable[[str, int], Splits]:
    """Without an official test set, each seed tests on its own random share of whole domains."""
    data, total = given.train, len(given.train.domain_names)
    check_share("test_share", test_share)
    for role, part in {
        "the data": data,
        "validation": given.validation,
        "test": given.test,
    }.items():
        if part is not None and part.y is None:
            raise DomiError(f"comparing needs labels, and {role} has none")
    eligible = np.setdiff1d(data.domain_ids[data.labelled], never_tested)
    held = 0 if given.test is not None else max(1, round(test_share * len(eligible)))
    if held >= total or held > len(eligible):
        raise DomiError(f"holding out {held} of the {total} domains leaves none to train on")
    tested_on = f"{held} of {total} domains held out" if held else "its own test set"
    source = f"{given.source}, {tested_on}, fingerprint {fingerprint_of(given)}"

    def splits(dataset: str, seed: int) -> Splits:
        domains = generator(seed, "test domains").permutation(eligible)[:held]
        tested = np.isin(data.domain_ids, domains)
        rows, validation = np.flatnonzero(~tested), given.validation
        if validation is None and len(spare := _validation_rows(data, rows, seed)):
            rows, validation = np.setdiff1d(rows, spare), data.subset(spare)
        if given.test is None:
            unseen, units = data.subset(tested), data.domain_ids[tested] % MOST_TEST_UNITS
        else:
            unseen, units = given.test, _units_of_a_fixed_set(given.test)
        train, (validation, test) = filled_alike(data.subset(rows), validation, unseen)
        return Splits(train, validation, test, source, rows, test_units=units)

    return splits


def filled_alike(
    train: DomainData, *others: DomainData | None
) -> tuple[DomainData, list[DomainData | None]]:
    """With all gaps filled from `train` alone, so that held-out rows steer nothing."""
    filled = train.filled_from(np.arange(len(train)))
    if filled is train:
        return train, list(others)
    return filled, [part and read_like(part, filled, labels=True) for part in others]


def fingerprint_of(splits: Splits) -> str:
    """It keeps apart the records of data that has changed, in any split."""
    parts = (splits.train, splits.validation, splits.test)
    return digest([part and [part.task, part.fingerprint(np.arange(len(part)))] for part in parts])


def _units_of_a_fixed_set(test: DomainData) -> np.ndarray:
    """Its domains; if they are too few to show a variance, an interval speaks of them alone."""
    if len(test.domain_names) >= FEWEST_TEST_DOMAINS:
        return test.domain_ids % MOST_TEST_UNITS
    return generator(0, "test units").permutation(len(test)) % MOST_TEST_UNITS


def _validation_rows(data: DomainData, rows: np.ndarray, seed: int) -> np.ndarray:
    """The same share of every domain, so that domains of one size stay so."""
    rows = generator(seed, "validation rows").permutation(rows[data.labelled[rows]])
    owners, share = data.domain_ids[rows], min(1 / VALIDATION_EVERY, HELD_OUT_ROWS / len(rows))
    ranks = ranks_within(owners)
    held = rows[ranks < np.round(share * np.bincount(owners))[owners]]
    wanted = int(share * len(rows))
    return np.sort(held if 2 * len(held) >= wanted else rows[ranks > 0][:wanted])


def training_splits(
    given: Splits, selection: Selection | None, seed: int
) -> tuple[Splits, Selection | None]:
    """Validates and tests on domains that the selection leaves out, or else on spare rows."""
    data = given.train
    if given.validation is not None:
        return given, selection
    if selection is None or _is_everything(selection, data):
        return _with_validation(given, seed), None
    if len(selection.indices) == len(data):  # its lists or its schedule still say what meets what
        held = _spare_rows(data, seed)
        selection = only_rows(selection, ~np.isin(np.arange(len(data)), held))
        selection = replace(selection, fingerprint=data.fingerprint(selection.indices))
    random = generator(seed, "held-out domains")
    unseen = np.setdiff1d(data.domain_ids[data.labelled], data.domain_ids[selection.indices])
    if len(unseen) == 0:
        spare = random.permutation(np.setdiff1d(np.flatnonzero(data.labelled), selection.indices))
        if len(spare) == 0:
            return given, selection
        validation = data.subset(np.sort(spare[:HELD_OUT_ROWS]))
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
    """A random tenth of the labelled rows. Every domain keeps one."""
    rows = generator(seed, "validation rows").permutation(np.flatnonzero(data.labelled))
    spare = rows[ranks_within(data.domain_ids[rows]) > 0]
    return np.sort(spare[: min(len(rows) // VALIDATION_EVERY, HELD_OUT_ROWS)])


def _with_validation(splits: Splits, seed: int) -> Splits:
    data, held = splits.train, _spare_rows(splits.train, seed)
    rows = np.arange(len(data))
    if splits.validation is not None or len(held) == 0:
        return splits
    source = f"{splits.source}; validation on {len(held):,} rows held out"
    return Splits(data.subset(np.setdiff1d(rows, held)), data.subset(held), splits.test, source)


def with_given_splits(
    splits: Splits, sources: Mapping[str, Any], reading: LoadOptions, progress: Progress
) -> Splits:
    """With the user's own "validation" and "test", read as the training data was."""
    how: dict[str, Any] = {"labels": True, "options": reading, "progress": progress}
    parts: dict[str, Any] = {
        role: read_like(source, splits.train, role=role, **how)
        for role, source in sources.items()
        if source is not None
    }
    return replace(splits, **parts)
