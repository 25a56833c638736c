"""A selection of an earlier format, in the rows and names of the data as it is read today."""

from dataclasses import replace

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.selection import PADDING, Selection
from domi_jax.legacy.readers import read_again


def renumbered(selection: Selection, data: DomainData) -> Selection | None:
    """None unless it was made on `data` as that was read then, say without rows that had gaps."""
    if (again := read_again(data, selection.version)) is None:
        return None
    (old, rows_today), kept = again, selection.indices
    if kept[-1] >= len(old) or old.fingerprint(kept) != selection.fingerprint:
        return None
    if lost := np.count_nonzero(rows_today[kept] < 0):
        raise DomiError(f"{lost:,} of the selection's rows are now left out; select again")
    rows = np.where(selection.batch_rows == PADDING, PADDING, rows_today[selection.batch_rows])
    fingerprint = data.own_fingerprint(np.sort(rows_today[kept]))
    return _renamed(replace(selection, batch_rows=rows, fingerprint=fingerprint), data)


def _renamed(selection: Selection, data: DomainData) -> Selection:
    """A domain that was 'True' is now True."""
    pairs = selection.domain_pairs(data)
    if len(pairs) > len(selection.domains):
        raise DomiError("a domain of the selection is now read as several; select again")
    names = {selection.domains[old]: data.domain_names[new] for old, new in pairs.tolist()}
    if len(set(names.values())) < len(names):
        return selection
    return replace(
        selection,
        batch_domains=pairs[:, 1].argsort().argsort()[selection.batch_domains].astype(np.int32),
        lists=[[names[name] for name in chosen] for chosen in selection.lists],
        order=[names[name] for name in selection.order],
        reasons={names[name]: why for name, why in selection.reasons.items()},
    )
