"""A plain model and one of centred rows as one model, and the learner that makes more of them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError
from domi_jax.core.files import PathLike
from domi_jax.core.progress import Progress
from domi_jax.core.rows import Inputs
from domi_jax.learners.adapting.blend import NO_DOMAIN, Blend
from domi_jax.learners.adapting.centring import Centring
from domi_jax.learners.base import Learner, Model, Outcome, TrainRequest
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.models.network import Tree
from domi_jax.scoring.metrics import all_scores
from domi_jax.scoring.predictions import ModelOutput, ScoredPredictions


class CentredModel(Model):
    def __init__(self, model: Model, centring: Centring) -> None:
        self.model, self.centring, self.class_names = model, centring, model.class_names

    def predict(self, data: DomainData) -> ModelOutput:
        return self.model.predict(self.centring(data))


class AdaptedModel(Model):
    """Where a domain must not be adapted to, it gives just what the plain model gives."""

    def __init__(self, plain: Model, centred: CentredModel, blend: Blend) -> None:
        self._plain, self.centred, self.blend = plain, centred, blend
        self.class_names, self.estimator = plain.class_names, plain.estimator

    @property
    def plain(self) -> Model:
        return self._plain

    @property
    def unguarded(self) -> Model:
        blend = replace(self.blend, limits=[np.inf] * len(self.blend.limits))
        return AdaptedModel(self._plain, self.centred, blend)

    def predict_at(self, data: DomainData, rows: np.ndarray, *how: Any) -> ModelOutput:  # type: ignore[override]
        beside = np.flatnonzero(np.isin(data.domain_ids, data.domain_ids[rows]))
        return super().predict_at(data, beside, *how).only(np.searchsorted(beside, rows))

    def predict(self, data: DomainData) -> ModelOutput:
        plain, named = self._plain.predict(data), data.named_domains
        if not named.any():
            return plain._replace(unadapted=np.full(len(data), NO_DOMAIN))
        centred, own, classes = self.centred.predict(data), self.class_names, self.blend.classes
        tables = plain.table(own, classes), centred.table(self.centred.class_names, classes)
        blended, refusals = self.blend(*tables, data.domain_ids)
        unadapted = np.where(named, refusals, NO_DOMAIN)[data.domain_ids]
        if not own:
            return ModelOutput(np.where(unadapted, plain.best, blended[:, 0]), unadapted=unadapted)
        blended = ModelOutput.of(blended).table(classes, own)
        blended /= blended.sum(1, keepdims=True)
        best, kept = np.where(unadapted, plain.best, blended.argmax(1)), unadapted[:, None] > 0
        if plain.probabilities is not None:
            blended = np.where(kept, plain.probabilities, blended)
            return ModelOutput(best, blended, blended, unadapted)
        if plain.ranks is None or centred.ranks is None:
            return ModelOutput(best, unadapted=unadapted)
        return ModelOutput(best, None, np.where(kept, plain.ranks, centred.ranks), unadapted)

    def embed(self, x: Inputs, rows: np.ndarray) -> np.ndarray:
        return self._plain.embed(x, rows)

    @property
    def weights(self) -> tuple[Tree, Tree]:
        return self._plain.weights

    def stored(self) -> tuple[Tree, dict[str, Any]]:
        (tree, about), how = self._plain.stored(), self.centred.centring
        centred_tree, centred_about = self.centred.model.stored()
        more = {"centred": centred_tree, "centring": {"columns": how.columns, "usual": how.usual}}
        described = {"form": how.form, "table_width": how.table_width, "blend": asdict(self.blend)}
        return tree | more, about | {"adapted": described | {"centred": centred_about}}


@dataclass(eq=False)
class _Settled(Learner):
    """It only repeats, on parts of the rows, what `learner` has done once."""

    learner: Learner

    def __post_init__(self) -> None:
        self.name = self.learner.name

    def applicable_options(
        self, config: TrainConfig, tuning: Tuning, asked: Sequence[str] = ()
    ) -> tuple[TrainConfig, Tuning]:
        return self.learner.applicable_options(config, tuning, asked)

    def check(self, config: TrainConfig, data: DomainData) -> None:
        self.learner.check(config, data)

    def fit(
        self, training: TrainRequest, progress: Progress, checkpoint: PathLike | None
    ) -> Outcome:
        return self.fit_untuned(training, progress)


@dataclass(eq=False)
class CentredLearner(_Settled):
    form: str
    config: TrainConfig

    def fit_all(
        self, trainings: Sequence[TrainRequest], at_once: int | None, progress: Progress
    ) -> Iterator[tuple[int, Outcome | DivergedError]]:
        for position, training in enumerate(trainings):
            centring, centred = centred_training(replace(training, config=self.config), self.form)
            outcome = self.learner.fit_untuned(centred, progress)
            yield position, outcome._replace(model=CentredModel(outcome.model, centring))


@dataclass(eq=False)
class AdaptedLearner(_Settled):
    config: TrainConfig
    centred: CentredLearner
    blend: Blend
    quick: bool

    def fit_all(
        self, trainings: Sequence[TrainRequest], at_once: int | None, progress: Progress
    ) -> Iterator[tuple[int, Outcome | DivergedError]]:
        for position, training in enumerate(trainings):
            plain = self.learner.fit_untuned(replace(training, config=self.config), progress)
            centred = self.centred.fit_untuned(training, progress).model
            assert isinstance(centred, CentredModel)
            yield (
                position,
                with_model(plain, AdaptedModel(plain.model, centred, self.blend), training),
            )

    def is_cheap_to_refit(self, outcome: Outcome, rows: int) -> bool:
        return self.quick


def centred_training(training: TrainRequest, form: str) -> tuple[Centring, TrainRequest]:
    """Validation rows may be too few to show their domains' means, so they are left out."""
    centring = Centring.of(form, training.data, training.selection.indices)
    return centring, replace(training, data=centring(training.data), validation=None, test=None)


def with_model(outcome: Outcome, model: Model, training: TrainRequest) -> Outcome:
    """With that model's answers on the held-out rows, also in the history of its epoch."""
    history = [dict(row) for row in outcome.history]
    kept = [row for row in history if outcome.best_epoch in (None, row.get("epoch"))][-1:]
    answers = {
        role: ScoredPredictions.of(model.predict(part), model.class_names, part)
        for role, part in training.held_out.items()
        if role in outcome.predictions
    }
    for row in kept:
        for role, each in answers.items():
            row |= {f"{role}_{k}": v for k, v in all_scores(each, outcome.config.metric).items()}
    return outcome._replace(model=model, history=history, predictions=answers)
