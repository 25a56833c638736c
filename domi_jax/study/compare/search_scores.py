"""How a search scores a fold, in which every test domain counts the same."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from domi_jax.core.data import Splits
from domi_jax.core.errors import DivergedError, DomiError, keyword
from domi_jax.core.progress import notices
from domi_jax.core.records import RunRecord
from domi_jax.learners.base import Outcome
from domi_jax.report.compare.ranking import EpochScores, ModelScores
from domi_jax.report.tables import listed
from domi_jax.scoring.metrics import Metric, find_metric
from domi_jax.scoring.predictions import ScoredPredictions, baseline_predictions
from domi_jax.study.compare.folds import Folds
from domi_jax.study.sweep.records import record_of, unit_scores
from domi_jax.study.sweep.trials import AS_CHOSEN, Trial
from domi_jax.training.records import rounded


def fold_score(folds: Folds, metric: Metric, predictions: ScoredPredictions) -> float:
    """With few test domains, the mean of their scores. With many, one score of weighted rows."""
    if predictions.domains.min() == predictions.domains.max():
        return metric.value(predictions)
    if not folds.has_few_domains:
        return metric.value(predictions.with_domains_alike())
    scores = np.array([metric.value(part) for _, part in predictions.by_domain()])
    return math.nan if np.isnan(scores).all() else float(np.nanmean(scores))


def scorable_folds(folds: Folds, metric: Metric) -> Folds:
    """Without the folds whose labels leave the metric undefined, as one class does for ROC-AUC."""
    data = folds.test_data
    guesses = baseline_predictions(data, np.arange(len(data)), data)
    scorable = [
        domains
        for domains in folds.test_domains
        if math.isfinite(fold_score(folds, metric, guesses.only(np.isin(guesses.domains, domains))))
    ]
    if not scorable:
        raise DomiError(
            f"the labels of every test domain leave the {metric.label} undefined; give another "
            + keyword("metric")
        )
    if len(dropped := np.setdiff1d(np.concatenate(folds.test_domains), np.concatenate(scorable))):
        names = listed([data.domain_names[domain] for domain in dropped])
        notices.warning(
            "%s: not tested on, as the labels leave the %s undefined.", names, metric.label
        )
    return replace(folds, test_domains=scorable)


def search_record(folds: Folds, trial: Trial) -> RunRecord:
    """Its `comparison` has the scores of each side of the trial, or None where one diverged."""
    metric, splits = find_metric(trial.spec.identity.metric), trial.context.splits
    by_side = {
        side: None
        if isinstance(outcome, DivergedError)
        else _scores(outcome, folds, metric, splits)
        for side, outcome in trial.outcomes.items()
    }
    test = as_chosen["test"] if (as_chosen := by_side[AS_CHOSEN]) else None
    return record_of(trial, test, by_side)


def _scores(outcome: Outcome, folds: Folds, metric: Metric, splits: Splits) -> ModelScores:
    assert splits.test is not None and splits.test_units is not None
    score, domain_names = partial(fold_score, folds, metric), splits.test.domain_names

    def epoch_scores(predictions: ScoredPredictions) -> EpochScores:
        domains = [
            [domain_names[domain], len(part), rounded(value)]
            for domain, part in predictions.by_domain()
            if math.isfinite(value := metric.value(part))
        ]
        return {"test": score(predictions), "domains": domains}

    test = outcome.predictions["test"]
    row_weights = np.asarray(test.with_domains_alike().weights)
    scores: ModelScores = {
        **epoch_scores(test),
        "units": unit_scores(score, test, splits.test_units[test.rows], row_weights),
        "validation": metric.of(outcome.predictions["validation"]),
    }
    if "last" in outcome.predictions:
        scores["last"] = epoch_scores(outcome.predictions["last"])
    return scores
