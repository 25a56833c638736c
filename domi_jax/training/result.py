"""`Result`: a trained model with its history, and its file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np
from flax.traverse_util import unflatten_dict

from domi_jax.backbones import Backbone
from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike
from domi_jax.core.labels import doubt_about_classes
from domi_jax.core.notebook import html_table
from domi_jax.core.records import RunRecord
from domi_jax.core.types import EncoderLike, Name
from domi_jax.data.new_inputs import NewRows, read_like
from domi_jax.encoders import encoder_of
from domi_jax.learners import ESTIMATORS
from domi_jax.learners.base import Model
from domi_jax.learners.config import TrainConfig, check_model
from domi_jax.learners.estimator import ArrayModel
from domi_jax.learners.files import read_checkpoint, write_checkpoint
from domi_jax.learners.network.trained import TrainedNetwork
from domi_jax.learners.targets import check_finite
from domi_jax.legacy.documents import upgraded_model
from domi_jax.legacy.readers import Reader
from domi_jax.models.network import Tree
from domi_jax.report.score import score_sentences
from domi_jax.scoring.answers import Predicted
from domi_jax.scoring.metrics import METRICS, best_score
from domi_jax.scoring.score import Score

MODEL = "model.safetensors"


class Predictions(dict[str, np.ndarray]):
    """Columns by name, with a value for each row of the input."""

    index: Any = None

    def to_frame(self) -> Any:
        """A pandas frame, with the index of the input if it had one."""
        import pandas as pd

        return pd.DataFrame(dict(self), index=self.index)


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
        note = " ".join([*said, *self.remarks, doubt_about_classes(self.class_names)])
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
        return self._labels(_spread(self._predicted(data).best, data, x))

    def probabilities(self, x: NewRows, **reading: Any) -> np.ndarray:
        """`[n, classes]`, in the order of `class_names`."""
        if not self.class_names:
            raise DomiError("a regression model gives no probabilities; use predict")
        data = self._read(x, reading)
        if (probabilities := self._predicted(data).probabilities) is None:
            raise DomiError(f"{self.backbone} has no predict_proba, so it gives no probabilities")
        return _spread(probabilities, data, x)

    def predictions(self, x: NewRows, **reading: Any) -> Predictions:
        """Columns: "prediction", "probability_CLASS" for each class, and for image files "path"."""
        data = self._read(x, reading)
        best, probabilities, _ = self._predicted(data)
        columns = Predictions(prediction=self._labels(_spread(best, data, x)))
        columns.index = getattr(x, "index", None) if hasattr(x, "iloc") else None
        if probabilities is not None:
            names = (f"probability_{name}" for name in self.class_names)
            columns.update(zip(names, _spread(probabilities, data, x).round(6).T, strict=True))
        if data.provenance is not None and data.origin_name == "path":
            columns["path"] = data.origins if isinstance(x, DomainData) else data.provenance.origins
        return columns

    def features(self, x: NewRows, **reading: Any) -> np.ndarray:
        """A network's features `[n, d]`, in evaluation mode."""
        data = self._read(x, reading)
        return _spread(check_finite(self.model.embed(data.x, np.arange(len(data)))), data, x)

    def _read(self, x: NewRows, reading: dict[str, Any]) -> DomainData:
        any_size = self.model.takes_any_image_size
        return read_like(x, self.encoding, role="x", any_size=any_size, **reading)

    def _predicted(self, data: DomainData) -> Predicted:
        predicted = self.model.predict(data)
        check_finite(predicted.best)
        return predicted

    def _labels(self, best: np.ndarray) -> np.ndarray:
        if not self.class_names:
            return best
        labels, skipped = (
            np.array(self.class_names)[np.nan_to_num(best).astype(int)],
            np.isnan(best),
        )
        return np.where(skipped, np.array(None), labels) if skipped.any() else labels

    def save(self, path: PathLike) -> None:
        """Write a safetensors file that `Result.load` reads."""
        tree, about = self.model.stored()
        about |= {name: getattr(self, name) for name in ("class_names", *_DESCRIBED)}
        about |= {"config": self.config.describe(), "encoding": self.encoding.document()}
        about |= {name: (score := getattr(self, name)) and score.document() for name in _SCORES}
        write_checkpoint(path, "model", tree, about)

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
        path = Path(path) / MODEL if Path(path).is_dir() else path
        tensors, about, version = read_checkpoint(path, "model")
        try:
            about = upgraded_model(about, version)
            config = _stored_config(about["config"], model, path)
            learnt: Model
            if arrays := unflatten_dict(tensors, sep="/").get("arrays"):
                learnt = ArrayModel(ESTIMATORS[about["backbone"]], arrays, about["class_names"])
            else:
                learnt = TrainedNetwork.restored(tensors, about, config, backbone, path)
            encoding = _stored_encoding(about["encoding"], encoder, path)
            described = {name: about[name] for name in _DESCRIBED}
            described |= {
                name: about[name] and Score.from_document(about[name]) for name in _SCORES
            }
            return cls(config=config, model=learnt, encoding=encoding, **described)
        except DomiError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise DomiError(f"{path} is a damaged model file: {error}") from error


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
    reader = document["reader"] and Reader(document["reader"])
    encoding = Encoding.from_document(document | {"reader": reader})
    if encoder is None:
        return encoding
    if encoding.embedding is None:
        raise DomiError(f"{path} was trained without an encoder; give none")
    return encoding.with_encoder(encoder_of(encoding.embedding, encoder))


def _spread(found: np.ndarray, data: DomainData, source: Any) -> np.ndarray:
    """With NaN for each row of the `source` that `data` left out."""
    rows = data.provenance
    if isinstance(source, DomainData) or rows is None or len(rows.origins) == len(found):
        return found
    spread = np.full(
        (len(rows.origins), *found.shape[1:]), np.nan, np.result_type(found, np.float32)
    )
    spread[rows.positions] = found
    return spread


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
