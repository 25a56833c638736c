"""Which classes were seen in which photo, and the joins of columns that tell."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domi_jax.core.arrow_buffers import as_arrow, as_numpy
from domi_jax.data.columns.text import TextColumn

if TYPE_CHECKING:  # SciPy's sparse matrices are slow to import
    from scipy.sparse import csr_array


def positions_among(cells: TextColumn, others: TextColumn) -> np.ndarray:
    """Each cell's position among the distinct `others`, or -1."""
    known = others.encode().dictionary.cast(pa.large_string())
    return as_numpy(pc.index_in(cells.arrow.cast(pa.large_string()), known), null=-1)


def numbered_groups(places: TextColumn, names: TextColumn) -> np.ndarray:
    """A number for each place and name, in order of appearance. A nameless row has its own."""
    pairs = places.codes.astype(np.int64) * names.distinct_count + names.codes
    keys = np.where(names.sizes > 0, pairs, -1 - np.arange(len(names)))
    return as_numpy(as_arrow(keys).dictionary_encode().indices).astype(int)


def links(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """True at each pair of a row and a column. A product of two such matrices is a join."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


def links_where(mask: np.ndarray, columns: np.ndarray, width: int) -> csr_array:
    """Links each row of `mask` to its one entry of `columns`."""
    return links(np.flatnonzero(mask), columns[mask], (len(mask), width))


def only_rows(matrix: csr_array, mask: np.ndarray) -> csr_array:
    """With nothing in the other rows."""
    return links_where(mask, np.arange(len(mask)), len(mask)) @ matrix


def counts(matrix: csr_array) -> np.ndarray:
    """How many links each row has."""
    return np.diff(matrix.indptr)


@dataclass(frozen=True)
class Sightings:
    """The classes that were given to photos.

    Attributes:
        names: the distinct classes.
        empty: the class of frames with nothing in them.
        in_photo, in_sequence: `[photos, names]`: given to a photo, and to its whole sequence.
    """

    names: list[str]
    empty: str
    in_photo: csr_array
    in_sequence: csr_array

    @classmethod
    def none(cls, photos: int, empty: str) -> Self:
        nothing = links(np.empty(0, int), np.empty(0, int), (photos, 1))
        return cls([empty], empty, nothing, nothing)

    @cached_property
    def classes(self) -> csr_array:
        """A frame's own labels come before its sequence's, and an animal before `empty`."""
        given = self.in_photo + only_rows(self.in_sequence, counts(self.in_photo) == 0)
        is_animal = np.array(self.names, object) != self.empty
        animals = given @ links_where(is_animal, np.arange(len(is_animal)), len(is_animal))
        return animals + only_rows(given, counts(animals) == 0)

    @cached_property
    def labels(self) -> TextColumn:
        """Each photo's class, or "" if it has none or several."""
        classes = self.classes
        firsts = np.append(classes.indices, 0)[classes.indptr[:-1]]
        positions = np.where(counts(classes) == 1, firsts, len(self.names))
        return TextColumn([*self.names, ""]).take(positions)

    def mixtures(self, photos: np.ndarray) -> Counter[str]:
        """How many of those photos show each mixture of several classes."""
        mixed = self.classes[photos[counts(self.classes)[photos] > 1]]
        names = [self.names[at] for at in mixed.indices.tolist()]
        spans = pairwise(mixed.indptr.tolist())
        return Counter(" + ".join(sorted(names[start:stop])) for start, stop in spans)
