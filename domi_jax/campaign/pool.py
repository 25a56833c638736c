"""What a round could draw from: stored with the round, and found again after the data changed."""

import base64
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.identity.content_keys import content_codes, content_columns, distinct_keys
from domi_jax.campaign.identity.description import DescribedRows
from domi_jax.campaign.identity.values import SourceTable
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.row_hashes import hash_codes, hex_digest

_STORED = "<u4"


class RoundPool(NamedTuple):
    """All rows of one file or folder at the time of a round. The field names are stored.

    Attributes:
        columns: those that the keys come from, if the rows are those of a table.
        keys: a hash of each row, packed. It is empty if an earlier round has the same `digest`.
        chances: the distinct probabilities of being drawn.
        codes: for each row, twice the position of its chance, plus 1 if it was open. Packed.
    """

    columns: list[str]
    digest: str
    keys: str
    chances: list[float]
    codes: str

    def chances_of(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the rows that were at those `places`, their chances and whether they were open."""
        codes = unpacked(self.codes)[places]
        return np.array(self.chances, np.float32)[codes // 2], codes % 2 == 1


def describe_pool(
    data: DomainData,
    asked: DescribedRows,
    chances: np.ndarray,
    was_open: np.ndarray,
    earlier: Sequence[RoundPool],
) -> RoundPool:
    """Rows are known by their IDs if they have any, so that their other cells may change."""
    columns = content_columns(data)
    columns = [name for name in columns if asked.layout and name in asked.layout.ids] or columns
    keys = row_keys(data, columns)
    assert keys is not None
    digest = hex_digest(keys.tobytes())
    is_stored = any(pool.digest == digest and pool.keys for pool in earlier)
    distinct, positions = np.unique(chances, return_inverse=True)
    return RoundPool(
        columns=columns,
        digest=digest,
        keys="" if is_stored else _packed(keys),
        chances=distinct.tolist(),
        codes=_packed(2 * positions + was_open),
    )


def row_keys(data: DomainData, columns: Sequence[str]) -> np.ndarray | None:
    """A hash of each row, or None if one of the `columns` is gone. Photos go by their paths."""
    table = SourceTable.of(data) if columns else None
    if columns and not (table and all(map(table.cells.find, columns))):
        return None
    if data.origin_name == "path":
        codes = hash_codes(path.encode(errors="replace") for path in data.origins.tolist())
    else:
        codes = content_codes(data, columns)
    return distinct_keys(codes).astype(_STORED)


def places_by_key(keys: np.ndarray, old_keys: np.ndarray) -> np.ndarray:
    """For each of `keys`, its position among the `old_keys`, or -1."""
    if np.array_equal(keys, old_keys):
        return np.arange(len(keys))
    order = np.argsort(old_keys)
    places = order[np.searchsorted(old_keys[order], keys) % len(order)]
    return np.where(old_keys[places] == keys, places, -1)


def with_edited_rows(places: np.ndarray, total: int, lost: np.ndarray) -> np.ndarray:
    """Give places to the rows that were edited where they stood, as a diff of two texts would.

    Those are the rows between two known ones that are as far apart as they were, or after the one
    that was last. A stretch in which a recorded row is `lost` was replaced, and not edited.

    Args:
        places: for each row, where it was among `total` rows, or -1.
    """
    rows, unknown = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
    if not (len(rows) and len(unknown)):
        return places
    end = len(places)
    known_rows, known_places = np.r_[-1, rows, end], np.r_[-1, places[rows], total]
    is_edited = np.diff(known_rows) == np.diff(known_places)
    is_edited[-1] = known_places[-2] == places.max()
    is_edited &= np.diff(np.searchsorted(np.sort(lost), known_places)) == 0

    stretches = np.searchsorted(known_rows, unknown) - 1
    guesses = unknown + (known_places - known_rows)[stretches]
    fits = is_edited[stretches] & (guesses < total) & ~np.isin(guesses, places[rows])
    places = places.copy()
    places[unknown[fits]] = guesses[fits]
    return places


def unpacked(text: str) -> np.ndarray:
    try:
        return np.frombuffer(zlib.decompress(base64.b64decode(text)), _STORED)
    except (ValueError, zlib.error) as error:
        raise DomiError(f"the record of a round's rows is damaged: {error}") from error


def _packed(numbers: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(numbers.astype(_STORED).tobytes())).decode()
