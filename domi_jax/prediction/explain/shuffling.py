"""What each row's prediction loses without an input.

A prediction *without* an input is the mean of those that a row gets with that input taken from
random other rows. The loss is the squared error, which for classes is the Brier score. As a share
of the labels' variance, it is what R² falls by.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from domi_jax.core.arrays import NO_RAW_TABLE
from domi_jax.core.data import DomainData
from domi_jax.core.groups import means_by
from domi_jax.core.progress import without_notices
from domi_jax.core.spellings import column_key
from domi_jax.learners.cross_validation import FoldModel
from domi_jax.learners.targets import check_finite
from domi_jax.prediction.explain.inputs import Block, CellFlag, Input
from domi_jax.scoring.predictions import ScoredPredictions

DRAWS = 8
_DRAWS_AT_ONCE = 2  # the first ones suffice for an input that moves the predictions little
_LITTLE = 0.01  # the mean square of such moves, as a share of the labels' variance
_LEAST_PROBABILITY = 1e-3
_MATCHING_STEPS = 20
_LEAST_SLOPE = 0.5


class Worth(NamedTuple):
    """For each scored row, what an input does to its prediction.

    Attributes:
        gains: how much smaller the loss is with the input.
        gains_within: the same, once each domain's predictions have the mean of its labels. It is 0
            for an input that only moves whole domains.
        changes: `[rows, outputs]`, the prediction with it less that without it.
    """

    gains: np.ndarray
    gains_within: np.ndarray
    changes: np.ndarray


@dataclass(frozen=True, eq=False)
class Shuffler:
    """Predicts the `scored` rows of the data again, with some of their inputs shuffled.

    Attributes:
        x: that of the data, as an array.
        scored: its `models` are positions among the `models`, and its `weights` are set.
        outputs: of those rows as they are, with a column for each of their classes.
        donors: `[draws, rows of the data]`. All inputs get the same, so they differ by less chance.
    """

    data: DomainData
    x: np.ndarray
    models: Sequence[FoldModel]
    scored: ScoredPredictions
    outputs: np.ndarray
    donors: np.ndarray

    def worth(self, inputs: Sequence[Input]) -> Worth:
        """Of those inputs together."""
        first, *further = self.donors.reshape(-1, _DRAWS_AT_ONCE, len(self.data))
        sides = [[self._tables(inputs, side, first)] for side in (True, False)]
        if self._mean(_loss(sides[0][0] - sides[1][0])) > _LITTLE * self.variance:
            for tables, side in zip(sides, (True, False), strict=True):
                tables += [self._tables(inputs, side, drawn) for drawn in further]
        without, with_them = map(np.concatenate, sides)
        changes = (with_them - without).mean(0)
        without, with_them = self._calibrated(without), self._calibrated(with_them)
        gains = _loss(self.truth - without) - _loss(self.truth - with_them)
        within = _loss(self._errors_within(without)) - _loss(self._errors_within(with_them))
        return Worth(gains / self.variance, within / self.variance, changes)

    @cached_property
    def truth(self) -> np.ndarray:
        return label_table(self.scored)

    @cached_property
    def variance(self) -> float:
        return float(self._mean((self.truth - self._mean(self.truth)) ** 2).sum())

    def _mean(self, table: np.ndarray) -> np.ndarray:
        return np.average(table, 0, self.scored.weights)

    def _calibrated(self, tables: np.ndarray) -> np.ndarray:
        """Any mean of predictions is less bold than they are. So a model that is too sure of
        itself, or that weighs its classes, would seem to do better without every input."""
        if not self.scored.class_names:
            return tables
        factors, slope = self._calibration
        return slope * _reweighted(tables, factors) + (1 - slope) * self._mean(self.truth)

    @cached_property
    def _calibration(self) -> tuple[np.ndarray, float]:
        """A factor for each class, and how much of its distance from the shares is kept."""
        shares = self._mean(self.truth)
        factors = _matching_factors(self.outputs, shares, self._mean)
        apart = _reweighted(self.outputs, factors) - shares
        spread = max(self._mean(apart**2).sum(), 1e-12)
        slope = self._mean(apart * (self.truth - shares)).sum() / spread
        return factors, float(np.clip(slope, _LEAST_SLOPE, 1))

    def _errors_within(self, tables: np.ndarray) -> np.ndarray:
        if self.scored.class_names:
            tables = _reweighted(tables, self._factors_of_domains)
        return np.array([errors - self._domain_means(errors) for errors in self.truth - tables])

    @cached_property
    def _factors_of_domains(self) -> np.ndarray:
        """Where nearly all rows are of one class, even a true cause moves the share only little."""
        sizes = np.bincount(self.scored.domains)[self.scored.domains, None]
        shares = (sizes * self._domain_means(self.truth) + self._mean(self.truth)) / (sizes + 1)
        return _matching_factors(self._calibrated(self.outputs), shares, self._domain_means)

    def _domain_means(self, table: np.ndarray) -> np.ndarray:
        return means_by(table, self.scored.domains)[self.scored.domains]

    def _tables(self, inputs: Sequence[Input], shuffled: bool, drawn: np.ndarray) -> np.ndarray:
        """`[draws, scored rows, outputs]`. A row that does not change is not predicted again."""
        tables = np.tile(self.outputs, (len(drawn), 1, 1))
        place_of_row = np.full(len(self.data), -1)
        for number, model in enumerate(self.models):
            at = np.flatnonzero(self.scored.models == number)
            rows, adapts = self.scored.rows[at], model.model.plain is not model.model
            place_of_row[:], place_of_row[rows] = -1, at
            if adapts:  # it reads all rows of a domain, so any change bears on them all
                rows = np.flatnonzero(np.isin(self.data.domain_ids, self.scored.domains[at]))
            draws, rows = np.repeat(range(len(tables)), len(rows)), np.tile(rows, len(tables))
            donors, before = drawn[draws, rows], self.x[rows]
            x = before
            for each in inputs:
                x = (each.shuffled if shuffled else each.unshuffled)(x, rows, donors)
            if x is before or not (changed := (x != before).any(1)).any():
                continue
            if not adapts:
                x, rows, draws, donors = (each[changed] for each in (x, rows, draws, donors))
            part = self._rows_with(model, x, rows, draws)
            if model.model.estimator is not None:
                part = _with_frame_shuffled(part, self.data, inputs, shuffled, rows, donors)
            with without_notices():
                output = model.model.predict(part)
            table = check_finite(output.table(model.class_names, self.scored.class_names))
            is_scored = place_of_row[rows] >= 0
            tables[draws[is_scored], place_of_row[rows[is_scored]]] = table[is_scored]
        return tables

    def _rows_with(
        self, model: FoldModel, x: np.ndarray, rows: np.ndarray, draws: np.ndarray
    ) -> DomainData:
        """Each draw has domains of its own, for a model that adapts to them."""
        data = self.data
        domains = data.domain_ids[rows] + draws * len(data.domain_names)
        part = data.with_inputs(model.encoding.filled(x), model.encoding)
        part = part.relabelled(None, domains if data.named_domains.all() else data.domain[rows])
        part.raw = NO_RAW_TABLE
        return part


def label_table(scored: ScoredPredictions) -> np.ndarray:
    """The labels in the form of a `ModelOutput.table`."""
    if not scored.class_names:
        return scored.truth[:, None]
    return 1.0 * (scored.truth[:, None] == np.arange(len(scored.class_names)))


def _with_frame_shuffled(
    part: DomainData,
    data: DomainData,
    inputs: Sequence[Input],
    shuffled: bool,
    rows: np.ndarray,
    donors: np.ndarray,
) -> DomainData:
    """A user's estimator may read their pandas frame in place of `x`."""
    if not hasattr(frame := data.raw.frame, "iloc"):
        return part
    frame_rows, all_rows = data.raw.frame_rows[data.raw.rows], np.arange(len(rows))
    changed = frame.take(frame_rows[rows]).reset_index(drop=True)
    labels = {column_key(str(label)): label for label in frame.columns}
    for each in inputs:
        if not isinstance(each, Block) or not (shuffled or isinstance(each, CellFlag)):
            continue
        column = each.column if isinstance(each, CellFlag) else each
        sources = frame_rows[(each if shuffled else column).sources(rows, donors)]
        for label in (labels[key] for key in map(column_key, column.members) if key in labels):
            changed[label] = frame[label].take(sources).reset_index(drop=True)
    part.raw = NO_RAW_TABLE._replace(rows=all_rows, frame=changed, frame_rows=all_rows)
    return part


def _loss(errors: np.ndarray) -> np.ndarray:
    """Each row's squared error of the mean of endless draws, from `[draws, rows, outputs]`.

    The products of different draws are unbiased for it, unlike the square of their mean.
    """
    draws = len(errors)
    return (errors.sum(0) ** 2 - (errors**2).sum(0)).sum(1) / (draws * (draws - 1))


def _reweighted(tables: np.ndarray, factors: np.ndarray) -> np.ndarray:
    tables = (tables + _LEAST_PROBABILITY / tables.shape[-1]) * factors
    return tables / tables.sum(-1, keepdims=True)


def _matching_factors(
    table: np.ndarray, shares: np.ndarray, mean: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The factors on the classes' probabilities by which their `mean` becomes the `shares`."""
    factors = np.ones_like(shares)
    for _ in range(_MATCHING_STEPS):
        factors *= shares / np.maximum(mean(_reweighted(table, factors)), 1e-12)
    return factors
