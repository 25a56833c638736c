"""Which domains a search tests on, and the rows that pick its settings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted
from domi_jax.core.progress import notices
from domi_jax.core.records import digest
from domi_jax.core.seeds import generator
from domi_jax.core.types import Name
from domi_jax.loading.new_rows import with_training_encoding
from domi_jax.scoring.holdout import (
    HELD_OUT_ROWS,
    MOST_TEST_UNITS,
    assign_folds,
    spread_over_domains,
    validation_rows_by_domain,
)
from domi_jax.scoring.splits import FEWEST_TEST_DOMAINS, check_labelled, splits_fingerprint

FEW_DOMAINS = 8  # each is the test in turn, and has a column
VALIDATION_EVERY = 5  # as in DomainBed
VALIDATIONS = ("rows", "domains")


@dataclass(frozen=True, eq=False)
class Folds:
    """The test domains of each fold, as positions in the data, or in a given test set.

    Attributes:
        spare: what is held out of the training domains to pick by: "rows" or "domains".
        kept: the domains that the user includes or excludes, which are never held out.
    """

    given: Splits
    name: str
    tests: list[np.ndarray]
    spare: str
    kept: list[int]

    @classmethod
    def of(cls, given: Splits, name: str, named: list[int], spare: str, kept: list[int]) -> "Folds":
        """The `named` domains are tested on together, so that none of them is ever trained on."""
        check_labelled(given)
        data = given.train
        if given.test is not None and not named:
            return cls(given, name, [_labelled_domains(given.test)], spare, kept)
        labelled = _labelled_domains(data)
        for at in named:
            if at not in labelled or at in kept:
                why = "is also included or excluded" if at in kept else "has no labels"
                raise DomiError(f"the test domain {data.domain_names[at]!r} {why}")
        eligible = np.setdiff1d(labelled, kept)
        if len(labelled) <= max(len(set(named)), 1) or not len(eligible):
            raise DomiError(
                "comparing learners takes labelled domains to test on and others to train on, but "
                f"{'all are named as tests' if named else 'the data has too few'}: it has "
                f"{counted(len(labelled), 'labelled domain')}"
            )
        if len(labelled) < len(data.domain_names):
            said = "The comparison uses the labelled part: only %s of the %s domains have labels."
            notices.warning(said, f"{len(labelled):,}", f"{len(data.domain_names):,}")
        tests = [np.unique(named)] if named else _dealt(eligible)
        return cls(Splits(data, given.validation, None, given.source), name, tests, spare, kept)

    @property
    def tested(self) -> DomainData:
        return self.given.train if self.given.test is None else self.given.test

    @cached_property
    def datasets(self) -> dict[str, np.ndarray]:
        """Each fold under the name that its records have."""
        return {f"{self.name}, fold {at}": test for at, test in enumerate(self.tests, 1)}

    def names_of(self, dataset: str) -> list[Name]:
        return [self.tested.domain_names[at] for at in self.datasets[dataset]]

    @property
    def test_domains(self) -> int:
        return sum(map(len, self.tests))

    @property
    def are_few(self) -> bool:
        return self.test_domains <= FEW_DOMAINS

    @property
    def domains_vary(self) -> bool:
        """Whether there are enough test domains for an interval to speak of others like them."""
        return self.test_domains >= FEWEST_TEST_DOMAINS

    @property
    def picked_on(self) -> str:
        if self.given.validation is not None:
            return "the given validation rows"
        return (
            "held-out rows of the training domains"
            if self.spare == "rows"
            else "held-out training domains"
        )

    @cached_property
    def _fingerprint(self) -> str:
        return splits_fingerprint(self.given)

    def splits(self, dataset: str, seed: int) -> Splits:
        data, test, own_test = self.given.train, self.datasets[dataset], self.given.test is not None
        sources = np.union1d(_labelled_domains(data), self.kept).astype(int)
        sources = sources if own_test else np.setdiff1d(sources, test)
        rows, validation = np.flatnonzero(np.isin(data.domain_ids, sources)), self.given.validation
        if validation is None:
            held, scored = self._held_out(rows, seed)
            rows, validation = np.setdiff1d(rows, held), data.subset(scored)
        unseen = self.tested.subset(np.isin(self.tested.domain_ids, test))
        layout = [[each.tolist() for each in self.tests], self.picked_on]
        source = f"{self.given.source}, fingerprint {self._fingerprint}, folds {digest(layout)}"
        splits = Splits(
            data.subset(rows), validation, unseen, source, rows, test_units=self._units(unseen)
        )
        return with_training_encoding(splits)

    def _held_out(self, rows: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Those of the training domains' `rows` that are not trained on, and those that pick."""
        data = self.given.train
        if self.spare == "rows":
            held = validation_rows_by_domain(data, rows, seed, VALIDATION_EVERY)
            if not data.labelled[held].any():
                raise DomiError(
                    "the training domains have too few labelled rows to hold some out; try "
                    + keyword("validation", "domains")
                )
            return held, held
        sources = np.unique(data.domain_ids[rows])
        free = np.setdiff1d(sources, self.kept)
        if len(sources) < 2 or not len(free):
            raise DomiError(
                f"{keyword('validation', 'domains')} takes two training domains beside the test "
                f"domains; use {keyword('validation', 'rows')}"
            )
        count = max(1, round(len(sources) / VALIDATION_EVERY))
        spared = generator(seed, "validation domains").permutation(free)[:count]
        held = rows[np.isin(data.domain_ids[rows], spared)]
        return held, spread_over_domains(data, held[data.labelled[held]], HELD_OUT_ROWS, seed)

    def _units(self, test: DomainData) -> np.ndarray:
        """What an interval takes for independent draws: domains, or else random parts of rows."""
        most = max(MOST_TEST_UNITS // len(self.tests), 1)
        if self.domains_vary:
            return test.domain_ids % most
        bursts = np.arange(len(test)) if test.sequences is None else test.sequences
        distinct, places = np.unique(bursts, return_inverse=True)
        return generator(0, "test units").permutation(len(distinct))[places] % most


def _labelled_domains(data: DomainData) -> np.ndarray:
    return np.unique(data.domain_ids[data.labelled])


def _dealt(domains: np.ndarray) -> list[np.ndarray]:
    if len(domains) <= FEW_DOMAINS:
        return list(domains[:, None])
    # At random, since folds that were balanced by their labels would let test labels steer.
    folds = assign_folds(domains, np.zeros(len(domains)), 0)
    return [domains[folds == fold] for fold in np.unique(folds)]
