"""Chooses whether and how a model adapts, by holding out its own labelled domains in turn."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.groups import means_by
from domi_jax.core.progress import without_notices
from domi_jax.learners.adapting.blend import Blend, tempered
from domi_jax.learners.adapting.centring import FORMS, PRIOR_ROWS, Centring, centred_request
from domi_jax.learners.adapting.model import AdaptedModel, CentredModel
from domi_jax.learners.base import Adaptation, Model, TrainRequest
from domi_jax.learners.correction import Correction, weights_for, without_shortcut
from domi_jax.learners.cross_validation import Fit, HeldOut, hold_out_selected_domains
from domi_jax.report.score import format_number
from domi_jax.scoring.formulas import LEAST_PROBABILITY
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.jackknife import jackknife_gain
from domi_jax.scoring.metrics import Metric, find_metric, metric_for
from domi_jax.scoring.predictions import ScoredPredictions


class _BlendStep(NamedTuple):
    """A blend to try. It must beat the best one so far by `standard_errors`."""

    weight: float
    evens: bool
    standard_errors: float


# Each step relies more on the centred model than the one before.
_BLEND_STEPS = (
    _BlendStep(weight=0.5, evens=False, standard_errors=1.0),
    _BlendStep(weight=1.0, evens=False, standard_errors=2.0),
    _BlendStep(weight=1.0, evens=True, standard_errors=2.0),
)
_CALIBRATION_POWERS = 2.0 ** -np.arange(-1, 4.1, 0.5)


def check_can_adapt(data: DomainData) -> None:
    if data.x.ndim != 2:
        raise DomiError(
            f"{keyword('adapt')} works on vectors, and the data has photos; "
            f"{keyword('encoder', 'vision')} makes vectors of them"
        )


def adapt_if_it_helps(fit: Fit, *, tune: bool = False) -> Fit:
    """`fit` with an adapted model if some form of it clearly helps, and else the plain one.

    With `tune`, the learner tunes its settings anew for the centred rows.
    """
    plain = hold_out_selected_domains(fit)

    def unadapted(reason: str) -> Fit:
        remark = f"The model does not adapt: {reason}."
        adaptation = Adaptation("none", Interval(0.0, 0.0, 0.0))
        return replace(fit, adaptation=adaptation, remarks=(remark,), adapting_folds=plain)

    if plain is None:
        return unadapted(f"it takes labels in {FEWEST_DOMAINS} domains to tell whether that helps")
    if not _has_levels(fit):
        return unadapted("all inputs are categories or bits, which have no level to correct")

    centred = {form: _with_centred_rows(plain, form, tune) for form in FORMS}
    search = _BlendSearch(plain, centred)
    blend = search.best_blend()
    if blend is None:
        return unadapted(
            "on held-out domains, no form of it was clearly better than the plain model"
        )
    adapted = _blended(plain, centred[search.form], blend, search.blends_for_folds(blend))
    metric = find_metric(fit.scored_metric)
    after, before = (
        each.weighted(without_shortcut(each.predictions, each.data, fit.request.config))
        for each in (adapted, plain)
    )
    gain = jackknife_gain(metric, after, before, after.domains)
    if not gain.mean > 0:
        return unadapted(f"on held-out domains, no form of it improved the {metric.label}")

    evening = ", and evens out the shares of the classes" if blend.evens else ""
    remark = (
        f"The model adapts to each new domain of at least {blend.fewest_rows} rows: it reads "
        f"{FORMS[search.form]}{evening}. On the held-out domains that chose this form, it gained "
        f"{_format_gain(metric, gain)}."
    )
    adaptation = Adaptation(search.form, gain)
    return replace(adapted.fit, adaptation=adaptation, remarks=(remark,), adapting_folds=adapted)


def hint_to_adapt(held_out: HeldOut | None) -> list[str]:
    """A remark, if the score's predictions clearly gain from evening out their domains' levels.

    For a linear model that is the same as centring the new domains' rows, and it takes no fit.
    """
    if held_out is None or held_out.data.x.ndim != 2 or not _has_levels(held_out.fit):
        return []
    plain = held_out.predictions
    if (evened := _with_levels_evened(plain)) is None:
        return []
    metric = find_metric(metric_for(held_out.data, None))
    gain = jackknife_gain(
        metric, held_out.weighted(evened), held_out.weighted(plain), plain.domains
    )
    if gain.sign <= 0:
        return []
    return [
        f"{keyword('adapt', True)} would probably help: merely evening out the held-out domains' "
        f"mean predictions gained {_format_gain(metric, gain)}."
    ]


def _has_levels(fit: Fit) -> bool:
    return len(Centring.of("both", fit.request.data, fit.request.selection.indices).columns) > 0


def _with_levels_evened(plain: ScoredPredictions) -> ScoredPredictions | None:
    """Each domain's mean logits, or its mean number, move toward those of the usual domain.

    None if the domains are too few, or the model gives nothing but its best class.
    """
    if not plain.class_names:
        scores = plain.predicted[:, None]
    elif plain.probabilities is not None:
        scores = np.log(np.maximum(plain.probabilities, LEAST_PROBABILITY))
    elif plain.ranks is not None:
        scores = plain.ranks
    else:
        return None
    _, domains, sizes = np.unique(plain.domains, return_inverse=True, return_counts=True)
    if len(sizes) < FEWEST_DOMAINS:
        return None
    means = means_by(scores, domains)
    offsets = (means - means.mean(0)) * (sizes / (sizes + PRIOR_ROWS))[:, None]
    evened = scores - offsets[domains]
    return replace(plain, predicted=evened.argmax(1) if plain.class_names else evened[:, 0])


def _format_gain(metric: Metric, gain: Interval) -> str:
    mean, low, high = (format_number(metric, end) for end in (gain.mean, gain.low, gain.high))
    unit = " points" if metric.unit == "%" else ""
    return f"{mean}{unit} in {metric.label} (95% interval: {low} to {high})"


def _with_centred_rows(plain: HeldOut, form: str, tune: bool) -> HeldOut:
    """The same folds, for a model that learns from rows that are centred in that `form`."""
    fit = plain.fit
    centring, request = centred_request(fit.request, form)
    try:
        with without_notices():  # the plain model has given them
            if tune:
                outcome = fit.learner.fit(request, fit.progress, None)
            else:
                outcome = fit.learner.fit_untuned(request)
    except DomiError as error:
        raise DomiError(f"{keyword('adapt')} gives it vectors without names: {error}") from error
    refit_on_centred_rows = fit.learner.refitter(outcome)

    def refit(request: TrainRequest) -> Model:
        centring, request = centred_request(request, form)
        return CentredModel(refit_on_centred_rows(request), centring)

    outcome = outcome._replace(model=CentredModel(outcome.model, centring))
    return replace(plain, fit=replace(fit, outcome=outcome, refit=refit))


def _blended(plain: HeldOut, centred: HeldOut, blend: Blend, fold_blends: list[Blend]) -> HeldOut:
    """The same folds, with each pair of a plain and a centred model joined into one."""

    def joined(plain_model: Model, centred_model: Model, blend: Blend) -> AdaptedModel:
        assert isinstance(centred_model, CentredModel)
        return AdaptedModel(plain_model, centred_model, blend)

    def refit(request: TrainRequest) -> Model:
        return joined(plain.fit.refit(request), centred.fit.refit(request), blend)

    final_model = joined(plain.fit.outcome.model, centred.fit.outcome.model, blend)
    outcome = plain.fit.outcome.with_model(final_model, plain.fit.request.held_out)
    fold_models = [
        plain_fold._replace(model=joined(plain_fold.model, centred_fold.model, fold_blend))
        for plain_fold, centred_fold, fold_blend in zip(
            plain.models, centred.models, fold_blends, strict=True
        )
    ]
    return plain.with_models(replace(plain.fit, outcome=outcome, refit=refit), fold_models)


class _BlendSearch:
    """Compares blends by each held-out domain's Brier score, or by its squared error.

    The tables of predictions hold all rows of those domains, since a new domain also comes whole.

    Attributes:
        form: the one of the `centred` models that is best at the first of the steps.
    """

    def __init__(self, plain: HeldOut, centred: dict[str, HeldOut]) -> None:
        data = self._data = plain.data
        self._fold_rows = [
            np.flatnonzero(np.isin(data.domain_ids, data.domain_ids[fold.scored]))
            for fold in plain.folds
        ]
        rows = np.concatenate(self._fold_rows)
        self._domains = np.unique(data.domain_ids[rows], return_inverse=True)[1]
        self._is_scored = np.isin(rows, np.concatenate([fold.scored for fold in plain.folds]))
        scored = rows[self._is_scored]
        fair = Correction.of(data, scored, plain.fit.request.config)
        weights = weights_for(fair.offsets(scored), data.class_ids[scored], fair.emphasised(scored))
        self._weights = np.ones(len(scored)) if weights is None else weights
        if fair.values is None:
            self._truth = np.eye(len(data.class_names))[data.class_ids[scored]]
        else:
            self._truth = fair.values[scored, None]

        self._plain = self._table(plain)
        self._centred = {form: self._table(held_out) for form, held_out in centred.items()}
        self._unweighted = {form: self._unweighted_blend(form) for form in centred}

        def loss_at_first_step(form: str) -> float:
            blend = replace(self._unweighted[form], weight=_BLEND_STEPS[0].weight)
            return self._losses_by_domain(form, blend).mean()

        self.form = min(centred, key=loss_at_first_step)

    def best_blend(self) -> Blend | None:
        """That of the last step which clearly beat those before it. None if the first does not."""
        unweighted = self._unweighted[self.form]
        best, best_losses = None, self._losses_by_domain(self.form, unweighted)
        for step in _BLEND_STEPS:
            evens = step.evens and bool(unweighted.classes)
            blend = replace(unweighted, weight=step.weight, evens=evens)
            losses = self._losses_by_domain(self.form, blend)
            gains = best_losses - losses
            if gains.mean() > step.standard_errors * gains.std(ddof=1) / np.sqrt(len(gains)):
                best, best_losses = blend, losses
            elif best is None:
                break
        return best

    def blends_for_folds(self, blend: Blend) -> list[Blend]:
        """`blend` for each fold, with limits that come from the other folds' domains alone.

        The limits will turn some ordinary new domains away, and the score must show that cost.
        """
        numbers = range(len(self._fold_rows))
        fold_of_row = np.repeat(numbers, [len(rows) for rows in self._fold_rows])
        fold_of_domain = means_by(fold_of_row, self._domains)
        plain, centred = self._plain, self._centred[self.form]
        return [
            blend.with_limits_of(plain, centred, self._domains, fold_of_domain != number)
            for number in numbers
        ]

    def _table(self, held_out: HeldOut) -> np.ndarray:
        data = self._data
        return np.vstack(
            [
                model.predict(data.subset(rows)).table(model.class_names, data.class_names)
                for model, rows in zip(held_out.models, self._fold_rows, strict=True)
            ]
        )

    def _unweighted_blend(self, form: str) -> Blend:
        """It is calibrated, but gives the centred model no weight yet."""
        plain, centred = self._plain, self._centred[form]
        powers = [self._best_power(plain), self._best_power(centred)]
        return Blend.fitted_to(self._data.class_names, powers, plain, centred, self._domains)

    def _best_power(self, table: np.ndarray) -> float:
        if not self._data.class_names:
            return 1.0
        errors = [
            self._errors(tempered(table[self._is_scored], power)).sum()
            for power in _CALIBRATION_POWERS
        ]
        return float(_CALIBRATION_POWERS[np.argmin(errors)])

    def _losses_by_domain(self, form: str, blend: Blend) -> np.ndarray:
        plain, centred = self._plain, self._centred[form]
        blended, refusals = blend(plain, centred, self._domains)
        calibrated_plain = blend.calibrated(plain, centred)[0]
        blended = np.where(refusals[self._domains, None], calibrated_plain, blended)
        return means_by(self._errors(blended[self._is_scored]), self._domains[self._is_scored])

    def _errors(self, table: np.ndarray) -> np.ndarray:
        return self._weights * np.sum((table - self._truth) ** 2, axis=1)
