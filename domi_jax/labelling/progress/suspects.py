"""Labels that a model of the other rows contradicts, and runs of labels that look shifted."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.match_rows import MatchedRow
from domi_jax.campaign.sheets.reading import Sheet
from domi_jax.core.types import Name
from domi_jax.scoring.predictions import ScoredPredictions

# A class is contradicted if the model gives another at least the first probability, and this one
# at most the second. A number is contradicted if it is off by so many standard deviations.
SURE, UNLIKELY, FAR_OFF = 0.8, 0.05, 5.0
OFFSETS = (1, -1, 2, -2)  # the numbers of lines by which labels may be shifted
MIN_SHIFTED_LABELS = 6
FALSE_ALARM_RATE = 1e-3  # per sheet, if the model's probabilities were right
_LABEL_NOISE = 0.1  # the share of labels taken to be random, so that no single one weighs too much
_INVERSE_TEMPERATURES = 2.0 ** np.arange(-2, 5)
_DEVIATIONS_PER_MEDIAN_ERROR = 1.4826  # for a normal distribution


class ShiftedRun(NamedTuple):
    """The labels of `rows`, on some lines of a sheet, fit the lines `offset` further down."""

    sheet: Sheet
    first_line: int
    last_line: int
    offset: int
    rows: list[int]

    @property
    def warning(self) -> str:
        row_numbers, side = self.sheet.table.bad.origins, "below" if self.offset > 0 else "above"
        neighbour = side if abs(self.offset) == 1 else f"{abs(self.offset)} {side}"
        return (
            f"Check {self.sheet.table.place}, from about row {row_numbers[self.first_line]} to "
            f"{row_numbers[self.last_line]}: these {len(self.rows):,} labels look shifted, as if a "
            f"line was skipped. Each fits the row {neighbour} far better than its own."
        )


class Suspects(NamedTuple):
    """`contradicted` has the model's own prediction by row, the clearest case first."""

    contradicted: dict[int, Name]
    shifted_runs: list[ShiftedRun]


def find_suspects(campaign: LabelledCampaign, predictions: ScoredPredictions | None) -> Suspects:
    """`predictions` must be held out. A label that was confirmed under review is not suspect."""
    if predictions is None or (predictions.class_names and predictions.probabilities is None):
        return Suspects({}, [])
    unreviewed = {
        row
        for row, annotations in campaign.annotations.items()
        if not any(annotation.reviewed for annotation in annotations)
    }
    position_of_row = {
        row: position for position, row in enumerate(predictions.rows.tolist()) if row in unreviewed
    }
    likelihood = _LabelLikelihood(predictions)
    strengths, contradicted = likelihood.contradictions(), {}
    for row, position in sorted(position_of_row.items(), key=lambda item: -strengths[item[1]]):
        if strengths[position]:
            predicted, classes = predictions.predicted[position], predictions.class_names
            contradicted[row] = classes[predicted] if classes else float(predicted)
    shifted_runs = [
        run
        for sheet in campaign.files.sheets
        for run in _shifted_runs(sheet, campaign.matches.by_key, position_of_row, likelihood)
    ]
    return Suspects(contradicted, shifted_runs)


class _LabelLikelihood:
    """How likely the model finds a label for a row. Both are positions in `predictions`."""

    def __init__(self, predictions: ScoredPredictions) -> None:
        self._predictions, self._truth = predictions, predictions.truth

    def contradictions(self) -> np.ndarray:
        """Per row, 0 unless its label is clearly contradicted, and then the higher the clearer."""
        truth, predicted = self._truth, self._predictions.predicted
        if (probabilities := self._predictions.probabilities) is None:
            errors = np.abs(truth - predicted) / (_DEVIATIONS_PER_MEDIAN_ERROR * self._median_error)
            return np.where(errors > FAR_OFF, errors, 0.0)
        highest, of_label = probabilities.max(axis=1), probabilities[np.arange(len(truth)), truth]
        # A model that has hardly seen a class contradicts all of its rows.
        is_learnt = np.bincount(truth, truth == predicted)[truth] > 0
        return np.where((highest >= SURE) & (of_label <= UNLIKELY) & is_learnt, highest, 0.0)

    def log_likelihood(self, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of each of the `labels`, if it belonged to the matching one of the `rows`."""
        truth = self._truth[labels]
        if self._predictions.probabilities is not None:
            return self._log_with_noise(self._calibrated_probabilities[rows, truth], truth)
        if_right = _log_laplace(truth - self._predictions.predicted[rows], self._median_error)
        if_random = _log_laplace(truth - np.median(self._truth), self._label_spread)
        return np.logaddexp(np.log(1 - _LABEL_NOISE) + if_right, np.log(_LABEL_NOISE) + if_random)

    @cached_property
    def _label_spread(self) -> float:
        median_deviation = np.median(np.abs(self._truth - np.median(self._truth)))
        return float(median_deviation) or float(np.std(self._truth))

    @cached_property
    def _median_error(self) -> float:
        errors = np.abs(self._truth - self._predictions.predicted)
        return max(float(np.median(errors)), 1e-3 * self._label_spread)

    @cached_property
    def _calibrated_probabilities(self) -> np.ndarray:
        """At the temperature that fits best, since wrong labels make a model underconfident."""
        probabilities, truth = self._predictions.probabilities, self._truth
        assert probabilities is not None
        logits, rows = np.log(np.maximum(probabilities, 1e-12)), np.arange(len(truth))
        return max(
            (softmax(factor * logits, axis=1) for factor in _INVERSE_TEMPERATURES),
            key=lambda scaled: self._log_with_noise(scaled[rows, truth], truth).sum(),
        )

    def _log_with_noise(self, probabilities: np.ndarray, classes: np.ndarray) -> np.ndarray:
        class_shares = np.bincount(self._truth)[classes] / len(self._truth)
        return np.log((1 - _LABEL_NOISE) * probabilities + _LABEL_NOISE * class_shares)


def _log_laplace(errors: np.ndarray, median_error: float) -> np.ndarray:
    scale = median_error / np.log(2)
    return -np.abs(errors) / scale - np.log(2 * scale)


def _shifted_runs(
    sheet: Sheet,
    matches: Mapping[str, MatchedRow],
    position_of_row: Mapping[int, int],
    likelihood: _LabelLikelihood,
) -> Iterator[ShiftedRun]:
    """Page's CUSUM test, on how much likelier each label is for a neighbour than for its row."""
    labelled_keys = {annotation.key for annotation in sheet.annotations} & matches.keys()
    rows = np.array([matches[key].row if key in labelled_keys else -1 for key in sheet.keys])
    positions = np.array([position_of_row.get(row, -1) for row in rows.tolist()])
    if sheet.is_label_studio_export or np.sum(positions >= 0) < MIN_SHIFTED_LABELS:
        return
    evidence, lines = np.zeros((len(OFFSETS), len(rows))), np.arange(len(rows))
    for index, offset in enumerate(OFFSETS):
        has_neighbour = (lines + offset >= 0) & (lines + offset < len(rows))
        neighbours = np.where(has_neighbour, np.roll(positions, -offset), -1)
        usable = (positions >= 0) & (neighbours >= 0)
        labels = positions[usable]
        if_shifted = likelihood.log_likelihood(labels, rows=neighbours[usable])
        evidence[index, usable] = if_shifted - likelihood.log_likelihood(labels, rows=labels)
    threshold = np.log(len(OFFSETS) * len(rows) / FALSE_ALARM_RATE)
    while True:  # take the run of lines with the most evidence, clear it, and look again
        sums = np.pad(evidence.cumsum(axis=1), ((0, 0), (1, 0)))
        rises = sums - np.minimum.accumulate(sums, axis=1)
        index, stop = map(int, np.unravel_index(rises.argmax(), rises.shape))
        if rises[index, stop] < threshold:
            return
        start = stop - int(sums[index, : stop + 1][::-1].argmin())
        evidence[:, start:stop] = 0
        run = rows[start:stop][positions[start:stop] >= 0].tolist()
        if len(run) >= MIN_SHIFTED_LABELS:
            yield ShiftedRun(sheet, start, stop - 1, OFFSETS[index], run)
