"""A user's estimator, by scikit-learn's contract."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.fingerprints import fingerprint, name_of
from domi_jax.core.search_space import Range, has_whole_ends
from domi_jax.core.types import Name
from domi_jax.data.columns.recoding import frame_of
from domi_jax.learners.base import Model
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.estimator import Estimator, Examples, flatten_rows
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.predictions import ModelOutput

_TRIED_ROWS = 256


class UserEstimator(Estimator):
    def __init__(self, estimator: Any) -> None:
        self._given, self.name = estimator, name_of(estimator)

    @cached_property
    def code(self) -> str:  # type: ignore[override]
        return fingerprint(self._given)

    def hyperparameter_names(self, config: TrainConfig) -> list[str]:
        tunable = hasattr(self._given, "get_params") and hasattr(self._given, "set_params")
        return list(self._given.get_params()) if tunable else []

    def check_hyperparameter(self, name: str, value: Any) -> None:
        """Only its `fit` knows."""

    def is_count(self, name: str, values: Range) -> bool:
        """As in scikit-learn, unless the parameter now holds a float."""
        return has_whole_ends(values) and not isinstance(self._given.get_params()[name], float)

    def check(self, config: TrainConfig, data: DomainData) -> None:
        needs, weighted = find_metric(str(config.metric)).needs, config.class_weights is not None
        methods = {
            "probabilities": ["predict_proba"],
            "ranks": ["predict_proba", "decision_function"],
        }
        if needs and not any(hasattr(self._given, name) for name in methods[needs]):
            raise DomiError(
                f"this {keyword('metric')} needs {' or '.join(methods[needs])}, and {self.name} "
                "has no such method"
            )
        if weighted and _argument(self._given, "sample_weight") is None:
            raise DomiError(
                f"{keyword('class_weights')} needs an estimator whose fit takes sample_weight, "
                f"and {self.name}'s does not"
            )
        super().check(config, data)

    def model_of(self, examples: Examples, seed: int, tune: bool) -> tuple[Model, dict[str, float]]:
        """Nothing but a try tells whether it takes numbers or columns by name, and any labels."""
        given = {"sample_weight": examples.weights, "groups": examples.domains}
        names = {key: _argument(self._given, key) for key in given if given[key] is not None}
        arguments = {name: given[key] for key, name in names.items() if name}
        classes, errors = np.array(examples.classes), dict[bool, Exception]()
        # Classes such as 0.1 would be taken for measured numbers.
        fractions = classes.dtype.kind == "f" and (classes % 1).any()
        for by_name in (False, True):
            if (x := examples.frame() if by_name else examples.x) is None:
                continue
            for coded in (True,) if fractions or not len(classes) else (False, True):
                model = _seeded_clone(self._given, seed, self.settings)
                try:
                    model.fit(x, examples.y if coded else classes[examples.y], **arguments)
                except Exception as error:  # the user's code may raise anything
                    errors.setdefault(by_name, error)
                else:
                    frame = x if by_name else None
                    trained = _Trained(self.name, model, examples.classes, coded, frame)
                    trained.find_pairwise(x[:_TRIED_ROWS])
                    return trained, {}
        said = dict.fromkeys(map(_one_line, errors.values()))
        causes = "; and with a data frame: ".join(said)
        raise DomiError(f"{self.name} could not be fitted: {causes}") from errors[False]


class _Trained(Model):
    """If `coded`, it knows each class by its position. `frame` is what it learnt from, if one."""

    def __init__(self, name: str, model: Any, classes: list[Name], coded: bool, frame: Any) -> None:
        self.estimator, self._name, self.class_names = model, name, classes
        self._places = {at if coded else label: at for at, label in enumerate(classes)}
        self._pairwise = False
        self._columns = None if frame is None else _columns_of(frame)

    def find_pairwise(self, x: Any) -> None:
        """A `decision_function` may have a column for each pair of classes, as an SVC's can.

        Three classes make three pairs, so only its own predictions tell which it has.
        """
        model, count = self.estimator, len(self.class_names)
        if count < 3 or hasattr(model, "predict_proba") or not hasattr(model, "decision_function"):
            return
        found, pairs = np.asarray(model.decision_function(x), float), count * (count - 1) // 2
        if found.shape[1:] == (pairs,):
            order = self._positions(getattr(model, "classes_", list(self._places)))
            best = self._positions(np.ravel(model.predict(x)))
            votes = np.sum(order[_against_the_rest(found, count).argmax(1)] == best)
            self._pairwise = pairs > count or votes > np.sum(order[found.argmax(1)] == best)

    def predict(self, data: DomainData) -> ModelOutput:
        model = self.estimator
        asked = flatten_rows(data.x[:]) if self._columns is None else self._chosen(frame_of(data))
        try:
            predicted = np.asarray(model.predict(asked)).ravel()
        except (KeyError, ValueError) as error:
            raise DomiError(f"{self._name} could not predict: {_one_line(error)}") from error
        if len(predicted) != len(data):
            raise DomiError(f"{self._name} gave {len(predicted)} predictions for {len(data)} rows")
        if not self.class_names:
            return ModelOutput(predicted.astype(float))
        best = self._positions(predicted)
        probabilities = self._by_class("predict_proba", asked)
        ranks = (
            self._by_class("decision_function", asked) if probabilities is None else probabilities
        )
        return ModelOutput(best, probabilities, ranks)

    def _by_class(self, method: str, asked: Any) -> np.ndarray | None:
        if not hasattr(self.estimator, method):
            return None
        found = np.asarray(getattr(self.estimator, method)(asked), float)
        found = np.stack([-found, found], 1) if found.ndim == 1 else found
        if method == "decision_function" and self._pairwise:
            found = _against_the_rest(found, len(self.class_names))
        order = np.argsort(self._positions(getattr(self.estimator, "classes_", list(self._places))))
        return found[:, order] if found.shape[1] == len(order) else None

    def _chosen(self, frame: Any) -> Any:
        if frame is None:
            raise DomiError(f"{self._name} takes its columns by name, so give it a data frame")
        names = [name for name in self._columns or () if name in _columns_of(frame)]
        return frame[names] if hasattr(frame, "iloc") else frame.select(names)

    def _positions(self, labels: Any) -> np.ndarray:
        distinct, places = np.unique(labels, return_inverse=True)
        if strange := [label for label in distinct.tolist() if label not in self._places]:
            raise DomiError(f"{self._name} predicted {strange[0]!r}, which is none of the classes")
        return np.array([self._places[label] for label in distinct.tolist()])[places]


def _against_the_rest(pairwise: np.ndarray, classes: int) -> np.ndarray:
    """Each class's wins, with its margins as less than one further win to break ties."""
    first, second = np.triu_indices(classes, 1)
    signs = np.eye(classes)[first] - np.eye(classes)[second]
    margins = pairwise @ signs
    return np.sign(pairwise) @ signs + margins / (1 + np.abs(margins))


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:400]


def _columns_of(frame: Any) -> list[Any]:
    return list(getattr(frame, "column_names", frame.columns))


def _seeded_clone(estimator: Any, seed: int, settings: Mapping[str, Any]) -> Any:
    from sklearn.base import clone

    model = clone(estimator, safe=False)
    if hasattr(model, "get_params") and hasattr(model, "set_params"):
        model.set_params(**clone(dict(settings), safe=False))
        for key, value in model.get_params().items():
            if value is None and key.endswith("random_state"):
                model.set_params(**{key: seed})
            elif hasattr(value, "split") and getattr(value, "random_state", 0) is None:
                value.random_state = seed  # a splitter has no set_params
    return model


def _argument(model: Any, key: str) -> str | None:
    """The name under which `fit` takes the per-row "sample_weight" or "groups", if it does."""
    from sklearn import get_config
    from sklearn.pipeline import Pipeline
    from sklearn.utils.metadata_routing import get_routing_for_object
    from sklearn.utils.validation import has_fit_parameter

    if get_config()["enable_metadata_routing"] and hasattr(model, "get_metadata_routing"):
        routed = get_routing_for_object(model).consumes("fit", [key])
        return key if routed or has_fit_parameter(model, key) else None
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        return (inner := _argument(last, key)) and f"{step}__{inner}"
    if has_fit_parameter(model, key):
        return key
    if key == "groups":
        splitter = getattr(model, "cv", None)
        return key if get_routing_for_object(splitter).consumes("split", [key]) else None
    return (
        _argument(model.estimator, key)
        if hasattr(model, "cv") and hasattr(model, "estimator")
        else None
    )
