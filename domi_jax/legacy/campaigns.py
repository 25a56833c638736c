"""Campaigns of version 1: finding the rows of their sheets, and recording them as rounds.

Version 1 recorded no rows. A key came from the row's content, without IDs and with dates blurred,
and equal keys were told apart by their order. So where keys collide, the sheet's own cells decide.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from domi_jax.campaign.files import CampaignFiles, enclosing_campaign, unknown_key_error
from domi_jax.campaign.identity.candidates import (
    ColumnComparison,
    candidates_despite_renumbering,
    compare_column,
)
from domi_jax.campaign.identity.content_keys import content_codes, content_columns, distinct_keys
from domi_jax.campaign.identity.description import describe_rows
from domi_jax.campaign.identity.tables import Doubt, FoundRows
from domi_jax.campaign.identity.values import ColumnValues, SourceTable
from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.match_rows import MatchedRow, RowMatches
from domi_jax.campaign.record import RoundRecord
from domi_jax.campaign.recording import record_rows
from domi_jax.campaign.sample.standing import MIN_WHOLE_DOMAIN_ROWS, NEARLY_ALL, is_reserved
from domi_jax.campaign.sheets.files import round_in_name
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.spellings import column_key
from domi_jax.data.columns.cells import Cells, as_text

_KEY_COLLIDES = "its key fits several rows, and the cells on its sheet do not tell them apart"


def match_version1_keys(
    files: CampaignFiles, data: DomainData, date_order: str | None, matches: RowMatches
) -> None:
    """Add to `matches` the keys on sheets that no round has recorded."""
    finders = dict[tuple[str, ...] | None, _KeyFinder]()  # by the columns that keys come from
    rounds, searched = defaultdict[int, dict[str, int]](dict), set[str]()
    # Originals go first, since a copy under another name may lack the cells.
    originals_first = sorted(
        files.sheets,
        key=lambda sheet: (round_in_name(sheet.path) or np.inf, -len(sheet.table.columns)),
    )
    for sheet in originals_first:
        lines = [
            line
            for line, key in enumerate(sheet.keys)
            if key and key not in files.recorded and key not in searched
        ]
        if not lines:
            continue
        keys, folder = [sheet.keys[line] for line in lines], enclosing_campaign(sheet.path)
        key_columns = next(
            (c.key_columns for c in files.campaigns if c.folder.resolve() == folder), None
        )
        columns = None if key_columns is None else tuple(key_columns)
        if columns not in finders:
            finders[columns] = _KeyFinder(data, columns, date_order)
        claimed_rows = {match.row for match in matches.by_key.values()}
        claimed_rows |= {row for rows in rounds.values() for row in rows.values()}
        found = finders[columns].find(sheet.table, np.array(lines), keys, claimed_rows)
        matches.add_doubts(found, keys, data)
        searched.update(keys)
        for line, key, row in zip(lines, keys, found.rows.tolist(), strict=True):
            if row >= 0:
                rounds[round_in_name(sheet.path) or 1][key] = row
            elif columns is None and key not in matches.doubts:
                raise unknown_key_error(sheet.place(line), key)
    for number in sorted(rounds):
        matches.by_key |= _matched_round(data, number, rounds[number])


def version1_records(campaign: LabelledCampaign) -> list[RoundRecord]:
    """Records for the rounds that have none yet, with their rows as they are now."""
    rounds = defaultdict[int, dict[str, MatchedRow]](dict)
    for key, match in campaign.matches.by_key.items():
        if key not in campaign.files.recorded:
            rounds[match.round][key] = match
    records = []
    for number, by_key in sorted(rounds.items()):
        matches = list(by_key.values())
        rows = np.array([match.row for match in matches])
        chances = np.array([match.chance for match in matches])
        described = describe_rows(campaign.as_read, rows, campaign.options.date_order)
        record = record_rows(
            campaign.as_read, described, number, list(by_key), chances, matches[0].whole
        )
        records.append(replace(record, earlier=True))
    return records


def _matched_round(
    data: DomainData, number: int, row_of_key: dict[str, int]
) -> dict[str, MatchedRow]:
    """Infer how a round was drawn: its reserved rows were a random sample of its domains."""
    drawn = is_reserved(np.array([int(key[1:], 16) for key in row_of_key], np.uint64))
    sizes = data.domain_sizes[np.unique(data.domain_ids[list(row_of_key.values())])]
    whole = len(drawn) >= NEARLY_ALL * sizes.sum() and sizes.mean() >= MIN_WHOLE_DOMAIN_ROWS
    chances = drawn * drawn.sum() / sizes.sum()
    return {
        key: MatchedRow(row, number, chance, bool(whole))
        for (key, row), chance in zip(row_of_key.items(), chances.tolist(), strict=True)
    }


class _KeyFinder:
    """`key_columns` are those of `campaign.json`. Without that file, only a key can find a row."""

    def __init__(
        self, data: DomainData, key_columns: Sequence[str] | None, date_order: str | None
    ) -> None:
        self._data, self._has_record = data, key_columns is not None
        self._key_columns = content_columns(data) if key_columns is None else key_columns
        self._table = None if data.photos is not None else SourceTable.of(data, date_order)
        self._codes = content_codes(data, self._key_columns)
        keys = distinct_keys(self._codes).tolist()
        self._row_of_key = {f"r{key:016x}": row for row, key in enumerate(keys)}
        self._rows_by_code = defaultdict(list)
        for row, code in enumerate(self._codes.tolist()):
            self._rows_by_code[code].append(row)

    def find(
        self, sheet: Cells, lines: np.ndarray, keys: list[str], claimed_rows: Collection[int]
    ) -> FoundRows:
        """Search for the `keys` on those `lines` of a sheet. Other keys have the `claimed_rows`.

        Each line has three clues: the row that its key gives, the rows that collide with that one,
        and the row that now has the path or the number which the line shows.
        """
        data = self._data
        by_key = np.array([self._row_of_key.get(key, -1) for key in keys])
        colliding = [
            np.array(self._rows_by_code[int(self._codes[row])] if row >= 0 else [], int)
            for row in by_key
        ]
        column = sheet.find(data.origin_name)
        origins = [sheet.text(column)[line].removeprefix("'") if column else "" for line in lines]
        row_of_origin = {as_text(origin): row for row, origin in enumerate(data.origins.tolist())}
        by_origin = np.array([row_of_origin.get(origin, -1) for origin in origins])
        if self._table is not None:
            comparisons = self._compare_shown_columns(self._table, sheet, lines)
            return self._find_in_table(self._table, comparisons, by_key, colliding, by_origin)
        if data.origin_name == "path":
            return self._find_photos(by_key, colliding, by_origin, claimed_rows)
        return FoundRows(by_key, {})

    def _find_photos(
        self,
        by_key: np.ndarray,
        colliding: list[np.ndarray],
        by_origin: np.ndarray,
        claimed_rows: Collection[int],
    ) -> FoundRows:
        rows, doubts = by_key.copy(), {}
        for position, copies in enumerate(colliding):
            if by_origin[position] in copies:
                rows[position] = by_origin[position]
            elif len(copies) > 1:
                rows[position] = -1
                doubts[position] = Doubt("its photo has moved, and has copies", copies)
        # A new tag changes a file's bytes, and with them its key. Then its path decides.
        for position in np.flatnonzero(by_key < 0).tolist():
            row = by_origin[position]
            if self._has_record and row not in claimed_rows and row not in rows:
                rows[position] = row
        return FoundRows(rows, doubts)

    def _find_in_table(
        self,
        table: SourceTable,
        columns: dict[str, ColumnComparison],
        by_key: np.ndarray,
        colliding: list[np.ndarray],
        by_origin: np.ndarray,
    ) -> FoundRows:
        line_count, row_count = len(by_key), len(table.rows)
        in_key = {table.cells.find(name) for name in self._key_columns}
        ids = [name for name in columns if name not in in_key]
        tie_breakers = {
            name: column
            for name, column in columns.items()
            if name in ids or column.new.style.kind == "date"
        }
        candidates, _ = candidates_despite_renumbering(
            tie_breakers, ids, line_count, row_count, within=colliding
        )
        if self._has_record and (by_key < 0).any() and in_key <= set(columns):
            by_cells, _ = candidates_despite_renumbering(columns, ids, line_count, row_count)
            for position in np.flatnonzero(by_key < 0).tolist():
                candidates[position] = by_cells[position]
        # If no row has moved, the order that told equal keys apart is still the same.
        unmoved = all(
            row in rows for row, rows in zip(by_origin, candidates, strict=True) if len(rows)
        )
        rows, doubts = np.full(line_count, -1), {}
        for position, options in enumerate(candidates):
            if len(options) == 1:
                rows[position] = options[0]
            elif len(options) and unmoved:
                rows[position] = by_origin[position]
            elif by_key[position] in options and table.are_equal(options):
                rows[position] = by_key[position]
            elif len(options):
                doubts[position] = Doubt(_KEY_COLLIDES, options)
            elif len(colliding[position]) > 1:
                doubts[position] = Doubt(_KEY_COLLIDES, colliding[position])
        return FoundRows(rows, doubts)

    def _compare_shown_columns(
        self, table: SourceTable, sheet: Cells, lines: np.ndarray
    ) -> dict[str, ColumnComparison]:
        comparisons, sheet_columns = {}, {"key", "label", "domain", self._data.origin_name}
        sheet_table = SourceTable(sheet, lines, list(sheet.columns), table.date_order)
        for name in table.columns:
            shown_as = f"data {name}" if column_key(name) in sheet_columns else name
            shown_as = "domain" if name == self._data.encoding.domain_column else shown_as
            if (spelling := sheet.find(shown_as)) is None:
                continue
            in_data = table.values(name)
            try:
                on_sheet = sheet_table.values(spelling, in_data.style)
            except DomiError:  # the order of day and month is ambiguous
                continue
            comparisons[name] = _compare_both_ways(on_sheet, in_data)
        return comparisons


def _compare_both_ways(on_sheet: ColumnValues, in_data: ColumnValues) -> ColumnComparison:
    """As `compare_column`, but a spreadsheet may have rounded the sheet as well as the data."""
    comparison, values = compare_column(on_sheet, on_sheet.style, in_data), on_sheet.numbers
    width = on_sheet.style.resolution(values)
    width = np.where(width > 1.5 * in_data.style.resolution(values), width, 0.0)
    if on_sheet.style.kind == "number":
        low, high = values - width / 2, values + width / 2
    else:  # seconds are cut off, not rounded
        low, high = values, values + np.maximum(width - 1e-4, 0)
    return comparison._replace(
        low=np.minimum(comparison.low, low), high=np.maximum(comparison.high, high)
    )
