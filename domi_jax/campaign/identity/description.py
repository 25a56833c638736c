"""Rows written down so that they can be found again, and the search for them."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from domi_jax.campaign.identity.photos import digest_of, photo_digest
from domi_jax.campaign.identity.tables import (
    DOMAIN,
    Found,
    SourceTable,
    TableProfile,
    TableSearch,
    layout_of,
)
from domi_jax.campaign.identity.values import Style
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.rows import MoleculeRows
from domi_jax.data.columns.cells import as_text, is_id_name
from domi_jax.data.images.rows import ImageRows

MOST_SHOWN = 40
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Description:
    """Some rows of one file or folder, as they were. Every list of rows has the same order.

    Attributes:
        kind: "photo", "molecule", "text" or "row".
        total, places: how many rows the data had, and where these stood among them.
        unit, origins: as in the `Provenance`.
        cells: by column. Those `shown` are for people to see, and `texts` are read by an encoder.
        layout: of the table, if the rows are known by their cells.
        digests: of their pixels or numbers, if they are not.
    """

    kind: str
    total: int
    places: list[int]
    unit: str
    origins: list[Any]
    domains: list[str]
    cells: dict[str, list[str]]
    shown: list[str]
    texts: list[str]
    layout: TableProfile | None
    digests: list[str]

    def __post_init__(self) -> None:
        lists: list[Any] = [self.origins, self.domains, *self.cells.values()]
        lists += [self.layout.margins, self.layout.copies] if self.layout else [self.digests]
        if {len(each) for each in lists} != {len(self.places)} or {*self.shown} - {*self.cells}:
            raise ValueError("its lists of rows disagree")

    def document(self) -> dict[str, Any]:
        layout = self.layout and self.layout._asdict()
        return vars(self) | {"layout": layout}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Description":
        if layout := document["layout"]:
            styles = {name: Style(*style) for name, style in layout["styles"].items()}
            layout = TableProfile(**layout | {"styles": styles})
        return cls(**{**document, "layout": layout})


def describe(data: DomainData, rows: np.ndarray, date_order: str | None = None) -> Description:
    table, known = SourceTable.of(data, date_order), data.encoding
    texts = dict(data.originals.texts) if data.originals else {}
    kind = "photo" if data.photos is not None else "text" if texts else "row"
    if isinstance(data.x, MoleculeRows):
        kind = "molecule"
    if table is None:
        columns = texts | ({"smiles": data.x.smiles} if isinstance(data.x, MoleculeRows) else {})
        cells = {name: column[rows].tolist() for name, column in columns.items()}
    else:
        cells = {name: table.at(name, rows) for name in table.names}
    first = {*texts, known.source_column, *filter(is_id_name, cells)}
    names = [name for name in cells if name not in (known.domain_column, DOMAIN)]
    shown = set(sorted(names, key=lambda name: name not in first)[:MOST_SHOWN])
    if kind == "photo":
        shown -= {known.source_column or ""}
    layout = None if table is None or kind == "photo" else layout_of(table, rows)
    return Description(
        *(kind, len(data), rows.tolist(), data.origin_name, data.origins[rows].tolist()),
        list(map(as_text, data.domain[rows].tolist())),
        cells if layout else {name: cells[name] for name in names if name in shown},
        *([name for name in names if name in shown], list(texts), layout),
        [] if layout else _digests(data, rows),
    )


class Finder:
    """Finds described rows in some data. What it learns of the data serves every search."""

    def __init__(self, data: DomainData, date_order: str | None = None) -> None:
        self._data, self._table = data, SourceTable.of(data, date_order)
        self._digests: dict[int, str] = {}

    def find(self, rows: Description) -> Found:
        if rows.layout is None:
            return self._by_digest(rows)
        if self._table is None:
            raise DomiError(
                f"the campaign was made from a table, and {self._data.place or 'the data'} has no "
                "cells to know its rows by; give the file or the data frame"
            )
        return TableSearch(
            self._table, rows.cells, rows.layout, np.array(rows.places), rows.total
        ).run()

    def _digests_of(self, rows: list[int]) -> list[str]:
        new = sorted(set(rows) - self._digests.keys())
        self._digests.update(zip(new, _digests(self._data, np.array(new, int)), strict=True))
        return [self._digests[row] for row in rows]

    def _by_digest(self, sought: Description) -> Found:
        """First where it was, so that a copy elsewhere never takes its label."""
        data = self._data
        domains = np.array(list(map(as_text, data.domain_names)), object)[data.domain_ids]
        at_origin = defaultdict(list)
        for row, origin in enumerate(data.origins.tolist()):
            at_origin[_plain(origin)].append(row)
        places = [at_origin.get(_plain(origin), []) for origin in sought.origins]
        self._digests_of([row for rows in places for row in rows])
        found, doubts = np.full(len(places), -1), {}
        for at, rows in enumerate(places):
            same = [row for row in rows if self._digests[row] == sought.digests[at]]
            in_domain = [row for row in same if domains[row] == sought.domains[at]]
            if same := in_domain or (same if sought.unit == "path" else []):
                found[at] = sought.places[at] if sought.places[at] in same else same[0]
        if not len(lost := np.flatnonzero(found < 0).tolist()):
            return Found(found, {})
        by_digest, free = defaultdict(list), np.setdiff1d(np.arange(len(data)), found).tolist()
        for row, digest in zip(free, self._digests_of(free), strict=True):
            by_digest[digest].append(row)
        for at in lost:
            rows = by_digest[sought.digests[at]]
            in_domain = [row for row in rows if domains[row] == sought.domains[at]]
            if sought.unit != "path":  # equal rows of an array can stand for each other
                rows = in_domain[:1]
            else:
                rows, name = in_domain or rows, posixpath.basename(sought.origins[at])
                rows = [r for r in rows if posixpath.basename(str(data.origins[r])) == name] or rows
            if len(rows) == 1:
                found[at] = rows[0]
                by_digest[sought.digests[at]].remove(rows[0])
            elif rows:
                doubts[at] = "it is gone, and several photos have its pixels", np.array(rows)
        for at in lost:  # unless another asked photo has moved in, it may have been edited
            others = [row for row in places[at] if row not in found]
            if found[at] < 0 and sought.unit == "path" and others and at not in doubts:
                doubts[at] = "the file of that name has other pixels now", np.array(others)
        return Found(found, doubts)


def _plain(origin: Any) -> Any:
    return unicodedata.normalize("NFC", origin) if isinstance(origin, str) else origin


def _digests(data: DomainData, rows: np.ndarray) -> list[str]:
    """Never of an encoder's vectors, which change with its version and with the machine."""
    if not len(rows):
        return []
    if isinstance(data.photos, ImageRows):
        return list(data.photos.each(photo_digest, rows))
    columns = list(data.originals.texts.values()) if data.originals else []
    columns += [data.x.smiles] if isinstance(data.x, MoleculeRows) else []
    if columns:
        texts = ("\0".join(column[row] for column in columns) for row in rows)
        return [digest_of(text.encode(errors="replace")) for text in texts]
    x = data.x if data.photos is None else data.photos
    parts = (x[rows[at : at + _ROWS_AT_ONCE]] for at in range(0, len(rows), _ROWS_AT_ONCE))
    return [digest_of(row.tobytes()) for part in parts for row in part]
