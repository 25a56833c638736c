"""Which files hold labels: those in a campaign's folder, at any depth, that contain keys."""

import os
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from domi_jax.campaign.labels.journal import SEALED_NAME
from domi_jax.campaign.lineage import RECORD_FILE
from domi_jax.core.errors import DomiError

KEY = re.compile(r"r[0-9a-f]{16}", re.IGNORECASE)
"""A row's key. The letter keeps a spreadsheet from taking it for a number."""
VERSION_IN_NAME = re.compile(
    r"\.(?P<source>[0-9a-f]{12})\.(?P<age>[0-9a-f]{16})\.(?P<digest>\w{12})"
)
"""What the name of a sheet gains when it is merged from a copy; see `campaign/snapshots.py`."""
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".ods", ".xls", ".xlsb")
UNREADABLE_SUFFIXES = (".numbers", ".gsheet")  # these may hold labels, so they are refused

_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *UNREADABLE_SUFFIXES, ".json", ".jsonl")
_KEY_IN_BYTES = re.compile(rb"r[0-9a-f]{16}(?![0-9a-f])", re.IGNORECASE)
_SHEET_HEADER = re.compile(rb"\A\W*(key\W+domain\W+(path|row)|domain\W+row)\b[^\n]*\blabel\W*?\n")
_JOURNAL_START = re.compile(rb'\A\{"format":"domi-label"')
_SHEET_NAME = re.compile(r"round-[1-9]\d*(?!\d)", re.IGNORECASE)
_ROUND_NUMBER = re.compile(r"(?<![a-z])round[-_ ]?0*([1-9]\d{0,5})(?!\d)", re.IGNORECASE)
_SKIPPED_FILES = (".", "~$")  # the starts of their names; Excel's lock files have the latter
_SKIPPED_FOLDERS = (*_SKIPPED_FILES, "__", "site-packages", "node_modules")
_SEARCHED_BYTES = 2**16


def sheet_name(round_number: int) -> str:
    return f"round-{round_number}.csv"


def round_in_name(path: Path) -> int:
    """The number of the round that a file is named after, or 0."""
    return int(match[1]) if (match := _ROUND_NUMBER.search(path.name)) else 0


def files_with_labels(folder: Path, skip_folder: Callable[[Path], bool]) -> Iterator[Path]:
    """A file with a sheet's name or header counts even without keys, so that their loss shows."""
    visited = set[Path]()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        visited.add(Path(parent).resolve())
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith(_SKIPPED_FOLDERS)
            and not _leads_back(Path(parent, name), visited)
            and not skip_folder(Path(parent, name))
        )
        for name in sorted(names):
            suffix = name[name.rfind(".") :].lower()
            if name.startswith(_SKIPPED_FILES) or suffix not in _SUFFIXES:
                continue
            path = Path(parent, name)
            if (
                (_SHEET_NAME.match(name) and suffix in (".csv", *WORKBOOK_SUFFIXES))
                or suffix in UNREADABLE_SUFFIXES
                or SEALED_NAME.fullmatch(name)
                or _contains(path, _KEY_IN_BYTES, _SHEET_HEADER, _JOURNAL_START)
            ):
                yield path


def _leads_back(folder: Path, visited: set[Path]) -> bool:
    """Whether it is a link to a folder that is searched anyway, or to one above such a folder."""
    return folder.is_symlink() and any(path.is_relative_to(folder.resolve()) for path in visited)


def check_no_sheet(path: Path) -> None:
    """Refuse to let a command write its output over a sheet, or under the name of a future one."""
    has_sheet_name = _SHEET_NAME.match(path.name) and (path.parent / RECORD_FILE).exists()
    if has_sheet_name or (path.suffix.lower() in TEXT_SUFFIXES and _contains(path, _KEY_IN_BYTES)):
        raise DomiError(f"{path} is a label sheet's place, which no command writes over")


def _contains(path: Path, *patterns: re.Pattern[bytes]) -> bool:
    """Search the start of a file, or of each member of a zipped workbook, in UTF-8 or UTF-16."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        heads = [file.read(_SEARCHED_BYTES if path.suffix.lower() != ".xls" else 2**24)]
    if heads[0].startswith(b'{"format":"domi-campaign"'):
        return False
    if heads[0].startswith(b"PK"):
        try:
            with zipfile.ZipFile(path) as archive:
                members = map(archive.open, archive.namelist())
                heads = [member.read(16 * _SEARCHED_BYTES) for member in members]
        except Exception as error:  # zipfile lets the errors of its decoders through
            raise DomiError(f"{path} is damaged, and may hold labels: {error}") from error
    return any(pattern.search(head.replace(b"\0", b"")) for head in heads for pattern in patterns)
