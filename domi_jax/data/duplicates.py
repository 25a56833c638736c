"""Which rows have equal inputs, and which of those are copies of one another.

Copies are one thing that occurs several times: a compound, a text, a photo or a table's row. New
data will not hold that thing, so a model that learnt from one copy must not be scored on another.
Rows that are equal by chance, like the reply "yes" or three yes-or-no answers, are no copies: they
will recur in new data too.
"""

import copy
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.row_hashes import combine_codes, hash_codes, mix_bits, row_blocks, row_bytes
from domi_jax.core.rows import Inputs, MoleculeRows, take_rows
from domi_jax.data.images.rows import ImageRows
from domi_jax.data.molecules import canonical

BY_CHANCE = 0.01
"""Equal rows are copies if chance explains less than this share of such rows."""
_MOST_FIELDS = 16  # a wider table's columns are hashed together into so many
_ROWS_FOR_FREQUENCIES = 20_000
_CERTAIN = 40.0  # nats of evidence, beyond which no more is gathered
_CATEGORY_SHARE, _CATEGORY_REPEATS = 0.1, 3
_ROLES = ("train", "validation", "test")
_FILE_START = 4096  # bytes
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


def with_copies_marked(*parts: DomainData, among: np.ndarray | None = None) -> list[DomainData]:
    """Data of one encoding, with the `copies` of its labelled rows numbered across all the parts.

    The training data comes first. Of that, only the rows `among` are read, if they are given.
    """
    labelled = [np.flatnonzero(part.labelled) for part in parts]
    if among is not None:
        labelled[0] = np.intersect1d(labelled[0], among)
    numbers = _copy_numbers(parts, labelled)
    marked = []
    ends = np.cumsum([len(rows) for rows in labelled])
    for part, rows, own_numbers in zip(parts, labelled, np.split(numbers, ends), strict=False):
        marked.append(part := copy.copy(part))
        part.copies = None
        if (numbers >= 0).any():
            part.copies = np.full(len(part), -1)
            part.copies[rows] = own_numbers
    return marked


def splits_with_copies_marked(splits: Splits) -> Splits:
    given = {role: part for role in _ROLES if (part := getattr(splits, role)) is not None}
    marked = dict(zip(given, with_copies_marked(*given.values()), strict=True))
    train, validation, test = marked["train"], marked.get("validation"), marked.get("test")
    return replace(splits, train=train, validation=validation, test=test)


def copy_numbers(data: DomainData) -> np.ndarray:
    """For each row, with a label or not, a number that it shares only with its copies, or -1."""
    return _copy_numbers([data], [np.arange(len(data))])


def input_codes(data: DomainData) -> np.ndarray:
    """A uint64 for each row, equal for the rows of `data` that have equal inputs."""
    if not isinstance(data.x, ImageRows):
        return _input_codes([data])
    # Most files differ in their first bytes, so the rest need not be read.
    codes = hash_codes(data.x.each(lambda file: file.read(_FILE_START), np.arange(len(data))))
    codes, rows = codes.copy(), np.flatnonzero(_counts(codes) > 1)
    codes[rows] ^= mix_bits(hash_codes(data.x.digests(rows)))
    return codes


def shared_rows(target: DomainData, data: DomainData) -> np.ndarray | None:
    """A mask of the rows of `data` that are also in `target`, if those are most of the target."""
    target_codes, data_codes = np.split(_input_codes([target, data]), [len(target)])
    if np.isin(target_codes, data_codes).mean() > 0.5:
        return np.isin(data_codes, target_codes)
    return None


def row_keys(parts: Sequence[DomainData], rows: Sequence[np.ndarray]) -> RowKeys:
    """For the `rows` of each part in turn.

    A compound, text or photo says alone what its row is, unless most are as common as an empty
    note. Inputs that only describe the domain, such as an assay's pH, have no say.
    """
    contents, tables = _contents_and_tables(parts, rows)
    content, width = np.vstack(contents), contents[0].shape[1]
    domains = parts[0].domain_ids[rows[0]]
    inputs = np.r_[_varies_within(contents[0], domains), _varies_within(tables[0], domains)]
    inputs |= not inputs.any()
    ends = np.cumsum([0] + [len(part.domain_names) for part in parts])
    domains = np.concatenate(
        [part.domain_ids[at] + first for part, at, first in zip(parts, rows, ends, strict=False)]
    )
    if inputs[:width].any():
        keys = combine_codes(content.T[inputs[:width]], len(content))
        chances = _chances_of_texts(parts, rows, inputs, keys)
        chances[_is_category(keys, domains)] = 1
        if np.mean(chances > BY_CHANCE) <= 0.5 or not inputs[width:].any():
            return RowKeys(inputs & (np.arange(len(inputs)) < width), keys, chances)
    fields = np.hstack(
        [_fields(parts[0], *pair, inputs) for pair in zip(contents, tables, strict=True)]
    )
    keys = combine_codes(fields, len(content))
    if not _some_recur(keys):
        return RowKeys(inputs, keys, np.zeros(len(keys)))
    chances = _chances_of_fields(fields, keys)
    return RowKeys(inputs, keys, np.where(_is_category(keys, domains), 1, chances))


def keys_from(inputs: np.ndarray, data: DomainData, rows: np.ndarray) -> np.ndarray | None:
    """The `keys` that `row_keys` gives with those `inputs`. None if the data has other inputs."""
    (content,), (table,) = _contents_and_tables([data], [rows])
    if len(inputs) != content.shape[1] + table.shape[1]:
        return None
    return combine_codes(_fields(data, content, table, inputs), len(rows))


def _copy_numbers(parts: Sequence[DomainData], rows: Sequence[np.ndarray]) -> np.ndarray:
    numbers = np.full(sum(map(len, rows)), -1)
    if not len(rows[0]):
        return numbers
    _, keys, chances = row_keys(parts, rows)
    if not _some_recur(keys[chances <= BY_CHANCE]):
        return numbers
    keys = _with_compounds_apart(keys, parts, rows)
    _, first_rows, groups, sizes = np.unique(keys, True, True, True)
    # The false discovery rate of Benjamini and Hochberg (1995), over all distinct rows.
    chances = np.where(sizes > 1, chances[first_rows], 1)
    ordered = np.sort(chances)
    discovered = ordered[ordered <= BY_CHANCE * np.arange(1, len(sizes) + 1) / len(sizes)]
    copied = np.flatnonzero(chances <= discovered.max(initial=-1))
    # In the order of the rows, so that no draw depends on how keys are computed.
    number_of_group = np.full(len(sizes), -1)
    number_of_group[copied[np.argsort(first_rows[copied])]] = np.arange(len(copied))
    return number_of_group[groups]


def _input_codes(parts: Sequence[DomainData]) -> np.ndarray:
    rows = [np.arange(len(part)) for part in parts]
    codes = []
    for content, table in zip(*_contents_and_tables(parts, rows), strict=True):
        fields = _fields(parts[0], content, table, np.ones(content.shape[1] + table.shape[1], bool))
        codes.append(combine_codes(fields, len(content)))
    return _with_compounds_apart(np.concatenate(codes), parts, rows)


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


def _fields(data: DomainData, content: np.ndarray, table: Inputs, inputs: np.ndarray) -> np.ndarray:
    """uint64 `[fields, n]`: a code for each of the `inputs`, or for several adjacent columns.

    The columns of `x` that encode one column of a table always share a field.
    """
    is_content, is_column = np.split(inputs, [content.shape[1]])
    columns = np.flatnonzero(is_column)
    sources = np.arange(table.shape[1])
    for column, place in data.encoding.places():
        sources[place.start : place.stop + column.flagged] = place.start
    starts = np.unique(sources[columns], return_index=True)[1]
    starts = starts[:: max(1, -(-len(starts) // _MOST_FIELDS))]
    fields = np.empty((len(starts), len(table)), np.uint64)
    factors = mix_bits(columns.astype(np.uint64)) | np.uint64(1)
    for span, block in _blocks(table) if len(columns) else ():
        chosen = block if is_column.all() else block[:, columns]
        bits = (chosen.astype(np.float32) + np.float32(0)).view(np.uint32)  # -0.0 becomes 0.0
        bits ^= bits >> np.uint32(16)  # or round numbers would differ only in their highest bits
        fields[:, span] = np.add.reduceat(bits * factors, starts, axis=1).T
    return np.vstack([content.T[is_content], fields]) if is_content.any() else fields


def _chances_of_fields(fields: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """A row's coarsest fields single it out from all other rows. Chance must match the rest too.

    So where rows fill the space of possible values, no field is left, however they are correlated.
    The finest field does not count, since it may be computed from the others, as a BMI is.
    """
    _, distinct, groups = np.unique(keys, return_index=True, return_inverse=True)
    sample = fields[:, :: -(-len(keys) // _ROWS_FOR_FREQUENCIES)]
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
    if not (all(part.originals and part.originals.texts for part in parts) and _some_recur(keys)):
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


def _with_compounds_apart(
    keys: np.ndarray, parts: Sequence[DomainData], rows: Sequence[np.ndarray]
) -> np.ndarray:
    """Different compounds may share a fingerprint. Their canonical SMILES then tell them apart.

    That is slow to compute, so it is done only where a key has several spellings.
    """
    molecules = [part.x for part in parts if isinstance(part.x, MoleculeRows)]
    if len(molecules) < len(parts):
        return keys
    smiles = np.concatenate([x.smiles[at] for x, at in zip(molecules, rows, strict=True)])
    _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
    ambiguous = np.isin(groups, groups[smiles != smiles[first_rows][groups]])
    keys = keys.copy()
    keys[ambiguous] ^= hash_codes(name.encode() for name in canonical(smiles[ambiguous]))
    return keys


def _some_recur(keys: np.ndarray) -> bool:
    return bool((np.diff(np.sort(keys)) == 0).any())


def _counts(codes: np.ndarray) -> np.ndarray:
    """For each entry, how many are equal to it."""
    _, groups, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return counts[groups]
