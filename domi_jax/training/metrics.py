"""Scores of predictions. Rows without a label count in none."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData, Name
from domi_jax.core.metrics import metrics_for


@dataclass(frozen=True)
class Answers:
    """A model's answers beside the truth, for the labelled rows of some data.

    Attributes:
        truth, guesses: numbers, or positions in the data's classes. A class that only the model
            knows comes after those.
        odds: `[rows, the data's classes]`, or None for regression.
    """

    truth: np.ndarray
    guesses: np.ndarray
    odds: np.ndarray | None
    domains: np.ndarray

    @classmethod
    def of(cls, predicted: np.ndarray, class_names: list[Name], data: DomainData) -> "Answers":
        """`predicted` is numbers `[n]`, or probabilities `[n, len(class_names)]`."""
        predicted, domains = predicted[data.labelled], data.domain_ids[data.labelled]
        if not class_names:
            truth = np.asarray(data.y)[data.labelled].astype(float)
            return cls(truth, predicted.astype(float), None, domains)
        position = {name: i for i, name in enumerate(data.class_names)}
        places = np.array([position.get(name, len(position)) for name in class_names])
        odds = np.zeros((len(predicted), len(position) + 1))
        odds[:, places] = predicted
        return cls(
            data.class_ids[data.labelled], places[predicted.argmax(1)], odds[:, :-1], domains
        )

    def only(self, rows: np.ndarray) -> "Answers":
        odds = None if self.odds is None else self.odds[rows]
        return Answers(self.truth[rows], self.guesses[rows], odds, self.domains[rows])

    def scores(self) -> dict[str, float]:
        task = "regression" if self.odds is None else "classification"
        return {name: self.score(name) for name in metrics_for(task)}

    def score(self, metric: str) -> float:
        return float(getattr(self, f"_{metric}")())

    def by_class(self, class_names: list[Name]) -> list[dict[str, Any]]:
        """A line for each class that occurs. `class_names` are the data's."""
        present, rows, hits, claims = self._counts()
        columns = {
            "class": [class_names[c] for c in present],
            "rows": rows.tolist(),
            "precision": (hits / np.maximum(claims, 1)).tolist(),
            "recall": (hits / rows).tolist(),
            "f1": (2 * hits / (claims + rows)).tolist(),
        }
        return [
            dict(zip(columns, line, strict=True)) for line in zip(*columns.values(), strict=True)
        ]

    def _counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """As in WILDS, only the classes present in the true labels count."""
        rows = np.bincount(self.truth)
        present = np.flatnonzero(rows)
        hits = np.bincount(self.truth, self.guesses == self.truth)
        claims = np.bincount(self.guesses, minlength=len(rows))
        return present, rows[present], hits[present], claims[present]

    def _accuracy(self) -> float:
        return np.mean(self.guesses == self.truth)

    def _macro_f1(self) -> float:
        _, rows, hits, claims = self._counts()
        return np.mean(2 * hits / (claims + rows))

    def _balanced_accuracy(self) -> float:
        _, rows, hits, _ = self._counts()
        return np.mean(hits / rows)

    def _worst_domain_accuracy(self) -> float:
        rows, hits = (
            np.bincount(self.domains),
            np.bincount(self.domains, self.guesses == self.truth),
        )
        return np.min(hits[rows > 0] / rows[rows > 0])

    def _roc_auc(self) -> float:
        """The mean over classes of one against the rest; ½ if only one class occurs."""
        assert self.odds is not None
        present, areas = np.unique(self.truth), []
        for c in present if len(present) > 1 else []:
            own, rest = self.odds[self.truth == c, c], np.sort(self.odds[self.truth != c, c])
            beaten = rest.searchsorted(own, "left") + rest.searchsorted(own, "right")
            areas.append(beaten.mean() / (2 * len(rest)))
        return float(np.mean(areas or 0.5))

    def _rmse(self) -> float:
        return np.sqrt(np.mean((self.guesses - self.truth) ** 2))

    def _mae(self) -> float:
        return np.mean(np.abs(self.guesses - self.truth))

    def _r2(self) -> float:
        """0 where the labels do not vary."""
        return 1 - self._rmse() ** 2 / self.truth.var() if np.ptp(self.truth) else 0.0
