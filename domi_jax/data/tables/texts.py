"""Which columns of a table an encoder reads."""

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed
from domi_jax.data.columns import column_types
from domi_jax.data.columns.cells import Cells, is_id_name
from domi_jax.data.reading import ReadRequest

SENTENCE = 4  # words, on average, from which even repeated texts are no categories


def text_columns(table: Cells, offered: list[str], reading: ReadRequest) -> list[str]:
    """Those of training, those that the options name, or else those with free text."""
    options, stored = reading.options, reading.trained.embedding
    if stored is not None:
        return [table.require(name, "text_columns") for name in stored.texts]
    if options.text_columns:
        return table.matching(options.text_columns, "text_columns")
    forced = table.matching(options.categorical_columns or (), "categorical_columns")
    written = [
        name
        for name in offered
        if name not in forced
        and not is_id_name(name)
        and column_types.column_kind(table, name) == "category"
    ]
    if free := [name for name in written if _is_free_text(table, name)]:
        return free
    if len(written) == 1 and (len(offered) == 1 or column_types.has_many_values(table, written[0])):
        return written
    raise DomiError(
        f"{table.place} has no column of free text for the encoder; name one of {listed(offered)} "
        f"with {keyword('text_columns')}"
    )


def _is_free_text(table: Cells, name: str) -> bool:
    cells = table.sample(name)
    if sum(len(cell.split()) for cell in cells) >= SENTENCE * len(cells) > 0:
        return True
    # Codes have no spaces, and neither has Chinese or Thai.
    worded = sum(" " in cell or not cell.isascii() for cell in cells)
    return 2 * worded >= len(cells) > 0 and len(set(cells)) > min(len(cells) / 2, 500)
