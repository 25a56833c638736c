"""How a model erred on each held-out row. Only pooled figures of this reach a model's file."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from domi_jax.core.types import Name
from domi_jax.scoring.interval import effective_count
from domi_jax.scoring.predictions import ScoredPredictions


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """Each array has an entry for each row.

    Attributes:
        domains: all equal, if the rows' models had seen their domains.
        units: a number shared by rows that err together, such as the frames of a burst.
        weights: how many rows each one stands for.
        predicted, truth: numbers, or positions among the model's classes, with -1 for any other.
        top, of_truth: the probabilities of the predicted class and of the true one.
        inputs: `[rows, d]`, those that an interval's width may follow.
    """

    domains: np.ndarray
    units: np.ndarray
    weights: np.ndarray
    predicted: np.ndarray
    truth: np.ndarray
    top: np.ndarray | None = None
    of_truth: np.ndarray | None = None
    inputs: np.ndarray | None = None

    @classmethod
    def of(cls, predictions: ScoredPredictions, classes: list[Name]) -> Self:
        """Each row is a unit of its own, and has the weight 1. Classes need probabilities."""
        rows = cls(
            domains=predictions.domains,
            units=predictions.rows,
            weights=np.ones(len(predictions)),
            predicted=predictions.predicted,
            truth=predictions.truth,
        )
        if not classes:
            return rows
        assert predictions.probabilities is not None
        position_of = {name: position for position, name in enumerate(classes)}
        positions = np.array([position_of.get(name, -1) for name in predictions.class_names])
        # A class that only the model knows has no column, and gets the zeros that are added here.
        table = np.pad(predictions.probabilities, ((0, 0), (0, 1)))
        top, of_truth = (
            table[np.arange(len(table)), np.minimum(column, table.shape[1] - 1)]
            for column in (rows.predicted, rows.truth)
        )
        predicted, truth = positions[rows.predicted], positions[rows.truth]
        return replace(rows, predicted=predicted, truth=truth, top=top, of_truth=of_truth)

    def __len__(self) -> int:
        return len(self.domains)

    def only(self, entries: np.ndarray) -> Self:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: a[entries] for name, a in arrays.items() if a is not None})

    @property
    def wrong(self) -> np.ndarray:
        return (self.predicted != self.truth) | (self.predicted < 0)

    @cached_property
    def domain_numbers(self) -> np.ndarray:
        """The `domains`, numbered from 0 without gaps."""
        return np.unique(self.domains, return_inverse=True)[1]

    @property
    def domain_count(self) -> int:
        return int(self.domain_numbers.max(initial=-1)) + 1

    @property
    def domain_weights(self) -> np.ndarray:
        return np.bincount(self.domain_numbers, self.weights)

    def with_domains_alike(self) -> Self:
        return replace(self, weights=self.weights / self.domain_weights[self.domain_numbers])

    def independent_rows(self) -> float:
        """How many unrelated rows of equal weight would tell as much."""
        return effective_count(np.bincount(self.units, self.weights))

    def share_and_variance(self, events: np.ndarray) -> tuple[float, float]:
        """The weighted mean of `events`, and its variance by the jackknife over domains."""
        totals = self.domain_weights
        sums, count = np.bincount(self.domain_numbers, self.weights * events), len(totals)
        share = float(sums.sum() / totals.sum())
        if count < 2:
            return share, 0.0
        without_each = (sums.sum() - sums) / (totals.sum() - totals)
        return share, float((count - 1) * without_each.var())
