"""A table of what each domain costs."""

import os
import unicodedata
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike, unescape_formula, user_path
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.types import Frame, is_frame
from domi_jax.data.columns.arrow import frame_cells
from domi_jax.data.columns.cells import Cells
from domi_jax.data.columns.numbers import decimal_mark
from domi_jax.data.columns.parsing import column_numbers
from domi_jax.data.sources import file_errors, open_table
from domi_jax.data.tables.grid import without_margins

_COLUMNS = ("domain", "cost")


def read_costs(source: Any) -> Any:
    """A file or a data frame as a mapping from domains to costs, and anything else as it is.

    The columns are domain and cost. If there are just two, one of the names is enough.
    """
    if not (isinstance(source, str | os.PathLike) or is_frame(source)):
        return source
    table = without_margins(_cells(source))
    domain, cost = _columns(table)
    try:
        numbers = column_numbers(table, cost, decimal_mark(table, [cost]))
    except DomiError as error:  # its advice names the option `decimal`, which is for the data
        cause = str(error).rpartition(";")[0]
        raise DomiError(f"{cause}; write the costs without thousands separators") from error
    costs: dict[str, float] = {}
    rows = zip(table.text(domain), table.text(cost), numbers.values.tolist(), strict=True)
    for row, (cell, written, value) in enumerate(rows):
        name = unicodedata.normalize("NFC", unescape_formula(cell))
        place = f"{table.place}, {table.bad.name(row)}"
        if row in table.bad.faults:
            raise DomiError(f"{place}: {table.bad.faults[row][0].cause}")
        if not name or name in costs:
            cause = f"the domain {quoted(name)} stands twice" if name else "the domain is empty"
            raise DomiError(f"{place}: {cause}")
        if not 0 <= value < np.inf:
            cause = numbers.faults.get(written, "is no number of at least 0")
            raise DomiError(f"{place}: the cost of {quoted(name)}, {quoted(written)}, {cause}")
        costs[name] = value
    return costs


def _cells(source: PathLike | Frame) -> Cells:
    if not isinstance(source, str | os.PathLike):
        return frame_cells(source, "costs")
    with file_errors(source):
        opened = open_table(user_path(source), _COLUMNS)
    if opened is None:
        raise DomiError(
            f"{keyword('costs')} {source} is no table; give a .csv or .xlsx of domain and cost"
        )
    _, cells = opened
    return cells


def _columns(table: Cells) -> tuple[str, str]:
    """The names of the columns of the domains and of the costs."""
    domain, cost = map(table.find, _COLUMNS)
    others = [name for name in table.columns if name not in (domain, cost)]
    if domain and cost:
        return domain, cost
    if (domain or cost) and len(others) == 1:
        return domain or others[0], cost or others[0]
    raise DomiError(
        f"{table.place} needs the columns 'domain' and 'cost'; it has {listed(table.columns)}"
    )
