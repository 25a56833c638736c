"""Reads the domain column and the label column of a table."""

import unicodedata

import numpy as np

from domi_jax.core.data import ONE_DOMAIN, DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.labels import MANY_LABELS, infer_task
from domi_jax.core.missing import words_for_no_label
from domi_jax.core.names import Names
from domi_jax.core.progress import notices
from domi_jax.core.spellings import name_key
from domi_jax.data.columns import dates, numbers
from domi_jax.data.columns.cells import Cells, as_integers, is_missing, warn_of_lookalikes
from domi_jax.data.columns.column_types import has_zeros_in_front, looks_like_smiles
from domi_jax.data.columns.parsing import checked_values, column_numbers
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.reading import ReadRequest

MAX_NAME_LENGTH = 10_000


def read_domains(table: Cells, name: str, request: ReadRequest, if_empty: str) -> Names:
    """An empty cell is the domain `if_empty`, or without that a bad row."""
    if request.needs == "inputs":  # rows to predict need no domain
        domains, empty = _read_names(table, name, None, if_empty or ONE_DOMAIN)
        if not empty.any():
            return domains
        return table.text_column(name).names.replaced(empty, ONE_DOMAIN)
    trained_domains = request.like.domain if isinstance(request.like, DomainData) else None
    domains, empty = _read_names(table, name, trained_domains, if_empty)
    for row in np.flatnonzero(empty).tolist():
        table.bad.add(row, f"{quoted(name)} is empty")
    return domains


def read_labels(table: Cells, name: str, request: ReadRequest) -> tuple[Names, str | None]:
    """The labels, with None or NaN where one is missing, and the task if it is settled."""
    like = request.like
    table = table.with_declared_missing(request.options.missing_values, [name])
    if like is not None and like.task == "classification" and not like.class_names:
        like = None  # it had no labels
    task = request.options.task or (None if like is None else like.task)
    if task != "classification":
        _check_no_dates(table, name, is_regression=task is not None)
    may_be_measured = isinstance(table.columns[name], TextColumn) and not table.typed(name).ticked
    if task == "regression" or (task is None and may_be_measured):
        values = _measured_labels(table, name, request, is_regression=task is not None)
        if values is not None:
            return Names.of(values), "regression"
        task = "classification"
    trained_classes = None if like is None else np.array(like.class_names[:1])
    labels, empty = _read_names(table, name, trained_classes)
    words = set(labels.word_counts()) if labels.values.dtype == object else set()
    if maybe_missing := sorted(filter(is_missing, words - words_for_no_label(words))):
        notices.warning(
            f"{table.place}: in column {quoted(name)}, {listed(maybe_missing)} is a class; if it "
            f"means no label, see {keyword('missing_values')}"
        )
    if labels.values.dtype.kind == "f" and empty.any():  # objects would be one for each row
        return Names.of(np.where(empty, np.nan, labels.array.astype(float))), task
    return labels.replaced(empty, None), task


def _check_no_dates(table: Cells, name: str, is_regression: bool) -> None:
    """A few dates or times may be classes. Many are a quantity, whose start only the user knows."""
    is_typed = table.typed(name).arrow_type.startswith(("date", "time"))
    if is_typed and is_regression:  # they are numbers already, in days
        return
    cells = table.text_column(name).distinct if is_typed else table.sample(name)
    distinct = sorted(set(cells) - {""})
    sample = distinct[:: len(distinct) // MANY_LABELS + 1]
    if (len(distinct) <= MANY_LABELS and not is_regression) or numbers.looks_numeric(sample):
        return
    if dates.looks_like_times(sample) or dates.looks_like_dates("", sample):
        raise DomiError(
            f"{table.place_of(name)} holds dates or times, such as {quoted(sample[0])}; to predict "
            "them, write each as a number, such as the minutes or the days since a start. "
            f"{keyword('task', 'classification')} makes each a class"
        )


def _measured_labels(
    table: Cells, name: str, request: ReadRequest, is_regression: bool
) -> np.ndarray | None:
    """The labels as numbers, if the task `is_regression` or they look measured; else None."""
    if not is_regression:
        distinct = sorted(set(table.sample(name)))
        many_numbers = len(distinct) > MANY_LABELS // 4 and numbers.looks_numeric(distinct)
        if not many_numbers or has_zeros_in_front(table, name):
            return None
    numeric = (n for n in table.columns if n == name or numbers.looks_numeric(table.sample(n)[:50]))
    trained_decimal = request.trained.decimal
    decimal = request.options.decimal or numbers.decimal_mark(table, numeric, trained_decimal)
    result = column_numbers(table, name, decimal)
    if not is_regression:
        values = result.values[np.isfinite(result.values)]
        are_codes = 4 * len(result.faults) > len(np.unique(values))  # such as 250.01 and V57
        if are_codes or infer_task(values, None) != "regression":
            return None
        notices.info("%s: the labels are measured numbers, so the task is regression", table.place)
    if not request.options.decimal and decimal != "comma":
        _mark_possible_thousands(table, name, result.values)
    return checked_values(table, name, result, f"{keyword('task', 'classification')} reads classes")


def _mark_possible_thousands(table: Cells, name: str, values: np.ndarray) -> None:
    cells = table.columns[name]
    for row in numbers.rows_like_thousands(cells, values) if isinstance(cells, TextColumn) else ():
        cause = f"{quoted(name)} could have a decimal mark or a thousands separator"
        remedy = f"drop the separator, or pass {keyword('decimal', 'point')}"
        table.bad.add(row, cause, quoted(cells[row]), remedy)


def _read_names(
    table: Cells, name: str, trained_names: np.ndarray | None, if_empty: str = ""
) -> tuple[Names, np.ndarray]:
    """A column as domains or classes, and a mask of its empty cells.

    Text stays text and typed numbers stay numbers, unless `trained_names` are of the other type.
    """
    column = table.columns[name]
    if trained_names is not None and trained_names.dtype.kind in "UO":
        column = table.text_column(name)
    elif trained_names is not None and trained_names.dtype.kind in "iu":
        column = as_integers(table.text_column(name))
    if table.typed(name).arrow_type.startswith(("date", "time")):
        column = table.text_column(name)
    if not isinstance(column, TextColumn):
        return Names.of(np.ma.getdata(column)), ~np.ma.filled(np.isfinite(column), False)
    name_of = {
        cell: unicodedata.normalize("NFC", cell[:MAX_NAME_LENGTH]) or if_empty
        for cell in column.distinct
    }
    if any(len(cell) > MAX_NAME_LENGTH for cell in name_of):
        for row in np.flatnonzero(column.where(lambda cell: len(cell) > MAX_NAME_LENGTH)):
            table.bad.add(row, f"{quoted(name)} is over {MAX_NAME_LENGTH:,} characters long")
    # SMILES that look alike are not alike: C1CCCCC1 and c1ccccc1 are different rings.
    if not looks_like_smiles(sorted(name_of)[:: len(name_of) // 200 + 1]) and not if_empty:
        distinct = {name_key(value): value for value in sorted(name_of.values())}
        warn_of_lookalikes(table.place_of(name), distinct.values())
    names = np.array(list(name_of.values()), object)
    return Names(names, column.codes), (names == "").take(column.codes)
