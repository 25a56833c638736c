"""What `validation="auto"` holds out."""

from dataclasses import replace

import numpy as np

from domi_jax.core.batches import BATCH_SIZE, only_rows, ranks_within
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection

VALIDATION_EVERY = 10
MOST_TEST_UNITS = 64
HELD_OUT_ROWS = 5000  # enough for ±1.4 points; they are scored after every epoch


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
        selection = replace(selection, fingerprint=data.own_fingerprint(selection.indices))
    random = generator(seed, "held-out domains")
    unseen = np.setdiff1d(data.domain_ids[data.labelled], data.domain_ids[selection.indices])
    if len(unseen) == 0:
        spare = random.permutation(
            np.setdiff1d(np.flatnonzero(data.labelled), data.whole_sequences(selection.indices))
        )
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
    """A random tenth of the labelled rows, or of their sequences. Every domain keeps one."""
    labelled = np.flatnonzero(data.labelled)
    rows = generator(seed, "validation rows").permutation(data.one_a_sequence(labelled))
    spare = rows[ranks_within(data.domain_ids[rows]) > 0]
    most = HELD_OUT_ROWS * len(rows) // max(len(labelled), 1)
    return data.whole_sequences(spare[: min(len(rows) // VALIDATION_EVERY, most)])


def _with_validation(splits: Splits, seed: int) -> Splits:
    data, held = splits.train, _spare_rows(splits.train, seed)
    rows = np.arange(len(data))
    if splits.validation is not None or len(held) == 0:
        return splits
    source = f"{splits.source}; validation on {len(held):,} rows held out"
    return Splits(data.subset(np.setdiff1d(rows, held)), data.subset(held), splits.test, source)
