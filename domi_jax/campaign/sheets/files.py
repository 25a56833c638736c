"""Which files hold labels: those in a campaign's folder, at any depth, that have its keys."""

import os
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from domi_jax.campaign.folder import FILE_NAME
from domi_jax.core.errors import DomiError

KEY = re.compile(r"r[0-9a-f]{16}", re.IGNORECASE)
"""The letter keeps a spreadsheet from taking a key for a number."""
TEXTS = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".ods", ".xls", ".xlsb")
CLOSED = (".numbers", ".gsheet")  # nothing here can look into these

_ANY_KEY = re.compile(rb"r[0-9a-f]{16}(?![0-9a-f])", re.IGNORECASE)
_OUR_HEADER = re.compile(rb"\A\W*(key\W+domain\W+(path|row)|domain\W+row)\b[^\n]*\blabel\W*?\n")
_OUR_NAME = re.compile(r"round-[1-9]\d*(?!\d)", re.IGNORECASE)
_ROUND = re.compile(r"(?<![a-z])round[-_ ]?0*([1-9]\d{0,5})(?!\d)", re.IGNORECASE)
_LITTER = (".", "~$", "__", "site-packages", "node_modules")
_HEAD_BYTES = 2**16


def sheet_path(folder: Path, number: int) -> Path:
    return folder / f"round-{number}.csv"


def round_of(path: Path) -> int:
    """The number in its name, or 0."""
    return int(found[1]) if (found := _ROUND.search(path.name)) else 0


def files_with_labels(folder: Path, is_foreign: Callable[[Path], bool]) -> Iterator[Path]:
    """One that is named or headed like a sheet counts without keys, so that their loss shows."""
    for place, folders, names in os.walk(folder):
        kept = (name for name in folders if not name.startswith(_LITTER))
        folders[:] = sorted(name for name in kept if not is_foreign(Path(place, name)))
        for name in sorted(name for name in names if not name.startswith(_LITTER[:2])):
            suffix = name[name.rfind(".") :].lower()
            if suffix in (*TEXTS, *WORKBOOKS, *CLOSED, ".json", ".jsonl"):
                path = Path(place, name)
                named = _OUR_NAME.match(name) and suffix in (".csv", *WORKBOOKS)
                if named or suffix in CLOSED or _contains(path, _ANY_KEY, _OUR_HEADER):
                    yield path


def _contains(path: Path, *patterns: re.Pattern[bytes]) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        heads = [file.read(_HEAD_BYTES if path.suffix.lower() != ".xls" else 2**24)]
    if heads[0].startswith(b'{"format":"domi-campaign"'):
        return False
    if heads[0].startswith(b"PK"):
        try:
            with zipfile.ZipFile(path) as archive:
                heads = [archive.open(part).read(16 * _HEAD_BYTES) for part in archive.namelist()]
        except Exception as error:  # zipfile lets the errors of its decoders through
            raise DomiError(f"{path} is damaged, and may hold labels: {error}") from error
    return any(each.search(head.replace(b"\0", b"")) for head in heads for each in patterns)


def check_no_sheet(path: Path) -> None:
    """For a file that a command is about to write."""
    named = _OUR_NAME.match(path.name) and (path.parent / FILE_NAME).exists()
    if named or (path.suffix.lower() in TEXTS and _contains(path, _ANY_KEY)):
        raise DomiError(f"{path} is a label sheet's place, which no command writes over")
