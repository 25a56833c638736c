"""Splits rows into those that are accepted and those to review, and says what would accept more.

Two kinds of evidence can carry the bound: the model's errors on held-out domains (`acceptance`),
and a campaign's random labels, for the rows that they stand for (`own_rows`).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from domi_jax.core.formatting import counted
from domi_jax.prediction.trust.calibration import chance_of_being_right, platt_curve
from domi_jax.prediction.trust.novelty import Novelty
from domi_jax.prediction.trust.own_rows import RandomLabels
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.interval import wilson
from domi_jax.scoring.predictions import ModelOutput

_ORDINARY_SHARE = 0.25  # a kind of unfamiliar rows that is so common shows in the random labels
_NEARLY_ACCEPTED = 1.25  # times the allowed error. The forecast of the error is rough.
_FEWEST_TO_FORECAST = 50  # random labels
_WRONG_ROWS_OF_A_CHECK = (4, 10, 20, 40)  # at the allowed error. These give the sizes on offer.


@dataclass(frozen=True, eq=False)
class Acceptance:
    """Which rows need no review. The masks have an entry for each row.

    Attributes:
        accepted: it is False for a row that a person has answered.
        to_check: the rows that are accepted or nearly so, answered or not. Labels of a random
            sample of them can accept more.
        checks: how many of those are worth checking, or 0.
        sentences: what is promised on what evidence, or why nothing is accepted.
    """

    accepted: np.ndarray
    to_check: np.ndarray
    checks: int
    sentences: list[str]


@dataclass(frozen=True, eq=False)
class Reviewer:
    """The evidence about some rows. Each array has an entry for each row.

    Attributes:
        is_open: nobody has answered the row.
        confidence: by the calibration, or else the predicted class's probability.
        by_calibration: the open, familiar rows that the held-out domains alone would accept.
        held_out_domains: how many the calibration has.
    """

    output: ModelOutput
    domain_ids: np.ndarray
    is_open: np.ndarray
    novelty: np.ndarray
    confidence: np.ndarray
    by_calibration: np.ndarray
    held_out_domains: int
    labels: RandomLabels | None

    @property
    def top(self) -> np.ndarray:
        assert self.output.probabilities is not None
        return self.output.probabilities.max(1)

    def acceptance(self, error: float, misses: Mapping[int, float]) -> Acceptance:
        shares = np.bincount(self.novelty, minlength=len(Novelty)) / len(self.novelty)
        is_ordinary = shares >= _ORDINARY_SHARE
        is_ordinary[[Novelty.NONE, Novelty.NO_INPUT]] = True, False
        eligible, accepted = is_ordinary[self.novelty], self.by_calibration
        by_labels, labels = np.zeros_like(accepted), self.labels and self.labels.among(eligible)
        if labels and self.labels:
            by_labels = labels.accepted(self.output, error, misses)
            accepted = by_labels | self._uncontradicted(labels, error)
        to_check, checks = self._check(eligible, accepted, labels, error)
        sentences = self._promise(accepted, by_labels, error) + self._obstacles()
        if checks:
            sentences.append(
                f"Checking {checks:,} random rows among the {np.sum(to_check & self.is_open):,} "
                "surest would probably accept more."
            )
        elif not (to_check.any() or (labels and labels.undecided)) and self.is_open.any():
            sentences.append(
                "Even its surest predictions seem to be wrong more often than that, so it takes a "
                "better model, or a greater error."
            )
        return Acceptance(accepted, to_check, checks, sentences)

    def _uncontradicted(self, labels: RandomLabels, error: float) -> np.ndarray:
        """The rows that held-out domains accept, unless the random labels speak against it.

        A row that was out of the draws' reach in a domain that they did reach, as one that came
        later, is neither a random row nor a new domain's usual one.
        """
        assert self.labels is not None
        threshold = self.top[self.by_calibration].min(initial=math.inf)
        if labels.error_above(threshold) > error:
            return np.zeros_like(self.by_calibration)
        return self.by_calibration & ~self._left_behind

    @property
    def _left_behind(self) -> np.ndarray:
        assert self.labels is not None
        unreached = self.labels.unreached
        return unreached & np.isin(self.domain_ids, self.domain_ids[self.is_open & ~unreached])

    def _check(
        self, eligible: np.ndarray, accepted: np.ndarray, labels: RandomLabels | None, error: float
    ) -> tuple[np.ndarray, int]:
        """The surest rows that are expected to keep the `error`, and how many of them to check.

        A check is worth it if it clearly lowers the number of rows that people must label in all.
        """
        top, right, known = self.top, self.confidence, 0.0
        order = np.flatnonzero(eligible & self.is_open)
        order = order[np.argsort(-top[order], kind="stable")]
        if labels and len(labels.rows) >= _FEWEST_TO_FORECAST:
            right = chance_of_being_right(platt_curve(labels.rows), top)
        counts = np.arange(1, len(order) + 1)
        expected = np.cumsum(1 - right[order]) / counts
        is_near = expected <= _NEARLY_ACCEPTED * error
        hopeful = order[is_near | accepted[order] | self.by_calibration[order]]
        if not len(hopeful):
            return np.zeros_like(accepted), 0
        threshold = top[hopeful].min()
        if labels:  # their own predictions have learnt from them
            top[labels.positions] = labels.rows.top
            sure = labels.rows.only(top[labels.positions] >= threshold)
            known = sure.independent_rows() if len(sure) else 0.0
        to_check = eligible & (top >= threshold)
        size = int(np.sum(to_check & self.is_open))

        def forecast(checks: int) -> float:
            """How many rows would be accepted after so many more checks."""
            bounds = wilson(expected[:size], (known + checks + 1e-9) * counts[:size] / size)[1]
            return counts[:size][bounds <= error].max(initial=0) * (1 - checks / size)

        # Where the forecast overrates what is accepted now, it also overrates a check.
        now = (accepted.sum() + max(accepted.sum(), forecast(0))) / 2
        sizes = [round(wrong / error) for wrong in _WRONG_ROWS_OF_A_CHECK]
        gains = {checks: forecast(checks) - now - checks / 4 for checks in sizes if checks < size}
        best = max(gains, key=gains.__getitem__, default=0)
        return to_check, best if gains.get(best, 0) > 0 else 0

    def _promise(self, accepted: np.ndarray, by_labels: np.ndarray, error: float) -> list[str]:
        share, labels = f"{100 * error:g}%", len(self.labels.rows) if self.labels else 0
        domains = self.held_out_domains if self.held_out_domains >= FEWEST_DOMAINS else 0
        of_labels = counted(labels, "random label") + " of these rows"
        of_domains = counted(domains, "held-out domain")
        if not self.is_open.any():
            return []
        if accepted.any():
            sources = [of_labels] * bool(by_labels.any())
            sources += [of_domains] * bool((accepted & ~by_labels).any())
            return [
                f"At most {share} of the {counted(int(accepted.sum()), 'accepted row')} are wrong, "
                f"in nine uses of ten. That rests on {' and '.join(sources)}."
            ]
        if labels:
            reason = f"{of_labels} do not show that the model keeps an error of {share}"
        elif domains:
            reason = f"{of_domains} do not show that new ones keep an error of {share}"
        else:
            reason = "with too few domains held out, nothing shows how the model errs on new ones"
        return [f"No row is accepted: {reason}."]

    def _obstacles(self) -> list[str]:
        """What keeps a campaign's labels from doing all that they could."""
        if (labels := self.labels) is None:
            return []
        sentences = []
        if labels.unused:
            sentences.append(
                f"{counted(labels.unused, 'random label')} could not be used, since the model may "
                "have learnt from them. "
                + (
                    "Today's labels give another model, so train it again on all of them."
                    if labels.can_refit
                    else "For a network, only labels count that came after its training."
                )
            )
        if labels.undecided:
            sentences.append(
                f"Counted as wrong: {counted(labels.undecided, 'random row')} that nobody could "
                "tell, that people skipped, or that make up for rows deleted from the data."
            )
        return sentences
