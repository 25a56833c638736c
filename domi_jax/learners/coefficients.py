"""A linear model's coefficients, in the units of the table's columns."""

import datetime
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.formatting import html_table
from domi_jax.core.types import Name
from domi_jax.data.columns.dates import PERIODS
from domi_jax.learners.base import Model
from domi_jax.learners.estimator import ArrayModel
from domi_jax.report.tables import Table, table_text

INTERCEPT = "(intercept)"
_MOST_ROWS, _MOST_CLASSES = 25, 5


class Term(NamedTuple):
    """
    Attributes:
        change: what the coefficient is for, such as "per mg" or "against surgery".
        values: the coefficient for each outcome.
        reach: how much the term varies the predictions of the training rows.
    """

    change: str
    values: np.ndarray
    reach: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(Mapping[str, float | dict[Name, float]]):
    """By term, such as "age", "ward=surgery" or "age is missing", what it adds.

    It adds to the predicted number, or to the log-odds of a class against the first class. With
    more than two classes, each term has a dict by class.

    Attributes:
        has_vectors: the model also reads a fingerprint or an embedding, which has no terms here.
    """

    terms: Mapping[str, Term]
    class_names: list[Name]
    label: str
    has_vectors: bool

    @classmethod
    def of(cls, model: Model, encoding: Encoding) -> "Coefficients | None":
        """None unless it is a plain `linear` model with inputs that have units."""
        has_vectors = bool(encoding.embedding or encoding.fingerprint_radius is not None)
        if not isinstance(model, ArrayModel) or model.learner.name != "linear":
            return None
        if encoding.kind != "vectors" or (has_vectors and not encoding.columns):
            return None
        arrays = model.arrays
        weights, bias = arrays["weights"].astype(float), arrays["bias"].astype(float)
        if len(bias) > 1:
            weights, bias = weights[:, 1:] - weights[:, :1], bias[1:] - bias[0]
        parts = _Parts.zeros(encoding.shape[0], len(bias))
        parts.slopes[arrays["columns"]] = weights * arrays["scale"][:, None]
        parts.means[arrays["columns"]] = arrays["shift"]
        parts.sizes[arrays["columns"]] = np.abs(weights).max(1)
        parts.is_used[arrays["columns"]] = True

        intercept = bias - parts.means @ parts.slopes
        for position, offset in encoding.offsets.items():
            intercept = intercept - offset * parts.slopes[position]
        terms: dict[str, Term] = {}
        for column, place in encoding.places():
            own = _Parts(*(array[place.start : place.stop + column.flagged] for array in parts))
            if column.kind != "category":
                terms |= _number_terms(column, own)
            elif column.ticked:
                terms |= _share_terms(column.parts, "if ticked", own)
            elif own.is_used.any():
                intercept = intercept + own.slopes[own.means.argmax()]
                terms |= _category_terms(column, own)
        if not encoding.columns:
            for at in arrays["columns"]:
                terms[f"x[{at}]"] = Term("per 1", parts.slopes[at], parts.sizes[at])
        terms = {INTERCEPT: Term("", intercept, np.inf)} | terms
        return cls(terms, model.class_names, encoding.label_column or "label", has_vectors)

    def __getitem__(self, name: str) -> float | dict[Name, float]:
        values = self.terms[name].values.tolist()
        return dict(zip(self.class_names[1:], values, strict=True)) if values[1:] else values[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.terms)

    def __len__(self) -> int:
        return len(self.terms)

    def table(self) -> Table:
        """Of many terms, those that matter most. They keep the order of the columns."""
        shown = sorted(self.terms, key=lambda name: -self.terms[name].reach)[:_MOST_ROWS]
        rows = [
            [name, term.change, *(_signed(value) for value in term.values[:_MOST_CLASSES])]
            for name, term in self.terms.items()
            if name in shown
        ]
        title, outcomes = f"Coefficients: what each term adds to {self.label}", [self.label]
        if self.class_names:
            first, *outcomes = map(str, self.class_names)
            which = "a class" if outcomes[1:] else outcomes[0]
            title = f"Coefficients: what each term adds to the log-odds of {which} against {first}"
        notes = [
            "Each holds the other inputs fixed, and a penalty has shrunk it. It describes the "
            "model, and is no causal effect."
        ]
        if self.has_vectors:
            notes.append("The fingerprint or the encoder's vector adds to them.")
        if len(shown) < len(self) or outcomes[_MOST_CLASSES:]:
            notes.append(
                f"In Python, the model's coefficients has all {len(self):,} terms in full."
            )
        return Table(title, ["Term", "Change", *outcomes[:_MOST_CLASSES]], rows, " ".join(notes))

    def __repr__(self) -> str:
        return table_text(self.table())

    def _repr_html_(self) -> str:
        table = self.table()
        return html_table(table.title, table.cells()[0], table.rows, table.note)


class _Parts(NamedTuple):
    """For some columns of `x`: what a unit adds, the mean, and the greatest stored weight."""

    slopes: np.ndarray
    means: np.ndarray
    sizes: np.ndarray
    is_used: np.ndarray

    @classmethod
    def zeros(cls, width: int, outcomes: int) -> "_Parts":
        slopes = np.zeros((width, outcomes))
        return cls(slopes, np.zeros(width), np.zeros(width), np.zeros(width, bool))


def _signed(value: float) -> str:
    return f"{value:+,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:+.4g}"


def _number_terms(column: InputColumn, parts: _Parts) -> dict[str, Term]:
    per, step = _step(column)
    terms = {
        name: Term("per 1" if at else per, parts.slopes[at] * (1 if at else step), parts.sizes[at])
        for at, name in enumerate(column.parts)
        if parts.is_used[at]
    }
    if not column.flagged:
        return terms
    usual = "the median"
    if column.kind == "number":
        usual = f"{(column.fill[0] + column.offset) / step:.6g} {_unit(column)}".strip()
    flag = _Parts(*(array[-1:] for array in parts))
    return terms | _share_terms([f"{column.name} is missing"], f"against {usual}", flag)


def _step(column: InputColumn) -> tuple[str, float]:
    """The change that a coefficient is for, in words and in units of `x`."""
    first, last = column.span
    if column.kind == "date":
        day = datetime.date.fromordinal(
            max(1, round(first) + datetime.date(1970, 1, 1).toordinal())
        )
        return f"per year after {day}", PERIODS["year"] / (last - first)
    if column.kind == "time":
        return "per hour", 1 / 24
    return f"per {_unit(column) or 1}", 0.01 if column.unit == "%" else 1.0


def _unit(column: InputColumn) -> str:
    return "day" if column.duration else column.unit


def _category_terms(column: InputColumn, parts: _Parts) -> dict[str, Term]:
    """Against the commonest category. One that is rare or new has no weight of its own."""
    names, commonest = [name or "(empty)" for name in column.categories], parts.means.argmax()
    change, slopes = f"against {names[commonest]}", parts.slopes - parts.slopes[commonest]
    others = parts._replace(
        slopes=slopes, is_used=parts.is_used & (np.arange(len(names)) != commonest)
    )
    terms = _share_terms([f"{column.name}={name}" for name in names], change, others)
    return terms | {f"{column.name}=(rare or new)": Term(change, -parts.slopes[commonest])}


def _share_terms(names: list[str], change: str, parts: _Parts) -> dict[str, Term]:
    """For columns of 0 and 1, which are not standardised."""
    spreads = np.sqrt(np.abs(parts.means * (1 - parts.means)))
    return {
        name: Term(change, parts.slopes[at], np.abs(parts.slopes[at]).max() * spreads[at])
        for at, name in enumerate(names)
        if parts.is_used[at]
    }
