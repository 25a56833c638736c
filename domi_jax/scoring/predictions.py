"""A model's output, and the same beside the true labels, from which every metric is computed."""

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
        best: its predictions: numbers, or positions among the model's classes.
        probabilities, ranks: `[rows, classes]`, if it gives them. Ranks are any scores that rise
            with the probabilities.
        unadapted: of a model that adapts, for each row the reason why it did not, or 0.
    """

    best: np.ndarray
    probabilities: np.ndarray | None = None
    ranks: np.ndarray | None = None
    unadapted: np.ndarray | None = None

    @classmethod
    def of(cls, output: np.ndarray) -> "ModelOutput":
        """From numbers `[rows]`, or probabilities `[rows, classes]`."""
        return cls(output.argmax(1), output, output) if output.ndim > 1 else cls(output)

    def only(self, rows: np.ndarray) -> "ModelOutput":
        return ModelOutput._make(None if array is None else array[rows] for array in self)  # type: ignore[misc]

    def table(self, model_classes: Sequence[Name], classes: Sequence[Name]) -> np.ndarray:
        """Probabilities with a column for each of `classes`; for numbers, a single column.

        Ranks stand in for missing probabilities, and a model without either counts as certain.
        """
        if not model_classes:
            return self.best[:, None].astype(float)
        if self.probabilities is not None:
            table = self.probabilities
        elif self.ranks is not None:
            table = softmax(self.ranks, 1)
        else:
            table = np.eye(len(model_classes))[self.best]
        if list(model_classes) == list(classes):
            return table.astype(float, copy=False)
        # A class that the model does not know gets the column of zeros that is added here.
        column_of = {name: column for column, name in enumerate(model_classes)}
        return np.pad(table, ((0, 0), (0, 1)))[:, [column_of.get(name, -1) for name in classes]]


@dataclass(frozen=True)
class ScoredPredictions:
    """Predictions beside the truth. Every array has an entry for each labelled row.

    Attributes:
        class_names: the data's, and then those that only the model knows. Empty for regression.
        rows, domains: the positions in the data, and in its `domain_names`.
        truth, predicted: numbers, or positions in `class_names`.
        probabilities, ranks: `[rows, the data's classes]`, as in `ModelOutput`.
        models: which model predicted the row, if there were several.
        weights: if the rows do not all count the same.
        bursts: a number that the frames of a burst and the copies of a row share, if there are any.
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
    bursts: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        output: np.ndarray | ModelOutput,
        model_classes: list[Name],
        data: DomainData,
        rows: np.ndarray | None = None,
    ) -> "ScoredPredictions":
        """From a model's `output` for those `rows` of the data, by default all.

        Rows without a label are dropped.
        """
        output = output if isinstance(output, ModelOutput) else ModelOutput.of(output)
        rows = np.arange(len(data)) if rows is None else rows
        is_labelled = data.labelled[rows]
        rows, best = rows[is_labelled], output.best[is_labelled]
        if not model_classes:
            truth = np.asarray(data.y)[rows].astype(float)
            return cls([], rows, data.domain_ids[rows], truth, best.astype(float))
        class_names = list(dict.fromkeys([*data.class_names, *model_classes]))
        position_of = {name: position for position, name in enumerate(class_names)}
        positions = np.array([position_of[name] for name in model_classes])

        def in_data_order(table: np.ndarray | None) -> np.ndarray | None:
            if table is None:
                return None
            ordered = np.zeros((len(rows), len(class_names)))
            ordered[:, positions] = table[is_labelled]
            return ordered[:, : len(data.class_names)]

        probabilities = ranks = in_data_order(output.probabilities)
        if output.ranks is not output.probabilities:
            ranks = in_data_order(output.ranks)
        return cls(
            class_names=class_names,
            rows=rows,
            domains=data.domain_ids[rows],
            truth=data.class_ids[rows],
            predicted=positions[best],
            probabilities=probabilities,
            ranks=ranks,
        )

    @classmethod
    def joined(cls, parts: Sequence["ScoredPredictions"]) -> "ScoredPredictions":
        """Those of several models, in the data's order. An array that one lacks is left out."""
        arrays: dict[str, Any] = {"models": np.repeat(range(len(parts)), list(map(len, parts)))}
        for name in ("rows", "domains", "truth", "predicted", "probabilities", "ranks"):
            pieces = [getattr(part, name) for part in parts]
            if all(piece is not None for piece in pieces):
                arrays[name] = np.concatenate(pieces)
        return cls(parts[0].class_names, **arrays).only(np.argsort(arrays["rows"]))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def task(self) -> str:
        return "classification" if self.class_names else "regression"

    def only(self, entries: np.ndarray) -> "ScoredPredictions":
        """`entries` is a mask of the arrays, or positions in them."""
        arrays: dict[str, Any] = {
            name: array[entries]
            for name, array in vars(self).items()
            if isinstance(array, np.ndarray)
        }
        return replace(self, **arrays)

    def by_domain(self) -> Iterator[tuple[int, "ScoredPredictions"]]:
        return self.by_group(self.domains)

    def by_group(self, groups: np.ndarray) -> Iterator[tuple[int, "ScoredPredictions"]]:
        """Each number among `groups`, which has one for each entry, with its entries."""
        order = np.argsort(groups, kind="stable")
        numbers, starts = np.unique(groups[order], return_index=True)
        return zip(numbers.tolist(), map(self.only, np.split(order, starts[1:])), strict=True)

    def with_domains_alike(self) -> "ScoredPredictions":
        """Weighted so that every domain counts the same."""
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return replace(self, weights=weights / np.bincount(self.domains, weights)[self.domains])


def baseline_predictions(
    data: DomainData, training_rows: np.ndarray, scored: DomainData, rows: np.ndarray | None = None
) -> ScoredPredictions:
    """For those `rows` of `scored`, by a model that knows only the classes' shares or the mean."""
    known = training_rows[data.labelled[training_rows]]
    count = len(scored if rows is None else rows)
    if data.values is not None:
        output = np.full(count, data.values[known].mean(dtype=float))
    else:
        shares = np.bincount(data.class_ids[known], minlength=len(data.class_names)) / len(known)
        output = np.tile(shares, (count, 1))
    return ScoredPredictions.of(output, data.class_names, scored, rows)
