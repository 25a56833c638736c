"""Cuts selections at random, so that no arm wins by its number of rows."""

from typing import NamedTuple

import numpy as np

from domi_jax.core.batches import keep_rows
from domi_jax.core.data import DomainData
from domi_jax.core.groups import ranks_within
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection, batched_selection


class TrainingSet(NamedTuple):
    """A selection and its data, whose domains may be made up."""

    data: DomainData
    selection: Selection


def cut_to_equal_rows(
    data: DomainData, pair: tuple[Selection, Selection], by_domain: bool, seed: int
) -> list[Selection]:
    """The two selections with as many rows each. One that loses no row is returned itself.

    A backbone weighs every domain alike, so for it even sizes are worth more than uneven ones of
    the same sum. With `by_domain`, as many domains on both sides are therefore matched by their
    rank in size, and the larger of each two is cut.
    """
    sizes = [np.bincount(data.domain_ids[selection.indices]) for selection in pair]
    ranked = [np.argsort(-size, kind="stable")[: np.count_nonzero(size)] for size in sizes]
    if not by_domain or len(ranked[0]) != len(ranked[1]) or len(pair[0].lists) > 1:
        fewer_rows = min(len(selection.indices) for selection in pair)
        return [cut_to_rows(data, selection, fewer_rows, seed) for selection in pair]
    smaller_sizes = np.minimum(sizes[0][ranked[0]], sizes[1][ranked[1]])
    cut = []
    for selection, domains in zip(pair, ranked, strict=True):
        quota = np.zeros(len(data.domain_names), int)
        quota[domains] = smaller_sizes
        rows = generator(seed, "cut").permutation(selection.indices)
        row_domains = data.domain_ids[rows]
        cut.append(
            _with_rows(data, selection, rows[ranks_within(row_domains) < quota[row_domains]])
        )
    return cut


def cut_to_rows(data: DomainData, selection: Selection, count: int, seed: int) -> Selection:
    """`count` of its rows at random, and among them one of each domain if they suffice."""
    rows = generator(seed, "cut").permutation(selection.indices)
    is_first = ranks_within(data.domain_ids[rows]) == 0
    return _with_rows(data, selection, rows[np.argsort(~is_first, kind="stable")[:count]])


def spread_over_all_domains(
    data: DomainData, rival: Selection, excluded: list[int], seed: int
) -> TrainingSet:
    """As many rows as `rival` has, drawn from all domains.

    They are put into made-up domains of the sizes of the rival's, so that both take as many steps.
    """
    allowed = np.flatnonzero(data.labelled & ~np.isin(data.domain_ids, excluded))
    rows = generator(seed, "spread").permutation(allowed)[: len(rival.indices)]
    groups = np.zeros(len(data), int)
    groups[rows] = np.unique(data.domain_ids[rival.indices], return_inverse=True)[1]
    grouped, lists = data.relabelled(data.y, groups), np.searchsorted(rival.domains, rival.lists)
    return TrainingSet(grouped, batched_selection(grouped, lists, rows, rival.batch_rows.shape[1]))


def in_even_groups(data: DomainData, rows: np.ndarray, like: Selection, seed: int) -> TrainingSet:
    """`rows` in as many even groups as `like` has domains, so that every row weighs the same."""
    rows, groups = generator(seed, "dealt").permutation(np.sort(rows)), np.zeros(len(data), int)
    groups[rows] = np.arange(len(rows)) % len(like.domains)
    grouped, lists = data.relabelled(data.y, groups), np.arange(len(like.domains))[None]
    return TrainingSet(grouped, batched_selection(grouped, lists, rows, like.batch_rows.shape[1]))


def _with_rows(data: DomainData, selection: Selection, rows: np.ndarray) -> Selection:
    if len(rows) == len(selection.indices):
        return selection
    keep = np.zeros(len(data), bool)
    keep[rows] = True
    return keep_rows(selection, keep)
