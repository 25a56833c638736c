"""Inputs that tell nearly the same. Taken away one by one, each would be covered by the others."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.stats import rankdata

from domi_jax.prediction.explain.inputs import Input

SHARED_VARIANCE = 0.7  # a correlation of 0.84
_MOST_ROWS, _MOST_CATEGORIES = 4000, 30


def with_stand_ins(inputs: list[Input]) -> list[list[Input]]:
    """Lists in which, on average, one input predicts most of the variance of another."""
    if len(inputs) < 2:
        return [[each] for each in inputs]
    tables = list(map(_as_table, inputs))
    told = np.zeros((len(inputs), len(inputs)))
    for first, table in enumerate(tables):
        basis, strengths, _ = np.linalg.svd(table, full_matrices=False)
        basis = basis[:, strengths > 1e-6]
        by_chance = basis.shape[1] / len(table)
        for second, other in enumerate(tables):
            if inputs[first].noun == inputs[second].noun and basis.size and other.any():
                share = np.sum((basis.T @ other) ** 2) / np.sum(other**2)
                told[first, second] = (share - by_chance) / (1 - by_chance)
    distances = squareform(np.clip(1 - np.maximum(told, told.T), 0, 1), checks=False)
    numbers = fcluster(linkage(distances, "average"), 1 - SHARED_VARIANCE, "distance")
    return [[inputs[at] for at in np.flatnonzero(numbers == n)] for n in dict.fromkeys(numbers)]


def _as_table(each: Input) -> np.ndarray:
    """Centred: a number's ranks, or a column for each of the commonest values.

    Rows that the input says nothing about are 0, so a column is no stand-in for its own flags.
    """
    if each.values is None or (groups := each.groups()) is None:
        return np.zeros((1, 1))
    step = -(-len(each.values) // _MOST_ROWS)
    values, ids = each.values[::step], groups.ids[::step]
    known = (ids >= 0) & (values == values)
    if not known.any():
        return np.zeros((1, 1))
    if values.dtype.kind == "f":
        columns = rankdata(values[known])[:, None]
    else:
        commonest = np.argsort(-np.bincount(ids[known]), kind="stable")[:_MOST_CATEGORIES]
        columns = 1.0 * (ids[known, None] == commonest)
    table = np.zeros((len(values), columns.shape[1]))
    table[known] = columns - columns.mean(0)
    return table
