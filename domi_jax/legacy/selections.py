"""Brings a selection of an earlier format to the rows and names of the data as it is read today."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.encoding import EncoderUsage
from domi_jax.core.errors import DomiError
from domi_jax.legacy.documents import Document
from domi_jax.legacy.readers.versions import EarlierData, as_given, read_again, with_lone_codes


def upgraded_selection(
    body: Document, version: int, data: DomainData, was_drawn_from: Callable[[DomainData], bool]
) -> Document | None:
    """The body of the selection's file, as it would be written today for `data`.

    An earlier release may have read other rows from the same file, such as none with missing
    values. The result is None if the selection was drawn from none of those earlier readings.
    """
    for earlier in _earlier_readings(data, version):
        if was_drawn_from(earlier.data if version == 3 else _with_earlier_usage(earlier.data)):
            break
    else:
        return None
    old_rows = np.array(body["batch_rows"])
    is_row = old_rows >= 0  # the rest is padding
    kept_rows = earlier.rows_today[np.unique(old_rows[is_row])]
    if lost := np.count_nonzero(kept_rows < 0):
        raise DomiError(f"{lost:,} of the selection's rows are now left out; select again")
    rows = np.where(is_row, earlier.rows_today[old_rows], old_rows)
    fingerprint = data.own_fingerprint(np.sort(kept_rows))
    return _renamed(body | {"batch_rows": rows.tolist(), "fingerprint": fingerprint}, data)


def _earlier_readings(data: DomainData, version: int) -> Iterator[EarlierData]:
    """All the ways in which the releases that wrote that version could have read the data."""
    if version == 3:
        if earlier := read_again(data.without_added_labels(), 4):
            yield earlier
        same_rows = earlier or EarlierData(data.without_added_labels(), np.arange(len(data)))
        yield same_rows._replace(data=with_lone_codes(same_rows.data))
        return
    yield EarlierData(as_given(data.without_added_labels()), np.arange(len(data)))
    # Whole numbers that look measured were classes, unless the task was given.
    for task in (None, "classification"):
        for reader_version in (1,) if version == 1 else (3, 2):
            if earlier := read_again(data, reader_version, task):
                yield earlier


def _with_earlier_usage(data: DomainData) -> DomainData:
    """A fingerprint covers how the encoder was used, and not its vectors, so those can stay."""
    if (embedding := data.encoding.embedding) is None:
        return data
    earlier = replace(embedding, usage=EncoderUsage())
    return data.with_inputs(data.x, replace(data.encoding, embedding=earlier))


def _renamed(body: Document, data: DomainData) -> Document:
    """With today's domain names: 'True' is now True, and 'Site A' may be one with 'site a'."""
    rows, batch_domains = np.array(body["batch_rows"]), np.array(body["batch_domains"])
    old_ids, new_ids = batch_domains[np.nonzero(rows >= 0)[0]], data.domain_ids[rows[rows >= 0]]
    pairs = np.unique(np.stack([old_ids, new_ids], axis=1), axis=0)
    if len(pairs) > len(body["domains"]):
        raise DomiError("a domain of the selection is now read as several; select again")
    new_name = {body["domains"][old]: data.domain_names[new] for old, new in pairs.tolist()}
    new_positions = np.unique(pairs[:, 1], return_inverse=True)[1]
    lists = [[new_name[name] for name in names] for names in body["lists"]]
    if len(lists) == 1:  # several lists must stay of one length, so they keep any repeats
        lists = [list(dict.fromkeys(lists[0]))]
    order = [new_name[name] for name in body.get("order", ())]
    first_picks = [at for at, name in enumerate(order) if order.index(name) == at]
    return body | {
        "domains": sorted(set(new_name.values())),
        "batch_domains": new_positions[batch_domains].tolist(),
        "lists": lists,
        "order": [order[at] for at in first_picks],
        "gains": [body["gains"][at] for at in first_picks if body["gains"]],
        "reasons": [(new_name[name], reason) for name, reason in body.get("reasons", ())],
    }
