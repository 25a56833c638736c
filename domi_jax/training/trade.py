"""Scores a model that gave up a shortcut beside the one that took it."""

from collections.abc import Callable
from dataclasses import replace

from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices, without_notices
from domi_jax.data.named_inputs import NamedValues, groups_of
from domi_jax.learners.cross_validation import Fit, HeldOut, hold_out
from domi_jax.scoring.by_group import group_scores
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.jackknife import jackknife_interval
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.score import with_bursts
from domi_jax.scoring.trade import Trade, TradeSide
from domi_jax.training.fit_score import FitScore, score_fit


def measure_trade(scored: FitScore, fit_with_shortcut: Callable[[], Fit]) -> Trade | None:
    """None if no held-out rows have the spurious values, or the other model cannot be fitted."""
    try:
        with without_notices():  # they would be about a model that is not kept
            after = _rows_with_values(scored.held_out)
            before = after and _rows_with_values(score_fit(fit_with_shortcut()).held_out)
    except DomiError as error:
        notices.warning("There is no model with the shortcut to compare with: %s.", error)
        return None
    if before is None or after is None:
        return None
    return Trade(_side(before), _side(after), after.fit.scored_metric, after.basis)


def _rows_with_values(held_out: HeldOut | None) -> HeldOut | None:
    """The rows of a model's score, or others if those are of data without the spurious values."""
    if held_out is not None and held_out.data.spurious is None:
        fit = held_out.fit
        known = {role: data.spurious and data for role, data in fit.request.held_out.items()}
        request = replace(fit.request, validation=known.get("validation"), test=known.get("test"))
        held_out = hold_out(replace(fit, request=request), may_refit=fit.is_cheap_to_refit)
    return held_out if held_out and held_out.score else None


def _side(held_out: HeldOut) -> TradeSide:
    data, score, varies = held_out.data, held_out.score, held_out.domains_vary
    assert data.spurious is not None and score is not None
    predictions, groups = with_bursts(held_out.predictions, data), data.spurious.groups
    label, balanced = data.encoding.label_column or "label", None
    if data.values is None:
        domains = predictions.domains if varies else None
        metric = find_metric("balanced_accuracy")
        balanced = jackknife_interval(metric, held_out.weighted(predictions), domains)
    else:  # a shortcut fails where a value that suggests a low label meets a high one
        halves = groups_of(NamedValues(label, data.values.astype(float), "number"), ranges=2)
        groups = groups.crossed(halves)._replace(name=groups.name)
    name = "accuracy" if data.values is None else "mae"
    scores = group_scores(name, predictions, groups, domains_vary=varies, label=label)
    return TradeSide(Interval(score.mean, score.low, score.high, score.count), balanced, scores)
