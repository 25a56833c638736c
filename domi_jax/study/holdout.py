"""Validation and test sets for a user's own data, where its format brings none."""

from collections.abc import Callable, Sequence

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, check_share
from domi_jax.core.groups import ranks_within
from domi_jax.core.progress import notices, without_notices
from domi_jax.core.records import digest
from domi_jax.core.seeds import generator
from domi_jax.data.new_inputs import read_like
from domi_jax.data.recoding import refitted
from domi_jax.scoring.holdout import HELD_OUT_ROWS, MOST_TEST_UNITS, VALIDATION_EVERY

FEWEST_TEST_DOMAINS = 5
_LABEL_MORE = "domi suggest says what to label next, and how good a model of the labels is"


def comparison_splits(
    given: Splits, test_share: float, never_tested: Sequence[int] = (), wanted: int = 1
) -> Callable[[str, int], Splits]:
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
    source = f"{given.source}, {tested_on}, fingerprint {fingerprint_of(given)}"

    def splits(dataset: str, seed: int) -> Splits:
        domains = generator(seed, "test domains").permutation(eligible)[:held]
        tested = np.isin(data.domain_ids, domains)
        rows, validation = (
            np.flatnonzero(~tested & np.isin(data.domain_ids, used)),
            given.validation,
        )
        if validation is None and len(spare := validation_rows(data, rows, seed)):
            rows, validation = np.setdiff1d(rows, spare), data.subset(spare)
        if given.test is None:
            unseen, units = data.subset(tested), data.domain_ids[tested] % MOST_TEST_UNITS
        else:
            unseen, units = given.test, _units_of_a_fixed_set(given.test)
        return Splits(*apart(data, rows, validation, unseen), source, rows, test_units=units)

    return splits


def check_labelled(given: Splits) -> None:
    parts = {"the data": given.train, "validation": given.validation, "test": given.test}
    for role, part in parts.items():
        if part is not None and part.y is None:
            raise DomiError(f"comparing needs labels, and {role} has none; {_LABEL_MORE}")


def apart(
    data: DomainData, rows: np.ndarray, validation: DomainData | None, test: DomainData
) -> tuple[DomainData, DomainData | None, DomainData | None]:
    """The training `rows` and the held-out parts, all encoded as those rows alone suggest."""
    with without_notices():  # they would repeat for every seed
        train = refitted(data.subset(rows))
        held, tested = (
            read_like(part, train, labels=True) if part and train.encoding.columns else part
            for part in (validation, test)
        )
    return train, held, tested


def fingerprint_of(splits: Splits) -> str:
    """It keeps apart the records of data that has changed, in any split."""
    parts = (splits.train, splits.validation, splits.test)
    return digest([part and [part.task, part.fingerprint(np.arange(len(part)))] for part in parts])


def _units_of_a_fixed_set(test: DomainData) -> np.ndarray:
    """Its domains; if they are too few to show a variance, an interval speaks of them alone."""
    if len(test.domain_names) >= FEWEST_TEST_DOMAINS:
        return test.domain_ids % MOST_TEST_UNITS
    return generator(0, "test units").permutation(len(test)) % MOST_TEST_UNITS


def validation_rows(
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
