"""How large a number's error tends to be, above and below the prediction, going by the row.

Errors of labels such as prices grow with the label, so they are measured on a logarithmic scale.
Then a ridge regression predicts the logarithm of the held-out errors' sizes from the prediction,
the error's side, and the inputs. Held-out domains decide whether that beats one size for all.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from domi_jax.core.pooling import FEWEST_POOLED_ROWS, revealing_columns
from domi_jax.prediction.trust.held_out import HeldOutRows
from domi_jax.scoring.holdout import FOLDS, assign_folds
from domi_jax.scoring.interval import is_skewed

MOST_INPUTS = 200  # more, as those of an embedding, are left out
_FEWEST_ROWS = 100
_KNOT_SHARES = (0.04, 0.15, 0.35, 0.65, 0.85, 0.96)  # a knot is the mean of the rows between two
_PENALTIES = (300.0, 30.0, 3.0, 0.3)
_INPUT_PENALTY = 10.0  # times that of the prediction's terms
_LEAST_SIZE = 0.1  # of the median error. Sizes near zero would otherwise rule the logarithms.
_POWERS = (0.6, 0.8, 1.0, 1.15, 1.3, 1.5)  # of the sizes, which that and the penalty have flattened
_TAIL = 0.05  # at this share of misses on one side, the other has as many
_MOST_DEVIATIONS = 3.0  # beyond which an input no longer changes the width
_LOWEST_SHARES = (0.02, 0.2)  # of the labels. Their mean is a candidate for the `least_prediction`.


def least_prediction(rows: HeldOutRows) -> np.ndarray | None:
    """`[1]`, for `in_logarithms`. None unless positive, skewed labels get better intervals there.

    The interval score (Gneiting and Raftery 2007) decides: the width, and how far misses lie out.
    """
    truth = rows.truth
    if len(truth) < 4 * FEWEST_POOLED_ROWS or truth.min() <= 0 or not is_skewed(truth):
        return None

    def interval_score(least: np.ndarray | None) -> float:
        scaled = in_logarithms(rows, least)
        margin = np.quantile(np.abs(scaled.truth - scaled.predicted), 1 - 2 * _TAIL)
        ends = scaled.predicted + margin * np.array([[-1], [1]])
        low, high = ends if least is None else least * np.exp(ends)
        return float(np.mean(high - low + np.abs(truth - truth.clip(low, high)) / _TAIL))

    counts = [max(round(share * len(truth)), FEWEST_POOLED_ROWS) for share in _LOWEST_SHARES]
    options = [np.sort(truth)[:count].mean(keepdims=True) for count in counts]
    return min([None, *options], key=interval_score)


def in_logarithms(rows: HeldOutRows, least: np.ndarray | None) -> HeldOutRows:
    """With None, the rows stay as they are."""
    if least is None:
        return rows
    truth = np.log(np.maximum(rows.truth / least, np.finfo(float).tiny))
    return replace(rows, predicted=log_above(rows.predicted, least), truth=truth)


def log_above(predicted: np.ndarray, least: np.ndarray) -> np.ndarray:
    """A linear model may predict next to nothing, which in logarithms is an error without bound."""
    return np.log(np.maximum(predicted / least, 1))


@dataclass(frozen=True, eq=False)
class Widths:
    """Model files store these fields.

    Attributes:
        knots: predictions between which the logarithm of the size is linear.
        weights: of the `_terms`.
    """

    knots: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, rows: HeldOutRows) -> tuple[Self | None, np.ndarray]:
        """None if one size fits all. Also each row's size, by a fit without the row's domain."""
        errors, ones = rows.truth - rows.predicted, np.ones(len(rows))
        if len(rows) < _FEWEST_ROWS or not errors.any():
            return None, ones
        groups = rows.domain_numbers if rows.domain_count > 1 else rows.units
        folds = assign_folds(groups, rows.predicted, 0)
        logs = np.log(np.abs(errors) + _LEAST_SIZE * np.median(np.abs(errors[errors != 0])))
        knots = _knots(rows.predicted)
        terms = _terms(knots, rows.predicted, rows.inputs, np.where(errors > 0, 1, -1))
        terms[:, revealing_columns(terms)] = 0
        is_input = np.arange(terms.shape[1]) >= _terms(knots, ones[:1], None, ones[:1]).shape[1]
        ridge = _Ridge(terms, logs, folds)

        best, log_sizes = None, np.zeros(len(rows))
        losses = ridge.held_out(np.full(terms.shape[1], np.inf))[1] ** 2
        # Errors of labels that cannot be negative mostly grow with them, so that needs less proof.
        steps = [(np.inf, 0.0 if rows.truth.min() >= 0 and is_skewed(errors) else 2.0)]
        for factor, standard_errors in steps + [(_INPUT_PENALTY, 2.0)] * bool(is_input.any()):
            options = [penalty * np.where(is_input, factor, 1) for penalty in _PENALTIES]
            penalties = min(options, key=lambda option: np.sum(ridge.held_out(option)[1] ** 2))
            fitted, residuals = ridge.held_out(penalties)
            gains = np.bincount(np.unique(groups, return_inverse=True)[1], losses - residuals**2)
            if len(gains) > 2 and gains.mean() > standard_errors * gains.std(ddof=1) / np.sqrt(
                len(gains)
            ):
                best, log_sizes, losses = penalties, fitted, residuals**2
        if best is None:
            return None, ones

        def laplace_loss(power: float) -> float:
            scaled = np.abs(errors) * np.exp(-power * log_sizes)
            return float(np.log(scaled.mean()) + power * log_sizes.mean())

        power = min(_POWERS, key=laplace_loss)
        weights, log_sizes = power * ridge.weights(best), power * log_sizes
        # Without this, nearly all misses of a skewed label would be rows that came out too high.
        tails = np.quantile(errors * np.exp(-log_sizes), [_TAIL, 1 - _TAIL]) * [-1, 1]
        if tails.min() > 0:
            tilt = np.clip(np.log(tails[1] / tails[0]) / 2, -1, 1)
            weights[len(knots) - 1] += tilt  # that of the side
            log_sizes += tilt * np.where(errors > 0, 1, -1)
        return cls(knots, weights.astype(np.float32)), np.exp(log_sizes)

    def __call__(self, predicted: np.ndarray, inputs: np.ndarray | None) -> np.ndarray:
        """`[rows, 2]`: the relative sizes of errors below the prediction, and above it."""
        sides = (_terms(self.knots, predicted, inputs, np.full(len(predicted), s)) for s in (-1, 1))
        count = len(self.weights)  # it has none for inputs that it was not given
        return np.exp(np.stack([terms[:, :count] @ self.weights for terms in sides], axis=1))


class _Ridge:
    """Ridge regressions with a free intercept, on all rows and without each fold."""

    def __init__(self, terms: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> None:
        self._terms, self._targets, self._folds = np.c_[np.ones(len(terms)), terms], targets, folds
        parts = [(self._terms[folds == fold], targets[folds == fold]) for fold in range(FOLDS)]
        self._grams = np.array([x.T @ x for x, _ in parts])
        self._products = np.array([x.T @ y for x, y in parts])

    def weights(self, penalties: np.ndarray) -> np.ndarray:
        return self._solved(penalties, None)[1:]

    def held_out(self, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's fitted value on the scale of `weights`, and its residual."""
        by_fold = np.array([self._solved(penalties, fold) for fold in range(FOLDS)])
        fitted = (self._terms @ by_fold.T)[np.arange(len(self._folds)), self._folds]
        return fitted - self._solved(penalties, None)[0], self._targets - fitted

    def _solved(self, penalties: np.ndarray, without: int | None) -> np.ndarray:
        kept, penalties = np.arange(FOLDS) != without, np.r_[1e-9, penalties]
        used = np.isfinite(penalties)
        gram = self._grams[kept].sum(0)[np.ix_(used, used)] + np.diag(penalties[used])
        weights = np.zeros(len(penalties))
        weights[used] = np.linalg.solve(gram, self._products[kept].sum(0)[used])
        return weights


def _knots(predicted: np.ndarray) -> np.ndarray:
    cuts = np.multiply(_KNOT_SHARES, len(predicted)).astype(int)
    cuts = cuts.clip(FEWEST_POOLED_ROWS, len(predicted) - FEWEST_POOLED_ROWS)
    return np.unique([part.mean() for part in np.split(np.sort(predicted), cuts)])


def _terms(
    knots: np.ndarray, predicted: np.ndarray, inputs: np.ndarray | None, sides: np.ndarray
) -> np.ndarray:
    """A ramp from each knot to the next, the same for each side, and the standardised inputs."""
    steps = (predicted[:, None] - knots[:-1]) / np.diff(knots)
    ramps = steps.clip(0, 1)
    ramps[:, -1:] += np.log(steps[:, -1:].clip(1, 10))  # the dearest rows are rarely in training
    terms = [ramps, sides[:, None], sides[:, None] * (ramps - 0.5)]
    if inputs is not None:
        inputs = inputs.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        terms += [inputs, np.abs(inputs)]
    return np.hstack(terms, dtype=float)
