"""`linear`: logistic regression for classes, and ridge regression for numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from domi_jax.core.errors import check_positive
from domi_jax.core.search_space import SearchSpace
from domi_jax.core.threads import ignoring_warnings, one_blas_thread
from domi_jax.learners.base import Outcome
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.estimator import Arrays, BuiltIn, Examples
from domi_jax.scoring.formulas import LEAST_PROBABILITY
from domi_jax.scoring.holdout import assign_folds

PENALTIES = np.logspace(4, -2, 7)  # the strongest first, so that each fit starts near its end


class Linear(BuiltIn):
    name = "linear"

    def search_space(self, config: TrainConfig, pretrained: bool) -> SearchSpace:
        return {"penalty": (float(PENALTIES[-1]), float(PENALTIES[0]))}

    def check_hyperparameter(self, name: str, value: Any) -> None:
        check_positive(name, value)

    def with_tuned_settings(self, outcome: Outcome) -> tuple["Linear", TrainConfig]:
        found = {"penalty": outcome.history[0].get("penalty")} if outcome.history else {}
        return self.with_settings(found), outcome.config

    @one_blas_thread  # the solver goes to and fro between NumPy's, SciPy's and OpenMP's threads
    def learn(self, examples: Examples, seed: int, tune: bool) -> dict[str, np.ndarray]:
        from sklearn.linear_model import RidgeCV

        x, y, classes, _, weights, *_ = examples
        penalty = self.settings.get("penalty")
        if penalty is None and tune:
            penalty = _best_penalty(examples, seed)
        if penalty is None and not classes:
            model = RidgeCV(PENALTIES[::-1]).fit(x, y, sample_weight=weights)
            penalty = model.alpha_
        else:
            model = next(_fits(examples, slice(None), [penalty := penalty or 1.0]))
        return {
            "weights": np.atleast_2d(model.coef_).T,
            "bias": np.atleast_1d(model.intercept_),
            "penalty": np.array([penalty], float),
        }

    def scores(self, arrays: Arrays, x: np.ndarray) -> np.ndarray:
        return x.astype(float) @ arrays["weights"] + arrays["bias"]


def _best_penalty(examples: Examples, seed: int) -> float | None:
    """By the log-loss or squared error on held-out domains; of a single domain, on its rows."""
    x, y, classes, domains, weights, *_ = examples
    apart = np.arange(len(y)) if examples.sequences is None else examples.sequences
    folds = assign_folds(domains if np.ptp(domains) else apart, y, seed)
    losses = np.zeros(len(PENALTIES))
    for held in (folds == fold for fold in np.unique(folds)):
        if held.all() or (classes and not np.ptp(y[~held])):
            continue
        for at, model in enumerate(_fits(examples, ~held, PENALTIES)):
            if classes:
                probabilities = np.sum(
                    model.predict_proba(x[held]) * (model.classes_ == y[held, None]), 1
                )
                errors = -np.log(np.maximum(probabilities, LEAST_PROBABILITY))
            else:
                errors = (model.predict(x[held]) - y[held]) ** 2
            losses[at] += errors.sum() if weights is None else errors @ weights[held]
    return float(PENALTIES[np.argmin(losses)]) if losses.any() else None


def _fits(examples: Examples, rows: Any, penalties: Any) -> Iterator[Any]:
    from sklearn.linear_model import LogisticRegression, Ridge

    x, y, classes, _, weights, *_ = examples
    model = LogisticRegression(max_iter=1000, warm_start=True) if classes else Ridge()
    for penalty in penalties:
        model.set_params(**{"C": 1 / penalty} if classes else {"alpha": penalty})
        with ignoring_warnings(module="sklearn|scipy"):  # a weak penalty need not converge to lose
            model.fit(x[rows], y[rows], sample_weight=None if weights is None else weights[rows])
        yield model
