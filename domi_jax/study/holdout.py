"""Validation and test sets for a user's own data, where its format brings none."""

from dataclasses import replace

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, check_share
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection
from domi_jax.study.benchmarks import Benchmarks
from domi_jax.training.batching import ranks_within

VALIDATION_EVERY = 10
HELD_OUT_ROWS = 5000  # enough for ±1.4 points; they are scored after every epoch


def comparison_splits(given: Splits, test_share: float) -> Benchmarks:
    """Without an official test set, each seed tests on its own random share of whole domains."""
    data, total = given.train, len(given.train.domain_names)
    check_share("test_share", test_share)
    if data.y is None:
        raise DomiError("comparing needs labels, and the data has none")
    held = 0 if given.test is not None else max(1, round(test_share * total))
    if held >= total:
        raise DomiError(f"holding out {held} of the {total} domains leaves none to train on")
    tested_on = f"{held} of {total} domains held out" if held else "its own test set"
    # The fingerprint keeps apart the records of data that has changed.
    source = f"{given.source}, {tested_on}, fingerprint {data.fingerprint(np.arange(1))[:8]}"

    def splits(dataset: str, seed: int) -> Splits:
        tested = np.isin(data.domain_ids, generator(seed, "test domains").permutation(total)[:held])
        own = (
            replace(given, train=data.subset(~tested), test=data.subset(tested)) if held else given
        )
        return replace(_with_validation(own, seed), source=source)

    return splits


def training_splits(
    given: Splits, selection: Selection | None, seed: int
) -> tuple[Splits, Selection | None]:
    """Validates and tests on domains that the selection leaves out, or else on spare rows."""
    data = given.train
    if given.validation is not None:
        return given, selection
    if selection is None or len(selection.indices) == len(data):
        return _with_validation(given, seed), None
    random = generator(seed, "held-out domains")
    unseen = np.setdiff1d(data.domain_ids, data.domain_ids[selection.indices])
    if len(unseen) == 0:
        spare = random.permutation(np.setdiff1d(np.arange(len(data)), selection.indices))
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


def _with_validation(splits: Splits, seed: int) -> Splits:
    """Moves a random tenth of the training rows to validation. Every domain keeps a row."""
    data = splits.train
    rows = generator(seed, "validation rows").permutation(len(data))
    spare = rows[ranks_within(data.domain_ids[rows]) > 0]
    held = np.sort(spare[: min(len(data) // VALIDATION_EVERY, HELD_OUT_ROWS)])
    if splits.validation is not None or len(held) == 0:
        return splits
    source = f"{splits.source}; validation on {len(held):,} rows held out"
    return Splits(data.subset(np.setdiff1d(rows, held)), data.subset(held), splits.test, source)
