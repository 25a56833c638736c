"""Functions that prepare a table's cells for an exported file. Its description quotes them.

They must run without this package. A cell that they cannot read is an error.
"""

import re
from collections.abc import Callable, Iterable

import numpy as np

# A description sets these as the model's training had them.
GAPS: set[str] = set()
DECIMAL, THOUSANDS = ".", ","


def text(cell: object) -> str:
    if isinstance(cell, str):
        return cell.strip()
    is_gap = str(cell) in ("None", "nan", "NaT", "<NA>")
    return "" if is_gap else str(cell).removesuffix(".0")


def categories(cells: Iterable[object]) -> np.ndarray:
    return np.array([text(cell) for cell in cells], object).reshape(-1, 1)


def number(cell: object, unit: str = "") -> float:
    if not isinstance(cell, str):
        return np.asarray(cell, float).item()
    digits = re.sub(rf"(?<![A-Za-z])({unit})(?![A-Za-z])|\s", "", cell)
    digits = re.sub(rf"(?<!^0)[{THOUSANDS}](?=\d{{3}}\b)", "", digits)
    digits = {"true": "1", "false": "0"}.get(digits.lower(), digits)
    return float(digits.replace(DECIMAL, ".")) / (100 if "%" in cell else 1)


def numbers(
    cells: Iterable[object], read: Callable[..., float] = number, *how: object
) -> np.ndarray:
    values = [np.nan if text(c).lower() in GAPS else read(c, *how) for c in cells]
    return np.array(values, float).reshape(-1, 1)


def date(cell: object, order: str | None, middle_year: float) -> float:
    from dateutil.parser import parse

    cell = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text(cell))  # as cameras write
    if re.fullmatch(r"[2-6]\d{4}(\.\d+)?", cell):  # as spreadsheets count
        return float(cell) - 25569
    is_short = not re.search(r"\d{4}", cell)
    if order and (match := re.match(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d+)", cell)):
        part = dict(zip(order, map(int, match.groups()), strict=True))
        year = part["y"] + 2000 * (part["y"] < 100)
        cell = f"{year}-{part['m']}-{part['d']}{cell[match.end() :]}"
    elif not re.match(r"\d{4}|.*[A-Za-z]{3}", cell):
        raise ValueError(f"write the date {cell!r} as year-month-day")
    epoch = parse("1970-01-01")
    day = parse(cell, default=epoch, ignoretz=True)
    if is_short:
        day = day.replace(day.year + 100 * round((middle_year - day.year) / 100))
    return (day - epoch).total_seconds() / 86400


def clock(cell: object) -> float:
    pattern = r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):?([\d.]*) ?(?:([ap])\.?m\.?)?"
    if not (match := re.fullmatch(pattern, text(cell).lower())):
        return number(cell)
    days, hours, minutes, seconds = (float(n or 0) for n in match.groups()[:4])
    hours = hours % 12 + 12 * (match[5] == "p") if match[5] else hours
    return days + (hours * 3600 + minutes * 60 + seconds) / 86400


def fingerprints(cells: Iterable[object], radius: int, bits: int) -> np.ndarray:
    from rdkit.Chem import MolFromSmiles, rdFingerprintGenerator

    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=radius, fpSize=bits)
    rows = []
    for smiles in map(text, cells):
        if len(smiles.split()) != 1 or not (molecule := MolFromSmiles(smiles)):
            raise ValueError(f"{smiles!r} is no SMILES")
        rows.append(morgan.GetFingerprintAsNumPy(molecule))
    return np.array(rows, float)
