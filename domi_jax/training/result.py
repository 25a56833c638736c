"""`Result`: a trained model with its history, and its file."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from domi_jax.backbones import Backbone, Phase
from domi_jax.core import version1
from domi_jax.core.data import DomainData, Name
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike
from domi_jax.core.labels import doubt_about_classes
from domi_jax.core.metrics import METRICS, Guesses, find_metric
from domi_jax.core.notebook import html_table
from domi_jax.data.new_inputs import read_like
from domi_jax.data.recoding import frame_of
from domi_jax.devices import Layout
from domi_jax.embedding import encoder_of
from domi_jax.learners import ESTIMATORS
from domi_jax.learners.base import Fitted, Stored
from domi_jax.models.network import Tree
from domi_jax.training.checkpoints import read_checkpoint, restore, write_checkpoint
from domi_jax.training.config import TrainConfig, check_model, make_phase
from domi_jax.training.feed import Feed, Inputs, Scaling, flat
from domi_jax.training.labels import LabelScale, readable
from domi_jax.training.metrics import Answers
from domi_jax.training.programs import Predictor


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
        params, stats: NumPy weights in the model's standard shapes.
        class_scores: for "validation" and "test", each class's rows, precision, recall and F1.
        phase, domains: the backbone's last phase, which predicts, and the domains that it knew.
        answers: what these weights gave on the held-out rows. A file does not keep them.
        encoding: how raw inputs became those of the network.
        baseline: the held-out `metrics` of always guessing the commonest class, or the mean.
        fitted: the model, if it is no network. Then `history` is one row, without weights.
    """

    backbone: str
    config: TrainConfig
    input_shape: tuple[int, ...]
    class_names: list[Name]
    best_epoch: int | None
    history: list[dict[str, Any]] = field(repr=False)
    params: Tree = field(repr=False)
    stats: Tree = field(repr=False)
    scaling: Scaling = field(repr=False)
    label_scale: LabelScale | None = field(default=None, repr=False)
    class_scores: dict[str, list[dict[str, Any]]] = field(default_factory=dict, repr=False)
    phase: type[Phase] = field(default=Phase, repr=False)
    domains: int = field(default=1, repr=False)
    answers: dict[str, Answers] = field(default_factory=dict, repr=False)
    encoding: Encoding = field(default=Encoding("vectors", ()), repr=False)
    baseline: dict[str, float] = field(default_factory=dict, repr=False)
    fitted: Fitted | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.encoding.shape:
            object.__setattr__(self, "encoding", version1.model_encoding(self.input_shape))

    @property
    def task(self) -> str:
        return "classification" if self.label_scale is None else "regression"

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
        return self.fitted and self.fitted.estimator

    def _repr_html_(self) -> str:
        rows = [
            [
                f"{role} {metric.label}",
                *(metric.shown(own[key]) for own in (self.metrics, self.baseline)),
            ]
            for role in ("validation", "test")
            for name, metric in METRICS.items()
            if (key := f"{role}_{name}") in self.metrics and key in self.baseline
        ]
        kept = "" if self.best_epoch is None else f", at its best epoch ({self.best_epoch})"
        note = (
            doubt_about_classes(self.class_names) if rows else "Give validation or test for scores."
        )
        return html_table(f"{self.backbone}{kept}", ["Score", "Model", "Guessing"], rows, note)

    @property
    def test_accuracy(self) -> float | None:
        return self.metrics.get("test_accuracy")

    @property
    def maximal_accuracy(self) -> float | None:
        """The peak of test accuracy over epochs: an oracle figure, since the test set picks it."""
        return best_score(self.history, "test", "accuracy")

    def predict(self, x: Any, **reading: Any) -> np.ndarray:
        """A label for each row: a number, or a class by its name in the training data.

        Args:
            x: a file, a folder of images, a data frame, a `DomainData`, or a list of texts, SMILES
                or image paths, all matched to the training data by column name; or an array that is
                encoded as the training data's `x`.
            reading: keywords of `load`. A row that `skip_bad` leaves out gets None or NaN.
        """
        data = self._read(x, reading)
        return self._labels(_spread(self._guesses(data).best, data, x))

    def probabilities(self, x: Any, **reading: Any) -> np.ndarray:
        """`[n, classes]`, in the order of `class_names`."""
        if self.label_scale:
            raise DomiError("a regression model gives no probabilities; use predict")
        data = self._read(x, reading)
        if (odds := self._guesses(data).odds) is None:
            raise DomiError(f"{self.backbone} has no predict_proba, so it gives no probabilities")
        return _spread(odds, data, x)

    def predictions(self, x: Any, **reading: Any) -> Predictions:
        """Columns: "prediction", "probability_CLASS" for each class, and for image files "path"."""
        data = self._read(x, reading)
        best, odds, _ = self._guesses(data)
        columns = Predictions(prediction=self._labels(_spread(best, data, x)))
        columns.index = x.index if hasattr(x, "iloc") else None
        if odds is not None:
            names = (f"probability_{name}" for name in self.class_names)
            columns.update(zip(names, _spread(odds, data, x).round(6).T, strict=True))
        if (paths := data.source_paths) is not None:
            columns["path"] = paths[data.in_source()[0]] if isinstance(x, DomainData) else paths
        return columns

    def features(self, x: Any, **reading: Any) -> np.ndarray:
        """A network's features `[n, d]`, in evaluation mode."""
        if self.fitted:
            raise DomiError(f"{self.backbone} is no network, so it has no features")
        data = self._read(x, reading)
        return _spread(_finite(outputs(self, "features", data.x, np.arange(len(data)))), data, x)

    def _read(self, x: Any, reading: dict[str, Any]) -> DomainData:
        return read_like(x, self.encoding, role="x", any_size=not self.fitted, **reading)

    def _guesses(self, data: DomainData) -> Guesses:
        if self.fitted:
            guesses = self.fitted.guess(flat(data.x[:]), partial(frame_of, data))
            return guesses._replace(best=_finite(guesses.best))
        logits = _finite(outputs(self, "logits", data.x, np.arange(len(data))))
        return Guesses.of(readable(logits, self.label_scale))

    def _labels(self, best: np.ndarray) -> np.ndarray:
        if self.label_scale:
            return best
        labels, skipped = (
            np.array(self.class_names)[np.nan_to_num(best).astype(int)],
            np.isnan(best),
        )
        return np.where(skipped, np.array(None), labels) if skipped.any() else labels

    def save(self, path: PathLike) -> None:
        """Write a safetensors file that `Result.load` reads."""
        about = {name: getattr(self, name) for name in _DESCRIBED}
        about |= {"config": self.config.describe(), "own_predict": self.phase.overrides("predict")}
        about["encoding"] = asdict(self.encoding.with_encoder(None))
        tree = {"params": self.params, "stats": self.stats, "scaling": self.scaling._asdict()}
        tree |= {"arrays": dict(self.fitted.arrays())} if self.fitted else {}
        write_checkpoint(path, "model", tree, about)

    @classmethod
    def load(
        cls,
        path: PathLike,
        model: Any = None,
        backbone: Backbone | None = None,
        *,
        encoder: Any = None,
    ) -> "Result":
        """A file holds no code, so give your own `model`, a `backbone` that has `predict`, and
        a function that was the `encoder`. A pretrained encoder is found by its stored name, unless
        you give another place for it."""
        tensors, about = read_checkpoint(path, "model")
        tree = unflatten_dict(tensors, sep="/")
        if about.pop("own_predict", False) and backbone is None:
            raise DomiError(
                f"{path} predicts by the code of its backbone {about.get('backbone')!r}; load it "
                "with Result.load(path, backbone=...)"
            )
        try:
            scale = about.get("label_scale")
            if "arrays" in tree:
                learner = ESTIMATORS[about["backbone"]]
                about["fitted"], tree["params"] = Stored(learner, tree["arrays"], not scale), {}
            about |= {
                "config": _stored_config(about["config"], model, path),
                "input_shape": tuple(about["input_shape"]),
                "scaling": Scaling(**tree["scaling"]),
                "label_scale": scale and LabelScale(*scale),
                "phase": Phase if backbone is None else backbone.phases[-1],
            }
            if "encoding" in about:
                earlier = {"version2": True} if "baseline" not in about else {}
                about["encoding"] = Encoding.from_document(about["encoding"] | earlier)
            if encoder is not None:
                about["encoding"] = _with_encoder(about.get("encoding"), encoder, path)
            params, stats = tree["params"], tree.get("stats", {})
            if model is not None:
                encoder, own = _fitted(about["config"], about["input_shape"], tensors, path)
                params, stats = params | encoder, stats | own
            return cls(params=params, stats=stats, **about)
        except (KeyError, TypeError) as error:
            raise DomiError(f"{path} is a damaged model file: {error}") from error


_DESCRIBED = (
    *("backbone", "input_shape", "class_names", "best_epoch", "history"),
    *("label_scale", "class_scores", "domains", "baseline"),
)


def _with_encoder(encoding: Encoding | None, given: Any, path: PathLike) -> Encoding:
    if encoding is None or encoding.embedding is None:
        raise DomiError(f"{path} was trained without an encoder; give none")
    return encoding.with_encoder(encoder_of(encoding.embedding, given))


def _finite(found: np.ndarray) -> np.ndarray:
    if not (finite := np.isfinite(found).reshape(len(found), -1).all(axis=1)).all():
        raise DomiError(f"index {np.argmin(finite)} of x is too large for the model's numbers")
    return found


def _spread(found: np.ndarray, data: DomainData, source: Any) -> np.ndarray:
    """With NaN for each row of the `source` that `data` left out."""
    places, total = data.in_source()
    if isinstance(source, DomainData) or total == len(found):
        return found
    spread = np.full((total, *found.shape[1:]), np.nan, np.result_type(found, np.float32))
    spread[places] = found
    return spread


def _stored_config(stored: dict[str, Any], model: Any, path: PathLike) -> TrainConfig:
    check_model(model)
    name, own, _ = (stored["model"] or "").partition("#")
    if bool(own) == isinstance(model, str | None):
        advice = f"load it with Result.load(path, model={name}(...))" if own else "give no model"
        raise DomiError(
            f"{path} holds the weights of {'your module' if own else 'a'} {name}; {advice}"
        )
    # Of a function or a mapping only the name is stored, and predictions need neither.
    plain = {key: value for key, value in stored.items() if "#" not in str(value)}
    plain["model"] = model if own else name or None
    return TrainConfig(**plain)


def _fitted(
    config: TrainConfig, shape: tuple[int, ...], tensors: dict[str, np.ndarray], path: PathLike
) -> tuple[Tree, Tree]:
    """The stored parameters and statistics of a user's module, if they are of its form."""
    shapes = config.network(shape, Layout.one_run(jax.local_devices())).shapes()
    form = {"params": {"encoder": shapes["params"]}, "stats": shapes["stats"]}
    stored = sum(name.startswith(("params/encoder/", "stats/collections/")) for name in tensors)
    with suppress(DomiError):
        tree = restore(form, tensors, path)
        alike = jax.tree.leaves(jax.tree.map(lambda a, b: a.shape == b.shape, tree, form))
        if all(alike) and len(alike) == stored + 1:  # the one more is the noise
            return tree["params"], tree["stats"]
    raise DomiError(
        f"{path} holds the weights of a module with other layers than {config.model_name}"
    )


def best_score(history: list[dict[str, Any]], role: str, metric: str) -> float | None:
    scores = (row[f"{role}_{metric}"] for row in history if f"{role}_{metric}" in row)
    return max(scores, key=lambda score: find_metric(metric).sign * score, default=None)


def outputs(result: Result, output: str, x: Inputs, rows: np.ndarray) -> np.ndarray:
    """The "features" or "logits" of `x[rows]`, read as they are needed."""
    layout = Layout.one_run(jax.local_devices())
    network = result.config.network(_network_input(result, x.shape[1:]), layout).on_one_device()
    layout = layout.over_cores(network)
    params = result.params | {"encoder": network.pack(result.params["encoder"])}
    kind, domains = result.phase, result.domains
    if not kind.overrides("predict"):  # then all backbones share one program
        kind, domains, params = Phase, 1, {name: params[name] for name in ("encoder", "classes")}
    weights = layout.place([(params, result.stats, result.scaling)])
    predictor = Predictor(layout, [x], [rows], Feed(layout, [x], None))
    return predictor(output, make_phase(kind, network, len(result.class_names), domains), *weights)[
        0
    ]


def _network_input(result: Result, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A ResNet pools over space, so it takes any image size; the other models take their own."""
    expected = result.input_shape
    if len(shape) == len(expected) == 3 and shape[-1] in (1, expected[-1]):
        shape = (*shape[:2], expected[-1])
        if result.config.model in ("resnet18", "resnet50"):
            return shape
    if shape != expected:
        raise DomiError(f"x has rows of shape {shape}, but the model was trained on {expected}")
    return shape
