"""Labels that a model of the other rows contradicts, and runs of them that look shifted."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from domi_jax.campaign.merging import LabelledCampaign
from domi_jax.campaign.sheets.reading import Sheet
from domi_jax.core.types import Name
from domi_jax.scoring.predictions import ScoredPredictions

SURE, UNLIKELY = 0.8, 0.05  # the model's probability of its own class, and of the label
FAR_OFF = 5.0  # times the usual error, for numbers
SHIFTS = (1, -1, 2, -2)
SHORTEST_RUN = 6
FALSE_ALARMS = 1e-3  # the chance of one on a sheet, were the model's probabilities right
_NOISE = 0.1  # the share of labels that may be anything, so that no single one weighs too much
_POWERS = 2.0 ** np.arange(-2, 5)


class Shift(NamedTuple):
    """The labels of `rows`, from the sheet's line `first` to `last`, fit those `by` lines below."""

    sheet: Sheet
    first: int
    last: int
    by: int
    rows: list[int]

    @property
    def sentence(self) -> str:
        lines, side = self.sheet.table.bad.origins, "below" if self.by > 0 else "above"
        where = f"the row {side}" if abs(self.by) == 1 else f"the row {abs(self.by)} {side}"
        return (
            f"Check {self.sheet.table.place}, from about row {lines[self.first]} to "
            f"{lines[self.last]}: these {len(self.rows):,} labels look shifted, as if a line was "
            f"skipped. Each fits {where} far better than its own."
        )


class Suspects(NamedTuple):
    """`contradicted` has the model's own answer by row, the surest first."""

    contradicted: dict[int, Name]
    shifts: list[Shift]


def suspects_of(opened: LabelledCampaign, answers: ScoredPredictions | None) -> Suspects:
    """`answers` are those of models that did not learn from the row. A second look clears a row."""
    if answers is None or (answers.class_names and answers.probabilities is None):
        return Suspects({}, [])
    typed = {row for row, given in opened.answers.items() if not any(a.reviewed for a in given)}
    at_row = {row: at for at, row in enumerate(answers.rows.tolist()) if row in typed}
    judge, contradicted = _LabelLikelihood(answers), {}
    doubts = judge.doubts()
    for at in sorted((at for at in at_row.values() if doubts[at]), key=lambda at: -doubts[at]):
        best = answers.predicted[at]
        contradicted[int(answers.rows[at])] = (
            answers.class_names[best] if answers.class_names else float(best)
        )
    shifts = (_shifts(sheet, opened, at_row, judge) for sheet in opened.papers.sheets)
    return Suspects(contradicted, [shift for found in shifts for shift in found])


class _LabelLikelihood:
    """How likely the model finds one row's label for another row, or for that row itself."""

    def __init__(self, answers: ScoredPredictions) -> None:
        self._answers = answers
        if not answers.class_names:
            spread = float(np.median(np.abs(answers.truth - np.median(answers.truth))))
            self._spread = spread or float(np.std(answers.truth))
            errors = np.abs(answers.truth - answers.predicted)
            self._error = max(float(np.median(errors)), 1e-3 * self._spread)

    def doubts(self) -> np.ndarray:
        """Per row, above 0 if its label is clearly contradicted, and higher the clearer."""
        answers = self._answers
        if answers.probabilities is None:
            errors = np.abs(answers.truth - answers.predicted) / (1.4826 * self._error)
            return np.where(errors > FAR_OFF, errors, 0.0)
        best = answers.probabilities.max(axis=1)
        of_label = answers.probabilities[np.arange(len(answers)), answers.truth]
        # A model that has hardly seen a class contradicts all of its rows.
        is_learnt = (
            np.bincount(answers.truth, answers.truth == answers.predicted)[answers.truth] > 0
        )
        return np.where((best >= SURE) & (of_label <= UNLIKELY) & is_learnt, best, 0.0)

    def log_likelihood(self, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of the label at each of the places `labels`, given the row at that of `rows`."""
        answers, truth = self._answers, self._answers.truth[labels]
        if answers.probabilities is not None:
            return self._with_noise(self._calibrated[rows, truth], truth)
        near = _laplace(truth - answers.predicted[rows], self._error)
        usual = _laplace(truth - np.median(answers.truth), self._spread)
        return np.logaddexp(np.log(1 - _NOISE) + near, np.log(_NOISE) + usual)

    @cached_property
    def _calibrated(self) -> np.ndarray:
        """Wrong labels make a model timid, so its probabilities are sharpened as far as fits."""
        probabilities, truth = self._answers.probabilities, self._answers.truth
        assert probabilities is not None
        logarithms, rows = np.log(np.maximum(probabilities, 1e-12)), np.arange(len(truth))
        return max(
            (softmax(power * logarithms, axis=1) for power in _POWERS),
            key=lambda each: self._with_noise(each[rows, truth], truth).sum(),
        )

    def _with_noise(self, probabilities: np.ndarray, classes: np.ndarray) -> np.ndarray:
        usual = np.bincount(self._answers.truth)[classes] / len(self._answers)
        return np.log((1 - _NOISE) * probabilities + _NOISE * usual)


def _laplace(errors: np.ndarray, median: float) -> np.ndarray:
    scale = median / np.log(2)
    return -np.abs(errors) / scale - np.log(2 * scale)


def _shifts(
    sheet: Sheet, opened: LabelledCampaign, at_row: dict[int, int], judge: _LabelLikelihood
) -> Iterator[Shift]:
    """Page's CUSUM, of how much likelier each label is for a neighbour than for its own row."""
    typed, spots = {answer.key for answer in sheet.answers}, opened.located.spots
    rows = np.array([spots[key].row if key in typed and key in spots else -1 for key in sheet.keys])
    places = np.array([at_row.get(row, -1) for row in rows.tolist()])
    if sheet.is_export or np.sum(places >= 0) < SHORTEST_RUN:
        return
    evidence, lines = np.zeros((len(SHIFTS), len(rows))), np.arange(len(rows))
    for number, by in enumerate(SHIFTS):
        others = np.where((lines + by >= 0) & (lines + by < len(rows)), np.roll(places, -by), -1)
        both = (places >= 0) & (others >= 0)
        here, there = (judge.log_likelihood(places[both], each[both]) for each in (places, others))
        evidence[number, both] = there - here
    while True:
        sums = np.pad(evidence.cumsum(axis=1), ((0, 0), (1, 0)))
        rises = sums - np.minimum.accumulate(sums, axis=1)
        number, stop = map(int, np.unravel_index(rises.argmax(), rises.shape))
        if rises[number, stop] < np.log(len(SHIFTS) * len(rows) / FALSE_ALARMS):
            return
        start = stop - int(sums[number, : stop + 1][::-1].argmin())
        evidence[:, start:stop] = 0
        if len(run := rows[start:stop][places[start:stop] >= 0].tolist()) >= SHORTEST_RUN:
            yield Shift(sheet, start, stop - 1, SHIFTS[number], run)
