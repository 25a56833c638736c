"""Decisions on what labels mean: the task, the classes' names, and their keys in the app.

Each is a change of the record. No label's file is touched, so each can be taken back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from domi_jax.campaign.files import read_campaign_files, stored_labels
from domi_jax.campaign.labels.annotations import CANNOT_TELL
from domi_jax.campaign.labels.parsing import REGRESSION
from domi_jax.campaign.labels.typed import is_no_name
from domi_jax.campaign.record import Campaign
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.labels import TASKS
from domi_jax.core.progress import without_notices
from domi_jax.core.spellings import name_finder
from domi_jax.data.columns.numbers import looks_numeric


def rename_class(folder: Path, old: str, new: str, known: Sequence[str]) -> None:
    """`known` are the classes in use. If `new` is another of them, the two are merged."""
    record = read_campaign_files([folder]).campaigns[0]
    record.save(rename=checked_renaming(old, new, known, record.renames))


def checked_renaming(
    old: str, new: str, known: Sequence[str], renames: Mapping[str, str]
) -> tuple[str, str]:
    """Both names as the `known` classes spell them."""
    find, new = name_finder(known), " ".join(new.split())
    if (index := find(old.strip())) is None:
        raise DomiError(f"{quoted(old)} is none of the classes {listed(known, 10)}")
    old = known[index]
    if (other := find(new)) not in (None, index):
        return old, known[other]
    if new == CANNOT_TELL or not new or is_no_name(new, known):
        raise DomiError(f"{quoted(new)} stands for no label, and cannot name a class")
    if new == old:
        raise DomiError(f"the class is called {quoted(old)} already")
    retired = list(renames)
    if (earlier := name_finder(retired)(new)) is not None and renames[retired[earlier]] != old:
        raise DomiError(
            f"labels that say {quoted(new)} mean {quoted(renames[retired[earlier]])} since it was "
            "renamed; choose another name, or undo that"
        )
    return old, new


def undo_rename(folder: Path) -> tuple[str, str]:
    """Take back the last renaming that stands, and return its old and its new name."""
    record = Campaign.load(folder)
    if not record.renamings:
        raise DomiError("no class has been renamed, so there is nothing to undo")
    last = max(number for number, step in enumerate(record.renamings) if step.counts)
    step, *later = record.renamings[last:]
    # What another copy made of the same class did not count, and must not begin to.
    record.save(undoes=[step.change, *(other.change for other in later if other.old == step.old)])
    return record.rename_steps[-1]


def set_task(folder: Path, task: str) -> None:
    """Say, or say anew, whether the labels are classes or numbers. Refused if they do not fit."""
    if task not in TASKS:
        raise DomiError("the labels must be classes or numbers")
    record = replace(Campaign.load(folder), task=task)
    if task == REGRESSION and (own := record.own_classes) and not looks_numeric(own):
        raise DomiError(f"the data's own labels are no numbers: {listed(own, 3)}")
    files = read_campaign_files([folder], unsaved=record)
    with without_notices():
        stored_labels(files)
    record.save()


def save_class_keys(folder: Path, keys: Mapping[str, str]) -> None:
    """Give classes their keys. Any other class that had one of these keys loses it."""
    record = Campaign.load(folder)
    if changed := {name: key for name, key in keys.items() if record.class_keys.get(name) != key}:
        others = {
            name: key for name, key in record.shortcuts.items() if key not in changed.values()
        }
        replace(record, shortcuts=others | changed).save()
