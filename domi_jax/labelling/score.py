"""The score to expect on new domains, by holding out the labelled ones in turn."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from domi_jax.core.batches import BATCH_SIZE, all_domains
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, DomiError, check_choice, keyword
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.seeds import generator
from domi_jax.labelling.stages import FEWEST_DOMAINS, Score, Stage
from domi_jax.learners import Learner
from domi_jax.learners.base import Training
from domi_jax.learners.config import TrainConfig
from domi_jax.scoring.answers import Answers, guessing
from domi_jax.scoring.holdout import MOST_TEST_UNITS
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import METRICS, metrics_for

MOST_FOLDS = 10
MOST_STAGES = 6
FEWEST_ROWS = 10
NEARLY_ALL = 0.9
_NORMAL_QUANTILE = 1.96


def checked_metric(data: DomainData, learner: Learner, asked: str | None) -> str:
    """Refuses now what would fail only when the score is read."""
    check_choice("metric", asked or "accuracy", METRICS)
    metric = asked or metrics_for(data.task)[0]
    if METRICS[metric].is_minimum:
        raise DomiError(
            f"{keyword('metric', metric)} has no honest interval: a few labelled domains cannot "
            "tell how bad the worst new one is"
        )
    if why_no_score(data) is None:
        check_choice(f"{data.task} metric", metric, metrics_for(data.task))
        learner.check(TrainConfig(metric=metric), data)
    return metric


def why_no_score(data: DomainData) -> str | None:
    """Why there is no score yet."""
    domains = len(np.unique(data.domain_ids[data.labelled]))
    if domains < FEWEST_DOMAINS:
        have = ("none has any", "only 1 has any", "only 2 have any")[domains]
        return f"it takes labels in at least {FEWEST_DOMAINS} domains, and {have}"
    assert data.y is not None
    return None if len(np.unique(data.y[data.labelled])) > 1 else "all labels so far are the same"


def expected_score(
    data: DomainData,
    learner: Learner,
    metric: str,
    seed: int,
    progress: Progress,
    set_aside: Callable[[], np.ndarray],
) -> Score:
    scored = _fair_sample(data, set_aside)[data.labelled]
    with without_notices():  # they would repeat for every fold
        folds = _Folds(data.subset(data.labelled), scored, learner, metric, seed)
        rounds = np.unique(folds.rounds)[-MOST_STAGES:].tolist()
        usable = [last for last in rounds if np.ptp(folds.of_rows[folds.rounds <= last])]
        scores: list[np.ndarray] = []
        for last in usable:
            progress("scoring", len(scores), len(usable))
            scores.append(folds.jackknife(folds.answers(last)))
        progress("scoring", len(usable), len(usable))
        guessed = folds.answers(usable[-1], guess=True).score(metric)
    stages = tuple(
        Stage(
            last,
            int(np.sum(folds.rounds <= last)),
            folds.score_interval(own),
            folds.interval(METRICS[metric].sign * (scores[-1] - own)),
        )
        for last, own in zip(usable, scores, strict=True)
    )
    sizes = len(np.unique(folds.data.domain_ids[scored])), int(scored.sum())
    about = {"metric": metric, "learner": learner.name, "guessing": guessed, "stages": stages}
    return Score(**vars(stages[-1].score), domains=sizes[0], rows=sizes[1], **about)  # type: ignore[arg-type]


def _fair_sample(data: DomainData, set_aside: Callable[[], np.ndarray]) -> np.ndarray:
    """The labelled rows to score on. Chosen rows are harder than most, and would lower the score.

    With very few labels all are taken, since the interval then dwarfs that bias.
    """
    whole = np.bincount(data.domain_ids, data.asked) >= NEARLY_ALL * data.domain_sizes
    if not (data.labelled & ~whole[data.domain_ids]).any():
        return data.labelled
    fair = data.labelled & (whole[data.domain_ids] | set_aside())
    enough = len(np.unique(data.domain_ids[fair])) >= FEWEST_DOMAINS and fair.sum() >= FEWEST_ROWS
    return fair if enough else data.labelled


@dataclass(frozen=True, eq=False)
class _Folds:
    """Every row of `data` has a label, and is trained on. `scored` is a mask of some."""

    data: DomainData
    scored: np.ndarray
    learner: Learner
    metric: str
    seed: int

    @cached_property
    def rounds(self) -> np.ndarray:
        """Per row, when its label came. The data's own were there before the first round."""
        if (sheets := self.data.added) is None:
            return np.zeros(len(self.data), int)
        return np.where(self.data.without_added_labels().labelled, 0, sheets.rounds)

    @cached_property
    def _places(self) -> np.ndarray:
        """Each row's domain, numbered at random, with the scored domains first."""
        owners = self.data.domain_ids
        order = generator(self.seed, "folds").permutation(len(self.data.domain_names))
        order = order[np.argsort(~np.isin(order, owners[self.scored]), kind="stable")]
        return np.argsort(order)[owners]

    @cached_property
    def of_rows(self) -> np.ndarray:
        return self._places % MOST_FOLDS

    @cached_property
    def _tuned(self) -> Learner:
        """Tuning in each fold would take 35 times as long."""
        if self.learner.has_epochs:
            return self.learner
        everything = all_domains(self.data, BATCH_SIZE, self.seed)
        training = Training(self.data, everything, TrainConfig(), self.seed)
        return self.learner.settled(self.learner.fit(training, silent, None))

    def answers(self, last_round: int, guess: bool = False) -> Answers:
        """For each scored row, that of a model without its domain, and without later rounds."""
        folds, parts = self.of_rows[self.scored], []
        for held in (self.of_rows == fold for fold in np.unique(folds)):
            rows = np.flatnonzero(~held & (self.rounds <= last_round))
            parts.append(self._answers_of(rows, guess).only(held & self.scored))
        return Answers.joined(parts).only(np.argsort(np.argsort(folds, kind="stable")))

    def _answers_of(self, rows: np.ndarray, guess: bool) -> Answers:
        data, learner = self.data, self._tuned
        assert data.y is not None
        if guess or len(np.unique(data.y[rows])) == 1:
            return guessing(data, rows, data)
        data = data.filled_from(rows)
        part = data.subset(rows)
        everything = all_domains(part, BATCH_SIZE, self.seed)
        training = Training(part, everything, TrainConfig(), self.seed, test=data)
        ((_, outcome),) = learner.fit_all([training], None, silent)
        if isinstance(outcome, DivergedError):
            raise outcome
        return outcome.answers["test"]

    def jackknife(self, answers: Answers) -> np.ndarray:
        """The score, and then the score without each domain, or each group of many domains."""
        units = self._places[self.scored] % MOST_TEST_UNITS
        others = (answers.only(units != unit).score(self.metric) for unit in np.unique(units))
        return np.array([answers.score(self.metric), *others])

    def interval(self, scores: np.ndarray) -> Interval:
        """Student's t on the jackknife's variance.

        The folds' models share most of their rows, so their errors go together. The factor is that
        of Nadeau and Bengio (2003).
        """
        mean, others = float(scores[0]), scores[1:]
        count, folds = len(others), min(len(others), MOST_FOLDS)
        variance = (count - 1) * others.var() * (1 + folds / (folds - 1))
        margin = float(stdtrit(count - 1, 0.975) * variance**0.5)
        return Interval(mean, mean - margin, mean + margin)

    def score_interval(self, scores: np.ndarray) -> Interval:
        """Within the metric's range. A share's is at least Wilson's, lest 30 of 30 look certain."""
        (mean, low, high, *_), metric = astuple(self.interval(scores)), METRICS[self.metric]
        if metric.is_error:
            return Interval(mean, max(low, 0.0), high)
        if metric.task == "regression":
            return Interval(mean, low, min(high, 1.0))
        weight = _NORMAL_QUANTILE**2 / int(self.scored.sum())
        middle = (mean + weight / 2) / (1 + weight)
        margin = (weight * mean * (1 - mean) + weight**2 / 4) ** 0.5 / (1 + weight)
        low, high = min(low, middle - margin), max(high, middle + margin, mean)
        return Interval(mean, max(low, 0.0), min(high, 1.0))
