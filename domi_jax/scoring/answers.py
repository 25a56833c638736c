"""Scores of predictions. Rows without a label count in none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.types import Name
from domi_jax.scoring.metrics import LEAST_PROBABILITY, METRICS, Predicted, metrics_for


@dataclass(frozen=True)
class Answers:
    """A model's answers beside the truth, for the labelled rows of some data.

    Attributes:
        truth, guesses: numbers, or positions in the data's classes. A class that only the model
            knows comes after those.
        probabilities, ranks: `[rows, the data's classes]`, as in `Predicted`.
        task: "classification" or "regression".
    """

    truth: np.ndarray
    guesses: np.ndarray
    probabilities: np.ndarray | None
    domains: np.ndarray
    ranks: np.ndarray | None = None
    task: str = "regression"

    @classmethod
    def of(
        cls, given: np.ndarray | Predicted, class_names: list[Name], data: DomainData
    ) -> "Answers":
        """An array is numbers `[n]`, or probabilities `[n, len(class_names)]`."""
        (best, probabilities, ranks), rows = (
            given if isinstance(given, Predicted) else Predicted.of(given),
            data.labelled,
        )
        if not class_names:
            truth = np.asarray(data.y)[rows].astype(float)
            return cls(truth, best[rows].astype(float), None, data.domain_ids[rows])
        position = {name: i for i, name in enumerate(data.class_names)}
        places = np.array([position.get(name, len(position)) for name in class_names])

        def in_order(table: np.ndarray | None) -> np.ndarray | None:
            if table is None:
                return None
            own = np.zeros((np.count_nonzero(rows), len(position) + 1))
            own[:, places] = table[rows]
            return own[:, :-1]

        same, probabilities = ranks is probabilities, in_order(probabilities)
        answers = data.class_ids[rows], places[best[rows]], probabilities, data.domain_ids[rows]
        return cls(*answers, probabilities if same else in_order(ranks), "classification")

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        """Those of several models. What one of them lacks is left out."""
        names = ("truth", "guesses", "probabilities", "domains", "ranks")
        columns = {name: [getattr(part, name) for part in parts] for name in names}
        arrays: dict[str, Any] = {
            name: None if any(each is None for each in own) else np.concatenate(own)
            for name, own in columns.items()
        }
        return cls(**arrays, task=parts[0].task)

    def only(self, rows: np.ndarray) -> "Answers":
        arrays = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **{name: own[rows] for name, own in arrays.items()})  # type: ignore[arg-type]

    def scores(self) -> dict[str, float]:
        """All that the model's output allows."""
        needs = {name: METRICS[name].needs or "guesses" for name in metrics_for(self.task)}
        return {name: self.score(name) for name in needs if getattr(self, needs[name]) is not None}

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
        assert self.ranks is not None
        present, areas = np.unique(self.truth), []
        for c in present if len(present) > 1 else []:
            own, rest = self.ranks[self.truth == c, c], np.sort(self.ranks[self.truth != c, c])
            beaten = rest.searchsorted(own, "left") + rest.searchsorted(own, "right")
            areas.append(beaten.mean() / (2 * len(rest)))
        return float(np.mean(areas or 0.5))

    def _average_precision(self) -> float:
        """Of the second of two classes, or else the mean over classes of one against the rest."""
        assert self.ranks is not None
        present, areas = np.unique(self.truth), []
        for c in present[-1:] if self.ranks.shape[1] == 2 else present:
            own, every = np.sort(self.ranks[self.truth == c, c]), np.sort(self.ranks[:, c])
            found, claimed = (len(each) - each.searchsorted(own) for each in (own, every))
            areas.append(np.mean(found / claimed))
        return float(np.mean(areas))

    def _log_loss(self) -> float:
        assert self.probabilities is not None
        own = self.probabilities[np.arange(len(self.truth)), self.truth]
        return -np.mean(np.log(np.maximum(own, LEAST_PROBABILITY)))

    def _rmse(self) -> float:
        return np.sqrt(np.mean((self.guesses - self.truth) ** 2))

    def _mae(self) -> float:
        return np.mean(np.abs(self.guesses - self.truth))

    def _r2(self) -> float:
        """0 where the labels do not vary."""
        return 1 - self._rmse() ** 2 / self.truth.var() if np.ptp(self.truth) else 0.0


def guessing(data: DomainData, rows: np.ndarray, held_out: DomainData) -> Answers:
    """Those of a model that knows only how common each class is among `rows`, or their mean."""
    rows = rows[data.labelled[rows]]
    if data.values is not None:
        return Answers.of(np.full(len(held_out), data.values[rows].mean(dtype=float)), [], held_out)
    shares = np.bincount(data.class_ids[rows], minlength=len(data.class_names)) / len(rows)
    return Answers.of(np.tile(shares, (len(held_out), 1)), data.class_names, held_out)
