"""Gives rows the values that are named as `spurious`, and takes those out of the inputs."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed
from domi_jax.core.spellings import column_key
from domi_jax.core.spurious import Spurious
from domi_jax.core.types import NamedInputs
from domi_jax.data.named_inputs import NamedValues, groups_of, named_values, row_groups

UNNAMED = ("a value for each row",)
"""In place of the names of values that the data cannot give again."""
_RANGES = (4, 16)  # into which a measured value is cut


def with_spurious(data: DomainData, named: NamedInputs) -> DomainData:
    """The same rows with their `spurious` set, and without the input columns that are named."""
    if isinstance(named, tuple) and named == UNNAMED:
        raise DomiError(
            f"the model was trained with a value for each row as {keyword('spurious')}, so "
            "training it again takes those of these rows"
        )
    values, groups = named_values(data, named), row_groups(data, named, "spurious")
    names = tuple(each.name for each in values)
    if not (isinstance(named, str) or all(_is_found_by_name(data, each) for each in values)):
        names = UNNAMED
    groupings = [groups.ids, *(groups_of(each, n).ids for each in values for n in _RANGES)]
    numbers = [_standardised(each.values) for each in values if each.values.dtype == float]
    reduced = _without_inputs(data, names)
    reduced.spurious = Spurious(
        names,
        groups,
        codes=np.column_stack(list({ids.tobytes(): ids for ids in groupings}.values())),
        numbers=np.reshape(numbers, (len(numbers), len(data))).T,
    )
    return reduced


def _is_found_by_name(data: DomainData, given: NamedValues) -> bool:
    """A column of the user's frame may come as a Series, or beside other names."""
    try:
        (found,) = named_values(data, given.name)
    except DomiError:
        return False
    return np.array_equal(groups_of(found).ids, groups_of(given).ids)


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
        positions = [int(name[2:-1]) for name in names if name[:2] == "x[" and name[2:-1].isdigit()]
        if positions and isinstance(data.x, np.ndarray):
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
