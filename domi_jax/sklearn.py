"""`select` and `train` as estimators of scikit-learn. The domain of each row is its group."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, _safe_indexing, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.core.selection import Selection
from domi_jax.core.spellings import name_finder
from domi_jax.core.types import ArrayLike, NamedInputs, Shaped, is_frame
from domi_jax.learners import LearnerLike
from domi_jax.loading.new_rows import NewRows, read_like
from domi_jax.selection import select
from domi_jax.strategies import SamplerLike
from domi_jax.training.api import train

__all__ = ["DomainSelector", "DomiClassifier", "DomiRegressor"]

RandomStateLike = int | np.random.RandomState | None


class _SelectingEstimator(BaseEstimator):
    """What all three estimators share: they find each row's domain, and select domains."""

    domains: int | None
    sampler: SamplerLike
    domain_column: str | int | None
    select_options: dict[str, Any] | None
    random_state: RandomStateLike

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _split_off_domains(self, X: Any, reset: bool) -> tuple[Shaped, np.ndarray | None]:
        """The inputs, and the domain column if there is one. A frame's cells are not checked."""
        X = validate_data(self, X, reset=reset, skip_check_array=is_frame(X), accept_sparse="csr")
        if (column := self.domain_column) is None:
            return X, None
        names = list(getattr(self, "feature_names_in_", ()))
        if column not in (names if isinstance(column, str) else range(X.shape[1])):
            raise DomiError(f"X has no domain_column {column!r}")
        position = names.index(column) if isinstance(column, str) else column
        if X.shape[1] == 1:
            raise DomiError("X has 1 feature(s), the domain_column, and needs inputs beside it")
        others = [other for other in range(X.shape[1]) if other != position]
        domains = _safe_indexing(X, [position], axis=1)
        domains = domains.toarray() if hasattr(domains, "toarray") else domains
        return _safe_indexing(X, others, axis=1), np.ravel(domains)

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _select(self, data: DomainData, seed: int) -> Selection:
        """Like `SelectKBest`, it takes all domains if there are fewer than were asked for."""
        options, count = dict(self.select_options or {}), self.domains
        if count is not None and count > len(data.domain_names):
            count = len(data.domain_names)
            notices.warning("domains is %d, and all %d are taken.", self.domains, count)
        count = None if "budget" in options else count
        options.pop("task", None)
        return select(data, count, sampler=self.sampler, seed=seed, **options)


class DomainSelector(_SelectingEstimator):
    """Keeps the rows of the chosen domains. It is a sampler for imbalanced-learn's `Pipeline`.

    Args:
        domains, sampler: as for `select`.
        domain_column: a name or a position in X, in place of `groups`. It stays in the output.
        select_options: further keywords of `select`, such as `include`, `budget` or `task`.

    Attributes:
        ranking_, gains_: the chosen domains in the order picked, and what each added.
        sample_indices_: the positions of the kept rows.
        selection_: the `Selection`.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    __metadata_request__fit_resample: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        domains: int | None = 5,
        *,
        sampler: SamplerLike = "auto",
        domain_column: str | int | None = None,
        select_options: dict[str, Any] | None = None,
        random_state: RandomStateLike = 0,
    ) -> None:
        self.domains, self.sampler, self.domain_column = domains, sampler, domain_column
        self.select_options, self.random_state = select_options, random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        inputs, column = self._split_off_domains(X, reset=True)
        if (domains := groups if column is None else column) is None:
            raise DomiError(
                "DomainSelector needs each row's domain: give groups, or set domain_column. In a "
                "Pipeline, groups reach it only with set_config(enable_metadata_routing=True)"
            )
        task = (self.select_options or {}).get("task")
        data = DomainData(inputs, y, domains, task)
        self.selection_ = selection = self._select(data, self._seed())
        self.ranking_ = np.array(selection.order or selection.domains)
        self.gains_, self.sample_indices_ = np.array(selection.gains), selection.indices
        return self

    def fit_resample(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> tuple[ArrayLike, ArrayLike | None]:
        """The kept rows of X and y, each of the kind that it came as."""
        rows = self.fit(X, y, groups).sample_indices_
        X = X.tocsr() if hasattr(X, "tocsr") else X
        return _safe_indexing(X, rows), None if y is None else _safe_indexing(y, rows)


class _TrainingEstimator(_SelectingEstimator):
    """
    `fit` also takes `train`'s `spurious`, so that a search cuts its values with the rows.

    Args:
        domains, sampler: as for `select`. Without `domains` or without groups, all rows are used.
        backbone, epochs: as for `train`. The default is "auto", unless one asks for a network.
        domain_column: a name or a position in X, in place of `groups`. It is no input.
        adapt: as for `train`. New rows then need their domains, in that column or as `groups`.
        select_options, train_options: further keywords of `select` and of `train`.

    Attributes:
        selection_, result_: the `Selection` or None, and the `Result`.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        domains: int | None = None,
        *,
        sampler: SamplerLike = "auto",
        backbone: LearnerLike | None = None,
        epochs: int | None = None,
        adapt: bool = False,
        domain_column: str | int | None = None,
        select_options: dict[str, Any] | None = None,
        train_options: dict[str, Any] | None = None,
        random_state: RandomStateLike = 0,
    ) -> None:
        self.domains, self.sampler, self.backbone, self.epochs = domains, sampler, backbone, epochs
        self.adapt, self.domain_column, self.random_state = adapt, domain_column, random_state
        self.select_options, self.train_options = select_options, train_options

    def _training_data(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None
    ) -> tuple[ArrayLike, np.ndarray, ArrayLike | None]:
        inputs, domains = self._split_off_domains(X, reset=True)
        _, labels = check_X_y(np.zeros((inputs.shape[0], 1)), y, estimator=self)
        return inputs, labels, groups if domains is None else domains

    def _train(
        self,
        inputs: ArrayLike,
        y: np.ndarray,
        groups: ArrayLike | None,
        spurious: NamedInputs | None,
        task: str,
    ) -> Self:
        unlabelled = DomainData(inputs, None, np.zeros(len(y), int) if groups is None else groups)
        # Unlike the constructor, this leaves every label as it is, as `classes_` does.
        data = unlabelled.relabelled(y, unlabelled.domain, task)
        seed, self.selection_ = self._seed(), None
        if self.domains is not None or "budget" in (self.select_options or {}):
            if groups is None:
                notices.warning("Without groups or a domain_column, no domains are chosen.")
            else:
                self.selection_ = self._select(data, seed)
        options: dict[str, Any] = {
            "epochs": self.epochs,
            "adapt": self.adapt,
            "score": False,  # a search does its own scoring
        }
        options |= self.train_options or {}
        options |= {} if spurious is None else {"spurious": spurious}
        self.result_ = train(data, self.selection_, self.backbone, seed=seed, **options)
        return self

    def _new_rows(self, X: ArrayLike, groups: ArrayLike | None) -> NewRows:
        """The inputs, or for a model that adapts a `DomainData` with their domains."""
        check_is_fitted(self)
        inputs, column = self._split_off_domains(X, reset=False)
        domains = groups if column is None else column
        if domains is None or not self.result_.config.adapt:
            return inputs
        data = read_like(inputs, self.result_, role="X")
        return data.relabelled(None, DomainData(np.zeros((len(data), 1)), None, domains).domain)


class DomiClassifier(ClassifierMixin, _TrainingEstimator):
    __doc__ = f"Chooses domains, and trains a classifier on them.\n{_TrainingEstimator.__doc__}"

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        spurious: NamedInputs | None = None,
    ) -> Self:
        inputs, y, groups = self._training_data(X, y, groups)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        return self._train(inputs, y, groups, spurious, "classification")

    def predict(self, X: ArrayLike, groups: ArrayLike | None = None) -> np.ndarray:
        inputs = self._new_rows(X, groups)
        return self.result_.predict(inputs).astype(self.classes_.dtype)

    @available_if(
        lambda self: hasattr(self.backbone, "predict_proba") or not hasattr(self.backbone, "fit")
    )
    def predict_proba(self, X: ArrayLike, groups: ArrayLike | None = None) -> np.ndarray:
        """In the order of `classes_`. A class that no chosen domain has gets 0."""
        inputs, position_of = self._new_rows(X, groups), name_finder(self.classes_.tolist())
        of_known_classes = self.result_.probabilities(inputs)
        probabilities = np.zeros((len(of_known_classes), len(self.classes_)))
        known_classes = np.array(list(map(position_of, self.result_.class_names)))
        probabilities[:, known_classes] = of_known_classes
        return probabilities


class DomiRegressor(RegressorMixin, _TrainingEstimator):
    __doc__ = f"Chooses domains, and trains a regressor on them.\n{_TrainingEstimator.__doc__}"

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        spurious: NamedInputs | None = None,
    ) -> Self:
        inputs, y, groups = self._training_data(X, y, groups)
        return self._train(inputs, y, groups, spurious, "regression")

    def predict(self, X: ArrayLike, groups: ArrayLike | None = None) -> np.ndarray:
        inputs = self._new_rows(X, groups)
        return self.result_.predict(inputs)
