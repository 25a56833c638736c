"""A table's domains and labels."""

import unicodedata

import numpy as np

from domi_jax.core.data import ONE_DOMAIN, DomainData
from domi_jax.core.errors import keyword
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.labels import MANY_LABELS, infer_task
from domi_jax.core.missing import words_for_no_label
from domi_jax.core.progress import notices
from domi_jax.core.spellings import name_key
from domi_jax.data.columns import numbers
from domi_jax.data.columns.cells import Cells, as_integers, is_missing, notice_lookalikes
from domi_jax.data.columns.column_types import has_zeros_in_front, looks_like_smiles
from domi_jax.data.columns.parsing import checked, column_numbers
from domi_jax.data.reading import ReadRequest

LONGEST_NAME = 10_000


def read_domains(table: Cells, name: str, reading: ReadRequest, if_empty: str = "") -> np.ndarray:
    like = reading.like.domain if isinstance(reading.like, DomainData) else None
    names, empty = _names(table, name, like, if_empty)
    for row in np.flatnonzero(empty).tolist():
        table.bad.add(row, f"{quoted(name)} is empty")
    return names


def domains_if_any(table: Cells, name: str, if_empty: str = "") -> np.ndarray:
    """Of rows to predict, which need none."""
    names, empty = _names(table, name, None, if_empty or ONE_DOMAIN)
    if not empty.any():
        return names
    return np.where(empty, ONE_DOMAIN, np.array(table.text(name), object))


def read_labels(table: Cells, name: str, reading: ReadRequest) -> tuple[np.ndarray, str | None]:
    """The labels, with None, NaN or "" in the gaps, and the task if it is settled."""
    like, table = reading.like, table.with_declared_missing(reading.options.missing_values, [name])
    if like is not None and like.task == "classification" and not like.class_names:
        like = None  # it had no labels
    task = reading.options.task or (None if like is None else like.task)
    if task == "regression" or (task is None and isinstance(table.columns[name], list)):
        values, task = _measured(table, name, reading, task)
        if values is not None:
            return values, task
    names, empty = _names(table, name, None if like is None else np.array(like.class_names[:1]))
    words = set(names) - {""} if names.dtype.kind == "O" else set()
    if gaps := sorted(filter(is_missing, words - words_for_no_label(words))):
        notices.warning(
            "%s: in column %s, %s is a class; if it means no label, see %s",
            *(table.place, quoted(name), listed(gaps), keyword("missing_values")),
        )
    return np.where(empty, np.array(None), names) if empty.any() else names, task


def tell_unlabelled(place: str, labelled: np.ndarray) -> None:
    if labelled.any() and not labelled.all():
        notices.info("%s has %s without a label", place, counted(np.sum(~labelled), "row"))


def _measured(
    table: Cells, name: str, reading: ReadRequest, task: str | None
) -> tuple[np.ndarray | None, str]:
    """Labels of text as numbers, if that is asked for or if they look measured."""
    if task is None:
        distinct = sorted(set(table.sample(name)))
        if len(distinct) <= MANY_LABELS // 4 or not numbers.looks_numeric(distinct):
            return None, "classification"
        if has_zeros_in_front(table, name):
            return None, "classification"
    numeric = (n for n in table.columns if n == name or numbers.looks_numeric(table.sample(n)[:50]))
    decimal = reading.options.decimal or numbers.decimal_mark(
        table, numeric, reading.trained.decimal
    )
    found = column_numbers(table, name, decimal)
    known = found.values[np.isfinite(found.values)]
    # Codes such as 250.01 beside V57 are classes.
    if task is None and (
        4 * len(found.faults) > len(set(known.tolist())) or infer_task(known, None) != "regression"
    ):
        return None, "classification"
    if task is None:
        notices.info("%s: the labels are measured numbers, so the task is regression", table.place)
    remedy = f"{keyword('task', 'classification')} reads classes"
    return checked(table, name, found, remedy), "regression"


def _names(
    table: Cells, name: str, like: np.ndarray | None, if_empty: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    """The names and their gaps. Text stays as typed and typed numbers stay numbers, unless `like`
    has the other kind."""
    column = table.columns[name]
    if like is not None and like.dtype.kind in "iuUO":
        column = table.text(name) if like.dtype.kind in "UO" else as_integers(table.text(name))
    if str(getattr(table.typed(name).source, "type", "")).startswith(("date", "time")):
        column = table.text(name)
    if not isinstance(column, list):
        return np.ma.getdata(column), ~np.ma.filled(np.isfinite(column), False)
    limit = LONGEST_NAME
    spelt = {cell: unicodedata.normalize("NFC", cell[:limit]) or if_empty for cell in set(column)}
    if any(len(cell) > limit for cell in spelt):
        for row in (row for row, cell in enumerate(column) if len(cell) > limit):
            table.bad.add(row, f"{quoted(name)} is over {limit:,} characters long")
    # In SMILES, C1CCCCC1 and c1ccccc1 are different rings.
    if not looks_like_smiles(sorted(spelt)[:: len(spelt) // 200 + 1]) and not if_empty:
        apart = {name_key(value): value for value in sorted(spelt.values())}
        notice_lookalikes(f"{table.place}: column {quoted(name)}", apart.values())
    names = np.array([spelt[cell] for cell in column], object)
    return names, names == ""
