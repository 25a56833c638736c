"""Campaigns replayed on labelled data, whose labels are shown only once they are asked for.

Run identities hash the names of `Replay`, of its fields and of the rules.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.progress import without_notices
from domi_jax.core.seeds import derive, generator
from domi_jax.labelling.suggest import suggest

ROUNDS_OF_DOMAINS, ROUNDS_OF_ROWS = 3, 5

Rule = Callable[[DomainData, int, int], np.ndarray]
"""From partly labelled data, a number of domains or of rows, and a seed, to the next rows."""


@dataclass(frozen=True)
class Replay:
    """A campaign that labels `times` × k domains if they are `whole`, and else as many rows."""

    rule: Rule
    whole: bool
    times: float = 1

    def rounds(self, data: DomainData, k: int, seed: int) -> Iterator[np.ndarray]:
        """Each round's rows. The domains of `data` are of one size."""
        total = round(self.times * k * (1 if self.whole else data.domain_sizes[0]))
        rounds = ROUNDS_OF_DOMAINS if self.whole else ROUNDS_OF_ROWS
        counts = map(len, np.array_split(range(total), rounds))
        shown = np.zeros(len(data), bool)
        for number, count in enumerate(filter(None, counts)):
            with without_notices():
                rows = self.rule(with_labels_of(data, shown), count, derive(seed, "round", number))
            assert not shown[rows].any()
            shown[rows] = True
            yield rows


def with_labels_of(data: DomainData, rows: np.ndarray) -> DomainData:
    """With the labels of the rows in a mask, and no others."""
    assert data.y is not None
    return data.relabelled(np.where(rows, data.y.astype(object), np.array(None)), data.domain)


def suggested_domains(data: DomainData, count: int, seed: int) -> np.ndarray:
    """All their rows, repeated ones too, so that it labels as many as random domains do."""
    return suggest(data, count, repeats=True, seed=seed).indices


def suggested_rows(data: DomainData, count: int, seed: int) -> np.ndarray:
    return suggest(data, rows=count, seed=seed).indices


def random_domains(data: DomainData, count: int, seed: int) -> np.ndarray:
    drawn = generator(seed, "domains").permutation(np.unique(data.domain_ids[~data.labelled]))
    return np.flatnonzero(np.isin(data.domain_ids, drawn[:count]))


def random_rows(data: DomainData, count: int, seed: int) -> np.ndarray:
    return generator(seed, "rows").permutation(np.flatnonzero(~data.labelled))[:count]
