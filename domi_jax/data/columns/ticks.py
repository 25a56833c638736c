"""Columns of ticked boxes, which survey tools write as "1,3" or "1;3" for the boxes 1 and 3."""

import re
from collections.abc import Iterable
from dataclasses import replace

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.data.columns.cells import Cells, DeclaredType, is_missing
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.options import LoadOptions

_CODES = re.compile(r"[1-9]\d?((, ?|; ?| |\|)[1-9]\d?)*")
_LIKE_A_DECIMAL = re.compile(r"\d+,\d+")
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})")
_QUARTERS = {25, 5, 75}
_PAIRS_THAT_SHOW_TICKS = 3


def with_ticks_declared(table: Cells, options: LoadOptions) -> Cells:
    """The table with its columns of ticked boxes declared so. It refuses one that is in doubt."""
    categorical = table.matching(options.categorical_columns, "categorical_columns")
    texts = [name for name, cells in table.columns.items() if isinstance(cells, TextColumn)]
    named = table.matching(options.feature_columns, "feature_columns")
    label = table.find(options.label_column or "label")
    used = [name for name in texts if name in (*named, label) or not named]
    answers = {name: _lists_of_codes(table, name) for name in used if name not in categorical}
    possible = {name: cells for name, cells in answers.items() if cells}
    ticked = [
        name
        for name, cells in possible.items()
        if _are_ticks(table, name, cells, options, set(texts) - set(possible))
    ]
    declared = dict.fromkeys(ticked, DeclaredType("category", ticked=True))
    return replace(table, types=table.types | declared) if ticked else table


def boxes_of(cell: str) -> list[str]:
    """The codes in a cell. A point parts them too, as a spreadsheet may turn 1,3 into 1.3."""
    return [] if is_missing(cell) else re.split(r"[,;|. ]+", cell)


def _lists_of_codes(table: Cells, name: str) -> dict[str, list[int]]:
    """Each distinct cell's codes, if all cells list codes and none has one twice; else nothing."""
    sample = table.sample(name)
    if not all(map(_CODES.fullmatch, sample)) or all(map(str.isdigit, sample)):
        return {}
    cells = sorted(cell for cell in table.text_column(name).distinct if not is_missing(cell))
    if not all(map(_CODES.fullmatch, cells)):
        return {}
    codes = {cell: list(map(int, boxes_of(cell))) for cell in cells}
    return codes if all(len(set(some)) == len(some) for some in codes.values()) else {}


def _are_ticks(
    table: Cells,
    name: str,
    codes: dict[str, list[int]],
    options: LoadOptions,
    other_columns: Iterable[str],
) -> bool:
    """A pair of codes looks like a number with a decimal comma. The other cells may tell."""
    several = {cell: some for cell, some in codes.items() if len(some) > 1}
    alone = {some[0] for some in codes.values() if len(some) == 1}
    if not all(map(_LIKE_A_DECIMAL.fullmatch, several)):
        return bool(alone)  # else they are all of one form, as times or coordinates are
    if options.decimal:
        return options.decimal == "point"
    pairs = several.values()
    if not alone or {second for _, second in pairs} <= _QUARTERS:
        return False
    # Tools list the boxes in their order, and most boxes are sometimes ticked alone.
    in_order = all(first < second for first, second in pairs)
    if in_order and len(pairs) >= _PAIRS_THAT_SHOW_TICKS and alone >= set().union(*pairs):
        return True
    others = (cell for other in other_columns for cell in table.sample(other))
    if table.delimiter == ";" or any(map(_DECIMAL_COMMA.fullmatch, others)):
        return False
    raise DomiError(
        f"{table.place_of(name)} has cells such as {quoted(next(iter(several)))}, which could be "
        f"a number or two ticked boxes; pass {keyword('decimal', 'comma')} for numbers, or "
        f"{keyword('decimal', 'point')} for boxes"
    )
