"""What a model keeps from its training, to say later which predictions can be trusted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from domi_jax.campaign.sample import label_sample
from domi_jax.core.array_trees import Tree
from domi_jax.core.data import DomainData
from domi_jax.core.seeds import generator
from domi_jax.learners.adapting.skewing import predict_skewed_domains
from domi_jax.learners.cross_validation import Fit, HeldOut, hold_out
from domi_jax.learners.targets import class_weights
from domi_jax.legacy.calibrations import held_out_fields, known_rows_fields
from domi_jax.prediction.trust.calibration import Calibration
from domi_jax.prediction.trust.held_out import HeldOutRows
from domi_jax.prediction.trust.novelty import KnownRows
from domi_jax.prediction.trust.own_rows import LearntRounds
from domi_jax.prediction.trust.widths import MOST_INPUTS
from domi_jax.scoring.holdout import FOLDS, burst_ids, spread_over_domains
from domi_jax.scoring.predictions import ScoredPredictions

MOST_CALIBRATION_ROWS = 20_000
_MOST_KNOWN_ROWS, _MOST_KNOWN_CELLS, _MOST_KNOWN_PHOTOS = 20_000, 2_000_000, 1000


@dataclass(frozen=True, eq=False)
class Trust:
    """Each part is None if the training could not tell it. Model files store these fields.

    Attributes:
        calibration: the model's errors on held-out rows.
        plain: for a model that adapts, the same for rows that it does not adapt to.
        known: what the training rows had in common.
        labels: `[2]`, the mean and the standard deviation of labels that are numbers.
        rounds: those of a campaign that it learnt from.
        settings: the hyperparameters that it was given, to train it again without some rows.
        class_weights: for the same end, those that it was given by name, for each of its classes.
    """

    calibration: Calibration | None = None
    plain: Calibration | None = None
    known: KnownRows | None = None
    labels: np.ndarray | None = None
    rounds: LearntRounds | None = None
    settings: dict[str, np.ndarray] = field(default_factory=dict)
    class_weights: np.ndarray | None = None

    @classmethod
    def of(cls, fit: Fit, held_out: HeldOut | None) -> Self:
        """`held_out` has the rows that gave the model its score."""
        request, model = fit.request, fit.outcome.model
        labels = None if model.class_names else np.asarray(fit.data.values)[fit.selection.indices]
        given = request.hyperparameters
        trust = cls(
            known=_known_rows(request.data, request.selection.indices, request.seed),
            labels=None if labels is None else np.array([labels.mean(), labels.std()], float),
            rounds=LearntRounds.of(fit.data, fit.selection.indices),
            settings={k: np.array([v]) for k, v in given.items() if isinstance(v, int | float)},
            class_weights=_given_class_weights(fit),
        )
        if held_out is not None and held_out.data is request.test:
            # The user's test rows steer nothing, so they do not calibrate the model either.
            without_test = replace(fit, request=replace(request, test=None))
            held_out = hold_out(without_test, may_refit=not fit.learner.has_epochs)
        if held_out is None or (model.class_names and held_out.predictions.probabilities is None):
            return trust
        if model.plain is model:
            return replace(trust, calibration=trust._calibration(held_out, held_out.predictions))
        plain = [fold._replace(model=fold.model.plain) for fold in held_out.models]
        adapted = [fold._replace(model=fold.model.unguarded) for fold in held_out.models]
        skewed = predict_skewed_domains(held_out)
        return replace(
            trust,
            calibration=trust._calibration(held_out, held_out.predictions_of(adapted), skewed),
            plain=trust._calibration(held_out, held_out.predictions_of(plain)),
        )

    @classmethod
    def from_tensors(cls, tree: Tree) -> Self:
        calibration, plain = (
            Calibration.from_tensors(tree[name]) if name in tree else None
            for name in ("calibration", "plain")
        )
        return cls(
            calibration=calibration,
            plain=plain,
            known=KnownRows(**tree["known"]) if "known" in tree else None,
            labels=tree.get("labels"),
            rounds=LearntRounds(**tree["rounds"]) if "rounds" in tree else None,
            settings=tree.get("settings", {}),
            class_weights=tree.get("class_weights"),
        )

    @classmethod
    def from_single_rows(cls, tree: Tree) -> Self:
        """Pools what an earlier release stored."""

        def pooled(name: str) -> Calibration | None:
            if name not in tree:
                return None
            rows = HeldOutRows(**held_out_fields(tree[name]))
            return (
                Calibration.of_numbers(rows) if rows.top is None else Calibration.of_classes(rows)
            )

        trust = cls(calibration=pooled("calibration"), plain=pooled("plain"))
        if "inputs" not in tree:
            return trust
        return replace(trust, known=KnownRows(**known_rows_fields(tree["inputs"], tree["scale"])))

    def width_inputs(self, data: DomainData, rows: np.ndarray) -> np.ndarray | None:
        """The inputs that an interval's width may follow: those of a narrow table."""
        if self.known is None or data.x.ndim != 2 or data.x.shape[1] > MOST_INPUTS:
            return None
        return self.known.standardised(data.x[rows])

    def _calibration(
        self,
        held_out: HeldOut,
        predictions: ScoredPredictions,
        skewed: ScoredPredictions | None = None,
    ) -> Calibration:
        fit, rows = held_out.fit, self._held_out_rows(held_out, predictions)
        skewed_rows = self._held_out_rows(held_out, skewed) if skewed else None
        if fit.outcome.model.class_names:
            return Calibration.of_classes(rows, skewed_rows)
        least = min(np.nanmin(np.asarray(fit.data.values)), rows.truth.min())
        return Calibration.of_numbers(rows, skewed_rows, floor=0.0 if least >= 0 else -math.inf)

    def _held_out_rows(self, held_out: HeldOut, predictions: ScoredPredictions) -> HeldOutRows:
        """A sample of the rows, in which each domain weighs as much as all that it stands for."""
        data, fit = held_out.data, held_out.fit
        order = generator(fit.request.seed, "calibration").permutation(len(predictions))
        predictions = predictions.only(np.sort(order[:MOST_CALIBRATION_ROWS]))
        rows = HeldOutRows.of(predictions, fit.outcome.model.class_names)
        stands_for = label_sample(data).score_weights if data.added else np.ones(len(data))
        stands_for = np.maximum(stands_for, 1) * (
            fit.scorable if data is fit.data else data.labelled
        )
        weights = np.maximum(stands_for[predictions.rows], 1)
        totals = np.bincount(data.domain_ids, stands_for)[rows.domains]
        scored = np.bincount(rows.domains, weights)[rows.domains]
        return replace(
            rows,
            domains=rows.domains * held_out.new_domains,
            units=burst_ids(data)[predictions.rows],
            weights=weights * np.maximum(totals, 1) / scored,
            inputs=None if data.class_names else self.width_inputs(data, predictions.rows),
        )


def _given_class_weights(fit: Fit) -> np.ndarray | None:
    """A model's file has only a digest of such a mapping among its options."""
    if not isinstance(asked := fit.request.config.class_weights, Mapping):
        return None
    data = fit.request.data
    weights = class_weights(asked, data, fit.request.selection.indices)
    return weights[[data.class_names.index(name) for name in fit.outcome.model.class_names]]


def _known_rows(data: DomainData, rows: np.ndarray, seed: int) -> KnownRows | None:
    if len(rows) < 2 * FOLDS:
        return None
    most = min(_MOST_KNOWN_ROWS, _MOST_KNOWN_CELLS // data.x.shape[1])
    most = _MOST_KNOWN_PHOTOS if data.x.ndim == 4 else max(most, 200)
    return KnownRows.of(data.subset(spread_over_domains(data, rows, most, seed)))
