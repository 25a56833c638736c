"""Bounds for the rows of a campaign that have no answer yet, from its random labels.

Those labels are a sample of these very rows, so the bound needs no margin for new domains. Each
must be compared with a prediction that did not learn from it. If it came after the training, the
model's own prediction is that. Otherwise the model is trained again without it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from domi_jax.campaign.sample import LabelSample, label_sample
from domi_jax.core.batches import BATCH_SIZE, keep_rows
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import without_notices
from domi_jax.core.selection import select_all_domains
from domi_jax.core.types import Name
from domi_jax.learners.base import Model, Outcome, TrainRequest
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.cross_validation import Fit, hold_out_rows
from domi_jax.learners.refitting import refitter_of
from domi_jax.prediction.trust.held_out import HeldOutRows
from domi_jax.scoring.holdout import burst_ids
from domi_jax.scoring.predictions import ModelOutput, ScoredPredictions

_RISK = 0.04  # of each bound. It is below `acceptance.RISK`, since many thresholds are tried.
_BAND_ROWS, _MOST_BANDS = 10, 60
_MOST_ROWS_AT_RISK = 5000  # more accepted rows would hardly lower the bound
_COMPARED_ROWS = 1000
_SAME_MODEL_TOLERANCE = 0.02  # in the mean difference of probabilities


@dataclass(frozen=True, eq=False)
class LearntRounds:
    """Model files store these fields.

    Attributes:
        numbers: of the rounds from which a model learnt a label. 0 is the data's own labels.
        campaigns: uint8, the ids of those rounds' campaigns, as text with spaces between.
    """

    numbers: np.ndarray
    campaigns: np.ndarray

    @classmethod
    def of(cls, data: DomainData, rows: np.ndarray) -> Self | None:
        if data.added is None:
            return None
        ids = np.frombuffer(" ".join(["of", *data.added.campaigns]).encode(), np.uint8)
        return cls(np.unique(data.added.rounds[rows]), ids)

    def mask(self, data: DomainData) -> np.ndarray | None:
        """The labelled rows of those rounds. None if `data` is of another campaign."""
        assert data.added is not None
        these, others = self.campaigns.tobytes().decode().split()[1:], data.added.campaigns
        if (these or others) and set(these).isdisjoint(others):
            return None
        return data.labelled & np.isin(data.added.rounds, self.numbers)


@dataclass(frozen=True, eq=False)
class Training:
    """What it takes to train a model again.

    Attributes:
        learnt: a mask of the labelled rows that it may have learnt from.
        trained_on: its domains, which are fewer than those of `learnt` after a selection.
    """

    model: Model
    config: TrainConfig
    settings: Mapping[str, float]
    learnt: np.ndarray
    trained_on: list[Name]

    def predict_held_out(
        self, data: DomainData, output: ModelOutput, scored: np.ndarray
    ) -> ScoredPredictions | None:
        """None if the model cannot be trained again, or if the `learnt` labels give another one.

        Labels may have been added or corrected since, and models of those would not err as it does.
        """
        if not scored.any() or (refitter := refitter_of(self.model)) is None:
            return None
        (learner, refit), classes = refitter, self.model.class_names
        if not (trained := self.learnt & data.in_domains(self.trained_on)).any():
            return None
        selection = keep_rows(select_all_domains(data, BATCH_SIZE, 0), trained)
        compared = np.arange(0, len(data), len(data) // _COMPARED_ROWS + 1)
        try:
            request = TrainRequest(data, selection, self.config, 0, hyperparameters=self.settings)
            again = refit(request)
            table = again.predict_at(data, compared).table(again.class_names, classes)
            differences = np.abs(table - output.only(compared).table(classes, classes)).max(1)
            if differences.mean() > _SAME_MODEL_TOLERANCE:
                return None
            fit = Fit.of(learner, request, Outcome(self.model, self.config, [], None, {}), scored)
            held_out = hold_out_rows(replace(fit, refit=refit), scored, basis="")
            return None if held_out is None else held_out.predictions
        except DomiError:  # the rows may be too few for the learner, or lack the spurious values
            return None


@dataclass(frozen=True, eq=False)
class RandomLabels:
    """A campaign's random rows, beside predictions that did not learn from them.

    Attributes:
        rows: one without a usable label counts as wrong. `positions` has their place in the data.
        represented: a mask of the rows without an answer that they stand for.
        unreached: a mask of those that no random row of the campaign stands for.
        unused: how many more random rows it has, which the model may have learnt from.
        can_refit: whether a new training would let those be used.
        undecided: how many of the `rows` were skipped, or answered with "cannot tell".
    """

    rows: HeldOutRows
    positions: np.ndarray
    represented: np.ndarray
    unreached: np.ndarray
    unused: int
    can_refit: bool
    undecided: int

    @classmethod
    def of(cls, data: DomainData, output: ModelOutput, training: Training) -> Self:
        assert data.added is not None
        sample, classes, rounds = label_sample(data), training.model.class_names, data.added.rounds
        every_row, is_usable = _rows_of_sample(sample, output, classes), ~training.learnt
        with without_notices():
            held = training.predict_held_out(data, output, sample.random & training.learnt)
        if held is not None:
            again = HeldOutRows.of(held, classes)
            for name in ("predicted", "top", "of_truth"):
                getattr(every_row, name)[held.rows] = getattr(again, name)
            is_usable[held.rows] = True
        is_usable |= sample.skipped
        is_unused = (sample.weights > 0) & ~is_usable
        # Rows without a label count as wrong, so they cannot stand for a round on their own.
        is_usable &= sample.random | ~np.isin(rounds, rounds[is_unused])
        used = np.flatnonzero((sample.weights > 0) & is_usable)
        represented = ~sample.answered & ~sample.unreached
        if is_unused.any():
            draws = [draw for draw in data.added.draws if draw.drawn[used].any()]
            represented &= np.any([draw.was_open & (draw.chances > 0) for draw in draws], axis=0)
        return cls(
            rows=every_row.only(used),
            positions=used,
            represented=represented,
            unreached=sample.unreached,
            unused=int(is_unused.sum()),
            can_refit=refitter_of(training.model) is not None,
            undecided=int(np.sum(~sample.random[used])),
        )

    def among(self, mask: np.ndarray) -> Self:
        """Those of the rows in a `mask` of the data, standing for only such rows."""
        kept = mask[self.positions]
        rows, represented = self.rows.only(kept), self.represented & mask
        return replace(self, rows=rows, positions=self.positions[kept], represented=represented)

    def accepted(
        self, output: ModelOutput, error: float, misses: Mapping[int, float]
    ) -> np.ndarray:
        """A mask of `represented` rows. See `Calibration.accepted`."""
        assert output.probabilities is not None
        top = output.probabilities.max(1)
        threshold = lowest_threshold(self.rows, top[self.represented], error)
        is_accepted = self.represented & (top >= threshold)
        for position, bound in misses.items():
            limit = _runner_up_limit(self.rows.only(self.rows.truth == position), threshold, bound)
            is_accepted &= (output.best == position) | (output.probabilities[:, position] < limit)
        return is_accepted

    def error_above(self, threshold: float) -> float:
        """The share of wrong ones among the rows that are at least so sure; 0 without any."""
        sure = self.rows.only(np.asarray(self.rows.top) >= threshold)
        return float(np.average(sure.wrong, weights=sure.weights)) if len(sure) else 0.0


def _rows_of_sample(sample: LabelSample, output: ModelOutput, classes: list[Name]) -> HeldOutRows:
    """All rows of the data. Only those with a random label have a true class."""
    assert output.probabilities is not None
    data, position_of = sample.data, {name: position for position, name in enumerate(classes)}
    positions = np.array([*(position_of.get(name, -1) for name in data.class_names), -1])
    truth = np.where(sample.random, positions[data.class_ids], -1)
    return HeldOutRows(
        domains=data.domain_ids,
        units=burst_ids(data),
        weights=sample.weights,
        predicted=output.best.copy(),
        truth=truth,
        top=output.probabilities.max(1),
        of_truth=np.where(truth < 0, 0, output.probabilities[np.arange(len(data)), truth]),
    )


def lowest_threshold(sample: HeldOutRows, top: np.ndarray, error: float) -> float:
    """The least probability from which the rows with these `top` ones keep the `error`, or inf.

    Rows that were chosen and labelled have left these, so they may be harder than the sample. The
    sample is therefore cut into bands of probability, and each is weighed by their number there.
    """
    if not len(sample):
        return math.inf
    step = max(_BAND_ROWS, len(sample) // _MOST_BANDS)
    edges = np.unique(np.sort(np.asarray(sample.top))[::-1][step - 1 : -step : step])
    edges = np.r_[0.0, edges[edges > np.min(np.asarray(sample.top))]]
    bands = np.searchsorted(edges, np.asarray(sample.top), "right") - 1
    sizes = np.bincount(np.searchsorted(edges, top, "right") - 1, minlength=len(edges))
    factors = sizes / np.bincount(bands, sample.weights)
    sample = replace(sample, weights=sample.weights * factors[bands])
    for band, edge in enumerate(edges):
        sure, rows = sample.only(bands >= band), int(sizes[band:].sum())
        if rows and _is_within(sure, sure.wrong, rows, error):
            return float(edge)
    return math.inf


def _runner_up_limit(of_class: HeldOutRows, threshold: float, bound: float) -> float:
    """A row that is predicted as another class needs review if this class is at least so likely."""
    if not len(of_class):
        return 0.0
    of_truth = np.asarray(of_class.of_truth)
    is_missed = of_class.wrong & (np.asarray(of_class.top) >= threshold)
    limits = np.sort(of_truth[is_missed])
    rows = math.ceil(of_class.weights.sum())
    for limit in (math.inf, *limits[:: len(limits) // _MOST_BANDS + 1][::-1]):
        if _is_within(of_class, is_missed & (of_truth < limit), rows, bound):
            return float(limit)
    return 0.0


def _is_within(sample: HeldOutRows, bad: np.ndarray, rows: int, bound: float) -> bool:
    """Whether the sample rules out that more than the share `bound` of so many other rows is bad.

    For rows of equal weight, this is the exact hypergeometric test.
    """
    from scipy.stats import betabinom  # slow to import

    share, count = np.average(bad, weights=sample.weights), sample.independent_rows()
    if share >= bound:
        return False
    rows = min(rows, _MOST_ROWS_AT_RISK)
    allowed = np.arange(math.floor(bound * rows + 1e-9) + 1)
    return betabinom.pmf(allowed, rows, share * count + 1, (1 - share) * count).sum() >= 1 - _RISK
