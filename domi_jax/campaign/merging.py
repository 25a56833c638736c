"""Bringing what copies of a campaign's folder hold into it. That only ever adds files."""

from collections.abc import Sequence
from pathlib import Path

from domi_jax.campaign.changes import read_changes, write_changes
from domi_jax.campaign.files import (
    CampaignFiles,
    enclosing_campaign,
    read_campaign_files,
    unknown_key_error,
)
from domi_jax.campaign.record import Campaign
from domi_jax.campaign.snapshots import files_to_merge
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import read_bytes, write_atomically
from domi_jax.core.formatting import quoted
from domi_jax.core.locks import locked_folder
from domi_jax.core.shell import shell_line
from domi_jax.data.sources import file_errors


def merge_folders(folder: Path, copies: Sequence[Path]) -> list[str]:
    """Return a sentence for each decision that the copies made differently, and how it ended.

    Nothing is written unless all copies can be read.
    """
    main = read_campaign_files([folder])
    others = [read_campaign_files([copy], read_only=True) for copy in copies]
    asked = {key for files in (main, *others) for key in files.recorded}
    for files in others:
        _check_copy(files, main, asked)
    records = [files.campaigns[0] for files in (main, *others)]
    with locked_folder(folder, "suggest"), file_errors(folder):
        # Rounds go first, so that an interrupted merge leaves no label without its round.
        known = read_changes(folder)
        changes = {name: change for record in records for name, change in record.changes.items()}
        if changes.keys() - known.keys():
            write_changes(folder, changes | known)
        for copy, files in zip(copies, others, strict=True):
            for place, path in files_to_merge(folder, copy, _own_paths(files, main)).items():
                write_atomically(place, read_bytes(path))
    return _differences(Campaign.load(folder), records)


def _check_copy(copy: CampaignFiles, main: CampaignFiles, asked: set[str]) -> None:
    record, main_record = copy.campaigns[0], main.campaigns[0]
    ids, main_ids = ({c.campaign for c in r.changes.values()} - {""} for r in (record, main_record))
    is_same = bool(ids & main_ids)
    if record.key_columns is None:
        for annotation in copy.annotations if is_same else ():
            if annotation.key not in asked:
                raise unknown_key_error(annotation.place, annotation.key)
    elif main_record.key_columns is not None:  # version 1 had no id
        keys, main_keys = ({k for s in f.sheets for k in s.keys if k} for f in (copy, main))
        is_same |= not keys.isdisjoint(main_keys)
    if not is_same:
        raise DomiError(
            f"{record.folder} is another campaign, and no copy of {main_record.folder}; to use its "
            f"labels, give domi suggest {keyword('label_sheets')} {shell_line(record.folder)}"
        )


def _own_paths(copy: CampaignFiles, main: CampaignFiles) -> list[Path]:
    """Its files, and the loose sheets that it links to. Another campaign's stay with that one."""
    folder, read = copy.campaigns[0].folder, {path.resolve() for path in main.paths}
    return [
        path
        for path in copy.paths
        if path.is_relative_to(folder) or not (path.resolve() in read or enclosing_campaign(path))
    ]


def _differences(merged: Campaign, records: Sequence[Campaign]) -> list[str]:
    sentences = [
        f"In {record.folder} the task was {record.task}. The later answer counts: {merged.task}."
        for record in records
        if record.task not in (None, merged.task)
    ]

    def today(name: str) -> str:
        return merged.renames.get(name, name)

    sentences += [
        f"One copy renamed {quoted(old)} to {quoted(new)}, and another to {quoted(today(old))}, "
        "which counts."
        for _, old, new, _ in merged.renamings
        if today(old) != today(new)
    ]
    linked = {path.resolve() for path in merged.linked_paths}
    return sentences + [
        f"{record.folder} also reads {path}, which stays out; {keyword('label_sheets')} adds it."
        for record in records
        for path in record.linked_paths
        if path.resolve() not in linked and enclosing_campaign(path / "any")
    ]
