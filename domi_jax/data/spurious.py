"""Gives rows the values that are named as `spurious`, and takes those out of the inputs."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed
from domi_jax.core.rows import SparseRows
from domi_jax.core.spellings import column_key
from domi_jax.core.spurious import Spurious
from domi_jax.core.types import NamedInputs
from domi_jax.data.named_inputs import (
    ARRAY_COLUMN,
    NamedValues,
    crossed_groups,
    groups_of,
    is_plain_array,
    named_values,
    row_groups,
)

UNNAMED = ("a value for each row",)
"""In place of the names of values that the data cannot give again."""
_RANGES = (4, 16)  # into which a measured value is cut
_FIRST_ROWS = 64  # they rule most columns out
_SAME_NUMBER = 0.999  # a correlation


def with_spurious(data: DomainData, named: NamedInputs) -> DomainData:
    """The same rows with their `spurious` set, and without the input columns that are named."""
    if isinstance(named, tuple) and named == UNNAMED:
        raise DomiError(
            f"the model was trained with a value for each row as {keyword('spurious')}, so "
            "training it again takes those of these rows"
        )
    values = named_values(data, named)
    found = [each.name if isinstance(named, str) else _name_in(data, each) for each in values]
    names = UNNAMED if None in found else tuple(map(str, found))
    if isinstance(named, str) or None in found:
        groups = crossed_groups(data, values, "spurious")
    else:  # given values may be a column's under another name
        groups = row_groups(data, names, "spurious")
    groupings = [groups.ids, *(groups_of(each, n).ids for each in values for n in _RANGES)]
    numbers = [_standardised(each.values) for each in values if each.values.dtype == float]
    spurious = Spurious(
        names,
        groups,
        codes=np.column_stack(list({ids.tobytes(): ids for ids in groupings}.values())),
        numbers=np.reshape(numbers, (len(numbers), len(data))).T,
        is_unknown=np.any([_is_unknown(each) for each in values], axis=0),
    )
    spurious = spurious._replace(is_label=_is_label(spurious, data))
    reduced = _without_inputs(data, names)
    reduced.spurious = spurious
    return reduced


def array_columns(names: Collection[str]) -> list[int]:
    """The positions of those that are named as "x[3]"."""
    return [int(match[1]) for match in map(ARRAY_COLUMN.fullmatch, names) if match]


def _is_unknown(named: NamedValues) -> np.ndarray:
    """Beside a single value, such as "yes", an empty cell is the other value."""
    filled = named.values[~named.is_empty]
    return named.is_empty & (filled != filled[:1]).any()


def _is_label(spurious: Spurious, data: DomainData) -> bool:
    spurious = spurious.subset(data.labelled)
    if data.values is None:
        groups, classes = spurious.groups.ids.astype(np.int64), data.class_ids[data.labelled]
        pairs = np.unique(groups * len(data.class_names) + classes)
        return len(data.class_names) > 1 and len(pairs) == len(np.unique(groups))
    labels = data.values[data.labelled]
    varying = (
        each for each in spurious.numbers.T if len(labels) > 2 and np.ptp(each) * np.ptp(labels)
    )
    return any(abs(np.corrcoef(each, labels)[0, 1]) >= _SAME_NUMBER for each in varying)


def _name_in(data: DomainData, given: NamedValues) -> str | None:
    """The name by which the data gives those values too, as for `frame.scanner.to_numpy()`."""
    with suppress(DomiError):
        (found,) = named_values(data, given.name)
        if np.array_equal(groups_of(found).ids, groups_of(given).ids):
            return given.name

    def is_same(rows: DomainData, name: str) -> bool:
        own, values = named_values(rows, name)[0].values, given.values[: len(rows)]
        if object in (own.dtype, values.dtype):
            return np.array_equal(own, values)
        return np.allclose(own, values, rtol=1e-6, atol=0, equal_nan=True)  # `x` is float32

    first = data.subset(np.arange(min(len(data), _FIRST_ROWS)))
    names = [column.name for column in data.encoding.columns]
    if is_plain_array(data) and isinstance(data.x, np.ndarray):
        names = [f"x[{at}]" for at in range(data.x.shape[1])]
    return next((n for n in names if is_same(first, n) and is_same(data, n)), None)


def _standardised(values: np.ndarray) -> np.ndarray:
    """All 0 for two values or fewer, of which the groups say everything."""
    if len(np.unique(known := values[~np.isnan(values)])) < 3:
        return np.zeros(len(values))
    return np.nan_to_num((values - known.mean()) / known.std())


def _without_inputs(data: DomainData, names: Collection[str]) -> DomainData:
    """An array's columns go by position, so those are set to 0, from which nothing is learnt."""
    encoding, keys = data.encoding, set(map(column_key, names))
    if not encoding.columns:
        reduced = data.with_inputs(data.x, encoding)
        if (positions := array_columns(names)) and isinstance(data.x, SparseRows):
            reduced.x = data.x.with_zeros_in(positions)
        elif positions and isinstance(data.x, np.ndarray):
            reduced.x = data.x.copy()
            reduced.x[:, positions] = 0
        return reduced
    is_kept = [column.name not in names for column in encoding.columns]
    if all(is_kept):
        return data.with_inputs(data.x, encoding)
    if not any(is_kept) and encoding.width == data.x.shape[1]:
        raise DomiError(f"without {listed(list(names))}, the data has no input left to learn from")
    widths = [column.width + column.flagged for column in encoding.columns]
    columns = tuple(column for column in encoding.columns if column.name not in names)
    values = data.column_values.compress(np.repeat(is_kept, widths), axis=1)
    reduced = data.with_columns(values, replace(encoding, columns=columns))
    if (frame := data.raw.frame) is not None:  # a user's estimator may be given it
        labels = getattr(frame, "column_names", frame.columns)
        kept = [label for label in labels if column_key(str(label)) not in keys]
        reduced.raw = data.raw._replace(
            frame=frame[kept] if hasattr(frame, "iloc") else frame.select(kept)
        )
    return reduced
