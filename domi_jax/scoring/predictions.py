"""A model's predictions beside the truth. Rows without a label count in none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from domi_jax.core.data import DomainData
from domi_jax.core.types import Name


class ModelOutput(NamedTuple):
    """A model's output for some rows.

    Attributes:
        best: numbers, or positions among the model's classes.
        probabilities, ranks: `[rows, classes]`, if it has them. Ranks are any scores that rise
            with the probabilities.
        unadapted: of a model that adapts, for each row why it did not, or 0 where it did.
    """

    best: np.ndarray
    probabilities: np.ndarray | None = None
    ranks: np.ndarray | None = None
    unadapted: np.ndarray | None = None

    @classmethod
    def of(cls, output: np.ndarray) -> "ModelOutput":
        """From numbers `[rows]`, or probabilities."""
        return cls(output.argmax(1), output, output) if output.ndim > 1 else cls(output)

    def only(self, some: np.ndarray) -> "ModelOutput":
        return ModelOutput._make(None if each is None else each[some] for each in self)  # type: ignore[misc]

    def table(self, own: Sequence[Name], wanted: Sequence[Name]) -> np.ndarray:
        """`[rows, wanted classes]`, from those that are the model's `own`; for numbers one column.

        Ranks stand in for probabilities, and a model without either counts as certain.
        """
        if not own:
            return self.best[:, None].astype(float)
        if (found := self.probabilities) is None:
            found = np.eye(len(own))[self.best] if self.ranks is None else softmax(self.ranks, 1)
        if list(own) == list(wanted):
            return found.astype(float, copy=False)
        place = {name: at for at, name in enumerate(own)}
        return np.pad(found, ((0, 0), (0, 1)))[:, [place.get(name, -1) for name in wanted]]


@dataclass(frozen=True)
class ScoredPredictions:
    """Every array has an entry for each row.

    Attributes:
        class_names: the data's, and then those that only the model knows. Regression has none.
        rows, domains: the positions in the data, and in its `domain_names`.
        truth, predicted: numbers, or positions in `class_names`.
        probabilities, ranks: `[rows, the data's classes]`, as in `ModelOutput`.
        models: which model answered, if several did.
        weights: if rows do not all count the same.
    """

    class_names: list[Name]
    rows: np.ndarray
    domains: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray | None = None
    ranks: np.ndarray | None = None
    models: np.ndarray | None = None
    weights: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        output: np.ndarray | ModelOutput,
        model_classes: list[Name],
        data: DomainData,
        rows: np.ndarray | None = None,
    ) -> "ScoredPredictions":
        """From a model's `output` for those `rows` of the data, by default all."""
        output = output if isinstance(output, ModelOutput) else ModelOutput.of(output)
        rows = np.arange(len(data)) if rows is None else rows
        known = data.labelled[rows]
        rows, best = rows[known], output.best[known]
        if not model_classes:
            truth = np.asarray(data.y)[rows].astype(float)
            return cls([], rows, data.domain_ids[rows], truth, best.astype(float))
        names = dict.fromkeys([*data.class_names, *model_classes])
        position = {name: at for at, name in enumerate(names)}
        places = np.array([position[name] for name in model_classes])

        def in_order(table: np.ndarray | None) -> np.ndarray | None:
            if table is None:
                return None
            ordered = np.zeros((len(rows), len(position)))
            ordered[:, places] = table[known]
            return ordered[:, : len(data.class_names)]

        probabilities = in_order(output.probabilities)
        ranks = probabilities if output.ranks is output.probabilities else in_order(output.ranks)
        classes = data.class_ids[rows], places[best]
        return cls(list(position), rows, data.domain_ids[rows], *classes, probabilities, ranks)

    @classmethod
    def joined(cls, parts: Sequence["ScoredPredictions"]) -> "ScoredPredictions":
        """Those of several models, in the data's order. What one of them lacks is left out."""
        arrays: dict[str, Any] = {"models": np.repeat(range(len(parts)), list(map(len, parts)))}
        for name in ("rows", "domains", "truth", "predicted", "probabilities", "ranks"):
            columns = [getattr(part, name) for part in parts]
            arrays[name] = None if any(c is None for c in columns) else np.concatenate(columns)
        return cls(parts[0].class_names, **arrays).only(np.argsort(arrays["rows"]))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def task(self) -> str:
        return "classification" if self.class_names else "regression"

    def only(self, some: np.ndarray) -> "ScoredPredictions":
        arrays: dict[str, Any] = {
            name: array[some] for name, array in vars(self).items() if isinstance(array, np.ndarray)
        }
        return replace(self, **arrays)

    def by_domain(self) -> Iterator[tuple[int, "ScoredPredictions"]]:
        order = np.argsort(self.domains, kind="stable")
        domains, starts = np.unique(self.domains[order], return_index=True)
        return zip(domains.tolist(), map(self.only, np.split(order, starts[1:])), strict=True)

    def with_domains_alike(self) -> "ScoredPredictions":
        """Weighted so that every domain counts the same."""
        return replace(self, weights=1 / np.bincount(self.domains)[self.domains])


def baseline_output(data: DomainData, known: np.ndarray, count: int) -> ModelOutput:
    """`count` rows by a model that knows only how common each class is in `known`, or the mean."""
    known = known[data.labelled[known]]
    if data.values is not None:
        return ModelOutput(np.full(count, data.values[known].mean(dtype=float)))
    shares = np.bincount(data.class_ids[known], minlength=len(data.class_names)) / len(known)
    return ModelOutput.of(np.tile(shares, (count, 1)))


def baseline_predictions(
    data: DomainData, known: np.ndarray, held_out: DomainData
) -> ScoredPredictions:
    return ScoredPredictions.of(
        baseline_output(data, known, len(held_out)), data.class_names, held_out
    )
