"""A selection of an earlier format, in the rows and names of the data as it is read today."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.encoding import EncoderUsage
from domi_jax.core.errors import DomiError
from domi_jax.core.selection import PADDING, Selection
from domi_jax.legacy.readers import Again, as_given, read_again


def renumbered(selection: Selection, data: DomainData) -> Selection | None:
    """None unless it was made on `data` as that was read then, say without rows that had gaps."""
    readings = _readings(data, selection.version)
    rows_today = next(
        (rows for old, rows in readings if selection.was_drawn_from(_as_embedded_then(old))), None
    )
    if rows_today is None:
        return None
    kept = selection.indices
    if lost := np.count_nonzero(rows_today[kept] < 0):
        raise DomiError(f"{lost:,} of the selection's rows are now left out; select again")
    rows = np.where(selection.batch_rows == PADDING, PADDING, rows_today[selection.batch_rows])
    fingerprint = data.own_fingerprint(np.sort(rows_today[kept]))
    return _renamed(replace(selection, batch_rows=rows, fingerprint=fingerprint), data)


def _readings(data: DomainData, version: int) -> Iterator[Again]:
    """All the ways in which the releases that wrote that version could have read it."""
    yield as_given(data.without_added_labels()), np.arange(len(data))
    # Whole numbers that look measured were classes, unless the task was given.
    for task in (None, "classification"):
        for reading in (1,) if version == 1 else (3, 2):
            if again := read_again(data, reading, task):
                yield again


def _as_embedded_then(data: DomainData) -> DomainData:
    """A fingerprint takes an encoder's usage, and not its vectors, so these can stay."""
    if (embedding := data.encoding.embedding) is None:
        return data
    earlier = replace(embedding, usage=EncoderUsage())
    return data.with_inputs(data.x, replace(data.encoding, embedding=earlier))


def _renamed(selection: Selection, data: DomainData) -> Selection:
    """A domain that was 'True' is now True, and 'Site A' may now be one with 'site a'."""
    pairs = selection.domain_pairs(data)
    if len(pairs) > len(selection.domains):
        raise DomiError("a domain of the selection is now read as several; select again")
    names = {selection.domains[old]: data.domain_names[new] for old, new in pairs.tolist()}
    lists = [[names[name] for name in chosen] for chosen in selection.lists]
    order = [names[name] for name in selection.order]
    firsts = [at for at, name in enumerate(order) if order.index(name) == at]
    places = np.unique(pairs[:, 1], return_inverse=True)[1]
    return replace(
        selection,
        batch_domains=places[selection.batch_domains].astype(np.int32),
        lists=lists
        if lists[1:]
        else [list(dict.fromkeys(lists[0]))],  # several must stay of one length
        order=[order[at] for at in firsts],
        gains=[selection.gains[at] for at in firsts if selection.gains],
        reasons={names[name]: why for name, why in selection.reasons.items()},
    )
