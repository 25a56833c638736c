"""What a row's text or molecule contains: words and fragments, each named as COLUMN:PART.

hypothesis:not        a word
hypothesis:no,not     any of several
smiles:nitro          a fragment, by its common name
smiles:c1ccsc1        or as SMARTS
"""

from typing import Literal, NamedTuple

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.core.rows import MoleculeRows
from domi_jax.core.spellings import column_key
from domi_jax.core.words import has_word, rows_by_word
from domi_jax.data import fragments
from domi_jax.scoring.domain_marks import most_shifted

FEWEST_ROWS = 5  # with a word or fragment, and without it, for anything to be said of it
_MOST_PER_COLUMN = 1000


class Content(NamedTuple):
    """A word or a fragment, which is the `part` of a cell in `column`."""

    column: str
    part: str
    noun: Literal["word", "fragment"]

    @property
    def name(self) -> str:
        return f"{self.column}:{self.part}"

    @property
    def group_names(self) -> tuple[str, str]:
        """Of the rows without it, and of those with it."""
        return f"{self.column} lacks {quoted(self.part)}", f"{self.column} has {quoted(self.part)}"


def smiles_column(data: DomainData) -> str:
    return data.encoding.source_column or "smiles"


def contains(data: DomainData, name: str) -> np.ndarray | None:
    """Per row, whether it has that word or fragment. None if `name` starts with no such column."""
    texts = data.originals.texts if data.originals else {}
    cells = {smiles_column(data): data.x.smiles} if isinstance(data.x, MoleculeRows) else texts
    for at in (at for at, letter in enumerate(name) if letter == ":"):
        for column in sorted(cells, key=lambda column: column != name[:at]):
            if column_key(column) != column_key(name[:at]):
                continue
            part = name[at + 1 :].strip()
            present = (has_word if texts else fragments.has_fragment)(cells[column], part)
            if not present.any():
                raise DomiError(f"no row has {quoted(part)} in the column {quoted(column)}")
            return present
    return None


def common_contents(data: DomainData, rows: np.ndarray) -> dict[Content, np.ndarray]:
    """The words and fragments that many of `rows` have and many lack, with a mask of the former."""
    positions: dict[Content, np.ndarray] = {}
    for column, texts in data.originals.texts.items() if data.originals else ():
        words = rows_by_word(texts[rows])
        for word in sorted(words, key=lambda word: -len(words[word]))[:_MOST_PER_COLUMN]:
            positions[Content(column, word, "word")] = words[word]
    if isinstance(data.x, MoleculeRows):
        molecules = fragments.parse_molecules(data.x.smiles[rows])
        parts = fragments.rows_by_fragment(molecules, fragments.common_fragments(molecules))
        positions |= {Content(smiles_column(data), p, "fragment"): at for p, at in parts.items()}
    return {
        content: np.bincount(at, minlength=len(rows)) > 0
        for content, at in positions.items()
        if FEWEST_ROWS <= len(at) <= len(rows) - FEWEST_ROWS
    }


def most_marking(
    contents: dict[Content, np.ndarray], domain_ids: np.ndarray, count: int
) -> list[Content]:
    """Those whose share of rows differs most between the domains, the most first."""
    if not (keys := list(contents)):
        return []
    masks = np.stack(list(contents.values()), axis=1)
    return [keys[at] for at in most_shifted(masks, domain_ids, count)]
