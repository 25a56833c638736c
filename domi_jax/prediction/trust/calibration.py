"""How a model erred on held-out domains, and the sets and intervals that follow from that.

The domain is the unit: each counts the same, whatever its size.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit

from domi_jax.core.groups import means_by
from domi_jax.core.types import Name
from domi_jax.scoring.interval import effective_count
from domi_jax.scoring.predictions import ModelOutput, ScoredPredictions

_CLIP = 1e-9


@dataclass(frozen=True, eq=False)
class Calibration:
    """Each array has an entry for each held-out row. Model files store these fields.

    It holds no input, and no measured label.

    Attributes:
        domains: numbered from 0. All are 0 if the rows' models had seen their domains.
        predicted: numbers, or positions among the model's classes.
        errors: for numbers, the absolute errors.
        truth: for classes, the position of the true one, or -1 if the model does not know it.
        top, of_truth: the probabilities of the predicted class and of the true one.
    """

    domains: np.ndarray
    predicted: np.ndarray
    errors: np.ndarray | None = None
    truth: np.ndarray | None = None
    top: np.ndarray | None = None
    of_truth: np.ndarray | None = None

    @classmethod
    def of(
        cls, predictions: ScoredPredictions, classes: list[Name], new_domains: bool
    ) -> Self | None:
        """None for a model of classes that gives no probabilities."""
        domains = np.unique(predictions.domains, return_inverse=True)[1] * new_domains
        if not classes:
            errors = np.abs(predictions.predicted - predictions.truth)
            return cls(domains, predictions.predicted, errors)
        if predictions.probabilities is None:
            return None
        position_of = {name: position for position, name in enumerate(classes)}
        positions = np.array([position_of.get(name, -1) for name in predictions.class_names])
        # A class that only the model knows has no column, and gets the zeros that are added here.
        table = np.pad(predictions.probabilities, ((0, 0), (0, 1)))
        top, of_truth = (
            table[np.arange(len(table)), np.minimum(column, table.shape[1] - 1)]
            for column in (predictions.predicted, predictions.truth)
        )
        return cls(
            domains,
            positions[predictions.predicted],
            truth=positions[predictions.truth],
            top=top,
            of_truth=of_truth,
        )

    @property
    def domain_count(self) -> int:
        return int(self.domains.max()) + 1

    @cached_property
    def weights(self) -> np.ndarray:
        return 1 / np.bincount(self.domains)[self.domains]

    @property
    def wrong(self) -> np.ndarray:
        return (self.predicted != self.truth) | (self.predicted < 0)

    def has_rows_for(self, coverage: float) -> bool:
        """Without enough rows, sets hold every class and intervals are infinite."""
        return coverage + coverage / effective_count(self.weights) <= 1 + 1e-9

    def sets(self, output: ModelOutput, coverage: float) -> np.ndarray:
        """The predicted class, and every other that is probable enough."""
        assert self.of_truth is not None and output.probabilities is not None
        # A right prediction is in its set anyway, so it gets a value above any probability.
        least = -self._quantile(-np.where(self.wrong, self.of_truth, 2), coverage)
        in_set = output.probabilities >= least
        in_set[np.arange(len(in_set)), output.best] = True
        return in_set

    def intervals(self, output: ModelOutput, coverage: float) -> np.ndarray:
        assert self.errors is not None
        return output.best[:, None] + self._quantile(self.errors, coverage) * np.array([-1, 1])

    def _quantile(self, scores: np.ndarray, coverage: float) -> float:
        """At the level coverage × (1 + 1/n), as conformal prediction has it for n independent rows.

        Here n is an effective number: that of the rows if all domains are covered equally well, and
        that of the domains if each is covered wholly or not at all (Lee, Barber and Willett 2023).
        """
        if not self.has_rows_for(coverage):
            return math.inf
        order = np.argsort(scores)
        shares = np.cumsum(self.weights[order]) / self.domain_count

        def score_at(level: float) -> float:
            return float(scores[order[np.searchsorted(shares[:-1], level - 1e-9)]])

        n, domains = effective_count(self.weights), self.domain_count
        if domains > 1:
            variance = means_by(scores <= score_at(coverage), self.domains).var(ddof=1) / domains
            n = np.clip(coverage * (1 - coverage) / max(variance, 1e-12), domains, n)
        return score_at(coverage * (1 + 1 / n))

    def confidence(self, output: ModelOutput) -> np.ndarray:
        """The chance that each prediction is right on a new domain."""
        assert output.probabilities is not None
        slope, offset = self._platt_curve
        return expit(slope * _log_odds(output.probabilities.max(1)) + offset)

    @cached_property
    def _platt_curve(self) -> np.ndarray:
        """The slope and offset of Platt scaling. Its smoothed targets rule out certainty."""
        from scipy.optimize import minimize  # slow to import

        assert self.top is not None
        wrong, odds = self.wrong, _log_odds(self.top)
        targets = np.where(wrong, 1 / (wrong.sum() + 2), 1 - 1 / (np.sum(~wrong) + 2))

        def loss(parameters: np.ndarray) -> float:
            scores = parameters[0] * odds + parameters[1]
            return np.average(np.logaddexp(0, scores) - targets * scores, weights=self.weights)

        return minimize(loss, [0.5, 0.0], bounds=[(0.01, None), (None, None)]).x


def domains_for_a_guarantee(coverage: float) -> int:
    """With fewer held-out domains, no method can promise that coverage on a new one."""
    return math.ceil(coverage / (1 - coverage) - 1e-9)


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities.astype(float), _CLIP, 1 - _CLIP))
