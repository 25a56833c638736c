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
from domi_jax.report.compare.ranking import FoldScores, ModelScores, OracleScores
from domi_jax.report.tables import listed
from domi_jax.scoring.domain_mean import mean_over_domains, picking_score
from domi_jax.scoring.holdout import validation_rows_by_domain
from domi_jax.scoring.metrics import Metric, find_metric
from domi_jax.scoring.predictions import ScoredPredictions, baseline_predictions
from domi_jax.study.compare.folds import VALIDATION_EVERY, Folds
from domi_jax.study.sweep.records import record_of, unit_scores
from domi_jax.study.sweep.trials import AS_CHOSEN, Trial
from domi_jax.training.records import rounded


def scorable_folds(folds: Folds, metric: Metric, seed: int) -> Folds:
    """Without the folds whose labels leave the metric undefined, as one class does for ROC-AUC."""
    data = folds.test_data

    def has_a_score(dataset: str) -> bool:
        test = folds.splits(dataset, seed).test
        assert test is not None
        guesses = baseline_predictions(test, np.arange(len(test)), test)
        return math.isfinite(mean_over_domains(metric, guesses, folds.has_few_domains))

    scorable = [domains for dataset, domains in folds.datasets.items() if has_a_score(dataset)]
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
        else _scores(outcome, folds, metric, splits, trial.spec.seed)
        for side, outcome in trial.outcomes.items()
    }
    test = as_chosen["test"] if (as_chosen := by_side[AS_CHOSEN]) else None
    return record_of(trial, test, by_side)


def _scores(
    outcome: Outcome, folds: Folds, metric: Metric, splits: Splits, seed: int
) -> ModelScores:
    assert splits.test is not None and splits.test_units is not None
    score = partial(mean_over_domains, metric, one_by_one=folds.has_few_domains)
    domain_names = splits.test.domain_names

    def fold_scores(predictions: ScoredPredictions) -> FoldScores:
        domains = [
            [domain_names[domain], len(part), rounded(value)]
            for domain, part in predictions.by_domain()
            if math.isfinite(value := metric.value(part))
        ]
        return {"test": score(predictions), "domains": domains}

    # As in DomainBed, the oracle sees the last epoch alone, on a fifth of each test domain.
    test = outcome.predictions["test"]
    last, rows = outcome.predictions.get("last", test), np.arange(len(splits.test))
    picks = np.isin(last.rows, validation_rows_by_domain(splits.test, rows, seed, VALIDATION_EVERY))
    oracle: list[OracleScores] = []
    if picks.any() and not picks.all() and math.isfinite(score(others := last.only(~picks))):
        oracle.append({**fold_scores(others), "picked_by": picking_score(metric, last.only(picks))})
    row_weights = np.asarray(test.with_domains_alike().weights)
    return {
        **fold_scores(test),
        "units": unit_scores(score, test, splits.test_units[test.rows], row_weights),
        "validation": picking_score(metric, outcome.predictions["validation"]),
        "oracle": oracle,
    }
