"""What a study trains: a backbone, or an estimator with scikit-learn's `fit` and `predict`."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from domi_jax.backbones import BACKBONES, Backbone
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_choice
from domi_jax.core.parts import fingerprint, name_of
from domi_jax.training.config import TrainConfig, own_code
from domi_jax.training.feed import Scaling
from domi_jax.training.labels import class_weights
from domi_jax.training.metrics import Answers

ESTIMATORS = ("trees", "linear")
SMALLEST_LEAF = 5  # rows; a few domains may hold few


@dataclass(frozen=True, eq=False)
class Estimator:
    """`own` is the user's, of which every run fits a copy; without it, `name` is built in."""

    name: str
    own: Any = None

    lists: ClassVar[int] = 1
    settings: ClassVar[dict[str, float]] = {}

    def answers(
        self, data: DomainData, rows: np.ndarray, test: DomainData, config: TrainConfig, seed: int
    ) -> Answers:
        """Fitted on the labelled `rows` of `data`, with images flattened, and asked on `test`."""
        assert data.y is not None
        x, asked = (_flat(inputs) for inputs in (data.x[rows], test.x[:]))
        names, ids = data.class_names, data.class_ids[rows]
        if names and (ids == ids[0]).all():  # most classifiers refuse a single class
            return Answers.of(np.ones((len(test), 1)), [names[ids[0]]], test)
        if self.own is None:
            # A tree cannot split on a column in which too few rows differ, but would take its time.
            fewest = SMALLEST_LEAF if self.name == "trees" else 1
            varying = np.count_nonzero(x != np.median(x, axis=0), axis=0) >= fewest
            varying[0] |= not varying.any()
            shift, scale = Scaling.of(x[:, varying])
            x, asked = ((inputs[:, varying] - shift) * scale for inputs in (x, asked))
        weights = {}
        if config.class_weights is not None:
            weights["sample_weight"] = class_weights(config.class_weights, data, rows)[ids]
        model = self._fresh(data.task, seed)
        model.fit(x, np.array(names)[ids] if names else data.y[rows].astype(float), **weights)
        if config.metric == "roc_auc" and hasattr(model, "predict_proba"):
            known = np.asarray(getattr(model, "classes_", np.array(names)[np.unique(ids)]))
            return Answers.of(np.asarray(model.predict_proba(asked)), known.tolist(), test)
        if config.metric == "roc_auc":
            raise DomiError(f"roc_auc needs probabilities, and {self.name} has no predict_proba")
        predicted = np.asarray(model.predict(asked)).ravel()
        if len(predicted) != len(test):
            raise DomiError(f"{self.name} gave {len(predicted)} predictions for {len(test)} rows")
        if not names:
            return Answers.of(predicted, [], test)
        guessed, places = np.unique(predicted, return_inverse=True)
        if strange := [name for name in guessed.tolist() if name not in names]:
            raise DomiError(f"{self.name} predicted {strange[0]!r}, which is none of the classes")
        return Answers.of(np.eye(len(guessed))[places], guessed.tolist(), test)

    def _fresh(self, task: str, seed: int) -> Any:
        if self.own is None:
            return _built_in(self.name, task == "regression", seed)
        model = copy.deepcopy(self.own)
        if hasattr(model, "get_params") and hasattr(model, "set_params"):
            unseeded = (k for k, v in model.get_params().items() if v is None)
            model.set_params(**{key: seed for key in unseeded if key.endswith("random_state")})
        return model


Learner = Backbone | Estimator


def find_learner(learner: Any) -> Learner:
    if isinstance(learner, Backbone | Estimator):
        return learner
    if isinstance(learner, str):
        check_choice("backbone", learner, [*BACKBONES, *ESTIMATORS])
        return BACKBONES.get(learner) or Estimator(learner)
    if isinstance(learner, type) or not (hasattr(learner, "fit") and hasattr(learner, "predict")):
        raise DomiError(
            f"learner must be a name, a Backbone, or an object with fit and predict, not "
            f"{learner!r:.80}"
        )
    return Estimator(name_of(learner), learner)


def code_of(learner: Learner) -> str | None:
    """The fingerprint of a user's learner."""
    if isinstance(learner, Backbone):
        return own_code(learner)
    return None if learner.own is None else fingerprint(learner.own)


def _built_in(name: str, regression: bool, seed: int) -> Any:
    from sklearn import ensemble, linear_model

    if name == "linear":
        if regression:
            return linear_model.RidgeCV(np.logspace(-2, 4, 7))
        return linear_model.LogisticRegression(max_iter=1000)
    kinds = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
    return kinds[regression](
        learning_rate=0.2,
        max_iter=50,
        max_leaf_nodes=15,
        min_samples_leaf=SMALLEST_LEAF,
        l2_regularization=1.0,
        max_bins=32,
        early_stopping=False,
        random_state=seed,
    )


def _flat(x: np.ndarray) -> np.ndarray:
    pixels = x.ndim == 4 and x.dtype == np.uint8
    return x.reshape(len(x), -1).astype(np.float32) / np.float32(255 if pixels else 1)
