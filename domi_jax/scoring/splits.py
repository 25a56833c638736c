"""Validation and test data, where the user gives none: for `train`, and for a comparison."""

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
    FEWEST_TO_SPARE_A_DOMAIN,
    HELD_OUT_ROWS,
    MOST_TEST_UNITS,
    ValidationUnit,
    burst_and_copy_ids,
    keep_apart,
    spread_over_domains,
    validation_domains,
    validation_rows_at_random,
    validation_rows_by_domain,
)

FEWEST_TEST_DOMAINS = 5
_LABEL_MORE = "domi suggest says what to label next, and how good a model of the labels is"


class TrainingSplits(NamedTuple):
    """The `selection` refers to `splits.train`. None means all of its rows."""

    splits: Splits
    selection: Selection | None


def training_splits(
    given: Splits,
    selection: Selection | None,
    seed: int,
    unit: ValidationUnit,
    fewest_domains: int = FEWEST_TO_SPARE_A_DOMAIN,
) -> TrainingSplits:
    """`validation="auto"`. What the selection leaves out costs nothing, so it is used first."""
    data = given.train
    if given.validation is not None:
        return TrainingSplits(given, selection)
    if selection is None or _is_everything(selection, data):
        return TrainingSplits(_validate_on_training_data(given, seed, unit, fewest_domains), None)
    if unit and len(selection.indices) == len(data):
        # It has all rows, but its lists or its schedule must be kept, so it only gives up some.
        held = validation_rows_at_random(data, seed)
        selection = keep_rows(selection, ~np.isin(np.arange(len(data)), held))
        selection = replace(selection, fingerprint=data.own_fingerprint(selection.indices))
    return TrainingSplits(_validate_on_unselected(given, selection, seed), selection)


def without_leaks(used: TrainingSplits, seed: int, picks_epoch: bool) -> TrainingSplits:
    """Without the validation and test rows that are copies of training rows.

    Training gives up rows only for validation that `picks_epoch`, so a test changes no model.
    """
    splits, selection = used
    data, held_out = splits.train, {}
    if data.copies is None:
        return used
    trained = selected = np.arange(len(data)) if selection is None else selection.indices
    for role, part in {"validation": splits.validation, "test": splits.test}.items():
        if part is not None:
            draw = seed if picks_epoch and role == "validation" else None
            trained, rows = keep_apart(data, trained, part, np.arange(len(part)), draw)
            held_out[role] = part.subset(rows) if part.labelled[rows].any() else None
    if len(trained) < len(selected):
        if selection is None:
            data = data.subset(trained)
        else:
            selection = keep_rows(selection, np.isin(np.arange(len(data)), trained))
    validation, test = held_out.get("validation"), held_out.get("test")
    return TrainingSplits(replace(splits, train=data, validation=validation, test=test), selection)


def _is_everything(selection: Selection, data: DomainData) -> bool:
    """Whether training on it is the same as training without a selection."""
    return (
        len(selection.lists) == 1
        and selection.schedule is None
        and selection.batch_rows.shape[1] == BATCH_SIZE
        and len(selection.indices) == len(data)
    )


def _validate_on_training_data(
    given: Splits, seed: int, unit: ValidationUnit, fewest_domains: int
) -> Splits:
    data = given.train
    if unit == "domains" and len(domains := validation_domains(data, seed, fewest_domains)):
        held = np.flatnonzero(np.isin(data.domain_ids, domains))
        scored = spread_over_domains(data, held[data.labelled[held]], HELD_OUT_ROWS, seed)
        in_words = counted(len(domains), "whole domain")
    elif unit and len(held := validation_rows_at_random(data, seed)):
        scored, in_words = held, f"{len(held):,} rows"
    else:
        return given
    train = data.subset(np.setdiff1d(np.arange(len(data)), held))
    source = f"{given.source}; validation on {in_words} held out"
    return Splits(train, data.subset(scored), given.test, source)


def _validate_on_unselected(given: Splits, selection: Selection, seed: int) -> Splits:
    """Half of the unselected domains validate and half test. If there is none, rows validate."""
    data, random = given.train, generator(seed, "held-out domains")
    domains = np.setdiff1d(data.domain_ids[data.labelled], data.domain_ids[selection.indices])
    if len(domains) == 0:
        rows = np.setdiff1d(np.flatnonzero(data.labelled), data.whole_sequences(selection.indices))
        if len(rows) == 0:
            return given
        validation = data.subset(np.sort(random.permutation(rows)[:HELD_OUT_ROWS]))
        source = f"{given.source}; validation on rows that the selection leaves out"
        return replace(given, validation=validation, source=source)
    domains = random.permutation(domains)
    validation, test, roles = _first_domains(data, domains[::2]), given.test, "validation"
    if test is None and len(domains) > 1:
        test, roles = _first_domains(data, domains[1::2]), "validation and test"
    source = f"{given.source}; {roles} on domains that the selection leaves out"
    return replace(given, validation=validation, test=test, source=source)


def _first_domains(data: DomainData, domains: np.ndarray) -> DomainData:
    """As many of them as it takes to reach `HELD_OUT_ROWS`."""
    enough = np.searchsorted(np.cumsum(data.domain_sizes[domains]), HELD_OUT_ROWS) + 1
    return data.subset(np.isin(data.domain_ids, domains[:enough]))


ValidationDraw = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From the training domains' rows to those that are held out, and those of them that are scored."""


def cut_for_comparison(
    given: Splits,
    scorable: np.ndarray,
    rows: np.ndarray,
    tested: np.ndarray,
    draw_validation: ValidationDraw,
    seed: int,
) -> tuple[Splits, np.ndarray]:
    """Splits that share no copies and score only fair labels, and which of `tested` are left.

    Args:
        scorable: a mask of the rows of `given.train` whose labels are a fair sample.
        rows: those of the training domains.
        tested: rows of the given test data, or else of `given.train`.
        seed: draws the copies that training gives up.
    """
    data, validation = given.train, given.validation
    is_fair = scorable | ~data.labelled
    test = data if given.test is None else given.test
    tested = tested[is_fair[tested]] if given.test is None else tested
    rows, tested = keep_apart(data, rows, test, tested, seed)
    if not test.labelled[tested].any():
        raise DomiError(
            "every test row is a copy of a training row, and there are too few distinct inputs to "
            "hold some out; the comparison needs more"
        )
    if validation is None:
        held, scored = draw_validation(rows)
        validation, rows, scored = data, np.setdiff1d(rows, held), scored[is_fair[scored]]
    else:
        scored = np.arange(len(validation))
    rows, scored = keep_apart(data, rows, validation, scored, seed)
    validation = _rows_of(validation, scored) if validation.labelled[scored].any() else None
    splits = Splits(data.subset(rows), validation, _rows_of(test, tested), given.source, rows)
    return splits, tested


def _rows_of(data: DomainData, rows: np.ndarray) -> DomainData:
    return data if len(rows) == len(data) else data.subset(rows)


def comparison_splits(
    given: Splits,
    test_share: float,
    never_tested: Sequence[int] = (),
    most_chosen: int = 1,
    scorable: np.ndarray | None = None,
    distances: np.ndarray | None = None,
) -> Callable[[int], Splits]:
    """The splits for each seed. Without a given test set, each tests on its own random domains.

    Domains without any label take no part. `most_chosen` is the largest number of domains that the
    comparison will choose, and `scorable` is as for `cut_for_comparison`, by default all labels.
    With each domain's `distances` from a target, half of the nearest are tested on each time.
    The parts keep the encoding of the whole: see `with_training_encoding`.
    """
    data, total = given.train, len(given.train.domain_names)
    check_share("test_share", test_share)
    labelled = np.unique(data.domain_ids[data.labelled])
    fair = data.labelled if scorable is None else scorable
    testable = np.setdiff1d(data.domain_ids[fair], never_tested)
    used = np.union1d(labelled, never_tested)
    test_count = 0 if given.test is not None else max(1, round(test_share * len(testable)))
    if len(labelled) < total:
        few_labels = f"only {len(labelled):,} of the {total:,} domains have labels"
        if test_count > len(testable) or len(labelled) - test_count <= most_chosen:
            raise DomiError(
                f"{few_labels}, which is too few to compare: it takes {test_count:,} to test on, "
                f"not counting included or excluded ones, and more than {most_chosen:,} others to "
                f"choose from; {_LABEL_MORE}"
            )
        notices.warning("The comparison uses the labelled part: %s.", few_labels)
        total = len(used)
    if test_count >= total or test_count > len(testable):
        raise DomiError(f"holding out {test_count} of the {total} domains leaves none to train on")
    tested_on = f"{test_count} of {total} domains held out" if test_count else "its own test set"
    if distances is not None and test_count:
        testable = np.sort(testable[np.argsort(distances[testable])[: 2 * test_count]])
        tested_on += " near the target"
    source = f"{given.source}, {tested_on}, fingerprint {splits_fingerprint(given)}"

    def splits_for(seed: int) -> Splits:
        test_domains = generator(seed, "test domains").permutation(testable)[:test_count]
        is_tested = np.isin(data.domain_ids, test_domains)
        rows = np.flatnonzero(~is_tested & np.isin(data.domain_ids, used))

        def draw_validation(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            held = validation_rows_by_domain(data, rows, seed)
            return held, held

        tested = np.flatnonzero(is_tested) if given.test is None else np.arange(len(given.test))
        splits, tested = cut_for_comparison(given, fair, rows, tested, draw_validation, seed)
        if given.test is None:
            units = data.domain_ids[tested] % MOST_TEST_UNITS
        else:
            units = _units_of_a_given_test_set(given.test)[tested]
        return replace(splits, source=source, test_units=units)

    return splits_for


def _units_of_a_given_test_set(test: DomainData) -> np.ndarray:
    """Its domains. If they are too few to show a variance, random groups of rows serve.

    An interval then speaks only of those domains.
    """
    if len(test.domain_names) >= FEWEST_TEST_DOMAINS:
        return test.domain_ids % MOST_TEST_UNITS
    return random_units(test, MOST_TEST_UNITS)


def random_units(test: DomainData, count: int) -> np.ndarray:
    """For each row, one of `count` random parts. Bursts and copies stay together."""
    distinct, group_of_row = np.unique(burst_and_copy_ids(test), return_inverse=True)
    return generator(0, "test units").permutation(len(distinct))[group_of_row] % count


def check_labelled(given: Splits) -> None:
    parts = {"the data": given.train, "validation": given.validation, "test": given.test}
    for role, part in parts.items():
        if part is not None and part.y is None:
            raise DomiError(f"comparing needs labels, and {role} has none; {_LABEL_MORE}")


def splits_fingerprint(splits: Splits) -> str:
    """It changes with the data of any split, and so keeps the records of changed data apart."""
    parts = (splits.train, splits.validation, splits.test)
    return digest([part and [part.task, part.fingerprint(np.arange(len(part)))] for part in parts])
