"""The parts of a campaign's data: the data itself, and each target whose rows can be labelled."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from domi_jax.campaign.files import CampaignFiles
from domi_jax.campaign.folder import campaign_folder
from domi_jax.campaign.identity.values import SourceTable
from domi_jax.core.data import DomainData
from domi_jax.core.files import user_path
from domi_jax.core.progress import Progress
from domi_jax.core.spellings import name_finder
from domi_jax.data.columns.cells import as_text
from domi_jax.data.conforming import read_file_like
from domi_jax.data.options import LoadOptions


class DataPart(NamedTuple):
    """The data or a target as it was read, and its first row when all parts are joined."""

    data: DomainData
    start: int


DataParts = dict[Path | None, DataPart]
"""The data under None, followed by each target under its resolved path."""


def part_key(target: Path | None) -> Path | None:
    return target and target.resolve()


def target_path(target: object) -> Path | None:
    """`target` as a path, if a campaign could find its rows again: in a file or folder of data."""
    if not isinstance(target, str | os.PathLike) or os.fspath(target).endswith(".npy"):
        return None
    path = user_path(target)
    return path if path.exists() and campaign_folder(path) is None else None


def read_parts(
    data: DomainData, files: CampaignFiles, options: LoadOptions, progress: Progress
) -> DataParts:
    """The data, the targets of earlier rounds, and the current target, as far as they exist."""
    parts: DataParts = {None: DataPart(data, 0)}
    targets = [record.target for record in files.rounds]
    targets += [campaign.target for campaign in files.campaigns[:1]]
    for path in filter(None, targets):
        if part_key(path) not in parts and path.exists():
            start = sum(len(part.data) for part in parts.values())
            parts[part_key(path)] = DataPart(_read_target(path, data, options, progress), start)
    return parts


def _read_target(
    path: Path, data: DomainData, options: LoadOptions, progress: Progress
) -> DomainData:
    """Its rows, without labels. Those that name no domain get the file's or folder's name."""
    # With `label_sheets`, a reader keeps the table's cells, by which rows are found again.
    target_options = LoadOptions(
        skip_bad=options.skip_bad, cache=options.cache, label_sheets=[path]
    )
    if data.encoding.columns:
        target_options = replace(target_options, date_order=options.date_order)
    target = read_file_like(path, data, target_options, progress)
    # A label column is left out of a row's recorded cells, so that it may be filled in later.
    source = SourceTable.of(target)
    label_column = source.cells.find(data.encoding.label_column or "label") if source else None
    target.encoding = replace(target.encoding, label_column=label_column)

    default_name = path.name.partition(".")[0] or "target"
    domain_column = data.encoding.domain_column or "domain"
    names = [name or default_name for name in _domain_names(target, domain_column)]
    find_domain = name_finder(data.domain_names)
    data_spellings = {
        name: as_text(data.domain_names[domain])
        for name in set(names)
        if (domain := find_domain(name)) is not None
    }
    return target.relabelled(None, [data_spellings.get(name, name) for name in names])


def _domain_names(target: DomainData, domain_column: str) -> list[str]:
    """Each row's cell in the domain column, or its photo's top folder, or else ""."""
    if (source := SourceTable.of(target)) is None:
        paths = target.origins.tolist() if target.origin_name == "path" else [""] * len(target)
        return [path.partition("/")[0] if "/" in path else "" for path in paths]
    column = source.cells.find(domain_column) or source.cells.find("location")
    return source.texts(column) if column else [""] * len(target)
