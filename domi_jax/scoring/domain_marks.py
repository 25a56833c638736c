"""How well an input tells the domain, beyond what chance gives an input with as many values."""

from typing import NamedTuple

import numpy as np

_BINS = 10  # into which a number is cut, so that a spread or a code can mark a domain too


class Difference(NamedTuple):
    """An input in which the domains differ.

    Attributes:
        name: in words, such as "age" or "ward = ICU".
        mark: its `marks_domain`.
        lowest, highest: a domain at each end, with its median or its share of rows, in words.
    """

    name: str
    mark: float
    lowest: str
    highest: str


def marks_domain(values: np.ndarray, domain_ids: np.ndarray) -> float:
    """From 0 to 1, for one value a row. Floats are numbers, with NaN for an empty cell.

    It is the share of the input's variance that lies between the domains, or if that is larger,
    the share of the domains' variance that lies between its values. So it is 1 for an input that
    is constant in each domain, and for one of which no two domains share a value.
    """
    domains = _codes(domain_ids)
    if values.dtype.kind != "f":
        return _association(_codes(values), domains)
    known = ~np.isnan(values)
    _, codes, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[codes] / len(codes)
    bins = np.full(len(values), -1)
    bins[known] = codes if len(counts) <= _BINS else ranks * _BINS
    by_rank = known.mean() * _share_between(ranks, domains[known]) if len(counts) > 1 else 0.0
    return max(float(by_rank), _association(_codes(bins), domains))


def most_shifted(columns: np.ndarray, domain_ids: np.ndarray, count: int) -> np.ndarray:
    """The `count` of `columns [n, k]` whose means differ most by domain: a quick short list.

    Numbers are standardised. Booleans are not, or those that are true in one tiny domain would win.
    """
    order = np.argsort(domain_ids, kind="stable")
    sizes = np.unique(domain_ids, return_counts=True)[1]
    centred = columns[order] - columns.mean(0, dtype=np.float32)
    total = np.einsum("nk,nk->k", centred, centred)
    between = (1 / sizes) @ np.add.reduceat(centred, np.cumsum(sizes) - sizes) ** 2
    between -= total * (len(sizes) - 1) / max(len(columns) - 1, 1)
    scale = 1 if columns.dtype == bool else np.where(total > 0, total, np.inf)
    return np.argsort(-between / scale, kind="stable")[:count]


def _codes(values: np.ndarray) -> np.ndarray:
    """Numbers from 0. Values that occur once tell nothing of another row, so they share one."""
    if values.dtype == object:  # sorting long texts is slow
        numbers: dict[object, int] = {}
        values = np.array([numbers.setdefault(value, len(numbers)) for value in values], int)
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.unique(np.where(counts > 1, np.arange(len(counts)), -1), return_inverse=True)[1][
        codes
    ]


def _association(first: np.ndarray, second: np.ndarray) -> float:
    """Goodman and Kruskal's τ of two lists of codes, in the direction in which it is larger."""
    rows, width = len(first), second.max(initial=0) + 1
    cells, counts = np.unique(first * width + second, return_counts=True)
    shares = []
    for groups, cell_groups, told in (
        (first, cells // width, second),
        (second, cells % width, first),
    ):
        sizes = np.bincount(groups)
        within = rows - np.sum(counts**2 / sizes[cell_groups])
        total = rows - np.sum(np.bincount(told) ** 2) / max(rows, 1)
        shares.append(_beyond_chance(within, total, rows, len(sizes)))
    return max(shares)


def _share_between(numbers: np.ndarray, groups: np.ndarray) -> float:
    groups = _codes(groups)
    means = np.bincount(groups, numbers) / np.bincount(groups)
    within, total = np.sum((numbers - means[groups]) ** 2), len(numbers) * numbers.var()
    return _beyond_chance(within, total, len(numbers), len(means))


def _beyond_chance(within: float, total: float, rows: int, groups: int) -> float:
    """Kelley's ε², from sums of squares. Before it is cut at 0, its mean is 0 for random groups."""
    if total <= 0 or rows <= groups:
        return 0.0
    return float(np.clip(1 - within / (rows - groups) / (total / (rows - 1)), 0, 1))
