"""Columns that stand beside the inputs: a labelling tool's own, and a few attachments."""

import re

from domi_jax.core.spellings import column_key
from domi_jax.data.columns.cells import Cells, is_missing
from domi_jax.data.images.decoding import SUFFIXES

_HASH = re.compile(r"(.*_)?(hash|md5|sha1|sha256|checksum)")
_PRODIGY = {"input_hash", "task_hash"}  # as `column_key` gives them
_LABEL_STUDIO = {"annotation_id", "lead_time"}
_OF_LABEL_STUDIO = {*_LABEL_STUDIO, "annotator", "created_at", "updated_at", "agreement"}


def side_columns(table: Cells, names: list[str]) -> dict[str, str]:
    """Those of `names` that are no inputs, each with the reason."""
    keys = set(map(column_key, table.columns))
    found = {}
    for name in names:
        key = column_key(name)
        of_prodigy = keys >= _PRODIGY and (name.startswith("_") or key == "answer")
        if of_prodigy or (keys >= _LABEL_STUDIO and key in _OF_LABEL_STUDIO):
            found[name] = "a labelling tool's own"
        elif _HASH.fullmatch(key) and _is_mostly_distinct(table, name):
            found[name] = "a hash"
        elif _names_a_few_files(table, name):
            found[name] = "image files, in fewer than half of the rows"
    return found


def unaccepted_rows(table: Cells) -> list[int]:
    """In Prodigy's export, a label holds only where the answer is "accept"."""
    if not all(map(table.find, _PRODIGY)) or not (name := table.find("answer")):
        return []
    return [row for row, cell in enumerate(table.text(name)) if cell in ("reject", "ignore")]


def _is_mostly_distinct(table: Cells, name: str) -> bool:
    """A geohash, which many rows share, is a place."""
    sample = table.sample(name)
    return 2 * len(set(sample)) > len(sample)


def _names_a_few_files(table: Cells, name: str) -> bool:
    cells = table.columns[name]
    if not isinstance(cells, list) or not any(map(is_missing, cells[:: len(cells) // 20 + 1])):
        return False
    filled = [cell for cell in cells if cell and not is_missing(cell)]
    files = sum(cell.lower().endswith(SUFFIXES) for cell in filled)
    return 0 < len(filled) <= 2 * files and 2 * len(filled) < len(cells)
