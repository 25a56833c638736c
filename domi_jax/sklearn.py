"""`select` and `train` as estimators of scikit-learn. The domain of each row is its group."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from domi_jax.core.data import DomainData, name_finder
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.core.selection import Selection
from domi_jax.core.types import is_frame
from domi_jax.learners import find_learner
from domi_jax.loading.new_rows import read_like
from domi_jax.selection import select
from domi_jax.training import train

__all__ = ["DomainSelector", "DomiClassifier", "DomiRegressor"]


class _Choosing(BaseEstimator):
    domains: int | None
    sampler: Any
    domain_column: str | int | None
    select_options: dict[str, Any] | None
    random_state: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _split(self, X: Any, reset: bool) -> tuple[Any, Any]:
        """The inputs, and the domain column if there is one. A frame may hold text and gaps."""
        X = validate_data(self, X, reset=reset, skip_check_array=is_frame(X), accept_sparse="csr")
        if (column := self.domain_column) is None:
            return X, None
        names = list(getattr(self, "feature_names_in_", ()))
        if column not in (names if isinstance(column, str) else range(X.shape[1])):
            raise DomiError(f"X has no domain_column {column!r}")
        at = names.index(column) if isinstance(column, str) else column
        if X.shape[1] == 1:
            raise DomiError("X has 1 feature(s), the domain_column, and needs inputs beside it")
        inputs = _safe_indexing(X, [other for other in range(X.shape[1]) if other != at], axis=1)
        column_values = _safe_indexing(X, [at], axis=1)
        return inputs, np.ravel(
            column_values.toarray() if hasattr(column_values, "toarray") else column_values
        )

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _selected(self, data: DomainData, seed: int) -> Selection:
        """As `SelectKBest` does, it takes all where fewer are on offer."""
        options, count = dict(self.select_options or {}), self.domains
        if count is not None and count > len(data.domain_names):
            count = len(data.domain_names)
            notices.warning("domains is %d, and all %d are taken.", self.domains, count)
        count = None if "budget" in options else count
        options.pop("task", None)
        return select(data, count, sampler=self.sampler, seed=seed, **options)


class DomainSelector(_Choosing):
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
        sampler: Any = "auto",
        domain_column: str | int | None = None,
        select_options: dict[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.domains, self.sampler, self.domain_column = domains, sampler, domain_column
        self.select_options, self.random_state = select_options, random_state

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        inputs, domains = self._split(X, reset=True)
        if domains is None and groups is None:
            raise DomiError(
                "DomainSelector needs each row's domain: give groups, or set domain_column. In a "
                "Pipeline, groups reach it only with set_config(enable_metadata_routing=True)"
            )
        task = (self.select_options or {}).get("task")
        data = DomainData(inputs, y, groups if domains is None else domains, task)
        self.selection_ = chosen = self._selected(data, self._seed())
        self.ranking_ = np.array(chosen.order or chosen.domains)
        self.gains_, self.sample_indices_ = np.array(chosen.gains), chosen.indices
        return self

    def fit_resample(self, X: Any, y: Any = None, groups: Any = None) -> tuple[Any, Any]:
        """The kept rows of X and y, each of the kind that it came as."""
        rows = self.fit(X, y, groups).sample_indices_
        X = X.tocsr() if hasattr(X, "tocsr") else X
        return _safe_indexing(X, rows), None if y is None else _safe_indexing(y, rows)


class _Learning(_Choosing):
    """
    Args:
        domains, sampler: as for `select`. Without `domains` or without groups, all rows are used.
        backbone: as for `train`. A network picks its epoch with `validation="auto"`.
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
        sampler: Any = "auto",
        backbone: Any = "erm",
        epochs: int | None = None,
        adapt: bool = False,
        domain_column: str | int | None = None,
        select_options: dict[str, Any] | None = None,
        train_options: dict[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.domains, self.sampler, self.backbone, self.epochs = domains, sampler, backbone, epochs
        self.adapt, self.domain_column, self.random_state = adapt, domain_column, random_state
        self.select_options, self.train_options = select_options, train_options

    def _checked(self, X: Any, y: Any, groups: Any) -> tuple[Any, np.ndarray, Any]:
        inputs, domains = self._split(X, reset=True)
        _, y = check_X_y(np.zeros((inputs.shape[0], 1)), y, estimator=self)
        return inputs, y, groups if domains is None else domains

    def _train(self, inputs: Any, y: np.ndarray, groups: Any, task: str) -> Self:
        bare = DomainData(inputs, None, np.zeros(len(y), int) if groups is None else groups)
        data = bare.relabelled(y, bare.domain, task)  # every label stays as it is, as in `classes_`
        seed, self.selection_ = self._seed(), None
        if self.domains is not None or "budget" in (self.select_options or {}):
            if groups is None:
                notices.warning("Without groups or a domain_column, no domains are chosen.")
            else:
                self.selection_ = self._selected(data, seed)
        network = find_learner(self.backbone).has_epochs
        options: dict[str, Any] = {"validation": "auto" if network else None, "epochs": self.epochs}
        options |= {"adapt": self.adapt, "score": False}  # a search does its own scoring
        options |= self.train_options or {}
        self.result_ = train(data, self.selection_, self.backbone, seed=seed, **options)
        return self

    def _inputs(self, X: Any, groups: Any) -> Any:
        check_is_fitted(self)
        inputs, domains = self._split(X, reset=False)
        domains = groups if domains is None else domains
        if domains is None or not self.result_.config.adapt:
            return inputs
        data = read_like(inputs, self.result_, role="X")
        return data.relabelled(None, DomainData(np.zeros((len(data), 1)), None, domains).domain)


class DomiClassifier(ClassifierMixin, _Learning):
    __doc__ = f"Chooses domains, and trains a classifier on them.\n{_Learning.__doc__}"

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        inputs, y, groups = self._checked(X, y, groups)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        return self._train(inputs, y, groups, "classification")

    def predict(self, X: Any, groups: Any = None) -> np.ndarray:
        inputs = self._inputs(X, groups)
        return self.result_.predict(inputs).astype(self.classes_.dtype)

    @available_if(
        lambda self: hasattr(self.backbone, "predict_proba") or not hasattr(self.backbone, "fit")
    )
    def predict_proba(self, X: Any, groups: Any = None) -> np.ndarray:
        """In the order of `classes_`. A class that no chosen domain has gets 0."""
        inputs, find = self._inputs(X, groups), name_finder(self.classes_.tolist())
        known = self.result_.probabilities(inputs)
        probabilities = np.zeros((len(known), len(self.classes_)))
        probabilities[:, np.array(list(map(find, self.result_.class_names)))] = known
        return probabilities


class DomiRegressor(RegressorMixin, _Learning):
    __doc__ = f"Chooses domains, and trains a regressor on them.\n{_Learning.__doc__}"

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        return self._train(*self._checked(X, y, groups), "regression")

    def predict(self, X: Any, groups: Any = None) -> np.ndarray:
        inputs = self._inputs(X, groups)
        return self.result_.predict(inputs)
