"""`merge` and `classes`: joining what a team has labelled, and naming it alike. No JAX."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from domi_jax.campaign.classes import checked_renaming, undo_rename
from domi_jax.campaign.files import read_campaign_files
from domi_jax.campaign.folder import campaign_folder
from domi_jax.campaign.labels.annotations import Annotation, effective_annotations
from domi_jax.campaign.labels.parsing import REGRESSION
from domi_jax.campaign.merging import merge_folders
from domi_jax.campaign.record import Campaign
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.data.columns.cells import as_text
from domi_jax.loading.campaigns import load_campaign
from domi_jax.report.tables import Table, bullets, paragraph, table_text

_MAX_LISTED = 50


class Disagreement(NamedTuple):
    """A `row`, such as "cam04/0001.jpg", and each person or sheet with the label that it gave."""

    row: str
    labels: list[tuple[str, str]]


@dataclass(frozen=True, repr=False)
class MergedCampaign:
    """A campaign after `merge`.

    Attributes:
        answered: how many rows people have answered, the `disagreements` among them.
        remarks: what the copies decided differently, and anything that stops the next command.
    """

    answered: int
    rounds: int
    disagreements: list[Disagreement]
    remarks: list[str]

    def __repr__(self) -> str:
        rows, count = counted(self.answered, "row"), len(self.disagreements)
        blocks = [f"The campaign now has labels for {rows}, from {counted(self.rounds, 'round')}."]
        blocks += map(paragraph, self.remarks)
        lines = [
            f"{row}: " + "; ".join(f"{label} ({person})" for person, label in labels)
            for row, labels in self.disagreements[:_MAX_LISTED]
        ]
        lines += [f"and {count - _MAX_LISTED:,} more"] if count > _MAX_LISTED else []
        heading = f"People disagree on {counted(count, 'row')}:"
        return "\n\n".join([*blocks, bullets(lines, heading) if lines else "Nobody disagrees."])


def merge(campaign: PathLike, *copies: PathLike, progress: Progress = silent) -> MergedCampaign:
    """Add to a `campaign` the labels, sheets, rounds, classes and task of `copies` of its folder.

    The copies are not changed. Neither their order matters, nor how often they are merged.
    """
    folder = _folder(campaign)
    others = [copy for copy in map(_folder, copies) if not copy.samefile(folder)]
    remarks = merge_folders(folder, others)
    files = read_campaign_files([folder])
    rows: Sequence[list[Annotation]]
    try:
        with without_notices():
            labelled = load_campaign(folder, progress)
        rows = list(labelled.annotations.values())
        disputed = [labelled.annotations[row] for row in labelled.disagreements]
    except DomiError as error:  # the labels are merged all the same, and can be compared as typed
        remarks.append(f"Before the labels can be used: {error}.")
        rows = list(map(effective_annotations, files.annotations_by_key.values()))
        disputed = [labels for labels in rows if len({label.text for label in labels}) > 1]
    disagreements = [
        Disagreement(
            row.name if (row := files.recorded.get(labels[0].key)) else labels[0].place,
            sorted({(label.person, label.text) for label in labels}),
        )
        for labels in disputed
    ]
    rounds = {record.round for record in files.rounds if record.round and not record.withdrawn}
    return MergedCampaign(len(rows), len(rounds), disagreements, remarks)


@dataclass(frozen=True, repr=False)
class CampaignClasses:
    """`counts` has each class's labelled rows, and `renames` each earlier name's class today."""

    counts: dict[str, int]
    renames: dict[str, str]

    def __repr__(self) -> str:
        rows = [
            (name, count, ", ".join(old for old, new in self.renames.items() if new == name))
            for name, count in self.counts.items()
        ]
        width = 3 if self.renames else 2
        header = ("Class", "Labels", "Earlier names")[:width]
        table = Table("Classes", header, [row[:width] for row in rows])
        return table_text(table) if rows else "The campaign has no classes yet."


def classes(
    campaign: PathLike,
    *,
    rename: Mapping[str, str] | None = None,
    undo: bool = False,
    progress: Progress = silent,
) -> CampaignClasses:
    """A campaign's classes, after any renaming. No file of labels or of data is changed.

    Args:
        rename: a new name for each of some classes. The name of another class merges the two.
        undo: take back the last renaming.
    """
    folder = _folder(campaign)
    if rename and undo:
        raise DomiError(f"give {keyword('rename')} or {keyword('undo', True)}, not both")
    if undo:
        undo_rename(folder)
    with without_notices():
        labelled = load_campaign(folder, progress)
        if labelled.labels.task == REGRESSION:
            raise DomiError(f"the labels of {folder} are numbers, and have no classes")
        if rename:
            _rename_all(labelled.record, rename, labelled.labels.classes)
            labelled = load_campaign(folder, progress, labelled.as_read)
    data = labelled.data
    counts = Counter(map(as_text, [] if data.y is None else data.y[data.labelled].tolist()))
    return CampaignClasses(
        dict.fromkeys(labelled.labels.classes, 0) | counts, labelled.record.renames
    )


def _rename_all(record: Campaign, rename: Mapping[str, str], known: list[str]) -> None:
    """Nothing is renamed unless all can be."""
    steps = [
        checked_renaming(as_text(old), as_text(new), known, record.renames)
        for old, new in rename.items()
    ]
    if both := {old for old, _ in steps} & {new for _, new in steps}:
        raise DomiError(
            f"{quoted(min(both))} is both an old and a new name, which would merge those classes; "
            "if that is meant, rename one at a time"
        )
    for step in steps:
        record.save(rename=step)


def _folder(path: PathLike) -> Path:
    if (folder := campaign_folder(path)) is None:
        raise DomiError(f"{path} is no campaign's folder: it has no campaign.json")
    return folder
