"""Whether and how a model adapts to new domains. Its own labelled domains decide, held out."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from domi_jax.core.batches import keep_rows
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.groups import means_by
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.learners.adapting.blend import Blend, tempered
from domi_jax.learners.adapting.centring import FORMS, Centring
from domi_jax.learners.adapting.model import (
    AdaptedLearner,
    AdaptedModel,
    CentredLearner,
    CentredModel,
    centred_training,
    with_model,
)
from domi_jax.learners.base import TrainRequest
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.cross_validation import Fit, HeldOut, hold_out_own_domains
from domi_jax.learners.linear import Linear
from domi_jax.report.score import format_number
from domi_jax.scoring.holdout import FEWEST_DOMAINS, spread_over_domains
from domi_jax.scoring.interval import Interval, restored_interval, stored_interval
from domi_jax.scoring.jackknife import jackknife_gain
from domi_jax.scoring.metrics import Metric, find_metric, metric_for

# Each step is bolder than the one before: the centred model's weight, whether it evens the class
# shares, and the standard errors by which it must beat the best step so far.
_STEPS = ((0.5, False, 1.0), (1.0, False, 2.0), (1.0, True, 2.0))
_POWERS = 2.0 ** -np.arange(-1, 4.1, 0.5)
_QUICK_NUMBERS, _QUICK_ROWS = 500_000, 2000  # of the rows that the quick check reads


@dataclass(frozen=True)
class Adaptation:
    """What `adapt=True` came to.

    Attributes:
        form: "centred", "both", or "none" if the plain model was kept.
        gain: in the metric, on the held-out domains that chose it.
    """

    form: str
    gain: Interval

    def document(self) -> dict[str, Any]:
        return {"form": self.form, "gain": stored_interval(self.gain)}

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        return cls(document["form"], restored_interval(document["gain"]))


class Adapting(NamedTuple):
    """`held_out` has the selected domains, with the fold models of `fit`."""

    fit: Fit
    held_out: HeldOut | None
    adaptation: Adaptation
    remark: str


def check_can_adapt(data: DomainData) -> None:
    if data.x.ndim != 2:
        raise DomiError(
            f"{keyword('adapt')} works on vectors, and the data has photos; "
            f"{keyword('encoder', 'dinov2')} makes vectors of them"
        )


def adapt_if_it_helps(fit: Fit, fair: np.ndarray, tune: bool, progress: Progress) -> Adapting:
    """`fit` with the form that helps, if one does. `tune` is for the models of centred rows."""
    plain = hold_out_own_domains(fit, fair, progress)

    def kept(cause: str) -> Adapting:
        return Adapting(
            fit,
            plain,
            Adaptation("none", Interval(0.0, 0.0, 0.0)),
            f"The model does not adapt: {cause}.",
        )

    if plain is None:
        return kept(f"it takes labels in {FEWEST_DOMAINS} domains to tell whether that helps")
    if not len(Centring.of("both", fit.request.data, fit.request.selection.indices).columns):
        return kept("all inputs are categories or bits, which have no level to correct")
    forms = [_centred(plain, form, tune) for form in FORMS]
    centred, blends = _BlendSearch(plain).best(forms)
    if not blends:
        return kept("on held-out domains, no form of it was clearly better than the plain model")
    blend, held_out = blends[0], _blended(plain, centred, *blends)
    metric = find_metric(fit.scored_metric)
    answers = held_out.weighted(held_out.predictions), plain.weighted(plain.predictions)
    gain = jackknife_gain(metric, *answers, held_out.predictions.domains)
    if not gain.mean > 0:
        return kept(f"on held-out domains, no form of it improved the {metric.label}")
    learner = centred.fit.learner
    assert isinstance(learner, CentredLearner)
    remark = (
        f"The model adapts to each new domain of at least {blend.fewest_rows} rows: it reads "
        f"{FORMS[learner.form]}{', and evens out the shares of the classes' if blend.evens else ''}"
        f". On the held-out domains that chose this form, it gained {_shown(metric, gain)}."
    )
    return Adapting(held_out.fit, held_out, Adaptation(learner.form, gain), remark)


def hint_to_adapt(fit: Fit, fair: np.ndarray) -> list[str]:
    """A remark, if adapting clearly helps a linear model of a sample of the rows."""
    data, seed = fit.data, fit.request.seed
    if data.x.ndim != 2 or data.kind == "fingerprints":
        return []
    rows = fit.selection.indices
    rows = spread_over_domains(
        data, rows, min(_QUICK_ROWS, _QUICK_NUMBERS // data.x.shape[1]), seed
    )
    if len(rows) < 2 * FEWEST_DOMAINS:
        return []
    sampled = np.isin(np.arange(len(data)), rows)
    selection, config = (
        keep_rows(fit.selection, sampled),
        TrainConfig(metric=metric_for(data, None)),
    )
    training = TrainRequest(data, selection, config, seed)
    try:
        quick = Fit(Linear(), training, Linear().fit_untuned(training, silent), data, selection)
        gain = adapt_if_it_helps(quick, fair & sampled, False, silent).adaptation.gain
    except DomiError:
        return []
    if gain.sign <= 0:
        return []
    return [
        f"{keyword('adapt', True)} would probably help: in a quick check with a linear model, "
        "reading each row beside the others of its domain gained "
        f"{_shown(find_metric(quick.scored_metric), gain)}."
    ]


def _shown(metric: Metric, gain: Interval) -> str:
    mean, low, high = (format_number(metric, end) for end in (gain.mean, gain.low, gain.high))
    unit = " points" if metric.unit == "%" else ""
    return f"{mean}{unit} in {metric.label} (95% interval: {low} to {high})"


def _centred(plain: HeldOut, form: str, tune: bool) -> HeldOut:
    fit = plain.fit
    centring, training = centred_training(fit.request, form)
    try:
        with without_notices():  # the plain model has given them
            if tune:
                outcome = fit.learner.fit(training, plain.progress, None)
            else:
                outcome = fit.learner.fit_untuned(training, silent)
    except DomiError as error:
        raise DomiError(f"{keyword('adapt')} gives it vectors without names: {error}") from error
    learner, config = fit.learner.with_tuned_settings(outcome)
    outcome = outcome._replace(model=CentredModel(outcome.model, centring))
    return replace(
        plain, fit=fit._replace(learner=CentredLearner(learner, form, config), outcome=outcome)
    )


def _blended(plain: HeldOut, centred: HeldOut, blend: Blend, *of_folds: Blend) -> HeldOut:
    fit = plain.fit

    def model(one: Any, other: Any, blend: Blend) -> AdaptedModel:
        return AdaptedModel(one.model, other.model, blend)

    assert isinstance(centred.fit.learner, CentredLearner)
    quick = fit.learner.is_cheap_to_refit(fit.outcome, len(fit.selection.indices))
    learner = AdaptedLearner(
        *fit.learner.with_tuned_settings(fit.outcome), centred.fit.learner, blend, quick
    )
    outcome = with_model(fit.outcome, model(fit.outcome, centred.fit.outcome, blend), fit.request)
    folds = zip(plain.models, centred.models, of_folds, strict=True)
    models = [parts[0]._replace(model=model(*parts)) for parts in folds]
    return plain.with_models(fit._replace(learner=learner, outcome=outcome), models)


class _BlendSearch:
    """Compares blends by each held-out domain's Brier score, or squared error.

    The tables have all rows of those domains, since a new domain also comes whole.
    """

    def __init__(self, plain: HeldOut) -> None:
        data = self._data = plain.data
        self._parts = [
            np.flatnonzero(np.isin(data.domain_ids, data.domain_ids[fold.scored]))
            for fold in plain.folds
        ]
        rows = np.concatenate(self._parts)
        self._owners = np.unique(data.domain_ids[rows], return_inverse=True)[1]
        self._scored = np.isin(rows, np.concatenate([fold.scored for fold in plain.folds]))
        scored = rows[self._scored]
        if data.values is None:
            self._truth = np.eye(len(data.class_names))[data.class_ids[scored]]
        else:
            self._truth = data.values[scored, None]
        self._plain = self._table(plain)

    def best(self, forms: list[HeldOut]) -> tuple[HeldOut, list[Blend]]:
        """The form that is best at the first step, and the boldest step that it has earned, if any.

        After that blend comes one for each fold, with the other folds' limits: the guard will turn
        some ordinary new domains away, and the score must show it.
        """
        tried = []
        for form in forms:
            tables = self._plain, self._table(form)
            powers = [self._power(table) for table in tables]
            tried.append(
                (form, tables, Blend.like(self._data.class_names, powers, tables, self._owners))
            )
        form, tables, blend = min(
            tried,
            key=lambda each: self._losses(each[1], replace(each[2], weight=_STEPS[0][0])).mean(),
        )
        best, to_beat = None, self._losses(tables, blend)
        for weight, evens, errors in _STEPS:
            step = replace(blend, weight=weight, evens=evens and bool(blend.classes))
            gains = to_beat - (losses := self._losses(tables, step))
            if gains.mean() > errors * gains.std(ddof=1) / np.sqrt(len(gains)):
                best, to_beat = step, losses
            elif best is None:
                break
        if best is None:
            return form, []
        folds = means_by(
            np.repeat(range(len(self._parts)), list(map(len, self._parts))), self._owners
        )
        others = (folds != fold for fold in range(len(self._parts)))
        return form, [best, *(best.guarded_by(tables, self._owners, each) for each in others)]

    def _table(self, held_out: HeldOut) -> np.ndarray:
        pairs, data = zip(held_out.models, self._parts, strict=True), self._data
        return np.vstack(
            [
                each.predict(data.subset(rows)).table(each.class_names, data.class_names)
                for each, rows in pairs
            ]
        )

    def _power(self, table: np.ndarray) -> float:
        if not self._data.class_names:
            return 1.0
        errors = [np.sum((tempered(table[self._scored], p) - self._truth) ** 2) for p in _POWERS]
        return float(_POWERS[np.argmin(errors)])

    def _losses(self, tables: tuple[np.ndarray, np.ndarray], blend: Blend) -> np.ndarray:
        blended, refusals = blend(*tables, self._owners)
        blended = np.where(refusals[self._owners, None], blend.calibrated(*tables)[0], blended)
        errors = np.sum((blended[self._scored] - self._truth) ** 2, axis=1)
        return means_by(errors, self._owners[self._scored])
