"""Validation and test sets for a user's own data, where its format brings none."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from domi_jax.core.batches import BATCH_SIZE, keep_rows
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, check_share
from domi_jax.core.formatting import counted
from domi_jax.core.progress import notices
from domi_jax.core.records import digest
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection
from domi_jax.scoring.holdout import (
    HELD_OUT_ROWS,
    MOST_TEST_UNITS,
    Spare,
    spread_over_domains,
    validation_domains,
    validation_rows_at_random,
    validation_rows_by_domain,
)

FEWEST_TEST_DOMAINS = 5
_LABEL_MORE = "domi suggest says what to label next, and how good a model of the labels is"


def comparison_splits(
    given: Splits, test_share: float, never_tested: Sequence[int] = (), wanted: int = 1
) -> Callable[[int], Splits]:
    """Without an official test set, each seed tests on its own random share of whole domains.

    Domains without any label take no part. `wanted` is the most that are to be chosen.
    """
    data, total = given.train, len(given.train.domain_names)
    check_share("test_share", test_share)
    check_labelled(given)
    eligible = np.setdiff1d(data.domain_ids[data.labelled], never_tested)
    held = 0 if given.test is not None else max(1, round(test_share * len(eligible)))
    used = np.union1d(data.domain_ids[data.labelled], never_tested)
    if (labelled := len(np.unique(data.domain_ids[data.labelled]))) < total:
        some = f"only {labelled:,} of the {total:,} domains have labels"
        if held > len(eligible) or labelled - held <= wanted:
            raise DomiError(
                f"{some}, which is too few to compare: it takes {held:,} to test on, not counting "
                f"included or excluded ones, and more than {wanted:,} others to choose from; "
                + _LABEL_MORE
            )
        notices.warning("The comparison uses the labelled part: %s.", some)
        total = len(used)
    if held >= total or held > len(eligible):
        raise DomiError(f"holding out {held} of the {total} domains leaves none to train on")
    tested_on = f"{held} of {total} domains held out" if held else "its own test set"
    source = f"{given.source}, {tested_on}, fingerprint {splits_fingerprint(given)}"

    def splits(seed: int) -> Splits:
        domains = generator(seed, "test domains").permutation(eligible)[:held]
        tested = np.isin(data.domain_ids, domains)
        rows, validation = (
            np.flatnonzero(~tested & np.isin(data.domain_ids, used)),
            given.validation,
        )
        if validation is None and len(spare := validation_rows_by_domain(data, rows, seed)):
            rows, validation = np.setdiff1d(rows, spare), data.subset(spare)
        if given.test is None:
            unseen, units = data.subset(tested), data.domain_ids[tested] % MOST_TEST_UNITS
        else:
            unseen, units = given.test, _units_of_a_fixed_set(given.test)
        return Splits(data.subset(rows), validation, unseen, source, rows, test_units=units)

    return splits


def check_labelled(given: Splits) -> None:
    parts = {"the data": given.train, "validation": given.validation, "test": given.test}
    for role, part in parts.items():
        if part is not None and part.y is None:
            raise DomiError(f"comparing needs labels, and {role} has none; {_LABEL_MORE}")


def splits_fingerprint(splits: Splits) -> str:
    """It keeps apart the records of data that has changed, in any split."""
    parts = (splits.train, splits.validation, splits.test)
    return digest([part and [part.task, part.fingerprint(np.arange(len(part)))] for part in parts])


def _units_of_a_fixed_set(test: DomainData) -> np.ndarray:
    """Its domains; if they are too few to show a variance, an interval speaks of them alone."""
    if len(test.domain_names) >= FEWEST_TEST_DOMAINS:
        return test.domain_ids % MOST_TEST_UNITS
    return generator(0, "test units").permutation(len(test)) % MOST_TEST_UNITS


class TrainingSplits(NamedTuple):
    """The `selection` refers to `splits.train`. None means all of its rows."""

    splits: Splits
    selection: Selection | None


def training_splits(
    given: Splits, selection: Selection | None, seed: int, spare: Spare
) -> TrainingSplits:
    """Validates and tests on domains that the selection leaves out, or else on what is `spare`."""
    data = given.train
    if given.validation is not None:
        return TrainingSplits(given, selection)
    if selection is None or _is_everything(selection, data):
        return TrainingSplits(_with_validation(given, seed, spare), None)
    if spare and len(selection.indices) == len(
        data
    ):  # its lists or its schedule still say what meets what
        held = validation_rows_at_random(data, seed)
        selection = keep_rows(selection, ~np.isin(np.arange(len(data)), held))
        selection = replace(selection, fingerprint=data.own_fingerprint(selection.indices))
    random = generator(seed, "held-out domains")
    unseen = np.setdiff1d(data.domain_ids[data.labelled], data.domain_ids[selection.indices])
    if len(unseen) == 0:
        left = random.permutation(
            np.setdiff1d(np.flatnonzero(data.labelled), data.whole_sequences(selection.indices))
        )
        if len(left) == 0:
            return TrainingSplits(given, selection)
        validation = data.subset(np.sort(left[:HELD_OUT_ROWS]))
        source = f"{given.source}; validation on rows that the selection leaves out"
        return TrainingSplits(replace(given, validation=validation, source=source), selection)
    unseen = random.permutation(unseen)
    splits = replace(given, validation=_first_domains(data, unseen[::2]))
    roles = "validation"
    if given.test is None and len(unseen) > 1:
        splits, roles = (
            replace(splits, test=_first_domains(data, unseen[1::2])),
            "validation and test",
        )
    source = f"{given.source}; {roles} on domains that the selection leaves out"
    return TrainingSplits(replace(splits, source=source), selection)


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


def _with_validation(splits: Splits, seed: int, spare: Spare) -> Splits:
    data = splits.train
    if spare == "domains" and len(domains := validation_domains(data, seed)):
        held = np.flatnonzero(np.isin(data.domain_ids, domains))
        scored = spread_over_domains(data, held[data.labelled[held]], HELD_OUT_ROWS, seed)
        what = counted(len(domains), "whole domain")
    elif spare and len(held := validation_rows_at_random(data, seed)):
        scored, what = held, f"{len(held):,} rows"
    else:
        return splits
    train = data.subset(np.setdiff1d(np.arange(len(data)), held))
    source = f"{splits.source}; validation on {what} held out"
    return Splits(train, data.subset(scored), splits.test, source)
