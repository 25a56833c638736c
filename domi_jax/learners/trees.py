"""`trees`: gradient-boosted trees. scikit-learn grows them, and they are kept as plain arrays."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError, check_count, check_positive
from domi_jax.core.search_space import Range, SearchSpace
from domi_jax.core.threads import one_openmp_thread
from domi_jax.learners.base import TrainRequest
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.estimator import ArrayLearner, Examples, NamedArrays
from domi_jax.learners.forests import leaf_sums

SMALLEST_LEAF = 5  # rows. It is small, since a few domains may hold few rows.
DEFAULTS = {"shrinkage": 0.2, "rounds": 50, "leaves": 15, "smallest_leaf": SMALLEST_LEAF}
_CELLS_FOR_THREADS = 2_000_000  # on fewer, threads wait for each other longer than they work
_NODE_FIELDS = {"column": "feature_idx", "threshold": "num_threshold", "value": "value"}


class Trees(ArrayLearner):
    """The nodes of all trees are numbered in one sequence.

    For each node the arrays have its `column`, `threshold`, `left` and `right` child, and `value`.
    A leaf is its own child on both sides. `roots` is `[rounds, outputs]`.
    """

    name = "trees"
    complexity = 1
    fewest_differing_rows = SMALLEST_LEAF

    def search_space(self, config: TrainConfig, pretrained: bool) -> SearchSpace:
        return {
            "shrinkage": (0.03, 0.4),
            "rounds": (25, 100),
            "leaves": (3, 31),
            "smallest_leaf": (2, 50),
        }

    def is_count(self, name: str, values: Range) -> bool:
        return name != "shrinkage"

    def check_hyperparameter(self, name: str, value: float) -> None:
        check_positive(name, value)
        if name != "shrinkage":  # a command line gives 15 as 15.0
            check_count(name, value if value % 1 else int(value), low=2 if name == "leaves" else 1)

    def learn(self, examples: Examples, request: TrainRequest, tune: bool) -> dict[str, np.ndarray]:
        return boosted_trees(examples, request.hyperparameters, request.seed)

    def scores(self, arrays: NamedArrays, x: np.ndarray) -> np.ndarray:
        return tree_scores(arrays, x)


def boosted_trees(
    examples: Examples, settings: Mapping[str, float], seed: int, bins: int = 32
) -> dict[str, np.ndarray]:
    """The arrays of `Trees`. `settings` replace some of the `DEFAULTS`."""
    from sklearn import ensemble

    boosting = ensemble.HistGradientBoostingRegressor
    if examples.classes:
        boosting = ensemble.HistGradientBoostingClassifier
    settings = {**DEFAULTS, **settings}
    model = boosting(
        **({} if examples.offsets is None else {"loss": _loss_beside_offsets(examples)}),
        learning_rate=settings["shrinkage"],
        max_iter=int(settings["rounds"]),
        max_leaf_nodes=int(settings["leaves"]),
        min_samples_leaf=int(settings["smallest_leaf"]),
        l2_regularization=1.0,
        max_bins=bins,
        early_stopping=False,
        random_state=seed,
    )
    with one_openmp_thread() if examples.x.size < _CELLS_FOR_THREADS else nullcontext():
        model.fit(examples.x, examples.y, sample_weight=examples.weights)
        # scikit-learn does not promise how it keeps its trees, so the copy is checked.
        x = examples.x[:64]
        expected = model.decision_function(x) if examples.classes else model.predict(x)
    with suppress(AttributeError, KeyError, IndexError, TypeError, ValueError):
        arrays = _copy_trees(model)
        if np.allclose(tree_scores(arrays, x), expected.reshape(len(expected), -1)):
            return arrays
    raise DomiError("this scikit-learn keeps its trees in a new form; upgrade domi-jax")


def _loss_beside_offsets(examples: Examples) -> object:
    """scikit-learn's log-loss, of the logits plus the offsets.

    Weights would not do: trees learn the few heavy rows by heart, and the shortcut from the rest.
    """
    from sklearn._loss.loss import HalfBinomialLoss, HalfMultinomialLoss

    assert examples.offsets is not None
    classes, offsets = len(examples.classes), examples.offsets.astype(float)
    loss = HalfBinomialLoss() if classes == 2 else HalfMultinomialLoss(n_classes=classes)
    offsets = np.diff(offsets) if classes == 2 else offsets
    start = loss.fit_intercept_only(examples.y.astype(float), examples.without_offsets().weights)
    plain = loss.gradient_hessian

    def gradient_hessian(*, raw_prediction: np.ndarray, **others: object) -> object:
        return plain(raw_prediction=raw_prediction + offsets, **others)

    loss.gradient_hessian, loss.fit_intercept_only = gradient_hessian, lambda **_: start
    return loss


def first_rounds(arrays: NamedArrays, count: int) -> dict[str, np.ndarray]:
    """The model as it was after so many rounds of boosting."""
    roots = arrays["roots"]
    nodes = slice(roots[count, 0] if count < len(roots) else None)
    by_node = {name: arrays[name][nodes] for name in (*_NODE_FIELDS, "left", "right")}
    return by_node | {"roots": roots[:count], "bias": arrays["bias"]}


def tree_scores(arrays: NamedArrays, x: np.ndarray) -> np.ndarray:
    return arrays["bias"] + leaf_sums(arrays, x)


def _copy_trees(model: Any) -> dict[str, np.ndarray]:
    """From the private attributes of a fitted scikit-learn model."""
    trees = [tree.nodes for step in model._predictors for tree in step]
    sizes, nodes = np.array(list(map(len, trees))), np.concatenate(trees)
    roots = np.cumsum(sizes) - sizes
    arrays = {name: np.ascontiguousarray(nodes[field]) for name, field in _NODE_FIELDS.items()}
    for side in ("left", "right"):
        child = np.repeat(roots, sizes) + nodes[side]
        arrays[side] = np.where(nodes["is_leaf"], np.arange(len(nodes)), child)
    bias = np.ravel(model._baseline_prediction)
    return arrays | {"roots": roots.reshape(-1, len(bias)), "bias": bias}
