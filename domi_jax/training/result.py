"""`Result`: a trained model with its history, and its file."""

import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from domi_jax.core.array_trees import Tree, nested
from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, user_path
from domi_jax.core.formatting import html_table
from domi_jax.core.labels import remark_if_classes_look_measured
from domi_jax.core.progress import Progress, notices, without_notices
from domi_jax.core.records import RunRecord
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import EncoderLike, Name
from domi_jax.data.conforming import conform_labels
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.data.seen_rows import SeenRows
from domi_jax.data.spurious import with_spurious
from domi_jax.learners.base import Adaptation, Model
from domi_jax.learners.coefficients import Coefficients
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.cross_validation import Fit
from domi_jax.learners.files import read_arrays_file, write_arrays_file
from domi_jax.learners.targets import check_finite
from domi_jax.legacy.calibrations import has_single_rows
from domi_jax.legacy.models import upgraded_model
from domi_jax.loading.new_rows import NewRows, read_if_campaign, read_like
from domi_jax.prediction.trust.acceptance import DEFAULT_ERROR
from domi_jax.prediction.trust.columns import (
    Predictions,
    align_with_source,
    as_labels,
    prediction_columns,
    warn_of_unadapted,
    with_given_labels,
)
from domi_jax.prediction.trust.own_rows import Training
from domi_jax.prediction.trust.stored import Trust
from domi_jax.prediction.trust.uncertainty import AssessedPredictions, MissBounds, check_options
from domi_jax.report.score import score_sentences
from domi_jax.report.trade import trade_table
from domi_jax.scoring.metrics import METRICS, History, best_score, scores_for_role
from domi_jax.scoring.predictions import ScoredPredictions, baseline_predictions
from domi_jax.scoring.score import Score, class_scores
from domi_jax.scoring.trade import Trade
from domi_jax.training.fit_score import FitScore, remarks_on_validation
from domi_jax.training.pooled_encoding import pooled_encoding, with_rounded_ranges
from domi_jax.training.restoring import restored_config, restored_encoding, restored_model

if TYPE_CHECKING:
    import flax.linen as nn

    from domi_jax.backbones import Backbone
    from domi_jax.prediction.export.file import Exported

MODEL_FILE = "model.safetensors"
_STORED_AS_THEY_ARE = (
    "backbone",
    "best_epoch",
    "history",
    "class_scores",
    "baseline",
    "trained_on",
    "remarks",
)


class ReadKeywords(LoadKeywords, total=False):
    """How to read the rows that a model is to predict."""

    options: LoadOptions | None
    split: str
    progress: Progress


@dataclass(frozen=True, eq=False)
class Result:
    """A trained model.

    Attributes:
        history: per epoch, the `phase`, `epoch`, `step`, `loss`, the loss's parts if it has
            several, and the held-out metrics.
        best_epoch: the epoch that the validation rows picked, whose weights these are. None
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
        trade: with `spurious`, the `worst_group` and the `whole`, `before` and `after`.
        trust: its errors on held-out domains, and what the training rows had in common.
        seen: recognises its training rows in a set of rows. None for an earlier release's model.
        renames: for each earlier name of a class that its campaign had renamed, the model's name.
    """

    backbone: str
    config: TrainConfig
    best_epoch: int | None
    model: Model = field(repr=False)
    history: History = field(repr=False)
    class_scores: dict[str, list[dict[str, Name]]] = field(repr=False)
    baseline: dict[str, float] = field(repr=False)
    encoding: Encoding = field(repr=False)
    trained_on: list[Name] = field(repr=False)
    score: Score | None = None
    score_within: Score | None = field(default=None, repr=False)
    remarks: list[str] = field(default_factory=list, repr=False)
    record: RunRecord | None = field(default=None, repr=False)
    adaptation: Adaptation | None = field(default=None, repr=False)
    trust: Trust = field(default_factory=Trust, repr=False)
    seen: SeenRows | None = field(default=None, repr=False)
    renames: dict[str, str] = field(default_factory=dict, repr=False)
    trade: Trade | None = field(default=None, repr=False)

    @classmethod
    def of(cls, fit: Fit, fit_score: FitScore) -> "Result":
        """The last step of `train`. It keeps none of the data."""
        request, outcome, held_out = fit.request, fit.outcome, fit_score.held_out
        if remark := remark_if_classes_look_measured(outcome.model.class_names):
            notices.warning("%s", remark)
        history, predictions = list(outcome.history), dict(outcome.predictions)
        baseline: dict[str, float] = {}
        for trained in filter(None, (fit.picking, request)):
            for role, data in trained.held_out.items():
                guesses = baseline_predictions(trained.data, trained.selection.indices, data)
                baseline |= scores_for_role(role, guesses, outcome.config.metric)
        needed_no_validation = not fit.learner.has_epochs and request.validation is None
        if held_out is not None and fit.auto_validation and needed_no_validation:
            # The metrics of the scored rows are reported in the place of validation's.
            metric = fit.scored_metric
            history[0] = history[0] | scores_for_role("validation", held_out.predictions, metric)
            baseline |= scores_for_role("validation", held_out.baseline, metric)
            predictions["validation"] = held_out.predictions
        score = held_out.score if held_out else None
        has_classes, rows = bool(outcome.model.class_names), request.selection.indices
        encoding = request.data.encoding
        if outcome.model.estimator is None:  # a user's estimator is never stored
            encoding = pooled_encoding(request.data, rows)
        return cls(
            backbone=fit.learner.name,
            config=outcome.config,
            best_epoch=outcome.best_epoch,
            model=outcome.model,
            history=history,
            class_scores={
                role: _class_table(scored) for role, scored in predictions.items() if has_classes
            },
            baseline=baseline,
            encoding=encoding,
            trained_on=request.selection.domains,
            score=score if fit_score.on_new_domains else None,
            score_within=None if fit_score.on_new_domains else score,
            remarks=[*fit_score.remarks, *outcome.remarks, *remarks_on_validation(fit)],
            adaptation=fit.adaptation,
            trust=Trust.of(fit, held_out),
            seen=_seen_rows(request.data, rows, encoding),
            renames=dict(fit.data.renames),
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
        return getattr(self.model.plain, "params", {})

    @property
    def stats(self) -> Tree:
        return getattr(self.model.plain, "stats", {})

    @property
    def metrics(self) -> dict[str, float]:
        """The row of `history` that belongs to these weights."""
        last = self.history[-1]
        if self.best_epoch is None:
            return last
        epochs_since_best = int(last["epoch"]) - self.best_epoch
        return self.history[-1 - epochs_since_best]

    @property
    def estimator(self) -> Any:
        """The fitted clone of your own estimator, or None."""
        return self.model.estimator

    @property
    def coefficients(self) -> Coefficients | None:
        """Those of a `linear` model, in the columns' own units. None for any other."""
        return Coefficients.of(self.model, self.encoding)

    def _repr_html_(self) -> str:
        rows = [
            [
                f"{role} {metric.label}",
                metric.shown(self.metrics[key]),
                metric.shown(self.baseline[key]),
            ]
            for role in ("validation", "test")
            for name, metric in METRICS.items()
            if (key := f"{role}_{name}") in self.metrics and key in self.baseline
        ]
        epoch = "" if self.best_epoch is None else f", at its best epoch ({self.best_epoch})"
        score = self.score or self.score_within
        sentences = score_sentences(score, self.backbone, self.score is not None)
        sentences = [*sentences, *self.remarks, remark_if_classes_look_measured(self.class_names)]
        note = " ".join(sentences)
        html = html_table(f"{self.backbone}{epoch}", ["Score", "Model", "Guessing"], rows, note)
        if self.trade:
            table = trade_table(self.trade)
            html += html_table(table.title, table.cells()[0], table.rows, table.note)
        return html + self.coefficients._repr_html_() if self.coefficients else html

    @property
    def test_accuracy(self) -> float | None:
        return self.metrics.get("test_accuracy")

    @property
    def maximal_accuracy(self) -> float | None:
        """The peak of test accuracy over epochs: an oracle figure, since the test set picks it."""
        return best_score(self.history, "test", "accuracy")

    def predict(self, x: NewRows, **reading: Unpack[ReadKeywords]) -> np.ndarray:
        """A label for each row: a number, or a class by its name in the training data.

        Args:
            x: a file, a folder of images, a data frame, a `DomainData`, or a list of texts, SMILES
                or image paths, all matched to the training data by column name; or an array that is
                encoded as the training data's `x`.
            reading: keywords of `load`. A row that `skip_bad` leaves out gets None or NaN.
        """
        assessed = self.assess(x, **reading)
        best = align_with_source(assessed.output.best, assessed.data, x)
        return as_labels(best, self.class_names)

    def probabilities(self, x: NewRows, **reading: Unpack[ReadKeywords]) -> np.ndarray:
        """`[n, classes]`, in the order of `class_names`."""
        if not self.class_names:
            raise DomiError("a regression model gives no probabilities; use predict")
        assessed = self.assess(x, **reading)
        if (probabilities := assessed.output.probabilities) is None:
            raise DomiError(f"{self.backbone} has no predict_proba, so it gives no probabilities")
        return align_with_source(probabilities, assessed.data, x)

    @one_blas_thread
    def sets(
        self, x: NewRows, coverage: float = 0.9, **reading: Unpack[ReadKeywords]
    ) -> np.ndarray:
        """bool `[n, classes]`. On new domains, that share of the sets holds the true class."""
        assessed = self.assess(x, **reading)
        return align_with_source(assessed.sets(coverage), assessed.data, x, fill=False)

    @one_blas_thread
    def intervals(
        self, x: NewRows, coverage: float = 0.9, **reading: Unpack[ReadKeywords]
    ) -> np.ndarray:
        """`[n, 2]`. On new domains, that share of the intervals holds the true number."""
        assessed = self.assess(x, **reading)
        return align_with_source(assessed.intervals(coverage), assessed.data, x)

    @one_blas_thread
    def accepted(
        self,
        x: NewRows,
        error: float = DEFAULT_ERROR,
        misses: MissBounds | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> np.ndarray:
        """A mask of the rows that need no review. Both bounds hold in nine uses of ten.

        On a campaign, its random labels carry them too, and rows with an answer are left out.

        Args:
            error: the greatest share of the accepted rows that may be wrong.
            misses: by class, the greatest share of its rows that may be accepted as another.
        """
        assessed = self.assess(x, **reading)
        return align_with_source(assessed.accepted(error, misses), assessed.data, x, fill=False)

    def unlike(self, x: NewRows, **reading: Unpack[ReadKeywords]) -> dict[Name, str]:
        """The domains of `x` in which most rows are unfamiliar, each with the reason."""
        return self.assess(x, **reading).unlike

    @one_blas_thread
    def predictions(
        self,
        x: NewRows,
        *,
        coverage: float | None = None,
        error: float | None = None,
        misses: MissBounds | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> Predictions:
        """Columns: "prediction", and where there are any, "probability_CLASS" for each class,
        "path", "domain" and "confidence". `coverage` adds "set", or "low" and "high". `error` adds
        "review", which is true for the rows that are not `accepted`. If some rows are unlike the
        training rows, "unfamiliar" says why.

        Given a campaign, or `label_sheets`, people's labels take the place of predictions, and
        "labelled_by" says "person" or "model".
        """
        check_options(self.class_names, coverage, error, misses)
        assessed = self.assess(x, **reading)
        columns = prediction_columns(assessed, x, coverage, error, misses)
        return with_given_labels(columns, assessed.data, x) if assessed.data.added else columns

    @one_blas_thread
    def assess(self, x: NewRows, **reading: Unpack[ReadKeywords]) -> AssessedPredictions:
        """Reads and predicts `x` once, for any of `sets`, `intervals`, `accepted` and `unlike`."""
        campaign = read_if_campaign(x, self, **reading)
        if campaign is not None and self.config.spurious:
            with suppress(DomiError):  # only a refit needs the values, and a bound can do without
                campaign = with_spurious(campaign, self.config.spurious)
        data = self._read(campaign or x, reading)
        if data.added is not None and data.y is not None and self.class_names:
            data = conform_labels(data, self)
        output = self.model.predict(data)
        check_finite(output.best)
        if output.unadapted is not None:
            warn_of_unadapted(data, output.unadapted)
        training = partial(self.training, data)
        return AssessedPredictions(
            data, output, self.class_names, self.trust, self.trained_on, training
        )

    def training(self, data: DomainData) -> Training:
        """A model of another campaign, or of none, may still have got these labels in a file."""
        learnt = self.trust.rounds.mask(data) if self.trust.rounds else None
        if learnt is None and self.seen is not None:
            learnt = self.seen.suspected(data, self.trained_on)
        elif learnt is None:
            learnt = data.labelled & data.in_domains(self.trained_on)
        settings = {name: value.item() for name, value in self.trust.settings.items()}
        config = self.config
        if self.trust.class_weights is not None:
            weights = zip(self.class_names, self.trust.class_weights.tolist(), strict=True)
            config = replace(config, class_weights=dict(weights))
        return Training(self.model, config, settings, learnt, self.trained_on)

    @one_blas_thread
    def features(self, x: NewRows, **reading: Unpack[ReadKeywords]) -> np.ndarray:
        """A network's features `[n, d]`, in evaluation mode."""
        data = self._read(x, reading)
        features = self.model.plain.embed(data.x, np.arange(len(data)))
        return align_with_source(check_finite(features), data, x)

    def _read(self, x: NewRows, reading: ReadKeywords) -> DomainData:
        return read_like(x, self, role="x", any_size=self.model.takes_any_image_size, **reading)

    def save(self, path: PathLike) -> None:
        """Write a safetensors file that `Result.load` reads."""
        model = self.model.stored()
        description = {
            "adapted": None,  # unless the model's own description says otherwise
            "adaptation": self.adaptation.document() if self.adaptation else None,
            **model.description,
            "class_names": self.class_names,
            **{name: getattr(self, name) for name in _STORED_AS_THEY_ARE},
            "config": self.config.describe(),
            "encoding": self.encoding.document(),
            **({"renames": self.renames} if self.renames else {}),
            **({"trade": self.trade.document()} if self.trade else {}),
            "score": self.score and self.score.document(),
            "score_within": self.score_within and self.score_within.document(),
        }
        arrays = model.arrays | {
            "trust": asdict(self.trust),
            "seen": self.seen and asdict(self.seen),
        }
        write_arrays_file(path, "model", arrays, description)

    def export(self, path: PathLike, *, overwrite: bool = False) -> "Exported":
        """Write an ONNX file, which needs only ONNX Runtime. Print the result for how to run it."""
        from domi_jax.prediction.export.file import export  # onnx is slow to import

        is_earlier = self.seen is None
        return export(
            self.model,
            self.encoding,
            self.backbone,
            path,
            overwrite=overwrite,
            is_earlier=is_earlier,
        )

    @classmethod
    def load(
        cls,
        path: PathLike,
        model: "nn.Module | None" = None,
        backbone: "Backbone | None" = None,
        *,
        encoder: EncoderLike | None = None,
    ) -> "Result":
        """A file holds no code, so give your own `model`, a `backbone` that has `predict`, and
        a function that was the `encoder`. A pretrained encoder is found by its stored name, unless
        you give another place for it."""
        path = user_path(path)
        path = path / MODEL_FILE if path.is_dir() else path
        file = read_arrays_file(path, "model")
        try:
            stored = upgraded_model(file.description, file.version)
            config = restored_config(stored["config"], model, path)
            adaptation, tree = stored["adaptation"], nested(file.tensors)
            encoding = restored_encoding(stored["encoding"], encoder, path)
            is_pooled = not has_single_rows(file.version)
            read_trust = Trust.from_tensors if is_pooled else Trust.from_single_rows
            return cls(
                config=config,
                model=restored_model(file.tensors, stored, config, backbone, path),
                encoding=encoding if is_pooled else with_rounded_ranges(encoding),
                adaptation=Adaptation.from_document(adaptation) if adaptation else None,
                trust=read_trust(tree.get("trust", {})),
                seen=SeenRows(**tree["seen"]) if "seen" in tree else None,
                renames=stored.get("renames", {}),
                trade=Trade.from_document(stored["trade"]) if "trade" in stored else None,
                score=stored["score"] and Score.from_document(stored["score"]),
                score_within=stored["score_within"] and Score.from_document(stored["score_within"]),
                **{name: stored[name] for name in _STORED_AS_THEY_ARE},
            )
        except DomiError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise DomiError(f"{path} is a damaged model file: {error}") from error


def _seen_rows(data: DomainData, rows: np.ndarray, stored: Encoding) -> SeenRows:
    """Of the rows as they will be read again, since the `stored` encoding is rounded."""
    if stored != data.encoding:
        with without_notices():
            data, rows = read_like(data.subset(rows), stored), np.arange(len(rows))
    return SeenRows.of(data, rows)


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
    return Result.load(model, encoder=encoder)
