"""`Result`: a trained model with its history, and its file."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from domi_jax.backbones import Backbone
from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike
from domi_jax.core.formatting import html_table
from domi_jax.core.labels import remark_if_classes_look_measured
from domi_jax.core.progress import notices
from domi_jax.core.records import RunRecord
from domi_jax.core.types import EncoderLike, Name
from domi_jax.encoders.lookup import stored_encoder
from domi_jax.learners import ESTIMATORS
from domi_jax.learners.adapting.blend import Blend
from domi_jax.learners.adapting.centring import Centring
from domi_jax.learners.adapting.choosing import Adaptation, AdaptedFit
from domi_jax.learners.adapting.model import AdaptedModel, CentredModel
from domi_jax.learners.base import Model
from domi_jax.learners.config import TrainConfig, check_model
from domi_jax.learners.cross_validation import Fit
from domi_jax.learners.estimator import ArrayModel
from domi_jax.learners.files import read_checkpoint, write_checkpoint
from domi_jax.learners.network.trained import TrainedNetwork
from domi_jax.learners.targets import check_finite
from domi_jax.legacy.documents import upgraded_model
from domi_jax.legacy.readers.versions import LegacyReader
from domi_jax.loading.new_rows import NewRows, read_if_campaign, read_like
from domi_jax.models.network import Tree
from domi_jax.prediction.trust.acceptance import DEFAULT_ERROR
from domi_jax.prediction.trust.columns import (
    Predictions,
    as_labels,
    check_request,
    columns_of,
    spread,
    tell_of_unadapted,
    with_labels,
)
from domi_jax.prediction.trust.stored import Trust
from domi_jax.prediction.trust.uncertainty import AssessedPredictions, MissBounds
from domi_jax.report.score import score_sentences
from domi_jax.scoring.metrics import METRICS, best_score, scores_for_role
from domi_jax.scoring.predictions import ModelOutput, ScoredPredictions, baseline_predictions
from domi_jax.scoring.score import Score, class_scores
from domi_jax.training.fit_score import FitScore, remarks_on_validation

MODEL_FILE = "model.safetensors"


@dataclass(frozen=True, eq=False)
class Result:
    """A trained model.

    Attributes:
        history: per epoch, the `phase`, `epoch`, `step`, `loss`, the loss's parts if it has
            several, and the held-out metrics.
        best_epoch: the epoch of the best validation metric, whose weights these are. None
            without validation data: then they are the last epoch's.
        class_scores: for "validation" and "test", each class's rows, precision, recall and F1.
        baseline: the held-out `metrics` of always guessing the commonest class, or the mean.
        encoding: how raw inputs became those of the model.
        trained_on: the names of the domains that it learnt from.
        score: the metric on new domains, with its interval. None if nothing can tell.
        score_within: then, if rows could be held out, the metric on further rows of its domains.
        remarks: what to know about the score: why there is none, or what validation cost.
        record: of the training, if it was given a folder to write to.
        adaptation: if `adapt` was asked for, the `form` that was chosen and its `gain`.
        trust: its errors on held-out domains, and what the training domains looked like.
    """

    backbone: str
    config: TrainConfig
    best_epoch: int | None
    model: Model = field(repr=False)
    history: list[dict[str, Any]] = field(repr=False)
    class_scores: dict[str, list[dict[str, Any]]] = field(repr=False)
    baseline: dict[str, float] = field(repr=False)
    encoding: Encoding = field(repr=False)
    trained_on: list[Name] = field(repr=False)
    score: Score | None = None
    score_within: Score | None = field(default=None, repr=False)
    remarks: list[str] = field(default_factory=list, repr=False)
    record: RunRecord | None = field(default=None, repr=False)
    adaptation: Adaptation | None = field(default=None, repr=False)
    trust: Trust = field(default_factory=Trust, repr=False)

    @classmethod
    def of(cls, fit: Fit, fit_score: FitScore) -> "Result":
        """The last step of `train`. It keeps none of the data."""
        request, outcome, held_out = fit.request, fit.outcome, fit_score.held_out
        if remark := remark_if_classes_look_measured(outcome.model.class_names):
            notices.warning("%s", remark)
        history, predictions = list(outcome.history), dict(outcome.predictions)
        baseline: dict[str, float] = {}
        for role, data in request.held_out.items():
            guesses = baseline_predictions(request.data, request.selection.indices, data)
            baseline |= scores_for_role(role, guesses, outcome.config.metric)
        roles = list(request.held_out)
        if held_out is not None and fit_score.replaces_validation:
            metric = fit.scored_metric
            history[0] = history[0] | scores_for_role("validation", held_out.predictions, metric)
            baseline |= scores_for_role("validation", held_out.baseline, metric)
            predictions["validation"] = held_out.predictions
            roles.append("validation")
        score = held_out.score if held_out else None
        return cls(
            backbone=fit.learner.name,
            config=outcome.config,
            best_epoch=outcome.best_epoch,
            model=outcome.model,
            history=history,
            class_scores={
                role: _class_table(predictions[role]) for role in roles if outcome.model.class_names
            },
            baseline=baseline,
            encoding=request.data.encoding,
            trained_on=request.selection.domains,
            score=score if fit_score.on_new_domains else None,
            score_within=None if fit_score.on_new_domains else score,
            remarks=fit_score.remarks + remarks_on_validation(fit),
            adaptation=fit.adaptation if isinstance(fit, AdaptedFit) else None,
            trust=Trust() if held_out is None else Trust.of(fit, held_out),
        )

    @property
    def class_names(self) -> list[Name]:
        return self.model.class_names

    @property
    def task(self) -> str:
        return "classification" if self.class_names else "regression"

    @property
    def params(self) -> Tree:
        """A network's weights, as NumPy arrays in its standard shapes."""
        return self.model.weights[0]

    @property
    def stats(self) -> Tree:
        return self.model.weights[1]

    @property
    def metrics(self) -> dict[str, Any]:
        """The row of `history` that belongs to these weights."""
        last = self.history[-1]
        return (
            last if self.best_epoch is None else self.history[self.best_epoch - last["epoch"] - 1]
        )

    @property
    def estimator(self) -> Any:
        """The fitted clone of your own estimator, or None."""
        return self.model.estimator

    def _repr_html_(self) -> str:
        rows = [
            [
                f"{role} {metric.label}",
                *(metric.shown(scores[key]) for scores in (self.metrics, self.baseline)),
            ]
            for role in ("validation", "test")
            for name, metric in METRICS.items()
            if (key := f"{role}_{name}") in self.metrics and key in self.baseline
        ]
        kept = "" if self.best_epoch is None else f", at its best epoch ({self.best_epoch})"
        said = score_sentences(
            self.score or self.score_within, self.backbone, self.score is not None
        )
        note = " ".join([*said, *self.remarks, remark_if_classes_look_measured(self.class_names)])
        return html_table(f"{self.backbone}{kept}", ["Score", "Model", "Guessing"], rows, note)

    @property
    def test_accuracy(self) -> float | None:
        return self.metrics.get("test_accuracy")

    @property
    def maximal_accuracy(self) -> float | None:
        """The peak of test accuracy over epochs: an oracle figure, since the test set picks it."""
        return best_score(self.history, "test", "accuracy")

    def predict(self, x: NewRows, **reading: Any) -> np.ndarray:
        """A label for each row: a number, or a class by its name in the training data.

        Args:
            x: a file, a folder of images, a data frame, a `DomainData`, or a list of texts, SMILES
                or image paths, all matched to the training data by column name; or an array that is
                encoded as the training data's `x`.
            reading: keywords of `load`. A row that `skip_bad` leaves out gets None or NaN.
        """
        data = self._read(x, reading)
        return as_labels(spread(self._predicted(data).best, data, x), self.class_names)

    def probabilities(self, x: NewRows, **reading: Any) -> np.ndarray:
        """`[n, classes]`, in the order of `class_names`."""
        if not self.class_names:
            raise DomiError("a regression model gives no probabilities; use predict")
        data = self._read(x, reading)
        if (probabilities := self._predicted(data).probabilities) is None:
            raise DomiError(f"{self.backbone} has no predict_proba, so it gives no probabilities")
        return spread(probabilities, data, x)

    def sets(self, x: NewRows, coverage: float = 0.9, **reading: Any) -> np.ndarray:
        """bool `[n, classes]`. On new domains, that share of the sets holds the true class."""
        judged = self.assess(x, **reading)
        return spread(judged.sets(coverage), judged.data, x, False)

    def intervals(self, x: NewRows, coverage: float = 0.9, **reading: Any) -> np.ndarray:
        """`[n, 2]`. On new domains, that share of the intervals holds the true number."""
        judged = self.assess(x, **reading)
        return spread(judged.intervals(coverage), judged.data, x)

    def accepted(
        self,
        x: NewRows,
        error: float = DEFAULT_ERROR,
        misses: MissBounds | None = None,
        **reading: Any,
    ) -> np.ndarray:
        """A mask of the rows that need no review. Both bounds hold in nine uses of ten.

        Args:
            error: the greatest share of the accepted rows that may be wrong.
            misses: by class, the greatest share of its rows that may be accepted as another.
        """
        judged = self.assess(x, **reading)
        return spread(judged.accepted(error, misses), judged.data, x, False)

    def unlike(self, x: NewRows, **reading: Any) -> dict[Name, str]:
        """The domains of `x` that are unlike all training domains, each with the reason."""
        return self.assess(x, **reading).unlike

    def predictions(
        self,
        x: NewRows,
        *,
        coverage: float | None = None,
        error: float | None = None,
        misses: MissBounds | None = None,
        **reading: Any,
    ) -> Predictions:
        """Columns: "prediction", and where there are any, "probability_CLASS" for each class,
        "path", "domain" and "confidence". `coverage` adds "set", or "low" and "high". `error` adds
        "review", which is true for the rows that are not `accepted`.

        Given a campaign, or `label_sheets`, people's labels take the place of predictions, and
        "labelled_by" says "person" or "model".
        """
        check_request(self.class_names, coverage, error, misses)
        labelled = read_if_campaign(x, self, **reading)
        judged = self.assess(x if labelled is None else labelled, **reading)
        columns = columns_of(judged, x, coverage, error, misses)
        return columns if labelled is None else with_labels(columns, labelled, x)

    def assess(self, x: NewRows, **reading: Any) -> AssessedPredictions:
        """What all of those come from."""
        data = self._read(x, reading)
        return AssessedPredictions(data, self._predicted(data), self.class_names, self.trust)

    def features(self, x: NewRows, **reading: Any) -> np.ndarray:
        """A network's features `[n, d]`, in evaluation mode."""
        data = self._read(x, reading)
        return spread(check_finite(self.model.embed(data.x, np.arange(len(data)))), data, x)

    def _read(self, x: NewRows, reading: dict[str, Any]) -> DomainData:
        any_size = self.model.takes_any_image_size
        return read_like(x, self, role="x", any_size=any_size, **reading)

    def _predicted(self, data: DomainData) -> ModelOutput:
        predicted = self.model.predict(data)
        check_finite(predicted.best)
        if predicted.unadapted is not None:
            tell_of_unadapted(data, predicted.unadapted)
        return predicted

    def save(self, path: PathLike) -> None:
        """Write a safetensors file that `Result.load` reads."""
        tree, about = self.model.stored()
        about |= {name: getattr(self, name) for name in ("class_names", *_DESCRIBED)}
        about |= {"config": self.config.describe(), "encoding": self.encoding.document()}
        about |= {name: (score := getattr(self, name)) and score.document() for name in _SCORES}
        about = {
            "adapted": None,
            "adaptation": self.adaptation and self.adaptation.document(),
        } | about
        write_checkpoint(path, "model", tree | {"trust": self.trust.tensors()}, about)

    @classmethod
    def load(
        cls,
        path: PathLike,
        model: nn.Module | None = None,
        backbone: Backbone | None = None,
        *,
        encoder: EncoderLike | None = None,
    ) -> "Result":
        """A file holds no code, so give your own `model`, a `backbone` that has `predict`, and
        a function that was the `encoder`. A pretrained encoder is found by its stored name, unless
        you give another place for it."""
        path = Path(path) / MODEL_FILE if Path(path).is_dir() else path
        tensors, about, version = read_checkpoint(path, "model")
        try:
            about = upgraded_model(about, version)
            config = _stored_config(about["config"], model, path)
            learnt = _stored_model(tensors, about, config, backbone, path)
            encoding = _stored_encoding(about["encoding"], encoder, path)
            described = {name: about[name] for name in _DESCRIBED}
            described |= {
                name: about[name] and Score.from_document(about[name]) for name in _SCORES
            }
            described["trust"] = Trust.from_tensors(unflatten_dict(tensors, "/").get("trust", {}))
            if about["adaptation"]:
                described["adaptation"] = Adaptation.from_document(about["adaptation"])
            return cls(config=config, model=learnt, encoding=encoding, **described)
        except DomiError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise DomiError(f"{path} is a damaged model file: {error}") from error


def _class_table(predictions: ScoredPredictions) -> list[dict[str, Name]]:
    return [
        {
            "class": name,
            "rows": score.count,
            "precision": score.precision.mean if score.precision.count else 0.0,
            "recall": score.mean,
            "f1": score.f1,
        }
        for name, score in class_scores(predictions).items()
    ]


def as_result(model: Result | PathLike, encoder: EncoderLike | None = None) -> Result:
    if isinstance(model, Result):
        return model
    if not isinstance(model, str | os.PathLike):
        raise DomiError(f"model must be a Result or its path, not {type(model).__name__}")
    return Result.load(Path(model).expanduser(), encoder=encoder)


_DESCRIBED = (
    "backbone",
    "best_epoch",
    "history",
    "class_scores",
    "baseline",
    "trained_on",
    "remarks",
)
_SCORES = ("score", "score_within")


def _stored_encoding(document: dict[str, Any], encoder: Any, path: PathLike) -> Encoding:
    reader = document["reader"] and LegacyReader(document["reader"])
    encoding = Encoding.from_document(document | {"reader": reader})
    if encoder is None:
        return encoding
    if encoding.embedding is None:
        raise DomiError(f"{path} was trained without an encoder; give none")
    return encoding.with_encoder(stored_encoder(encoding.embedding, encoder))


def _stored_model(tensors: dict[str, np.ndarray], about: dict[str, Any], *network: Any) -> Model:
    """`network` is what else a network needs."""
    tree, plain = unflatten_dict(tensors, sep="/"), dict(about, adapted=None)
    if adapted := about["adapted"]:
        inner = flatten_dict(tree["centred"], sep="/")
        centring = Centring(adapted["form"], table_width=adapted["table_width"], **tree["centring"])
        centred = CentredModel(_stored_model(inner, plain | adapted["centred"], *network), centring)
        blend = Blend(**adapted["blend"])
        return AdaptedModel(_stored_model(tensors, plain, *network), centred, blend)
    if arrays := tree.get("arrays"):
        return ArrayModel(ESTIMATORS[about["backbone"]], arrays, about["class_names"])
    return TrainedNetwork.restored(tensors, about, *network)


def _stored_config(stored: dict[str, Any], model: Any, path: PathLike) -> TrainConfig:
    check_model(model)
    name, is_module, _ = (stored["model"] or "").partition("#")
    if bool(is_module) == isinstance(model, str | None):
        advice = (
            f"load it with Result.load(path, model={name}(...))" if is_module else "give no model"
        )
        raise DomiError(
            f"{path} holds the weights of {'your module' if is_module else 'a'} {name}; {advice}"
        )
    # Of a function or a mapping only the name is stored, and predictions need neither.
    plain = {key: value for key, value in stored.items() if "#" not in str(value)}
    plain["model"] = model if is_module else name or None
    return TrainConfig(**plain)
