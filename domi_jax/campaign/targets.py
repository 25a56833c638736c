"""A target's rows as a part of a campaign's data, so that they can be labelled too."""

from dataclasses import replace
from pathlib import Path

from domi_jax.campaign.identity.content_keys import table_of
from domi_jax.campaign.identity.values import cells_at
from domi_jax.core.data import DomainData, name_finder
from domi_jax.core.progress import Progress
from domi_jax.data.columns.cells import as_text
from domi_jax.data.conforming import read_file_like
from domi_jax.data.options import LoadOptions


def read_target(
    path: Path, data: DomainData, options: LoadOptions, progress: Progress
) -> DomainData:
    """Without labels. Rows that name no domain get that of their file's or folder's name."""
    how = LoadOptions(skip_bad=options.skip_bad, cache=options.cache, label_sheets=[path])
    if data.encoding.columns:
        how = replace(how, date_order=options.date_order)
    rows = read_file_like(path, data, how, progress)
    rows.encoding = replace(rows.encoding, label_column=_label_column(rows, data))
    unnamed, place_of = path.name.partition(".")[0] or "target", name_finder(data.domain_names)
    names = [name or unnamed for name in _domains(rows, data.encoding.domain_column or "domain")]
    known = {n: as_text(data.domain_names[at]) for n in {*names} if (at := place_of(n)) is not None}
    return rows.relabelled(None, [known.get(name, name) for name in names])


def _label_column(rows: DomainData, data: DomainData) -> str | None:
    """It is no part of a row's cells, so it may be filled in later."""
    found = table_of(rows)
    return found[0].find(data.encoding.label_column or "label") if found else None


def _domains(rows: DomainData, column: str) -> list[str]:
    if (found := table_of(rows)) is None:
        paths = rows.origins.tolist() if rows.origin_name == "path" else [""] * len(rows)
        return [path.partition("/")[0] if "/" in path else "" for path in paths]
    name = found[0].find(column) or found[0].find("location")
    return cells_at(found[0], name, found[1]) if name else [""] * len(rows)
