"""A user's estimator as a learner. It need only follow scikit-learn's conventions.

Beyond `fit` and `predict`, every method is optional and is probed for, so its type is `Any`.
"""

from functools import cached_property
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.fingerprints import fingerprint, name_of
from domi_jax.core.search_space import Range, has_whole_ends
from domi_jax.core.threads import ignoring_warnings, one_blas_thread
from domi_jax.core.types import ArrayLike, Frame, Name
from domi_jax.data.columns.recoding import frame_of
from domi_jax.data.spurious import array_columns
from domi_jax.learners.base import Model, TrainRequest
from domi_jax.learners.config import Hyperparameters, TrainConfig
from domi_jax.learners.estimator import Estimator, Examples, flatten_rows
from domi_jax.scoring.holdout import are_copies
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.predictions import ModelOutput

_PROBED_ROWS = 256
_METHODS_THAT_GIVE = {
    "probabilities": ["predict_proba"],
    "ranks": ["predict_proba", "decision_function"],
}


class UserEstimator(Estimator):
    """It fits clones, and leaves the user's own object as it is."""

    def __init__(self, estimator: Any) -> None:
        self._estimator, self.name = estimator, name_of(estimator)

    @cached_property
    def code(self) -> str:  # type: ignore[override]
        return fingerprint(self._estimator)

    def hyperparameter_names(self, config: TrainConfig) -> list[str]:
        return list(self._estimator.get_params()) if _has_params(self._estimator) else []

    def check_hyperparameter(self, name: str, value: object) -> None:
        """Only the estimator's own `fit` knows which values it takes."""

    def is_count(self, name: str, values: Range) -> bool:
        """As in scikit-learn, whole ends mean a count, unless the parameter now holds a float."""
        return has_whole_ends(values) and not isinstance(self._estimator.get_params()[name], float)

    def check(self, config: TrainConfig, data: DomainData) -> None:
        methods = _METHODS_THAT_GIVE.get(find_metric(str(config.metric)).needs or "", [])
        if methods and not any(hasattr(self._estimator, method) for method in methods):
            raise DomiError(
                f"this {keyword('metric')} needs {' or '.join(methods)}, and {self.name} "
                "has no such method"
            )
        is_weighted = config.class_weights is not None or (config.spurious and data.class_names)
        if is_weighted and not _fit_keyword(self._estimator, "sample_weight"):
            option = "spurious" if config.class_weights is None else "class_weights"
            raise DomiError(
                f"{keyword(option)} needs an estimator whose fit takes sample_weight, "
                f"and {self.name}'s does not"
            )
        super().check(config, data)

    @one_blas_thread.lifted()
    def fit_examples(
        self, examples: Examples, request: TrainRequest, tune: bool
    ) -> tuple[Model, dict[str, float]]:
        """Only trying shows what an estimator takes.

        So it gets an array and then a data frame, each with the classes' names and then with their
        positions, until a fit succeeds.
        """
        examples = examples.without_offsets()
        per_row = {"sample_weight": examples.weights, "groups": examples.domains}
        settings = dict(request.hyperparameters)
        if examples.copies is not None and _is_search(self._estimator):
            search = _seeded_clone(self._estimator, request.seed, settings)
            settings["cv"] = _splits_without_copies(search.cv, examples, examples.copies)
            per_row["groups"] = None  # only the splitter read them
        keywords = {
            name: values
            for key, values in per_row.items()
            if values is not None and (name := _fit_keyword(self._estimator, key))
        }
        classes = np.array(examples.classes)
        # Classes such as 0.1 would be taken for measured numbers.
        may_get_names = len(classes) and not (classes.dtype.kind == "f" and (classes % 1).any())
        named = () if request.data.encoding.columns else request.config.spurious
        zeros = array_columns(named or ())
        first_errors: dict[bool, Exception] = {}
        for as_frame in (False, True):
            if (x := examples.frame() if as_frame else examples.x) is None:
                continue
            for by_position in (False, True) if may_get_names else (True,):
                estimator = _seeded_clone(self._estimator, request.seed, settings)
                try:
                    estimator.fit(x, examples.y if by_position else classes[examples.y], **keywords)
                except Exception as error:  # the user's code may raise anything
                    first_errors.setdefault(as_frame, error)
                else:
                    model = _UserModel(
                        self.name, estimator, examples.classes, by_position, x, zeros
                    )
                    return model, {}
        messages = dict.fromkeys(map(_one_line, first_errors.values()))
        causes = "; and with a data frame: ".join(messages)
        raise DomiError(f"{self.name} could not be fitted: {causes}") from first_errors[False]


class _UserModel(Model):
    """A fitted estimator.

    Args:
        by_position: it was given each class's position in place of its name.
        x: the array or the data frame that it was fitted to.
        zeros: the columns that were given up. It saw 0 there, and may not ignore other values.
    """

    estimator: Any

    def __init__(
        self,
        name: str,
        estimator: Any,
        classes: list[Name],
        by_position: bool,
        x: Any,
        zeros: list[int],
    ) -> None:
        self.estimator, self._name, self.class_names = estimator, name, classes
        self._zeros = zeros
        self._position_of = {
            position if by_position else label: position for position, label in enumerate(classes)
        }
        self._columns = None if isinstance(x, np.ndarray) else _column_names(x)
        self._is_pairwise = self._decides_by_pairs(x[:_PROBED_ROWS])

    @one_blas_thread.lifted()
    def predict(self, data: DomainData) -> ModelOutput:
        x = flatten_rows(data.x[:]) if self._columns is None else self._own_columns(frame_of(data))
        if self._zeros and isinstance(x, np.ndarray):
            x = np.where(np.isin(np.arange(x.shape[1]), self._zeros), 0, x)
        try:
            predicted = np.asarray(self.estimator.predict(x)).ravel()
        except (KeyError, ValueError) as error:
            raise DomiError(f"{self._name} could not predict: {_one_line(error)}") from error
        if len(predicted) != len(data):
            raise DomiError(f"{self._name} gave {len(predicted)} predictions for {len(data)} rows")
        if not self.class_names:
            return ModelOutput(predicted.astype(float))
        best = self._positions(predicted)
        probabilities = self._class_scores("predict_proba", x)
        if probabilities is not None:
            return ModelOutput(best, probabilities, ranks=probabilities)
        return ModelOutput(best, ranks=self._class_scores("decision_function", x))

    def _decides_by_pairs(self, x: ArrayLike) -> bool:
        """Whether `decision_function` has a column for each pair of classes, as an SVC's may.

        Three classes make three pairs, so then only the estimator's own predictions can tell.
        """
        estimator, classes = self.estimator, len(self.class_names)
        if classes < 3 or hasattr(estimator, "predict_proba"):
            return False
        if not hasattr(estimator, "decision_function"):
            return False
        scores = np.asarray(estimator.decision_function(x), float)
        pairs = classes * (classes - 1) // 2
        if scores.shape[1:] != (pairs,):
            return False
        class_of_column = self._class_of_column()
        best = self._positions(np.ravel(estimator.predict(x)))

        def agreement(class_scores: np.ndarray) -> int:
            return int(np.sum(class_of_column[class_scores.argmax(1)] == best))

        return pairs > classes or agreement(_one_against_rest(scores, classes)) > agreement(scores)

    def _class_scores(self, method: str, x: ArrayLike) -> np.ndarray | None:
        """That method's output in the order of `class_names`, if it has a column for each."""
        if not hasattr(self.estimator, method):
            return None
        scores = np.asarray(getattr(self.estimator, method)(x), float)
        scores = np.stack([-scores, scores], 1) if scores.ndim == 1 else scores
        if method == "decision_function" and self._is_pairwise:
            scores = _one_against_rest(scores, len(self.class_names))
        order = np.argsort(self._class_of_column())
        return scores[:, order] if scores.shape[1] == len(order) else None

    def _own_columns(self, frame: Any) -> Frame:
        """Those columns of a pandas, Polars or Arrow table that it was fitted to."""
        if frame is None:
            raise DomiError(f"{self._name} takes its columns by name, so give it a data frame")
        names = [name for name in self._columns or () if name in _column_names(frame)]
        return frame[names] if hasattr(frame, "iloc") else frame.select(names)

    def _class_of_column(self) -> np.ndarray:
        labels = getattr(self.estimator, "classes_", list(self._position_of))
        return self._positions(np.asarray(labels))

    def _positions(self, labels: np.ndarray) -> np.ndarray:
        """The estimator's labels as positions in `class_names`."""
        distinct, inverse = np.unique(labels, return_inverse=True)
        if unknown := [label for label in distinct.tolist() if label not in self._position_of]:
            raise DomiError(f"{self._name} predicted {unknown[0]!r}, which is none of the classes")
        return np.array([self._position_of[label] for label in distinct.tolist()])[inverse]


def _one_against_rest(pairwise: np.ndarray, classes: int) -> np.ndarray:
    """A score for each class: its wins, plus less than one win for its margins, to break ties."""
    first, second = np.triu_indices(classes, 1)
    signs = np.eye(classes)[first] - np.eye(classes)[second]
    margins = pairwise @ signs
    return np.sign(pairwise) @ signs + margins / (1 + np.abs(margins))


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:400]


def _column_names(frame: Frame) -> list[Name]:
    return list(getattr(frame, "column_names", frame.columns))


def _is_search(estimator: object) -> bool:
    """Whether it picks its settings by a cross-validation, as `GridSearchCV` does."""
    return _has_params(estimator) and hasattr(estimator, "cv") and hasattr(estimator, "refit")


def _splits_without_copies(
    cv: object, examples: Examples, copies: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The splits of `cv`. Rows with copies are scored in one of them, which trains on none."""
    from sklearn.model_selection import check_cv

    splitter = check_cv(cv, examples.y, classifier=bool(examples.classes))
    with ignoring_warnings(module="sklearn"):  # most splitters have no use for the groups
        splits = list(splitter.split(examples.x, examples.y, examples.domains))
    kept = []
    for number, (trained, held) in enumerate(splits):
        held = held[(copies[held] < 0) | (copies[held] % len(splits) == number)]
        kept.append((trained[~are_copies(copies[trained], copies[held])], held))
    return [split for split in kept if all(map(len, split))] or splits


def _has_params(estimator: object) -> bool:
    return hasattr(estimator, "get_params") and hasattr(estimator, "set_params")


def _seeded_clone(estimator: object, seed: int, settings: Hyperparameters) -> Any:
    """With the `settings`, and with `seed` for every `random_state` that the user left at None."""
    from sklearn.base import clone

    copy = clone(estimator, safe=False)
    if _has_params(copy):
        copy.set_params(**clone(dict(settings), safe=False))
        for key, value in copy.get_params().items():
            if value is None and key.endswith("random_state"):
                copy.set_params(**{key: seed})
            elif hasattr(value, "split") and getattr(value, "random_state", 0) is None:
                value.random_state = seed  # a splitter has no set_params
    return copy


def _fit_keyword(estimator: object, key: str) -> str | None:
    """The keyword under which `fit` takes "sample_weight" or "groups", if it does."""
    from sklearn import get_config
    from sklearn.pipeline import Pipeline
    from sklearn.utils.metadata_routing import get_routing_for_object
    from sklearn.utils.validation import has_fit_parameter

    if get_config()["enable_metadata_routing"] and hasattr(estimator, "get_metadata_routing"):
        is_routed = get_routing_for_object(estimator).consumes("fit", [key])
        return key if is_routed or has_fit_parameter(estimator, key) else None
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return (inner := _fit_keyword(last, key)) and f"{step}__{inner}"
    if has_fit_parameter(estimator, key):
        return key
    if key == "groups":
        splitter = getattr(estimator, "cv", None)
        return key if get_routing_for_object(splitter).consumes("split", [key]) else None
    if hasattr(estimator, "cv") and hasattr(estimator, "estimator"):  # a search passes it on
        return _fit_keyword(estimator.estimator, key)
    return None
