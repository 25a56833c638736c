"""Which columns of a table hold its inputs: image paths, SMILES or text, and which hold none."""

import re

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed
from domi_jax.core.spellings import column_key
from domi_jax.data.columns import column_types
from domi_jax.data.columns.cells import (
    Cells,
    is_id_name,
    is_missing,
    missing_cells,
    missing_column,
)
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.images.decoding import SUFFIXES
from domi_jax.data.images.paths import looks_like_paths
from domi_jax.data.reading import ReadRequest

_HASH = re.compile(r"(.*_)?(hash|md5|sha1|sha256|checksum)")
_IMAGE_FILE = f"(?is).*({'|'.join(map(re.escape, SUFFIXES))})"
# The columns by which the exports of two labelling tools are known, as `column_key` gives them.
_PRODIGY_MARKS = {"input_hash", "task_hash"}
_LABEL_STUDIO_MARKS = {"annotation_id", "lead_time"}
_LABEL_STUDIO_COLUMNS = {*_LABEL_STUDIO_MARKS, "annotator", "created_at", "updated_at", "agreement"}
_WORDS_OF_A_SENTENCE = 4  # texts of this mean length are no categories, even if they repeat


def path_and_smiles_columns(
    table: Cells, candidates: list[str], request: ReadRequest
) -> tuple[list[str], list[str]]:
    """Those of the `candidates` that look like image paths, and those that look like SMILES."""
    trained = request.trained
    user_named_several = request.options.feature_columns is not None and len(candidates) > 1
    texts = {name: c for name in candidates if isinstance(c := table.columns[name], TextColumn)}
    smiles = [name for name in texts if "smiles" in column_key(name) and not is_id_name(name)]
    if user_named_several:  # a column such as smiles_length is then one more feature
        paths = []
        smiles = [name for name in smiles if column_types.looks_like_smiles(table.sample(name))]
    else:
        paths = [name for name, cells in texts.items() if looks_like_paths(cells)]
    if trained.kind == "fingerprints" and not smiles:
        name = trained.source_column or "smiles"
        raise missing_column(table.place, name, "smiles_column", table.columns)
    if trained.kind == "images" and not paths:
        raise DomiError(f"{table.place} has no column of image paths, and training was on images")
    return paths, smiles


def text_columns(table: Cells, candidates: list[str], request: ReadRequest) -> list[str]:
    """For an encoder: those of training, those that the options name, or those with free text."""
    options, embedding = request.options, request.trained.embedding
    if embedding is not None:
        return [table.require(name, "text_columns") for name in embedding.texts]
    if options.text_columns:
        return table.matching(options.text_columns, "text_columns")
    categorical = table.matching(options.categorical_columns, "categorical_columns")
    with_words = [
        name
        for name in candidates
        if name not in categorical
        and not is_id_name(name)
        and column_types.column_kind(table, name) == "category"
    ]
    if free_texts := [name for name in with_words if _is_free_text(table, name)]:
        return free_texts
    if len(with_words) == 1 and (
        len(candidates) == 1 or column_types.has_many_values(table, with_words[0])
    ):
        return with_words
    raise DomiError(
        f"{table.place} has no column of free text for the encoder; name one of "
        f"{listed(candidates)} with {keyword('text_columns')}"
    )


def bookkeeping_columns(table: Cells, names: list[str]) -> dict[str, str]:
    """Those of `names` that a tool added or that hold attachments, each with what it is."""
    keys = set(map(column_key, table.columns))
    reasons = {}
    for name in names:
        key = column_key(name)
        of_prodigy = keys >= _PRODIGY_MARKS and (name.startswith("_") or key == "answer")
        if of_prodigy or (keys >= _LABEL_STUDIO_MARKS and key in _LABEL_STUDIO_COLUMNS):
            reasons[name] = "a labelling tool's own"
        elif _HASH.fullmatch(key) and _is_mostly_distinct(table, name):
            reasons[name] = "a hash"
        elif _names_a_few_files(table, name):
            reasons[name] = "image files, in fewer than half of the rows"
    return reasons


def unaccepted_rows(table: Cells) -> np.ndarray:
    """A mask. In Prodigy's export, a label holds only where the answer is "accept"."""
    if not all(map(table.find, _PRODIGY_MARKS)) or not (name := table.find("answer")):
        return np.zeros(len(table.bad.origins), bool)
    return table.text_column(name).is_in(["reject", "ignore"])


def _is_free_text(table: Cells, name: str) -> bool:
    cells = table.sample(name)
    if sum(len(cell.split()) for cell in cells) >= _WORDS_OF_A_SENTENCE * len(cells) > 0:
        return True
    # Text without spaces is a code, unless it is in a script such as Chinese or Thai.
    phrases = sum(" " in cell or not cell.isascii() for cell in cells)
    return 2 * phrases >= len(cells) > 0 and len(set(cells)) > min(len(cells) / 2, 500)


def _is_mostly_distinct(table: Cells, name: str) -> bool:
    """This tells a row's hash from a geohash, which many rows share and which is an input."""
    sample = table.sample(name)
    return 2 * len(set(sample)) > len(sample)


def _names_a_few_files(table: Cells, name: str) -> bool:
    """Whether it is mostly empty, and most of its other cells name image files."""
    cells = table.columns[name]
    if not isinstance(cells, TextColumn) or not any(
        map(is_missing, cells[:: len(cells) // 20 + 1])
    ):
        return False
    is_filled = ~missing_cells(cells)
    if not 0 < 2 * np.count_nonzero(is_filled) < len(cells):
        return False
    filled = cells.take(is_filled)
    return len(filled) <= 2 * filled.matches(_IMAGE_FILE).sum()
