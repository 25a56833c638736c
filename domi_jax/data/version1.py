"""How data was read for selections and models of format version 1.

Then a column was numbers or categories, and any cell that was no bare number made its row bad.
Those files store no encoding, so only the same reading can tell which rows and columns they mean.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ImageOps

from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.progress import notices, without_notices
from domi_jax.data.bad_rows import counted, quoted
from domi_jax.data.frames import is_frame
from domi_jax.data.images import decoding, depth, scales
from domi_jax.data.images.rows import ImageRows
from domi_jax.data.loaded import LoadedData, Reading, Rules
from domi_jax.data.options import LoadOptions
from domi_jax.data.tables import judging, numbers
from domi_jax.data.tables.columns import Cells, is_id_name
from domi_jax.data.tables.values import Parsed

NO_COLUMNS = (
    "; a model of format version 1 stores no columns, so give it the file or the loaded data "
    "itself, with the columns, categories and options that it was trained with"
)
_GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "inf", "-inf"}
_AMOUNT = re.compile(
    rf"[-+−(<>~'$€£¥\s]*[.,]?\d[\d.,{numbers.SPACERS}]*([eE][-+]?\d+)?"
    r"(\s*[-%$€£¥)]|\s[^\W\d]{1,3})?"
)
_DOTTED_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.(\d\d|\d{4})")


def read_again(
    read: Callable[..., LoadedData],
    path: Any,
    reading: Reading,
    split: str,
    data: LoadedData,
    version: int,
) -> tuple[DomainData, np.ndarray] | None:
    """See `DomainData.as_version1`. `data` is what `read` gave today, or a part of that."""
    options, like = replace(reading.options, label_sheets=None), reading.like
    rules = Rules(keeps_types=False, few_labels=False)
    if version == 1:
        if is_frame(path):
            return None
        # Where nothing is bad, skipping changes nothing, unless it has every image decoded.
        skips = options.skip_bad or not Path(path).is_dir()
        options, rules = replace(options, skip_bad=skips, date_order=None), RULES
    if like is not None and (then := like.as_version1() if version == 1 else like.as_version2()):
        reading = replace(reading, like=then[0], encoding=then[0].encoding)
    try:
        with without_notices():  # they would describe a reading that is no longer used
            old = read(path, replace(reading, options=options, rules=rules), split)
    except DomiError:
        return None
    if not data.is_part:
        return old, _places(old.positions, data.positions)
    rows_then = _places(data.positions, old.positions)
    rows = np.flatnonzero(rows_then >= 0)
    return (old.subset(rows_then[rows]), rows) if len(rows) else None


def _places(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    places = np.full(max(wanted.max(), among.max()) + 1, -1)
    places[among] = np.arange(len(among))
    return places[wanted]


def for_model(data: DomainData, trained: Encoding, role: str) -> tuple[DomainData, Encoding]:
    """`data` as such a model needs it, and what is known of the model's encoding."""
    own = data.encoding
    if isinstance(data.x, ImageRows):
        return data, replace(trained, grey_range=depth.FULL_RANGE)
    if trained.kind == "images" and own.pixel_range and own.pixel_range[1] > scales.BYTES:
        notices.warning(
            "%s has pixels up to %g that are not uint8, so they are not divided by 255. A model of "
            "format version 1 does not store whether those of training were.",
            *(role, own.pixel_range[1]),
        )
    converted = any(
        c.unit or c.flagged or c.offset or c.kind in ("date", "time") for c in own.columns
    )
    may_differ = own.columns and (converted or own.shape != trained.shape)
    if not (may_differ and (read_then := data.as_version1())):
        return data, trained
    old, rows = read_then
    if lacking := len(data) - np.count_nonzero(rows >= 0):
        raise DomiError(
            f"{role} has {counted(lacking, 'row')} that a model of format version 1 cannot "
            "take, such as those with gaps; train again, or give the file's path and "
            + keyword("skip_bad", True)
        )
    old = old.subset(rows >= 0)
    return data.with_inputs(old.x, old.encoding), trained


def _inspect_image(file: BinaryIO, thorough: bool) -> decoding.Header:
    """What raises here was left out."""
    with decoding.open_image(file) as image:
        if image.mode == "F":
            raise DomiError("has floating-point pixels")
        if thorough:
            ImageOps.exif_transpose(image, in_place=True)
    return decoding.inspect(file, thorough)


def _read_columns(table: Cells, offered: list[str], options: LoadOptions) -> list[Parsed]:
    forced = table.matching(options.categorical_columns or (), "categorical_columns")
    chosen = {}
    for name in offered:
        cells = table.columns[name]
        numeric = name not in forced and (not isinstance(cells, list) or _looks_numeric(cells))
        if options.feature_columns or name in forced or not _is_left_out(table, name, numeric):
            chosen[name] = numeric
    numeric_names = [name for name, numeric in chosen.items() if numeric]
    decimal = options.decimal or numbers.decimal_mark(table, numeric_names) or "point"
    return [
        Parsed(name, InputColumn(name), _numbers(table, name, decimal))
        if numeric
        else Parsed(name, InputColumn(name, "category"))
        for name, numeric in chosen.items()
    ]


def _looks_numeric(cells: list[str]) -> bool:
    filled = [cell for cell in cells[:: -(-len(cells) // 1000)] if cell.lower() not in _GAPS]
    filled = filled or [cell for cell in cells if cell.lower() not in _GAPS]
    amounts = sum(
        cell.lower() in numbers.TRUTH
        or bool(_AMOUNT.fullmatch(cell) and not _DOTTED_DATE.fullmatch(cell))
        for cell in filled
    )
    return 2 * amounts >= len(filled) > 0


def _is_left_out(table: Cells, name: str, numeric: bool) -> bool:
    cells = table.columns[name]
    empty = (
        {c.lower() for c in cells} <= _GAPS if isinstance(cells, list) else not np.ma.count(cells)
    )
    if is_id_name(name) or empty:
        return True
    if len(cells) < judging.ROWS_TO_JUDGE:
        return False
    if not numeric:
        return judging.has_many_values(table, name)
    return judging.counts_up(judging.first_numbers(table, name, "point"))


def _numbers(table: Cells, name: str, decimal: str) -> np.ndarray:
    cells = table.columns[name]
    values = (
        numbers.plain_numbers(cells, decimal)
        if isinstance(cells, list)
        else np.ma.filled(cells.astype(np.float64), np.nan)
    )
    for row in np.flatnonzero(~(np.abs(values) <= np.finfo(np.float32).max)):
        remedy = "a model of format version 1 takes no other; train again"
        table.bad.add(row, f"{quoted(name)} is no bare number", remedy=remedy)
    return values


RULES = Rules(
    forgiving=False,
    keeps_types=False,
    finds_numbers=False,
    few_labels=False,
    rescales=False,
    longest_name=500,
    read_columns=_read_columns,
    inspect_image=_inspect_image,
)
