"""A key for the thing that a row is a record of, and how likely chance is to repeat that key.

A model's file depends on the keys, so the way in which they are computed must not change.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.row_hashes import combine_codes, hash_codes, mix_bits, row_blocks, row_bytes
from domi_jax.core.rows import Inputs, MoleculeRows, take_rows
from domi_jax.data.images.rows import ImageRows

BY_CHANCE = 0.01
"""Equal rows are copies if chance explains less than this share of such rows."""
_MOST_FIELDS = 16  # a wider table's columns are hashed together into so many
_FEWEST_TO_SPARE_A_FIELD = 5
_ROWS_FOR_FREQUENCIES = 20_000
_CERTAIN = 40.0  # nats of evidence, beyond which no more is gathered
_CATEGORY_SHARE, _CATEGORY_REPEATS = 0.1, 3
_NOTABLE_SHARE = 0.05  # of the rows
# A word, or a character of a script that has no spaces.
_WORD = re.compile(r"[^\W\u0e00-\u0eff\u3040-\u9fff]+|\w")


class RowKeys(NamedTuple):
    """What some rows are a record of.

    Attributes:
        inputs: a mask of the inputs that say so: each compound, text or photo, then each column.
        keys: a uint64 for each row, from those inputs.
        chances: for each row, how likely it is that another has its key without being a copy.
    """

    inputs: np.ndarray
    keys: np.ndarray
    chances: np.ndarray

    @property
    def copied_share(self) -> float:
        return float(np.mean((_counts(self.keys) > 1) & (self.chances <= BY_CHANCE)))


def row_keys(
    parts: Sequence[DomainData], rows: Sequence[np.ndarray], photo_keys: np.ndarray | None = None
) -> RowKeys:
    """For the `rows` of each part in turn. Given `photo_keys` save reading the photos.

    A compound, text or photo says alone what its row is, unless most are as common as an empty
    note. Inputs that only describe the domain, such as an assay's pH, have no say. Nor have a
    few in which a table's rows differ although many are otherwise copies, such as a dose.
    """
    ends = np.cumsum([0] + [len(part.domain_names) for part in parts])
    by_part = [p.domain_ids[at] + first for p, at, first in zip(parts, rows, ends, strict=False)]
    domains = np.concatenate(by_part)
    if photo_keys is not None:
        return RowKeys(np.ones(1, bool), photo_keys, _is_category(photo_keys, domains) * 1.0)
    contents, tables = _contents_and_tables(parts, rows)
    content, width = np.vstack(contents), contents[0].shape[1]
    inputs = np.r_[_varies_within(contents[0], by_part[0]), _varies_within(tables[0], by_part[0])]
    inputs |= not inputs.any()
    if inputs[:width].any():
        keys = combine_codes(content.T[inputs[:width]], len(content))
        chances = _chances_of_texts(parts, rows, inputs, keys)
        chances[_is_category(keys, domains)] = 1
        if np.mean(chances > BY_CHANCE) <= 0.5 or not inputs[width:].any():
            return RowKeys(inputs & (np.arange(len(inputs)) < width), keys, chances)

    def fields_of(inputs: np.ndarray) -> np.ndarray:
        pairs = zip(contents, tables, strict=True)
        return np.hstack([_fields(parts[0], content, table, inputs) for content, table in pairs])

    def judged(inputs: np.ndarray, fields: np.ndarray) -> RowKeys:
        keys = combine_codes(fields, len(content))
        if not some_recur(keys):
            return RowKeys(inputs, keys, np.zeros(len(keys)))
        chances = _chances_of_fields(fields, keys)
        return RowKeys(inputs, keys, np.where(_is_category(keys, domains), 1, chances))

    whole = judged(inputs, fields := fields_of(inputs))
    if not (varying := _fields_that_hide_copies(fields)):
        return whole
    fewer = inputs & ~np.isin(_field_numbers(parts[0], inputs, width), varying)
    narrowed = judged(fewer, fields_of(fewer))
    return narrowed if narrowed.copied_share >= whole.copied_share + _NOTABLE_SHARE else whole


def exact_keys(parts: Sequence[DomainData]) -> np.ndarray:
    """For all rows of each part in turn, a uint64 from all their inputs."""
    rows, keys = [np.arange(len(part)) for part in parts], []
    for content, table in zip(*_contents_and_tables(parts, rows), strict=True):
        inputs = np.ones(content.shape[1] + table.shape[1], bool)
        keys.append(combine_codes(_fields(parts[0], content, table, inputs), len(content)))
    return np.concatenate(keys)


def keys_from(inputs: np.ndarray, data: DomainData, rows: np.ndarray) -> np.ndarray | None:
    """The `keys` that `row_keys` gives with those `inputs`. None if the data has other inputs."""
    (content,), (table,) = _contents_and_tables([data], [rows])
    if len(inputs) != content.shape[1] + table.shape[1]:
        return None
    return combine_codes(_fields(data, content, table, inputs), len(rows))


def _contents_and_tables(
    parts: Sequence[DomainData], rows: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], list[Inputs]]:
    """For each part, uint64 `[n, k]` for its compounds, texts or photos, and its other columns.

    Texts and photos go by their content if all parts have it, since embeddings differ by rounding.
    """
    are_files = all(isinstance(part.x, ImageRows) for part in parts)
    are_molecules = all(isinstance(part.x, MoleculeRows) for part in parts)
    have_originals = all(part.originals for part in parts)

    def split(data: DomainData, at: np.ndarray) -> tuple[np.ndarray, Inputs]:
        x, no_columns = data.x, np.empty((len(at), 0), np.float32)
        if are_files and isinstance(x, ImageRows):
            return hash_codes(x.digests(at))[:, None], no_columns
        if x.ndim == 4:
            pixels = (np.asarray(block, np.float32) + 0.0 for block in row_blocks(x, at))
            return hash_codes(row_bytes(pixels))[:, None], no_columns
        content, table = np.empty((len(at), 0), np.uint64), x
        if are_molecules and isinstance(x, MoleculeRows):
            bits = (block[:, x.columns.shape[1] :] > 0 for block in row_blocks(x, at))
            content = hash_codes(row_bytes(np.packbits(block, 1) for block in bits))[:, None]
            table = data.column_values
        elif have_originals and data.originals:
            content = data.originals.digests[at].view("<u8")[:, ::4]
            table = data.column_values
        if not np.array_equal(at, np.arange(len(data))):
            table = take_rows(table, at)
        if isinstance(table, np.ndarray):  # what fills a missing value depends on the training rows
            table = data.encoding.filled(table, blank=True)
        return content, table

    pairs = [split(part, at) for part, at in zip(parts, rows, strict=True)]
    return [content for content, _ in pairs], [table for _, table in pairs]


def _blocks(table: Inputs) -> Iterator[tuple[slice, np.ndarray]]:
    step = max(1, 2**18 // max(table.shape[1], 1))  # so that a block stays in the CPU's cache
    for start in range(0, len(table), step):
        yield slice(start, start + step), table[start : start + step]


def _varies_within(table: Inputs, domains: np.ndarray) -> np.ndarray:
    """For each column, whether two rows of one domain differ in it."""
    some_row = np.zeros(domains.max() + 1, int)
    some_row[domains] = np.arange(len(domains))
    varies = np.zeros(table.shape[1], bool)
    for span, block in _blocks(table):
        if varies.all():
            break
        varies |= (block != table[some_row[domains[span]]]).any(0)
    return varies


def _field_numbers(data: DomainData, inputs: np.ndarray, contents: int) -> np.ndarray:
    """Each input's field, or -1. The columns of `x` that encode one of a table share theirs."""
    sources = np.arange(len(inputs) - contents)
    for column, place in data.encoding.places():
        sources[place.start : place.stop + column.flagged] = place.start
    distinct, ranks = np.unique(sources[inputs[contents:]], return_inverse=True)
    first, numbers = inputs[:contents].sum(), np.full(len(inputs), -1)
    numbers[inputs] = np.r_[:first, first + ranks // max(1, -(-len(distinct) // _MOST_FIELDS))]
    return numbers


def _fields(data: DomainData, content: np.ndarray, table: Inputs, inputs: np.ndarray) -> np.ndarray:
    """uint64 `[fields, n]`: a code for each of the `inputs`, or for several adjacent columns."""
    is_content, is_column = np.split(inputs, [width := content.shape[1]])
    columns = np.flatnonzero(is_column)
    starts = np.unique(_field_numbers(data, inputs, width)[width + columns], return_index=True)[1]
    fields = np.empty((len(starts), len(table)), np.uint64)
    factors = mix_bits(columns.astype(np.uint64)) | np.uint64(1)
    for span, block in _blocks(table) if len(columns) else ():
        chosen = block if is_column.all() else block[:, columns]
        bits = (chosen.astype(np.float32) + np.float32(0)).view(np.uint32)  # -0.0 becomes 0.0
        bits ^= bits >> np.uint32(16)  # or round numbers would differ only in their highest bits
        fields[:, span] = np.add.reduceat(bits * factors, starts, axis=1).T
    return np.vstack([content.T[is_content], fields]) if is_content.any() else fields


def _fields_that_hide_copies(fields: np.ndarray) -> list[int]:
    """One field, or a few of the finest, without which notably more rows are equal."""
    if len(fields) < _FEWEST_TO_SPARE_A_FIELD:
        return []
    finest = np.argsort([-len(np.unique(field)) for field in _sample(fields)], kind="stable")
    choices = [[], *([field] for field in range(len(fields)))]
    choices += [finest[:count].tolist() for count in range(2, len(fields) // 4 + 1)]
    total = fields.sum(0)
    repeats = [
        np.sum(np.diff(np.sort(total - fields[left_out].sum(0))) == 0) for left_out in choices
    ]
    best = int(np.argmax(repeats))
    return choices[best] if 2 * (repeats[best] - repeats[0]) >= _NOTABLE_SHARE * len(total) else []


def _sample(fields: np.ndarray) -> np.ndarray:
    return fields[:, :: -(-fields.shape[1] // _ROWS_FOR_FREQUENCIES)]


def _chances_of_fields(fields: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """A row's coarsest fields single it out from all other rows. Chance must match the rest too.

    So where rows fill the space of possible values, no field is left, however they are correlated.
    The finest field does not count, since it may be computed from the others, as a BMI is.
    """
    _, distinct, groups = np.unique(keys, return_index=True, return_inverse=True)
    sample = _sample(fields)
    tallies = [np.unique(field, return_counts=True) for field in sample]
    order = np.argsort([-np.sum(counts**2) for _, counts in tallies], kind="stable")
    evidence, is_alone = np.zeros(len(distinct)), np.zeros(len(distinct), bool)
    so_far = np.zeros(len(distinct), np.uint64)
    for field in order[:-1] if len(order) > 2 else order:
        values, counts = tallies[field]
        rows = np.flatnonzero(is_alone & (evidence < _CERTAIN))
        codes = fields[field, distinct[rows]]
        places = np.searchsorted(values, codes) % len(values)
        frequencies = np.where(values[places] == codes, counts[places], 1) / sample.shape[1]
        evidence[rows] -= np.log(frequencies)
        rows = np.flatnonzero(~is_alone)
        so_far[rows] = mix_bits(so_far[rows] ^ fields[field, distinct[rows]])
        is_alone[rows] = _counts(so_far[rows]) == 1
    return np.exp(-evidence)[groups]


def _chances_of_texts(
    parts: Sequence[DomainData], rows: Sequence[np.ndarray], inputs: np.ndarray, keys: np.ndarray
) -> np.ndarray:
    """How often a row's words would come together, by their frequencies in the other texts.

    Compounds and photos are never equal by chance.
    """
    if not (all(part.originals and part.originals.texts for part in parts) and some_recur(keys)):
        return np.zeros(len(keys))
    _, distinct, groups = np.unique(keys, return_index=True, return_inverse=True)
    by_part = [
        np.array([texts[at] for texts in part.originals.texts.values()], object)
        for part, at in zip(parts, rows, strict=True)
        if part.originals
    ]
    texts = np.hstack(by_part)[inputs[: len(by_part[0])]][:, distinct]
    words = [_WORD.findall(" ".join(row).casefold()) for row in texts.T]
    counts = Counter(word for text in words for word in set(text))
    total = max(sum(map(len, words)), 1)
    chances = [np.prod([(counts[word] - 1) / total for word in text]) for text in words]
    return np.minimum(len(keys) * np.array(chances), 1)[groups]


def _is_category(keys: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Whether a row's key fills much of several domains, as one of a few solvents does."""
    is_category = np.zeros(len(keys), bool)
    distinct, counts = np.unique(keys, return_counts=True)
    for key in distinct[(counts > _CATEGORY_SHARE * len(keys)) & (counts > _CATEGORY_REPEATS)]:
        repeats = np.bincount(domains[keys == key])
        is_category[keys == key] = np.sum(repeats >= _CATEGORY_REPEATS) > 1
    return is_category


def some_recur(keys: np.ndarray) -> bool:
    return bool((np.diff(np.sort(keys)) == 0).any())


def _counts(codes: np.ndarray) -> np.ndarray:
    """For each entry, how many are equal to it."""
    _, groups, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return counts[groups]
