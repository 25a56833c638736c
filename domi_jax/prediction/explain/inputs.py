"""What `explain` judges: the user's own inputs, each with a way to take it out of `x`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.groups import RowGroups
from domi_jax.data.columns.column_types import FEW_VALUES
from domi_jax.data.contents import smiles_column
from domi_jax.data.named_inputs import (
    NamedValues,
    empty_name,
    groups_of,
    is_plain_array,
    named_values,
)
from domi_jax.report.explanation.findings import CLEAR_MARK
from domi_jax.scoring.domain_marks import marks_domain

MOST_COLUMNS = 40
"""Of a wider table, the other columns are judged as one."""
_FEWEST_FLAGGED_ROWS = 10
_RANGES = 6  # into which a number is cut to show its effect


@dataclass(frozen=True, eq=False)
class Input(ABC):
    """Something that a model reads of a row.

    Attributes:
        values: for each row of the data, as in `NamedValues`. None for the kind "block", which is
            a whole text, molecule or photo, or many columns.
        flag_names: of a flag, what holds of the rows without it and of those with it.
    """

    name: str
    values: np.ndarray | None
    kind: Literal["number", "category", "date", "time", "flag", "block"]
    flag_names: tuple[str, str] | None = field(default=None, kw_only=True)
    noun: ClassVar[str] = "column"

    @abstractmethod
    def shuffled(self, x: np.ndarray, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """A copy of `x`, which holds those `rows`, with this input as it is in the `donors`."""

    def unshuffled(self, x: np.ndarray, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """What `shuffled` is compared with."""
        return x

    def differs(self, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """A mask of the `rows` whose donor has another value."""
        assert self.values is not None
        return self.values[rows] != self.values[donors]

    def groups(self) -> RowGroups | None:
        """The rows by their value. The id is -1 for a row that this input says nothing about."""
        if self.values is None or self.kind == "block":
            return None
        flag_names = self.flag_names or (f"{self.name} is absent", f"{self.name} is present")
        return groups_of(NamedValues(self.name, self.values, self.kind, flag_names), _RANGES)


@dataclass(frozen=True, eq=False, kw_only=True)
class Block(Input):
    """Some columns of `x`.

    Attributes:
        x: of all rows of the data.
        place: those columns.
        members: the user's names of what they hold.
    """

    x: np.ndarray
    place: np.ndarray
    members: tuple[str, ...]

    def sources(self, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """For each of the `rows`, the row whose cells it gets."""
        return donors

    def shuffled(self, x: np.ndarray, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        x = x.copy()
        x[:, self.place] = self.x[np.ix_(self.sources(rows, donors), self.place)]
        return x


@dataclass(frozen=True, eq=False, kw_only=True)
class Column(Block):
    """A column's ordinary values. Cells that have a `CellFlag` of their own stay as they are.

    Attributes:
        ordinary: for each row, itself if its value is ordinary, and else a random row whose is.
    """

    ordinary: np.ndarray

    def sources(self, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        return np.where(self.ordinary[rows] == rows, self.ordinary[donors], rows)

    def groups(self) -> RowGroups | None:
        assert self.values is not None
        is_ordinary = self.ordinary == np.arange(len(self.ordinary))
        groups = Input.groups(replace(self, values=self.values[is_ordinary]))
        assert groups is not None
        ids = np.full(len(is_ordinary), -1)
        ids[is_ordinary] = groups.ids
        return groups._replace(ids=ids)


@dataclass(frozen=True, eq=False, kw_only=True)
class CellFlag(Block):
    """Whether a cell of the `column` is empty, or holds a code such as 0.

    Emptying a cell loses its value too. So the values are shuffled on both sides of the comparison.
    """

    column: Column

    def sources(self, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        return np.where(self.differs(rows, donors), donors, self.column.sources(rows, donors))

    def unshuffled(self, x: np.ndarray, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        return self.column.shuffled(x, rows, donors)


def inputs_of(
    data: DomainData, x: np.ndarray, rows: np.ndarray, outputs: np.ndarray, order: np.ndarray
) -> list[Input]:
    """The columns and their flags, and each text, molecule or photo as a whole.

    Args:
        x: that of the data, as an array.
        outputs: the model's for those `rows`. They say which columns of a wide table matter.
        order: a random order of all rows.
    """
    places = column_places(data)
    singly = _most_related(places, x[rows], outputs) if len(places) > MOST_COLUMNS else places
    inputs = [each for name in singly for each in _of_column(data, x, name, places[name], order)]
    if others := tuple(name for name in places if name not in singly):
        place = np.concatenate([places[name] for name in others])
        name = f"the other {len(others):,} columns" if others[1:] else others[0]
        inputs.append(Block(name, None, "block", x=x, place=place, members=others))
    for name, place in _content_places(data):
        inputs.append(Block(name, None, "block", x=x, place=place, members=(name,)))
    return inputs


def column_places(data: DomainData) -> dict[str, np.ndarray]:
    """For each of the user's columns, those of `x` that stand for it."""
    encoding = data.encoding
    if data.x.ndim != 2:
        return {}
    if is_plain_array(data):
        return {f"x[{at}]": np.array([at]) for at in range(data.x.shape[1])}
    return {c.name: np.arange(at.start, at.stop + c.flagged) for c, at in encoding.places()}


def _content_places(data: DomainData) -> Iterator[tuple[str, np.ndarray]]:
    encoding = data.encoding
    rest = np.arange(encoding.width, data.x.shape[1])
    if embedding := encoding.embedding:
        yield from zip(embedding.names, np.split(rest, len(embedding.names)), strict=True)
    elif encoding.fingerprint_radius is not None:
        yield smiles_column(data), rest


def _most_related(
    places: dict[str, np.ndarray], x: np.ndarray, outputs: np.ndarray
) -> dict[str, np.ndarray]:
    """The columns whose values, or distances from the middle, correlate most with the outputs."""

    def standardised(table: np.ndarray) -> np.ndarray:
        return (table - table.mean(0)) / np.maximum(table.std(0), 1e-12)

    outputs, x = standardised(outputs).astype(np.float32), standardised(x)
    links = np.max([np.abs(outputs.T @ form).max(0) for form in (x, standardised(np.abs(x)))], 0)
    chosen = sorted(places, key=lambda name: -links[places[name]].max(initial=0))[:MOST_COLUMNS]
    return {name: places[name] for name in places if name in chosen}


def _of_column(
    data: DomainData, x: np.ndarray, name: str, place: np.ndarray, order: np.ndarray
) -> list[Input]:
    (named,) = named_values(data, name)
    flags = [
        flag for flag in _flags(data, named) if flag.kind == "flag"
    ]  # or a column has its name
    is_ordinary = ~np.any([flag.values for flag in flags], axis=0) | np.zeros(len(data), bool)
    # Every column takes the next ordinary row in one order, so that stand-ins get the same row.
    at = np.flatnonzero(is_ordinary[order])
    ordinary = np.empty(len(data), int)
    ordinary[order] = order[at[np.searchsorted(at, np.arange(len(order))) % len(at)]]
    column = Column(
        name, named.values, named.kind, x=x, place=place, members=(name,), ordinary=ordinary
    )
    return [column] + [
        CellFlag(
            flag.name,
            flag.values,
            "flag",
            flag_names=flag.flag_names,
            x=x,
            place=place,
            members=(flag.name,),
            column=column,
        )
        for flag in flags
    ]


def _flags(data: DomainData, column: NamedValues) -> Iterator[NamedValues]:
    """Whether it is empty, and whether it has a value that looks like a code for "not measured".

    That is a lump at one end of many values, which lies apart from them or marks the domain.
    """
    is_empty = column.is_empty
    if _FEWEST_FLAGGED_ROWS <= is_empty.sum() <= len(data) - _FEWEST_FLAGGED_ROWS:
        yield from named_values(data, empty_name(column.name))
    if column.kind != "number":
        return
    values, counts = np.unique(column.values[~is_empty], return_counts=True)
    for end, neighbour in ((0, 1), (-1, -2)) if len(values) > FEW_VALUES else ():
        if counts[end] < _FEWEST_FLAGGED_ROWS * np.median(counts):
            continue
        has_it = column.values == values[end]
        is_apart = abs(values[end] - values[neighbour]) > np.nanstd(column.values[~has_it])
        if is_apart or marks_domain(has_it, data.domain_ids) >= CLEAR_MARK:
            code = str(values[end]).removesuffix(".0")
            yield from named_values(data, f"{column.name}={code}")
