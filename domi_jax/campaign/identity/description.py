"""Rows written down so that they can be found again, and the search for them."""

import io
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from domi_jax.campaign.identity.edits import new_name
from domi_jax.campaign.identity.profile import TableProfile, profile_table
from domi_jax.campaign.identity.tables import Doubt, FoundRows, TableSearch
from domi_jax.campaign.identity.values import DOMAIN_COLUMN, ColumnStyle, SourceTable
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.files import JsonObject
from domi_jax.core.row_hashes import hex_digest, row_blocks, row_bytes
from domi_jax.core.rows import MoleculeRows
from domi_jax.core.spellings import grouped_by
from domi_jax.core.types import Name
from domi_jax.data.columns.cells import as_text, is_id_name
from domi_jax.data.images.decoding import open_image, without_metadata
from domi_jax.data.images.rows import ImageRows

MAX_SHOWN_COLUMNS = 40
JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_START_OF_SCAN, _FIRST_METADATA_MARKER = 0xDA, 0xE0


@dataclass(frozen=True)
class DescribedRows:
    """Some rows of one file or folder, as they were when a round asked for them.

    The field names are keys of `campaign.json`. All lists of rows have the same order.

    Attributes:
        kind: "photo", "molecule", "text" or "row".
        total, places: how many rows the data had, and the numbers of these rows among them.
        unit, origins: what people know a row by, such as "path" or "row", and its path or number.
        cells: the text of each row, by column.
        shown, texts: the columns that people see, and those that an encoder reads.
        layout: the profile of their table, if the rows are known by their cells.
        digests: of their pixels, texts or numbers, if they are not.
        all_domains: a digest of the name of each domain that the data had, if the rows are known
            by their digests and their domains.
    """

    kind: str
    total: int
    places: list[int]
    unit: str
    origins: list[str | int]
    domains: list[str]
    cells: dict[str, list[str]]
    shown: list[str]
    texts: list[str]
    layout: TableProfile | None
    digests: list[str]
    all_domains: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        lists: list[Sized] = [self.origins, self.domains, *self.cells.values()]
        lists += [self.layout.margins, self.layout.copies] if self.layout else [self.digests]
        if set(map(len, lists)) != {len(self.places)} or {*self.shown} - {*self.cells}:
            raise ValueError("its lists of rows disagree")

    def to_json(self) -> JsonObject:
        return vars(self) | {"layout": self.layout and self.layout._asdict()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        if layout := stored["layout"]:
            styles = {name: ColumnStyle(*style) for name, style in layout["styles"].items()}
            layout = TableProfile(**layout | {"styles": styles})
        return cls(**{**stored, "layout": layout})


class ShownRows(NamedTuple):
    """What people see of some rows. `cells` has only those columns; see `DescribedRows`."""

    kind: str
    cells: dict[str, list[str]]
    texts: list[str]


def shown_rows(data: DomainData, rows: np.ndarray) -> ShownRows:
    table, encoding, kind = SourceTable.of(data), data.encoding, _kind_of(data)
    texts, inputs = list(data.originals.texts) if data.originals else [], _text_inputs(data)
    names = table.columns if table else list(inputs)
    columns = [name for name in names if name not in (encoding.domain_column, DOMAIN_COLUMN)]
    important = {*texts, encoding.source_column, *filter(is_id_name, names)}
    fitting = set(sorted(columns, key=lambda name: name not in important)[:MAX_SHOWN_COLUMNS])
    if kind == "photo":  # the path is shown as the row's origin
        fitting -= {encoding.source_column or ""}
    cells = {
        name: table.texts(name, rows) if table else inputs[name][rows].tolist()
        for name in columns
        if name in fitting
    }
    return ShownRows(kind, cells, texts)


def describe_rows(
    data: DomainData, rows: np.ndarray, date_order: str | None = None
) -> DescribedRows:
    table, (kind, shown, texts) = SourceTable.of(data, date_order), shown_rows(data, rows)
    cells, profile = shown, None
    if table is not None and kind != "photo":
        cells = {name: table.texts(name, rows) for name in table.columns}
        profile = profile_table(table, rows)
    is_file = data.origin_name == "path"
    return DescribedRows(
        kind=kind,
        total=len(data),
        places=rows.tolist(),
        unit=data.origin_name,
        origins=data.origins[rows].tolist(),
        domains=list(map(as_text, data.domain[rows].tolist())),
        cells=cells,
        shown=list(shown),
        texts=texts,
        layout=profile,
        digests=[] if profile else _row_digests(data, rows),
        all_domains=[] if profile or is_file else list(map(_name_digest, data.domain_names)),
    )


def _name_digest(name: Name) -> str:
    return hex_digest(as_text(name).encode(errors="replace"))[:8]


def _kind_of(data: DomainData) -> str:
    if isinstance(data.x, MoleculeRows):
        return "molecule"
    if data.photos is not None:
        return "photo"
    return "text" if data.originals and data.originals.texts else "row"


def _text_inputs(data: DomainData) -> dict[str, np.ndarray]:
    """The texts or the SMILES that the inputs were computed from, by column."""
    texts = dict(data.originals.texts) if data.originals else {}
    return texts | ({"smiles": data.x.smiles} if isinstance(data.x, MoleculeRows) else {})


def _row_digests(data: DomainData, rows: np.ndarray) -> list[str]:
    """Never of embeddings, which change with the encoder's version and with the machine."""
    if not len(rows):
        return []
    if isinstance(data.photos, ImageRows):
        return list(data.photos.each(photo_digest, rows))
    if columns := _text_inputs(data).values():
        texts = ("\0".join(column[row] for column in columns) for row in rows)
        return [hex_digest(text.encode(errors="replace")) for text in texts]
    x = data.x if data.photos is None else data.photos
    return list(map(hex_digest, row_bytes(row_blocks(x, rows))))


def photo_digest(file: BinaryIO) -> str:
    """Of its pixels, so that it stays the same when the photo is tagged, renamed or moved.

    Campaigns store these digests, so they must not change. A JPEG is hashed in its compressed form,
    since decoders differ in how they round.
    """
    content = file.read()
    if content.startswith(JPEG_START):
        return hex_digest(_jpeg_without_metadata(content))
    if content[1:4] == b"PNG":
        content = without_metadata(content)
    with open_image(io.BytesIO(content)) as image:
        pixels = image.convert("RGBA") if image.mode in ("P", "PA") else image
        return hex_digest(str(pixels.size).encode() + pixels.tobytes())


def _jpeg_without_metadata(content: bytes) -> bytes:
    """Its tables and scans, without the tags in front of them or anything after the image."""
    tables, start = [], len(JPEG_START)
    while start + 1 < len(content) and content[start] == 0xFF:
        if (marker := content[start + 1]) == _START_OF_SCAN:
            break
        stop = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        if marker < _FIRST_METADATA_MARKER:
            tables.append(content[start:stop])
        start = stop
    return b"".join(tables) + content[start:].partition(_JPEG_END)[0]


class RowFinder:
    """Finds described rows in `data`. It keeps what it has read of the data for the next search."""

    def __init__(self, data: DomainData, date_order: str | None = None) -> None:
        self._data, self._table = data, SourceTable.of(data, date_order)
        self._digests: dict[int, str] = {}

    def find(self, described: DescribedRows) -> FoundRows:
        if described.layout is None:
            return self._find_by_digest(described)
        if self._table is None:
            raise DomiError(
                f"the campaign was made from a table, and {self._data.place or 'the data'} has no "
                "cells to know its rows by; give the file or the data frame"
            )
        old_rows = np.array(described.places)
        return TableSearch(
            self._table, described.cells, described.layout, old_rows, described.total
        ).run()

    def _find_by_digest(self, described: DescribedRows) -> FoundRows:
        """Look first at each row's old path or number, so that a copy never takes its label."""
        is_photo_file = described.unit == "path"
        at_origin = [self._rows_by_origin.get(_normalized(o), []) for o in described.origins]
        self._compute_digests([row for rows in at_origin for row in rows])
        found = FoundRows(np.full(len(at_origin), -1), {})
        for position, rows in enumerate(at_origin):
            equal = [row for row in rows if self._digests[row] == described.digests[position]]
            in_domain = self._in_domain(equal, described.domains[position])
            if candidates := in_domain or (equal if is_photo_file else []):
                old_row = described.places[position]
                found.rows[position] = old_row if old_row in candidates else candidates[0]
        if not (lost := np.flatnonzero(found.rows < 0).tolist()):
            return found
        self._find_moved_rows(described, lost, found)
        for position in lost if is_photo_file else ():
            # A photo at its old path that no other key has claimed may be this one, edited.
            unclaimed = [row for row in at_origin[position] if row not in found.rows]
            if found.rows[position] < 0 and unclaimed and position not in found.doubts:
                reason = "the file of that name has other pixels now"
                found.doubts[position] = Doubt(reason, np.array(unclaimed))
        return found

    def _find_moved_rows(self, described: DescribedRows, lost: list[int], found: FoundRows) -> None:
        """Search all unclaimed rows for those at the `lost` positions, and add them to `found`."""
        unclaimed = np.setdiff1d(np.arange(len(self._data)), found.rows).tolist()
        self._compute_digests(unclaimed)
        rows_by_digest = defaultdict(list)
        for row in unclaimed:
            rows_by_digest[self._digests[row]].append(row)
        new_names = self._renamed_domains(described, lost, rows_by_digest)
        for position in lost:
            equal, domain = rows_by_digest[described.digests[position]], described.domains[position]
            in_domain = self._in_domain(equal, new_names.get(domain, domain))
            if described.unit == "path":  # prefer the same domain, and then the same file name
                candidates, origins = in_domain or equal, self._data.origins
                name = _file_name(described.origins[position])
                candidates = [r for r in candidates if _file_name(origins[r]) == name] or candidates
            else:  # equal rows of an array are interchangeable
                candidates = in_domain[:1]
            if len(candidates) == 1:
                found.rows[position] = candidates[0]
                equal.remove(candidates[0])
            elif candidates:
                reason = "it is gone, and several photos have its pixels"
                found.doubts[position] = Doubt(reason, np.array(candidates))

    def _renamed_domains(
        self, described: DescribedRows, lost: list[int], rows_by_digest: Mapping[str, list[int]]
    ) -> dict[str, str]:
        """For each domain that is gone, a new one that has its rows, which no other domain has."""
        names = list(map(as_text, self._data.domain_names))
        new = {name for name in names if _name_digest(name) not in described.all_domains}
        new_names = {}
        for old, positions in grouped_by(described.domains.__getitem__, lost).items():
            equal = (rows_by_digest[described.digests[position]] for position in positions)
            domains = ({names[at] for at in self._data.domain_ids[rows]} for rows in equal)
            fitting = [some if len(some) == 1 else set() for some in domains]
            is_gone = described.all_domains and old not in names
            if is_gone and (name := new_name(fitting, new.__contains__)):
                new_names[old] = name
        return new_names

    def _compute_digests(self, rows: list[int]) -> None:
        new_rows = sorted(set(rows) - self._digests.keys())
        digests = _row_digests(self._data, np.array(new_rows, int))
        self._digests.update(zip(new_rows, digests, strict=True))

    @cached_property
    def _rows_by_origin(self) -> dict[str | int, list[int]]:
        rows = defaultdict(list)
        for row, origin in enumerate(self._data.origins.tolist()):
            rows[_normalized(origin)].append(row)
        return rows

    def _in_domain(self, rows: Sequence[int], domain: str) -> list[int]:
        names, domain_ids = self._data.domain_names, self._data.domain_ids
        return [row for row in rows if as_text(names[domain_ids[row]]) == domain]


def _normalized(origin: str | int) -> str | int:
    return unicodedata.normalize("NFC", origin) if isinstance(origin, str) else origin


def _file_name(origin: str | int) -> str:
    return posixpath.basename(str(origin))
