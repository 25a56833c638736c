"""How a model erred on held-out domains, pooled into what its promises about new rows need.

The held-out rows come in several *views*: each row counting the same, each domain counting the
same, and for a model that adapts also domains with other shares of the classes. A promise must
hold in all of them. So it holds whether the large domains are the hard ones, or the small.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from domi_jax.core.array_trees import Tree
from domi_jax.prediction.trust.acceptance import ErrorCurve, NewRowCounts, telling_domains
from domi_jax.prediction.trust.held_out import HeldOutRows
from domi_jax.prediction.trust.widths import Widths, in_logarithms, least_prediction, log_above
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.predictions import ModelOutput

COVERAGES = np.r_[5:50:5, 50:90, 90:99:0.5, 99, 99.5, 99.8, 99.9] / 100
"""Those that a calibration stores. Any other gets the next one above it."""
_CLIP, _TINY = 1e-9, 1e-30
_STEPS_PER_DOUBLING = 64  # cutoffs are rounded up to such steps, so that none is a row's error
_FEWEST_OF_A_CLASS = 10  # held-out rows, for a curve of its misses


@dataclass(frozen=True, eq=False)
class Calibration:
    """Model files store these fields. None of them describes a single row or a domain.

    Attributes:
        counts: the held-out rows, their domains, and their `telling_domains`.
        cutoffs: for each of `COVERAGES`, the greatest score inside a set or an interval; NaN if the
            rows are too few. A class's score is one over its probability, and a number's is its
            error over its size by the `widths`.
        platt: the slope and the offset that turn a probability's log-odds into a confidence.
        errors, misses: for accepting rows. `misses` is by a class's position, as text.
        floor: `[1]`, the least number that an interval may hold.
        least: `[1]`, the `least_prediction`, if errors are those of the label's logarithm.
    """

    counts: np.ndarray
    cutoffs: np.ndarray
    platt: np.ndarray | None = None
    errors: ErrorCurve | None = None
    misses: dict[str, ErrorCurve] = field(default_factory=dict)
    widths: Widths | None = None
    floor: np.ndarray | None = None
    least: np.ndarray | None = None

    @classmethod
    def of_classes(cls, rows: HeldOutRows, skewed: HeldOutRows | None = None) -> Self:
        """`skewed` has the same domains again, with other shares of the classes."""
        views = _views(rows, skewed)
        # A right prediction is in its set anyway.
        scores = [np.where(v.wrong, 1 / np.asarray(v.of_truth).clip(_TINY), 0) for v in views]
        classes, sizes = np.unique(rows.truth[rows.truth >= 0], return_counts=True)
        return cls(
            counts=_counts(rows),
            cutoffs=_cutoffs(views, scores, are_errors=False),
            platt=platt_curve(rows),
            errors=ErrorCurve.of_accepted(views),
            misses={
                str(position): ErrorCurve.of_missed(views, position)
                for position in classes[sizes >= _FEWEST_OF_A_CLASS]
            },
        )

    @classmethod
    def of_numbers(
        cls, rows: HeldOutRows, skewed: HeldOutRows | None = None, floor: float = -math.inf
    ) -> Self:
        def floored(view: HeldOutRows) -> HeldOutRows:
            return replace(view, predicted=np.maximum(view.predicted, floor))

        least = least_prediction(floored(rows)) if floor == 0 else None
        rows = in_logarithms(floored(rows), least)
        widths, sizes = Widths.of(rows)
        views = _views(rows, skewed and in_logarithms(floored(skewed), least))
        scores = [(rows.truth - rows.predicted) / sizes] * 2
        for view in views[2:]:
            errors = view.truth - view.predicted
            below, above = widths(view.predicted, view.inputs).T if widths else (1, 1)
            scores.append(errors / np.where(errors > 0, above, below))
        cutoffs = _cutoffs(views, scores, are_errors=True)
        return cls(_counts(rows), cutoffs, widths=widths, floor=np.array([floor]), least=least)

    @classmethod
    def from_tensors(cls, tree: Tree) -> Self:
        parts: Tree = {
            "errors": ErrorCurve(**tree["errors"]) if "errors" in tree else None,
            "misses": {name: ErrorCurve(**curve) for name, curve in tree.get("misses", {}).items()},
            "widths": Widths(**tree["widths"]) if "widths" in tree else None,
        }
        return cls(**tree | parts)

    @property
    def row_count(self) -> int:
        return int(self.counts[0])

    @property
    def domain_count(self) -> int:
        """1 if the rows' models had seen their domains."""
        return int(self.counts[1])

    @property
    def telling_domains(self) -> int:
        return int(self.counts[2])

    def cutoff(self, coverage: float) -> float:
        """NaN if the rows are too few for that `coverage`."""
        return float(np.r_[self.cutoffs, np.nan][np.searchsorted(COVERAGES, coverage - 1e-9)])

    def sets(self, output: ModelOutput, coverage: float) -> np.ndarray:
        """The predicted class, and every other that is probable enough."""
        assert output.probabilities is not None
        in_set = output.probabilities.clip(_TINY) * self.cutoff(coverage) >= 1
        in_set[np.arange(len(in_set)), output.best] = True
        return in_set

    def intervals(
        self, predicted: np.ndarray, inputs: np.ndarray | None, coverage: float
    ) -> np.ndarray:
        assert self.floor is not None
        predicted = np.maximum(predicted, self.floor)
        centres = predicted if self.least is None else log_above(predicted, self.least)
        sizes = self.widths(centres, inputs) if self.widths else np.ones(2)
        ends = centres[:, None] + self.cutoff(coverage) * sizes * [-1, 1]
        if self.least is not None:
            ends = self.least * np.exp(ends)
            ends[:, 0] = np.minimum(ends[:, 0], predicted)
        return np.maximum(ends, self.floor)

    def confidence(self, top: np.ndarray) -> np.ndarray:
        """The chance that each prediction is right, from the predicted class's probability."""
        assert self.platt is not None
        return chance_of_being_right(self.platt, top)

    def accepted(
        self, output: ModelOutput, new: NewRowCounts, error: float, misses: Mapping[int, float]
    ) -> np.ndarray:
        """A mask of rows of new domains, of which at most the share `error` is wrong.

        `misses` bounds, by a class's position, the share of its rows accepted as another class.
        """
        assert output.probabilities is not None and self.errors is not None
        thresholds = self.errors.levels_within(error, self.telling_domains, new)
        is_accepted = output.probabilities.max(1) >= thresholds.min(initial=math.inf)
        for position, bound in misses.items():
            curve, limit = self.misses.get(str(position)), 0.0
            if curve is not None:
                limit = curve.levels_within(bound, self.telling_domains, new).max(initial=0.0)
            is_accepted &= (output.best == position) | (output.probabilities[:, position] < limit)
        return is_accepted


def platt_curve(rows: HeldOutRows) -> np.ndarray:
    """The slope and offset of Platt scaling. Its smoothed targets rule out certainty."""
    from scipy.optimize import minimize  # slow to import

    wrong, odds = rows.wrong, _log_odds(np.asarray(rows.top))
    targets = np.where(wrong, 1 / (wrong.sum() + 2), 1 - 1 / (np.sum(~wrong) + 2))

    def loss(parameters: np.ndarray) -> float:
        scores = parameters[0] * odds + parameters[1]
        return np.average(np.logaddexp(0, scores) - targets * scores, weights=rows.weights)

    return minimize(loss, [0.5, 0.0], bounds=[(0.01, None), (None, None)]).x


def chance_of_being_right(platt: np.ndarray, top: np.ndarray) -> np.ndarray:
    return expit(platt[0] * _log_odds(top) + platt[1])


def _views(rows: HeldOutRows, skewed: HeldOutRows | None) -> list[HeldOutRows]:
    views = [rows, rows.with_domains_alike()]
    return [*views, skewed] if skewed and skewed.domain_count >= FEWEST_DOMAINS else views


def _counts(rows: HeldOutRows) -> np.ndarray:
    return np.array([len(rows), rows.domain_count, telling_domains(rows)])


def _cutoffs(
    views: Sequence[HeldOutRows], scores: Sequence[np.ndarray], are_errors: bool
) -> np.ndarray:
    by_view = [_quantiles(*pair, are_errors) for pair in zip(views, scores, strict=True)]
    with np.errstate(divide="ignore"):
        steps = np.floor(np.log2(np.max(by_view, axis=0)) * _STEPS_PER_DOUBLING) + 1
    cutoffs = np.maximum.accumulate(2 ** (steps / _STEPS_PER_DOUBLING))
    most_rows = max(view.independent_rows() for view in views[:2])
    return np.where(COVERAGES * (1 + 1 / most_rows) <= 1 + 1e-9, cutoffs, np.nan)


def _quantiles(rows: HeldOutRows, signed: np.ndarray, are_errors: bool) -> np.ndarray:
    """At the levels coverage × (1 + 1/n), as conformal prediction has it for n independent rows.

    Here n is an effective number: that of the rows if all domains are covered equally well, and
    that of the domains if each is covered wholly or not at all (Lee, Barber and Willett 2023).
    """
    scores = np.abs(signed)
    order = np.argsort(scores)
    shares = np.cumsum(rows.weights[order]) / rows.weights.sum()

    def score_at(levels: np.ndarray) -> np.ndarray:
        return scores[order[np.searchsorted(shares[:-1], levels - 1e-9)]]

    plain, most = score_at(COVERAGES), rows.independent_rows()
    variances = np.array([rows.share_and_variance(scores <= cutoff)[1] for cutoff in plain])
    counts = COVERAGES * (1 - COVERAGES) / np.maximum(variances, 1e-12)
    counts = counts.clip(min(rows.domain_count, most), most)
    cutoffs = score_at(COVERAGES * (1 + 1 / counts))
    if are_errors and rows.domain_count > 1 and plain.any():
        # The greatest error of a few domains is no safe cutoff. Student's t reaches beyond it.
        freedom, tails = _degrees_of_freedom(rows, signed), (1 + COVERAGES) / 2
        cutoffs = np.maximum(cutoffs, plain * stdtrit(freedom, tails) / ndtri(tails))
    return cutoffs


def _degrees_of_freedom(rows: HeldOutRows, errors: np.ndarray) -> float:
    """Satterthwaite's, of the mean squared error. Domains may differ in offset, and in spread."""
    most = np.quantile(np.abs(errors[errors != 0]), 0.95)  # a few outliers say nothing of domains
    errors, freedom = errors.clip(-most, most) / most, rows.domain_count - 1
    square, variance = rows.share_and_variance(errors**2)
    offsets = np.bincount(rows.domain_numbers, rows.weights * errors) / rows.domain_weights
    of_offsets = 2 * np.average(offsets**2, weights=rows.domain_weights) ** 2 / freedom
    return float(np.clip(2 * square**2 / max(variance, of_offsets, 1e-12), freedom, 1e6))


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities.astype(float), _CLIP, 1 - _CLIP))
