"""Takes many rows down many trees, in NumPy. `Trees` describes the arrays.

Near the roots a node is met by many rows. There a set of rows is a string of bits, so that one
operation sends 64 rows left or right. That covers small trees whole. Further down a node is met by
few rows, and each of them walks on alone.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from domi_jax.core.groups import ranks_within

_TOP_SPLITS_PER_TREE = 32  # on average
_STEPS_BETWEEN_CHECKS = 5
# So that the temporary arrays stay in a core's cache.
_ROWS_AT_ONCE, _COMPARISONS_AT_ONCE = 1024, 2**18
_take = partial(np.take, mode="wrap")  # the quickest mode, though no index needs wrapping


def leaf_sums(arrays: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    """For each row, the sum in float64 of its leaves' `value` over the first axis of `roots`."""
    sums = [arrays["value"].take(leaves, 0).sum(0, float) for leaves in leaves_reached(arrays, x)]
    axis = arrays["roots"].ndim - 1  # of the rows
    return np.moveaxis(np.concatenate(sums, axis), axis, 0)


def leaves_reached(arrays: Mapping[str, np.ndarray], x: np.ndarray) -> Iterator[np.ndarray]:
    """The node at which each row ends in each tree, in blocks `[*roots.shape, rows]`."""
    x, roots = x.astype(np.result_type(x, np.float32), copy=False), arrays["roots"]
    nodes = _Nodes.of(arrays, x.dtype)
    top = _Top.of(nodes, roots.ravel())
    goes_right = top.goes_right(x)
    for start in range(0, len(x), _ROWS_AT_ONCE):
        block, end = x[start : start + _ROWS_AT_ONCE], start + _ROWS_AT_ONCE
        exits = top.exits_reached(goes_right[:, start // 8 : end // 8])[:, : len(block)]
        yield (exits if top.is_whole else nodes.walk(exits, block)).reshape(*roots.shape, -1)


class _Nodes(NamedTuple):
    """`children` is `[nodes, 2]`, the left and the right one."""

    column: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    is_inner: np.ndarray

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], dtype: np.dtype) -> "_Nodes":
        # Rounded down, a threshold has the same numbers of that type above it.
        exact, threshold = arrays["threshold"], arrays["threshold"].astype(dtype)
        np.nextafter(threshold, -np.inf, out=threshold, where=threshold > exact)
        children = np.stack([arrays["left"], arrays["right"]], 1, dtype=np.intp)
        is_inner = children[:, 0] != np.arange(len(children))
        return cls(arrays["column"].astype(np.intp), threshold, children, is_inner)

    def walk(self, starts: np.ndarray, x: np.ndarray) -> np.ndarray:
        """`[trees, n]`, the leaves that the rows reach from the nodes `starts`."""
        leaves, cells = starts.flatten(), x.ravel()
        walking = np.flatnonzero(self.is_inner.take(leaves))  # a tree and a row, as one number
        row_starts = np.tile(np.arange(len(x)) * x.shape[1], len(starts))
        nodes, row_starts = leaves.take(walking), row_starts.take(walking)
        while len(walking):
            for _ in range(_STEPS_BETWEEN_CHECKS):
                values = _take(cells, row_starts + _take(self.column, nodes))
                nodes = _take(self.children, 2 * nodes + (values > _take(self.threshold, nodes)))
            leaves[walking], going_on = nodes, np.flatnonzero(_take(self.is_inner, nodes))
            walking, nodes, row_starts = (_take(a, going_on) for a in (walking, nodes, row_starts))
        return leaves.reshape(starts.shape)


class _Top(NamedTuple):
    """The upper levels of all trees. A node's *place* is its position in them, level by level.

    Attributes:
        column, threshold: of each distinct test.
        levels: for each, the places that split, and their tests. The next level has all their left
            children, and then all the right ones.
        exits: `[trees, 2**k]`, the nodes at which rows leave the top.
        exit_places: `[2**k, trees]`, their places, or -1 for padding.
        is_whole: all exits are leaves.
    """

    column: np.ndarray
    threshold: np.ndarray
    levels: list[tuple[np.ndarray, np.ndarray]]
    exits: np.ndarray
    exit_places: np.ndarray
    is_whole: bool

    @classmethod
    def of(cls, nodes: _Nodes, roots: np.ndarray) -> "_Top":
        node_at, tree_at, splitting, start = roots, np.arange(len(roots)), [np.arange(0)], 0
        while len(places := start + np.flatnonzero(nodes.is_inner[node_at[start:]])):
            if sum(map(len, splitting)) + len(places) > _TOP_SPLITS_PER_TREE * len(roots):
                break
            splitting, start = [*splitting, places], len(node_at)
            node_at = np.concatenate([node_at, *nodes.children[node_at[places]].T])
            tree_at = np.concatenate([tree_at, tree_at[places], tree_at[places]])
        inner = np.concatenate(splitting)
        pairs = np.c_[nodes.column[node_at[inner]], nodes.threshold[node_at[inner]]]
        tests, test_at = np.unique(pairs.view(complex).ravel(), return_inverse=True)  # of the pairs
        level_ends = np.cumsum(list(map(len, splitting)))
        levels = zip(splitting, np.split(test_at, level_ends[:-1]), strict=True)

        outer = np.delete(np.arange(len(node_at)), inner)
        numbers = ranks_within(tree_at[outer])
        exit_places = np.full((2 ** int(numbers.max()).bit_length(), len(roots)), -1)
        exit_places[numbers, tree_at[outer]] = outer
        column, threshold = tests.real.astype(np.intp), tests.imag.astype(nodes.threshold.dtype)
        exits = np.ascontiguousarray(node_at[exit_places].T)
        return cls(column, threshold, list(levels), exits, exit_places, not len(places))

    def goes_right(self, x: np.ndarray) -> np.ndarray:
        """For each test, a bit for each row."""
        columns, step = np.ascontiguousarray(x.T), _COMPARISONS_AT_ONCE // len(x) + 1
        bits = np.empty((len(self.column), -(-len(x) // 8)), np.uint8)
        for start in range(0, len(bits), step):
            tests = slice(start, start + step)
            is_above = columns[self.column[tests]] > self.threshold[tests, None]
            bits[tests] = np.packbits(is_above, 1, "little")
        return bits

    def exits_reached(self, goes_right: np.ndarray) -> np.ndarray:
        """`[trees, rows]`, with a row for each bit of `goes_right`."""
        (trees, slots), width = self.exits.shape, goes_right.shape[1]
        # For each place the rows that reach it, and then none for the padding.
        rows_at, end = np.empty((self.exit_places.max() + 2, width), np.uint8), trees
        rows_at[:trees], rows_at[-1] = 0xFF, 0
        for places, tests in self.levels:
            left, right = rows_at[end : end + 2 * len(places)].reshape(2, len(places), width)
            left[:], end = rows_at[places], end + 2 * len(places)
            np.bitwise_and(left, goes_right[tests], out=right)
            left ^= right
        # The rows in the upper half of the exits have the highest binary digit set, and so on.
        by_exit = rows_at[self.exit_places]
        numbers = np.zeros((trees, 8 * width), np.min_scalar_type(slots - 1))
        while half := len(by_exit) // 2:
            by_exit, upper = by_exit[:half], by_exit[half:]
            numbers += numbers
            numbers += np.unpackbits(np.bitwise_or.reduce(upper), 1, bitorder="little")
            by_exit |= upper
        return self.exits.take(numbers + slots * np.arange(trees)[:, None])
