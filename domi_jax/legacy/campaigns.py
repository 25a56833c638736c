"""The rows that the sheets of a campaign of version 1 speak of.

It recorded nothing. A key came from the row's content, without IDs and with dates blurred, and
equal ones were told apart by their order. So where keys collide, the sheet's own cells decide.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from domi_jax.campaign.files import CampaignFiles, unknown_key
from domi_jax.campaign.identity.content_keys import (
    content_codes,
    content_columns,
    is_set_aside,
    told_apart,
)
from domi_jax.campaign.identity.search import ColumnComparison, despite_renumbering
from domi_jax.campaign.identity.tables import Found, SourceTable
from domi_jax.campaign.identity.values import Style, ranges, read_column
from domi_jax.campaign.match_rows import Located, MatchedRow
from domi_jax.campaign.scorable import FEWEST_OF_A_WHOLE_DOMAIN, NEARLY_ALL
from domi_jax.campaign.sheets.files import round_of
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.spellings import column_key
from domi_jax.data.columns.cells import Cells, as_text

_COLLIDES = "its key fits several rows, and the cells on its sheet do not tell them apart"


def how_drawn(keys: Sequence[str], data: DomainData, rows: np.ndarray) -> tuple[np.ndarray, bool]:
    """One round's chances, and whether it took its domains whole.

    Rows that their key had set aside were drawn at random from its domains.
    """
    drawn = is_set_aside(np.array([int(key[1:], 16) for key in keys], np.uint64))
    sizes = data.domain_sizes[np.unique(data.domain_ids[rows])]
    is_whole = len(rows) >= NEARLY_ALL * sizes.sum() and sizes.mean() >= FEWEST_OF_A_WHOLE_DOMAIN
    return drawn * drawn.sum() / sizes.sum(), bool(is_whole)


class EarlierKeys:
    """`columns` are those of `campaign.json`. Without that file, nothing but a key finds a row."""

    def __init__(self, data: DomainData, columns: list[str] | None, date_order: str | None) -> None:
        self._data, self._has_record = data, columns is not None
        self._columns = content_columns(data) if columns is None else columns
        self._table = None if data.photos is not None else SourceTable.of(data, date_order)
        self._codes = content_codes(data, self._columns)
        keys = (f"r{key:016x}" for key in told_apart(self._codes).tolist())
        self._row_of = dict(zip(keys, range(len(data)), strict=True))
        self._alike = defaultdict(list)
        for row, code in enumerate(self._codes.tolist()):
            self._alike[code].append(row)

    def find(
        self, sheet: Cells, lines: np.ndarray, keys: list[str], taken: Collection[int]
    ) -> Found:
        """For those `lines` of a sheet. Other keys have `taken` their rows."""
        by_key = np.array([self._row_of.get(key, -1) for key in keys])
        alike = [
            np.array(self._alike[int(self._codes[row])] if row >= 0 else [], int) for row in by_key
        ]
        name, data = sheet.find(self._data.origin_name), self._data
        origins = [sheet.text(name)[line].removeprefix("'") if name else "" for line in lines]
        at_origin = dict(zip(map(as_text, data.origins.tolist()), range(len(data)), strict=True))
        stood = np.array([at_origin.get(origin, -1) for origin in origins])
        if self._table is not None:
            return self._by_cells(self._table, sheet, lines, by_key, alike, stood)
        if data.origin_name != "path":
            return Found(by_key, {})
        rows, doubts = by_key.copy(), {}
        for at, near in enumerate(alike):
            if stood[at] in near:
                rows[at] = stood[at]
            elif len(near) > 1:
                rows[at], doubts[at] = -1, ("its photo has moved, and has copies", near)
        for at in np.flatnonzero(
            by_key < 0
        ).tolist():  # a tag changes the bytes, and with them the key
            if self._has_record and stood[at] not in taken and stood[at] not in rows:
                rows[at] = stood[at]
        return Found(rows, doubts)

    def _by_cells(
        self,
        table: SourceTable,
        sheet: Cells,
        lines: np.ndarray,
        by_key: np.ndarray,
        alike: list[np.ndarray],
        stood: np.ndarray,
    ) -> Found:
        columns, sizes = self._compared(table, sheet, lines), (len(lines), len(table.rows))
        in_key = {table.cells.find(name) for name in self._columns}
        ids = [name for name in columns if name not in in_key]
        unseen = {n: c for n, c in columns.items() if n in ids or c.new.style.kind == "date"}
        found = despite_renumbering(unseen, ids, *sizes, within=alike)[0]
        if self._has_record and (by_key < 0).any() and in_key <= set(columns):
            anywhere = despite_renumbering(columns, ids, *sizes)[0]
            found = [
                near if row >= 0 else far
                for row, near, far in zip(by_key, found, anywhere, strict=True)
            ]
        # If no row has moved, the order that told equal keys apart is still the same.
        unmoved = all(stood[at] in near for at, near in enumerate(found) if len(near))
        rows, doubts = np.full(len(lines), -1), {}
        for at, near in enumerate(found):
            if len(near) == 1:
                rows[at] = near[0]
            elif len(near) and unmoved:
                rows[at] = stood[at]
            elif by_key[at] in near and table.are_equal(near):
                rows[at] = by_key[at]
            elif len(near) or len(alike[at]) > 1:
                doubts[at] = _COLLIDES, near if len(near) else alike[at]
        return Found(rows, doubts)

    def _compared(
        self, table: SourceTable, sheet: Cells, lines: np.ndarray
    ) -> dict[str, ColumnComparison]:
        """The columns that the sheet shows. A spreadsheet may have blurred either side."""
        columns, ours = {}, {"key", "label", "domain", self._data.origin_name}
        for name in table.names:
            shown = f"data {name}" if column_key(name) in ours else name
            shown = "domain" if name == self._data.encoding.domain_column else shown
            if (spelling := sheet.find(shown)) is None:
                continue
            new = table.values(name)
            try:
                old = read_column(sheet, spelling, lines, new.style, table.date_order)
            except DomiError:  # the order of day and month is open
                continue
            low, high, blur = ranges(old, old.style, new.style)
            more, most = _before_rounding(old.numbers, old.style, new.style)
            columns[name] = ColumnComparison(
                old, new, np.minimum(low, more), np.maximum(high, most), blur
            )
        return columns


def _before_rounding(
    values: np.ndarray, shown: Style, true: Style
) -> tuple[np.ndarray, np.ndarray]:
    """The range of the numbers that a sheet may show as `values`."""
    width = shown.width(values)
    width = np.where(width > 1.5 * true.width(values), width, 0.0)
    if shown.kind == "number":
        return values - width / 2, values + width / 2
    return values, values + np.maximum(width - 1e-4, 0)


def match_version1_keys(
    papers: CampaignFiles, data: DomainData, date_order: str | None, located: Located
) -> None:
    """Sheets that are named after their round come first, since a copy may lack the cells."""
    readers, rounds, tried = dict[object, EarlierKeys](), dict[str, tuple[int, int]](), set[str]()
    for sheet in sorted(
        papers.sheets, key=lambda s: (round_of(s.path) or np.inf, -len(s.table.columns))
    ):
        lines = [
            n
            for n, key in enumerate(sheet.keys)
            if key and key not in papers.places and key not in tried
        ]
        if not lines:
            continue
        campaign, keys = papers.campaign_of(sheet), [sheet.keys[line] for line in lines]
        columns = campaign.key_columns if campaign else None
        if (name := None if columns is None else tuple(columns)) not in readers:
            readers[name] = EarlierKeys(data, columns, date_order)
        taken = {*(spot.row for spot in located.spots.values()), *(r for _, r in rounds.values())}
        found = readers[name].find(sheet.table, np.array(lines), keys, taken)
        located.note_doubts(found, keys, data)
        tried.update(keys)
        for line, key, row in zip(lines, keys, found.rows.tolist(), strict=True):
            if row >= 0:
                rounds[key] = round_of(sheet.path) or 1, row
            elif columns is None and key not in located.doubts:
                raise unknown_key(sheet.place(line), key)
    for number in sorted({number for number, _ in rounds.values()}):
        keys = [key for key, (its, _) in rounds.items() if its == number]
        rows = np.array([rounds[key][1] for key in keys])
        chances, whole = how_drawn(keys, data, rows)
        for key, row, chance in zip(keys, rows.tolist(), chances.tolist(), strict=True):
            located.spots[key] = MatchedRow(row, number, chance, whole)
        located.earlier += keys
