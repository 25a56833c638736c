"""`linear`: logistic regression for classes, and ridge regression for numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from domi_jax.core.errors import check_positive
from domi_jax.core.search_space import SearchSpace
from domi_jax.core.threads import ignoring_warnings, one_blas_thread
from domi_jax.learners.base import Outcome, TrainRequest
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.correction import Correction
from domi_jax.learners.estimator import ArrayLearner, Examples, NamedArrays
from domi_jax.learners.logistic import logistic_path
from domi_jax.scoring.formulas import LEAST_PROBABILITY
from domi_jax.scoring.holdout import assign_folds, folds_without_copies

if TYPE_CHECKING:  # scikit-learn is slow to import, and predicting does not need it
    from sklearn.linear_model import LogisticRegression, Ridge

# The strongest first, so that each fit can start from the weights of the one before.
PENALTIES = np.logspace(4, -2, 7)


class Linear(ArrayLearner):
    name = "linear"
    complexity = 0

    def search_space(self, config: TrainConfig, pretrained: bool) -> SearchSpace:
        return {"penalty": (float(PENALTIES[-1]), float(PENALTIES[0]))}

    def check_hyperparameter(self, name: str, value: float) -> None:
        check_positive(name, value)

    def with_tuned_settings(self, request: TrainRequest, outcome: Outcome) -> TrainRequest:
        tuned = {"penalty": outcome.history[0].get("penalty")} if outcome.history else {}
        hyperparameters = {**tuned, **request.hyperparameters}
        return replace(request, config=outcome.config, hyperparameters=hyperparameters)

    # The solver alternates between the thread pools of NumPy, SciPy and OpenMP, which then compete.
    @one_blas_thread
    def learn(self, examples: Examples, request: TrainRequest, tune: bool) -> dict[str, np.ndarray]:
        from sklearn.linear_model import RidgeCV

        if request.config.spurious and not examples.classes:
            # It would take a curve that it cannot follow from what gives the values away.
            rows = request.selection.indices
            straight = Correction.of(request.data, rows, request.config, bends=False)
            examples = examples._replace(y=np.asarray(straight.values)[rows])
        # scikit-learn rounds the labels to the precision of x, in which a large mean drowns them.
        mean = 0.0 if examples.classes else examples.y.mean()
        examples = examples._replace(y=examples.y - mean) if mean else examples
        penalty = request.hyperparameters.get("penalty")
        # RidgeCV leaves out one row at a time, which would keep that row's copies.
        if penalty is None and (tune or (examples.copies is not None and not examples.classes)):
            penalty = _best_penalty(examples, request)
        if penalty is None and not examples.classes:
            model = RidgeCV(PENALTIES[::-1])
            penalty = model.fit(examples.x, examples.y, sample_weight=examples.weights).alpha_
        else:
            penalty = penalty or 1.0
            model = next(_fit_each_penalty(examples, slice(None), [penalty]))
        bias = np.atleast_1d(model.intercept_)
        return {
            "weights": np.atleast_2d(model.coef_).T,
            "bias": bias if examples.classes else bias.astype(float) + mean,
            "penalty": np.array([penalty], float),
        }

    def scores(self, arrays: NamedArrays, x: np.ndarray) -> np.ndarray:
        return x.astype(float) @ arrays["weights"] + arrays["bias"]


def _best_penalty(examples: Examples, request: TrainRequest) -> float | None:
    """By the log-loss or squared error on held-out domains, or with one domain on held-out rows.

    None if the rows are too few for any fold.
    """
    x, y, weights = examples.x, examples.y, examples.without_offsets().weights
    bursts = np.arange(len(y)) if examples.sequences is None else examples.sequences
    groups, rows = examples.domains if np.ptp(examples.domains) else bursts, np.arange(len(y))
    fold_of_row = assign_folds(groups, y, seed := request.seed)
    losses = np.zeros(len(PENALTIES))
    for held, trained in folds_without_copies(
        groups, examples.copies, fold_of_row, rows, rows, seed
    ):
        if examples.classes and not np.ptp(y[trained]):
            continue
        fold = _with_offsets_of(examples, trained, request)
        for position, model in enumerate(_fit_each_penalty(fold, trained, PENALTIES)):
            if examples.classes:
                is_true_class = model.classes_ == y[held, None]
                probabilities = np.sum(model.predict_proba(x[held]) * is_true_class, 1)
                errors = -np.log(np.maximum(probabilities, LEAST_PROBABILITY))
            else:
                assert not isinstance(model, _OffsetLogistic)
                errors = (model.predict(x[held]) - y[held]) ** 2
            losses[position] += errors.sum() if weights is None else errors @ weights[held]
    return float(PENALTIES[np.argmin(losses)]) if losses.any() else None


def _with_offsets_of(examples: Examples, trained: np.ndarray, request: TrainRequest) -> Examples:
    """Those of all rows would leave some of the shortcut, where it is stronger in the `trained`."""
    if examples.offsets is None:
        return examples
    data, rows = request.data, request.selection.indices
    offsets = Correction.of(data, rows[trained], request.config).offsets(rows)
    assert offsets is not None
    return examples._replace(offsets=offsets[:, np.unique(data.class_ids[rows])])


def _fit_each_penalty(
    examples: Examples, rows: np.ndarray | slice, penalties: Iterable[float]
) -> Iterator["LogisticRegression | Ridge | _OffsetLogistic"]:
    """Yields the same model again and again, fitted to `rows` with one penalty after another."""
    from sklearn.linear_model import LogisticRegression, Ridge

    if examples.offsets is not None:
        yield from _OffsetLogistic.path(examples, rows, penalties)
        return
    weights = None if examples.weights is None else examples.weights[rows]
    model = LogisticRegression(max_iter=1000, warm_start=True) if examples.classes else Ridge()
    for penalty in penalties:
        model.set_params(**{"C": 1 / penalty} if examples.classes else {"alpha": penalty})
        # A weak penalty may not converge, but then it loses to a stronger one anyway.
        with ignoring_warnings(module="sklearn|scipy"):
            model.fit(examples.x[rows], examples.y[rows], sample_weight=weights)
        yield model


class _OffsetLogistic(NamedTuple):
    """A model that learnt beside offsets, under the names of `LogisticRegression`."""

    classes_: np.ndarray
    coef_: np.ndarray
    intercept_: np.ndarray

    @classmethod
    def path(
        cls, examples: Examples, rows: np.ndarray | slice, penalties: Iterable[float]
    ) -> Iterator["_OffsetLogistic"]:
        assert examples.offsets is not None
        classes = np.unique(examples.y[rows])
        counts, offsets = examples.counts[rows][:, classes], examples.offsets[rows][:, classes]
        # Of two classes, scikit-learn keeps and penalises the difference of the weights.
        factor = 2 if len(classes) == 2 else 1
        scaled = (factor * penalty for penalty in penalties)
        for weights, bias in logistic_path(examples.x[rows], counts, offsets, scaled, 500):
            if len(classes) == 2:
                weights, bias = np.diff(weights), np.diff(bias)
            yield cls(classes, weights.T, bias)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        logits = x @ self.coef_.T + self.intercept_
        return softmax(np.pad(logits, ((0, 0), (int(logits.shape[1] == 1), 0))), axis=1)
