"""The kinds of model that `auto` blends, and how much work each may take on data of some size."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from domi_jax.core.groups import ranks_within
from domi_jax.core.pooling import FEWEST_POOLED_ROWS
from domi_jax.learners.auto.dense import dense_outputs, kernel_models, linear_models, mlps
from domi_jax.learners.estimator import Examples, NamedArrays
from domi_jax.learners.forests import leaf_sums
from domi_jax.learners.trees import boosted_trees, first_rounds, tree_scores

_USUAL_ROWS, _MOST_EFFORT = 20_000, 3.0
_MOST_COLUMNS = 4096  # of a layer with hundreds of outputs
_EXTRA_TREES, _LEAST_SHARE = 60, 0.05
_MOST_BOOSTED_TREES, _FEWEST_ROUNDS = 300, 24


class Size(NamedTuple):
    """Of all the training data. It sets the work of the folds' models too, so that they are alike.

    Attributes:
        cells: the inputs of a row, where a sparse row counts for less.
        outputs: the classes, or 1 for a number.
    """

    rows: int
    columns: int
    cells: int
    outputs: int

    @property
    def effort(self) -> float:
        """Multiplies each kind's budget of work, which is otherwise about a second for a fit."""
        return min(max(self.rows / _USUAL_ROWS, 1), _MOST_EFFORT)


class Kind(NamedTuple):
    """
    Attributes:
        phrase: its name in a sentence.
        most_rows: that it learns from. With 0 it is left out.
        candidates: its models at several settings. The inputs and a number are standardised.
        outputs: `[n, outputs]` of such a model: the number, or scores that rise with the logits.
        takes_offsets: it learns logits. Any other kind gets weights in place of offsets.
    """

    phrase: str
    most_rows: Callable[[Size], float]
    candidates: Callable[[Examples, Size, np.random.Generator], Iterator[dict[str, np.ndarray]]]
    outputs: Callable[[NamedArrays, np.ndarray], np.ndarray] = dense_outputs
    takes_offsets: bool = False


def thinned(
    classes: np.ndarray, most: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About the `most` rows, and weights that make up for it. The largest classes lose rows first.

    `classes` are numbered from 0. For numbers, they are all 0.
    """
    order, counts = random.permutation(len(classes)), np.bincount(classes)
    ranks = ranks_within(classes[order])
    rows = np.sort(order[ranks <= np.sort(ranks)[min(int(most), len(ranks)) - 1]])
    weights = counts[classes[rows]] / np.bincount(classes[rows])[classes[rows]]
    return rows, (weights / weights.mean()).astype(np.float32)


def _linear(
    examples: Examples, size: Size, random: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    return linear_models(examples, iterations=40)


def _linear_rows(size: Size) -> float:
    if size.outputs == 1:  # a Gram matrix
        return max(1e11 * size.effort / size.columns**2, 3000)
    return max(1e8 * size.effort / (size.cells + 50) / (size.outputs + 10), 1000)


def _kernel(
    examples: Examples, size: Size, random: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    is_small = size.rows < _USUAL_ROWS / 4 and size.columns <= 1024
    return kernel_models(examples, 2048 if is_small else 1024, random)


def _kernel_rows(size: Size) -> float:
    return (size.columns <= _MOST_COLUMNS) * 4e7 * size.effort / (size.columns + 2000)


def _mlp(
    examples: Examples, size: Size, random: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    wanted = min(max(size.rows, 200), 400) + min(size.rows / 10, 300 + size.rows / 40)
    affordable = max(7e5 * size.effort / (size.columns + 300), 200)
    batch_size = 64 if size.rows < 4000 else 128
    return mlps(examples, 40 * round(min(wanted, affordable) / 40), batch_size, random)


def _mlp_rows(size: Size) -> float:
    return size.rows * (size.columns <= _MOST_COLUMNS)


def _boosted(
    examples: Examples, size: Size, random: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    """After an eighth, a quarter, half and all of the rounds."""
    is_large = size.rows >= _USUAL_ROWS / 4
    rounds = min(200, _MOST_BOOSTED_TREES / _trees_per_round(size)) if is_large else 48
    settings = {"rounds": max(rounds, _FEWEST_ROUNDS), "leaves": 31 if is_large else 15}
    settings["smallest_leaf"] = 20 if is_large else FEWEST_POOLED_ROWS
    bins = 255 if is_large else 32
    if examples.weights is None:
        trees = boosted_trees(examples, settings, 0, bins)
    else:  # scikit-learn takes longer to find weighted quantiles than to grow the trees
        edges = np.quantile(examples.x, np.arange(1, bins) / bins, axis=0).T.astype(np.float32)
        bin_numbers = np.column_stack(list(map(np.searchsorted, edges, examples.x.T)))
        trees = boosted_trees(examples._replace(x=bin_numbers.astype(np.uint8)), settings, 0, bins)
        trees["threshold"] = edges[trees["column"], trees["threshold"].astype(int)].astype(float)
    return (first_rounds(trees, len(trees["roots"]) >> halvings) for halvings in (3, 2, 1, 0))


def _boosted_outputs(arrays: NamedArrays, x: np.ndarray) -> np.ndarray:
    """With a column for each of two classes too. Numbers are the only label that has a scale."""
    scores = tree_scores(arrays, x)
    return scores * [-0.5, 0.5] if scores.shape[1] == 1 and "label" not in arrays else scores


def _boosted_rows(size: Size) -> float:
    """Each class needs trees of its own, and each tree tries all columns."""
    trees = _trees_per_round(size)
    if size.rows < 100 * trees or size.columns * trees > 1000 or trees > 30:
        return 0
    excess = max(_FEWEST_ROUNDS * trees / _MOST_BOOSTED_TREES, 1)
    return 2e6 * size.effort / (size.columns + 10) / excess


def _trees_per_round(size: Size) -> int:
    return 1 if size.outputs == 2 else size.outputs


def _extra_trees(
    examples: Examples, size: Size, random: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    """Extremely randomised trees, with the nodes of `Trees`. `value` is `[nodes, outputs]`."""
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    forest = (ExtraTreesClassifier if examples.classes else ExtraTreesRegressor)(
        _EXTRA_TREES,
        min_samples_leaf=max(FEWEST_POOLED_ROWS, len(examples.y) // 1000),
        max_features=min(_columns_per_split(size), examples.x.shape[1]),
        random_state=random.integers(2**31),
    ).fit(examples.x, examples.y, examples.weights)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    sizes = np.array([tree.node_count for tree in trees])
    roots = np.cumsum(sizes) - sizes

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    arrays = {
        "roots": roots,
        "column": np.maximum(joined("feature"), 0).astype(np.int32),
        "threshold": joined("threshold").astype(np.float32),
        "value": joined("value")[:, 0].astype(np.float32),
    }
    for side in ("left", "right"):
        child = joined(f"children_{side}")
        child = np.where(child < 0, np.arange(len(child)), np.repeat(roots, sizes) + child)
        arrays[side] = child.astype(np.int32)
    if examples.classes:  # keeps the logarithm of a share of 0 finite
        arrays["floor"] = _LEAST_SHARE * arrays["value"][roots[0]] + np.float32(1e-9)
    yield arrays


def _extra_trees_rows(size: Size) -> float:
    """They are deep, so they are slow to predict very many rows. Boosted trees then do better."""
    if size.effort == _MOST_EFFORT:
        return 0
    return 2e5 * size.effort / (_columns_per_split(size) + 5)


def _extra_trees_outputs(arrays: NamedArrays, x: np.ndarray) -> np.ndarray:
    mean = leaf_sums(arrays, x) / len(arrays["roots"])
    return np.log(mean + arrays["floor"]) if "floor" in arrays else mean


def _columns_per_split(size: Size) -> int:
    return 2 * math.isqrt(size.columns)


KINDS = {
    "linear": Kind("a linear model", _linear_rows, _linear, takes_offsets=True),
    "kernel": Kind("a kernel model", _kernel_rows, _kernel),
    "extra_trees": Kind("extra trees", _extra_trees_rows, _extra_trees, _extra_trees_outputs),
    "boosted_trees": Kind(
        "boosted trees", _boosted_rows, _boosted, _boosted_outputs, takes_offsets=True
    ),
    "mlp": Kind("an MLP", _mlp_rows, _mlp, takes_offsets=True),
}
