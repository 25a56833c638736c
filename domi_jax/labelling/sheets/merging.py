"""The data's own labels and those of its sheets, as one set of labels."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.labels import task_of
from domi_jax.core.progress import notices, without_notices
from domi_jax.core.words import counted, listed, quoted
from domi_jax.data.keys import is_set_aside, row_keys
from domi_jax.data.tables import numbers
from domi_jax.data.tables.columns import as_text, is_gap, notice_lookalikes
from domi_jax.data.tables.values import LARGEST
from domi_jax.labelling.keys import FILE_NAME, Sheets, key_columns
from domi_jax.labelling.sheets.files import IMPOSSIBLE, Sheet, read_sheets

Data = TypeVar("Data", bound=DomainData)


class Answer(NamedTuple):
    """A `row` of the data, and the `line` of a sheet that labels it."""

    row: int
    sheet: Sheet
    line: int

    @property
    def text(self) -> str:
        return self.sheet.labels[self.line]

    @property
    def place(self) -> str:
        return self.sheet.place(self.line)


def with_sheets(data: Data, places: Sequence[Path], task: str | None) -> Data:
    """With the labels of the sheets at `places`, in place of those of any earlier ones."""
    data = data.without_added_labels()
    rounds, answered = np.zeros(len(data), np.int32), np.zeros(len(data), bool)
    answers, strays, needless = list[Answer](), list[Answer](), list[Answer]()

    keys: dict[tuple[str, ...], np.ndarray] = {}

    @cache
    def rows_by_key(columns: tuple[str, ...]) -> dict[int | None, int]:
        keys[columns] = row_keys(data, columns)
        return dict(zip(keys[columns].tolist(), range(len(data)), strict=True))

    sheets = [sheet for place in places for sheet in read_sheets(place)]
    if not sheets:
        raise DomiError(f"{keyword('label_sheets')} {places[0]} holds no sheet of domi suggest")
    for sheet in sorted(sheets, key=lambda sheet: sheet.round):
        known = rows_by_key(tuple(key_columns(data, sheet.path.parent)))
        for line, (key, text) in enumerate(zip(sheet.keys, sheet.labels, strict=True)):
            if (row := known.get(key, -1)) >= 0:
                rounds[row], answered[row] = rounds[row] or sheet.round, answered[row] or bool(text)
            if row < 0 and key is not None and not text:
                needless.append(Answer(row, sheet, line))
            elif text and text != IMPOSSIBLE:
                (answers if row >= 0 else strays).append(Answer(row, sheet, line))
    _tell_of_strays(data, strays, bool(rounds.any()))
    if needless:
        notices.warning(
            "No need to fill in %s that the data has changed or lost, first %s.",
            *(counted(len(needless), "row"), needless[0].place),
        )
    labels, found_task = _merged(data, answers, task) if answers else (data.y, data.task)
    with without_notices():
        merged = data.relabelled(labels, data.domain, found_task)
    lasting = tuple(place.resolve() for place in places)
    aside = is_set_aside(keys[tuple(key_columns(data, sheets[-1].path.parent))])
    merged.added = Sheets(rounds, answered, aside, data.y, data.task, lasting, task, keys)
    gained = counted(merged.labelled.sum() - data.labelled.sum(), "label")
    notices.info("Read %s from %s.", gained, counted(len(sheets), "sheet"))
    return merged


def _tell_of_strays(data: DomainData, strays: list[Answer], any_matched: bool) -> None:
    name = data.place or "the data"
    if strays and not any_matched:
        raise DomiError(
            f"no row of {strays[0].sheet.path} is in {name}; give the data that the sheets were "
            f"made from, and keep {FILE_NAME} beside them"
        )
    if strays:
        notices.warning(
            "Not used: %s for rows that have changed in %s, or are gone from it. First at: %s.",
            *(counted(len(strays), "label"), name, "; ".join(stray.place for stray in strays[:3])),
        )


def _merged(data: DomainData, answers: list[Answer], task: str | None) -> tuple[np.ndarray, str]:
    labels = np.full(len(data), None, object)
    if data.y is not None:
        labels[data.labelled] = data.y[data.labelled].tolist()
    given: list[Any]
    if (measured := _measured(data, answers, task)) is not None:
        labels[data.labelled], given, task = measured[0].tolist(), measured[1], "regression"
    else:
        given, task = _classes(data, answers), "classification"
    first: dict[int, Answer] = {}
    for answer, label in zip(answers, given, strict=True):
        if (known := labels[answer.row]) is None:
            labels[answer.row], first[answer.row] = label, answer
        elif known != label and not (measured and np.float32(known) == np.float32(label)):
            other = first.get(answer.row)
            place = other.place if other else _place_in(data, answer.row)
            raise DomiError(
                f"one row has two labels: {quoted(other.text if other else as_text(known))} in "
                f"{place}, and {quoted(answer.text)} in {answer.place}; correct or empty one"
            )
    return labels, task


def _place_in(data: DomainData, row: int) -> str:
    return f"{data.place or 'the data'}, {data.origin_name} {data.origins[row]}"


def _classes(data: DomainData, answers: list[Answer]) -> list[Any]:
    """Text stays as typed, unless the data's own classes are numbers, or true and false."""
    texts = {answer.text for answer in answers}
    if gaps := sorted(filter(is_gap, texts)):
        notices.warning(
            "In the label sheets, %s is a class. %s marks a row that cannot be labelled.",
            *(listed(gaps), IMPOSSIBLE),
        )
    classes = data.class_names
    if not classes or isinstance(classes[0], str):
        known = set(map(str, classes))
        # A spreadsheet drops the zeros in front of a code.
        codes = {name.lstrip("0") or "0": name for name in sorted(known) if name.isdecimal()}
        spelt = {text: text if text in known else codes.get(text, text) for text in texts}
        if padded := sorted(text for text in texts if spelt[text] != text):
            said = "In the label sheets, %s is read as the data's class %s."
            notices.warning(said, listed(padded), listed(map(spelt.__getitem__, padded)))
        notice_lookalikes("The column 'label' of the sheets", known.union(spelt.values()))
        return [spelt[answer.text] for answer in answers]
    names = {float(name): name for name in classes}
    found = {text: numbers.plain_number(text.replace(",", "."), "point") for text in texts}
    for answer in answers:
        if np.isnan(found[answer.text]):
            raise DomiError(
                f"{answer.place}: {quoted(answer.text)} is unlike the data's own labels, such as "
                f"{listed(map(str, classes), 3)}"
            )
    values = (found[answer.text] for answer in answers)
    return [names.get(value, value if value % 1 else int(value)) for value in values]


def _measured(
    data: DomainData, answers: list[Answer], task: str | None
) -> tuple[np.ndarray, list[float]] | None:
    """The data's own labels and the answers as numbers, if that is what they are."""
    task = task or ("regression" if data.task == "regression" else None)
    if task == "classification" or not (task or numbers.looks_numeric([a.text for a in answers])):
        return None
    given = np.empty(0) if data.y is None else data.y[data.labelled]
    if given.dtype.kind in "UO":
        given = numbers.read_numbers(list(map(as_text, given)), data.encoding.decimal).values
    sheets = {answer.sheet.path: answer.sheet for answer in answers}
    read = {path: _numbers(sheet) for path, sheet in sheets.items()}
    values = np.array([read[answer.sheet.path].values[answer.line] for answer in answers])
    every, faulty = np.append(given, values), ~(np.abs(values) <= LARGEST)
    known = every[np.isfinite(every)]
    if task is None:
        with without_notices():
            measured = task_of(known, None) == "regression"
        # Codes such as 250.01 beside V57 are classes.
        if not measured or 4 * faulty.sum() > len(set(known)) or np.isnan(given).any():
            return None
    if faulty.any():
        answer = answers[np.argmax(faulty)]
        cause = read[answer.sheet.path].faults.get(answer.text, "is not a number")
        raise DomiError(
            f"{answer.place}: {quoted(answer.text)} {cause}; {IMPOSSIBLE} marks a row that cannot "
            f"be labelled, and {keyword('task', 'classification')} reads classes"
        )
    if len(units := {found.unit: path for path, found in read.items()}) > 1:
        said = (f"{path} in {quoted(unit) if unit else 'none'}" for unit, path in units.items())
        raise DomiError(f"the sheets differ in their unit: {', '.join(said)}; write them alike")
    return given.astype(float), values.tolist()


def _numbers(sheet: Sheet) -> numbers.Numbers:
    """Each sheet has its own decimal mark, as each may come from another country."""
    try:
        decimal = numbers.decimal_mark(sheet.table, [str(sheet.table.find("label"))])
    except DomiError as error:  # the option decimal speaks of the data
        cause = str(error).rpartition(";")[0]
        raise DomiError(f"{cause}; drop the separator, or add a zero to the decimals") from error
    return numbers.read_numbers(sheet.labels, decimal)
