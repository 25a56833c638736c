"""Cuts selections at random, so that no arm wins by its number of rows."""

import numpy as np

from domi_jax.core.batches import batched_selection, keep_rows
from domi_jax.core.data import DomainData
from domi_jax.core.groups import ranks_within
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection


def equalised(
    data: DomainData, pair: tuple[Selection, Selection], by_domain: bool, seed: int
) -> list[Selection]:
    """The two with as many rows each. One that loses none is returned itself.

    A backbone weighs every domain alike, so for it even sizes are worth more than uneven ones of
    the same sum. With `by_domain`, as many domains on both sides are therefore matched by their
    rank in size, and the larger of each two is cut.
    """
    sizes = [np.bincount(data.domain_ids[own.indices]) for own in pair]
    ranked = [np.argsort(-own, kind="stable")[: np.count_nonzero(own)] for own in sizes]
    if not by_domain or len(ranked[0]) != len(ranked[1]) or len(pair[0].lists) > 1:
        return [cut(data, own, min(len(each.indices) for each in pair), seed) for own in pair]
    smaller = np.minimum(sizes[0][ranked[0]], sizes[1][ranked[1]])
    equal = []
    for own, domains in zip(pair, ranked, strict=True):
        quota = np.zeros(len(data.domain_names), int)
        quota[domains] = smaller
        rows = generator(seed, "cut").permutation(own.indices)
        owners = data.domain_ids[rows]
        equal.append(_with_rows(data, own, rows[ranks_within(owners) < quota[owners]]))
    return equal


def cut(data: DomainData, selection: Selection, count: int, seed: int) -> Selection:
    """`count` of its rows at random, and among them one of each domain if they suffice."""
    rows = generator(seed, "cut").permutation(selection.indices)
    first = ranks_within(data.domain_ids[rows]) == 0
    return _with_rows(data, selection, rows[np.argsort(~first, kind="stable")[:count]])


def spread_like(
    data: DomainData, rival: Selection, excluded: list[int], seed: int
) -> tuple[DomainData, Selection]:
    """As many rows as `rival` has, from all domains, and the data that they are rows of.

    In that data they stand in for the rival's rows, domain by domain, so both take as many steps.
    """
    allowed = np.flatnonzero(data.labelled & ~np.isin(data.domain_ids, excluded))
    rows = generator(seed, "spread").permutation(allowed)[: len(rival.indices)]
    groups = np.zeros(len(data), int)
    groups[rows] = np.unique(data.domain_ids[rival.indices], return_inverse=True)[1]
    mixed = data.relabelled(data.y, groups)
    lists = np.searchsorted(rival.domains, rival.lists)
    return mixed, batched_selection(mixed, lists, rows, rival.batch_rows.shape[1])


def dealt_out(
    data: DomainData, rows: np.ndarray, like: Selection, seed: int
) -> tuple[DomainData, Selection]:
    """`rows` in as many even groups as `like` has domains, so that every row weighs the same."""
    rows, groups = generator(seed, "dealt").permutation(np.sort(rows)), np.zeros(len(data), int)
    groups[rows] = np.arange(len(rows)) % len(like.domains)
    mixed, lists = data.relabelled(data.y, groups), np.arange(len(like.domains))[None]
    return mixed, batched_selection(mixed, lists, rows, like.batch_rows.shape[1])


def _with_rows(data: DomainData, selection: Selection, rows: np.ndarray) -> Selection:
    if len(rows) == len(selection.indices):
        return selection
    keep = np.zeros(len(data), bool)
    keep[rows] = True
    return keep_rows(selection, keep)
