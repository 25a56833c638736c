"""The rows of a round, and the words in which it is asked for."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from domi_jax.campaign.grouping import burst_numbers
from domi_jax.core.added_labels import PURPOSES, Draw
from domi_jax.core.data import DomainData
from domi_jax.core.errors import keyword
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.seeds import generator
from domi_jax.core.types import Name
from domi_jax.report.tables import listed


@dataclass(frozen=True, eq=False)
class RoundPlan:
    """The rows to label next.

    Attributes:
        rows: the most useful first, until they are ordered `for_sheet`.
        chances: for each row, the probability with which it was drawn at random, or 0 if it was
            chosen.
        ranking: positions in `data.domain_names`, the most useful first, once `rows` are not.
        whole: the rows are all that is left to ask for in their domains.
        purpose: one of the `PURPOSES`.
        pool, was_open: for each row of the data, as `chances` and `was_open` of a `Draw`. They are
            None if no row is drawn.
        cost: under a budget.
        remarks: why the plan differs from the request.
        number: of its round, once it has a place in a campaign.
        sheet: None without a folder, or if nothing is left to label.
        is_repeat: the round exists already, but nothing of it is filled in.
    """

    rows: np.ndarray
    chances: np.ndarray
    whole: bool = False
    purpose: str = "model"
    pool: np.ndarray | None = None
    was_open: np.ndarray | None = None
    cost: float | None = None
    remarks: tuple[str, ...] = ()
    number: int = 0
    sheet: Path | None = None
    ranking: list[int] | None = None
    is_repeat: bool = False

    @classmethod
    def of_chosen(cls, rows: np.ndarray) -> Self:
        return cls(rows, np.zeros(len(rows)))

    def take(self, positions: np.ndarray) -> Self:
        """With only the rows at those positions, in that order."""
        return replace(self, rows=self.rows[positions], chances=self.chances[positions])

    def for_sheet(self, data: DomainData, parts: np.ndarray, seed: int) -> Self:
        """In the data's order, but with the drawn rows shuffled among their lines.

        However far down a person gets, the drawn rows so far are then a random sample. The frames
        of a burst stay together, as they are labelled together. Whole domains are no sample, and
        stay in order. So do the `parts`, a number for each row.
        """
        plan = self.take(np.argsort(self.rows))
        order, lines = np.arange(len(plan.rows)), np.flatnonzero(plan.chances * (not plan.whole))
        if len(lines):
            bursts = np.array(burst_numbers(data, plan.rows))[lines]
            turns = generator(seed, "order of asking", self.number).permutation(bursts.max() + 1)
            order[lines] = lines[np.lexsort((turns[bursts], parts[plan.rows[lines]]))]
        return replace(plan.take(order), ranking=self.domains(data))

    def with_chosen_first(self, rows: np.ndarray) -> Self:
        chances = np.append(np.zeros(len(rows)), self.chances)
        return replace(self, rows=np.append(rows, self.rows), chances=chances)

    def draw(self, data: DomainData) -> Draw:
        """Its random part, once it is answered. Whole domains stand for no others."""
        drawn = np.zeros(len(data), bool)
        drawn[self.rows] = self.chances > 0
        if self.whole or self.pool is None or self.was_open is None:
            return Draw(self.purpose, np.zeros(len(data)), drawn, drawn)
        return Draw(self.purpose, self.pool, self.was_open, drawn)

    def domains(self, data: DomainData) -> list[int]:
        """Positions in `data.domain_names`, the most useful first."""
        return self.ranking or list(dict.fromkeys(data.domain_ids[self.rows].tolist()))

    def domain_names(self, data: DomainData) -> list[Name]:
        return [data.domain_names[domain] for domain in self.domains(data)]

    def instruction(self, data: DomainData, max_names: int) -> str:
        """What to label, naming at most `max_names` domains."""
        if not len(self.rows):
            return _nothing_left(data)
        names = self.domain_names(data)
        rows = f"{counted(len(self.rows), 'row')} from {counted(len(names), 'domain')}"
        rows += f" ({listed(names, max_names)})"
        if self.is_repeat:
            return (
                f"Round {self.number} is still open, as none of its rows has a label yet: label "
                f"{rows}. To ask for something else, delete its sheet, {self.sheet}."
            )
        cost = "" if self.cost is None else f" It costs {self.cost:,.10g}."
        purpose = "" if self.purpose == "model" else f", {PURPOSES[self.purpose]}"
        return f"Round {self.number}: label {rows}{purpose}.{cost}"


def _nothing_left(data: DomainData) -> str:
    """Also say what was read as labels, since it may be folders or a column of something else."""
    nothing_left = "Nothing is left to ask for: every row on offer has a label, or was asked for."
    data = data.without_added_labels()
    if data.y is None:
        return nothing_left
    examples = listed(np.unique(data.y[data.labelled]).tolist(), 5)
    source, remedy = "the data", "leave them out"
    if column := data.encoding.label_column:
        source = f"the column {quoted(column)}"
        remedy = f"rename that column, or name another with {keyword('label_column')}"
    elif data.origin_name == "path":
        source = "the names of the folders within each domain's folder"
        remedy = "put the photos straight into their domain's folder"
    return (
        f"{nothing_left} The labels of {counted(data.labelled.sum(), 'row')} were taken from "
        f"{source}: {examples}. If those are no labels, {remedy}."
    )
