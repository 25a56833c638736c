"""Which domains a search tests on, and the rows that pick its settings."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted
from domi_jax.core.progress import notices
from domi_jax.core.records import digest
from domi_jax.core.seeds import generator
from domi_jax.loading.new_rows import with_training_encoding
from domi_jax.scoring.domain_mean import FEW_DOMAINS
from domi_jax.scoring.holdout import (
    HELD_OUT_ROWS,
    MOST_TEST_UNITS,
    assign_folds,
    spread_over_domains,
    validation_rows_by_domain,
)
from domi_jax.scoring.splits import (
    FEWEST_TEST_DOMAINS,
    cut_for_comparison,
    random_units,
    splits_fingerprint,
)

VALIDATION_EVERY = 5  # a fifth is held out, as in DomainBed
VALIDATIONS = ("rows", "domains")


@dataclass(frozen=True, eq=False)
class Folds:
    """The user's data, and the domains that each fold tests on.

    Attributes:
        scorable: a mask of the rows of `given.train` whose labels are a fair sample.
        test_domains: for each fold, positions in the `domain_names` of `test_data`.
        validate_on: what is held out of the training domains to pick by: "rows" or "domains".
        never_held_out: the domains that the user includes or excludes.
    """

    given: Splits
    scorable: np.ndarray
    name: str
    test_domains: list[np.ndarray]
    validate_on: str
    never_held_out: list[int]

    @classmethod
    def of(
        cls,
        given: Splits,
        scorable: np.ndarray,
        name: str,
        named: list[int],
        validate_on: str,
        never_held_out: list[int],
    ) -> "Folds":
        """The `named` domains are tested on together, so that none of them is ever trained on."""
        data = given.train
        if given.test is not None and not named:
            tested = [_labelled_domains(given.test)]
            return cls(given, scorable, name, tested, validate_on, never_held_out)
        labelled, testable = _labelled_domains(data), np.unique(data.domain_ids[scorable])
        for domain in named:
            if domain in never_held_out or domain not in testable:
                why = "has no labels" + (" that were drawn at random" if domain in labelled else "")
                why = "is also included or excluded" if domain in never_held_out else why
                raise DomiError(f"the test domain {data.domain_names[domain]!r} {why}")
        eligible = np.setdiff1d(testable, never_held_out)
        if len(labelled) <= max(len(set(named)), 1) or not len(eligible):
            raise DomiError(
                "comparing learners takes labelled domains to test on and others to train on, but "
                f"{'all are named as tests' if named else 'the data has too few'}: it has "
                f"{counted(len(labelled), 'labelled domain')}"
            )
        if len(labelled) < len(data.domain_names):
            notice = "The comparison uses the labelled part: only %s of the %s domains have labels."
            notices.warning(notice, f"{len(labelled):,}", f"{len(data.domain_names):,}")
        test_domains = [np.unique(named)] if named else _in_folds(eligible)
        without_test = Splits(data, given.validation, None, given.source)
        return cls(without_test, scorable, name, test_domains, validate_on, never_held_out)

    @property
    def test_data(self) -> DomainData:
        """The user's test set, or else the data that the test domains are taken from."""
        return self.given.train if self.given.test is None else self.given.test

    @cached_property
    def datasets(self) -> dict[str, np.ndarray]:
        """Each fold's test domains, under the name that its records have."""
        numbered = enumerate(self.test_domains, 1)
        return {f"{self.name}, fold {number}": domains for number, domains in numbered}

    @property
    def has_few_domains(self) -> bool:
        """Each is then scored by itself, and has a column of the table."""
        return sum(map(len, self.test_domains)) <= FEW_DOMAINS

    @property
    def domains_vary(self) -> bool:
        """Whether there are enough test domains for an interval to speak of others like them."""
        return sum(map(len, self.test_domains)) >= FEWEST_TEST_DOMAINS

    @property
    def picked_on(self) -> str:
        """The validation rows, in words. Run identities hash them, so they must not be reworded."""
        if self.given.validation is not None:
            return "the given validation rows, by the mean over their domains"
        if self.validate_on == "rows":
            return "held-out rows of the training domains, by the mean over those domains"
        return "held-out training domains, by their mean"

    @cached_property
    def _source(self) -> str:
        """Part of each run's identity: it changes with the data, the folds and the validation."""
        layout = digest([[domains.tolist() for domains in self.test_domains], self.picked_on])
        return f"{self.given.source}, fingerprint {splits_fingerprint(self.given)}, folds {layout}"

    def splits(self, dataset: str, seed: int) -> Splits:
        data, test_domains = self.given.train, self.datasets[dataset]
        training_domains = np.union1d(_labelled_domains(data), self.never_held_out).astype(int)
        if self.given.test is None:
            training_domains = np.setdiff1d(training_domains, test_domains)
        rows = np.flatnonzero(np.isin(data.domain_ids, training_domains))
        tested = np.flatnonzero(np.isin(self.test_data.domain_ids, test_domains))
        draw = partial(self._validation_rows, seed)
        # One draw of the copies serves all seeds, so that they share their test rows.
        splits, _ = cut_for_comparison(self.given, self.scorable, rows, tested, draw, seed=0)
        if splits.validation is None:
            raise DomiError(
                "the training domains have too few labelled rows to hold some out that are new and "
                f"were drawn at random; give other data as {keyword('validation')}"
            )
        assert splits.test is not None
        units = self._test_units(splits.test)
        return with_training_encoding(replace(splits, source=self._source, test_units=units))

    def _validation_rows(self, seed: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the training domains' `rows` that are held out, and those that are scored."""
        data = self.given.train
        if self.validate_on == "rows":
            held_out = validation_rows_by_domain(data, rows, seed, VALIDATION_EVERY)
            if not data.labelled[held_out].any():
                raise DomiError(
                    "the training domains have too few labelled rows to hold some out; try "
                    + keyword("validation", "domains")
                )
            return held_out, held_out
        training_domains = np.unique(data.domain_ids[rows])
        eligible = np.setdiff1d(data.domain_ids[rows[self.scorable[rows]]], self.never_held_out)
        if len(training_domains) < 2 or not len(eligible):
            raise DomiError(
                f"{keyword('validation', 'domains')} takes two training domains beside the test "
                f"domains; use {keyword('validation', 'rows')}"
            )
        count = max(1, round(len(training_domains) / VALIDATION_EVERY))
        domains = generator(seed, "validation domains").permutation(eligible)[:count]
        held_out = rows[np.isin(data.domain_ids[rows], domains)]
        labelled = held_out[self.scorable[held_out]]
        return held_out, spread_over_domains(data, labelled, HELD_OUT_ROWS, seed)

    def _test_units(self, test: DomainData) -> np.ndarray:
        """What an interval takes for independent draws: domains, or else random parts of rows."""
        most = max(MOST_TEST_UNITS // len(self.test_domains), 1)
        return test.domain_ids % most if self.domains_vary else random_units(test, most)


def _labelled_domains(data: DomainData) -> np.ndarray:
    return np.unique(data.domain_ids[data.labelled])


def _in_folds(domains: np.ndarray) -> list[np.ndarray]:
    if len(domains) <= FEW_DOMAINS:
        return list(domains[:, None])
    # At random, since folds that were balanced by their labels would let test labels steer.
    folds = assign_folds(domains, np.zeros(len(domains)), 0)
    return [domains[folds == fold] for fold in np.unique(folds)]
