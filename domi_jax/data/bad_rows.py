"""Collects the faults of single rows, so that one short message can count them all."""

import os
import tempfile
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import csv_text
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.progress import notices

_CAUSES_SHOWN = 5
_EXAMPLES_SHOWN = 3


class Fault(NamedTuple):
    """`cause` and `remedy` are common to many rows, and `example` is one row's own."""

    cause: str
    example: str = ""
    remedy: str = ""


@dataclass
class BadRows:
    """The bad rows of `place`, where row i is known to the user as `unit` `origins[i]`."""

    place: str
    unit: str
    origins: np.ndarray
    faults: dict[int, list[Fault]] = field(default_factory=dict)

    def add(self, row: int | np.integer, cause: str, example: str = "", remedy: str = "") -> None:
        self.faults.setdefault(int(row), []).append(Fault(cause, example, remedy))

    def good_rows(self) -> np.ndarray:
        """The rows without a fault so far."""
        return np.delete(np.arange(len(self.origins)), list(self.faults))

    def name(self, row: int | np.integer) -> str:
        origin = self.origins[row]
        return quoted(origin, 200) if self.unit == "path" else f"{self.unit} {origin}"

    def lines(self) -> tuple[str, ...]:
        return tuple(
            f"{self.name(row)}: "
            + " and ".join(f"{cause} ({shown})" if shown else cause for cause, shown, _ in faults)
            for row, faults in sorted(self.faults.items())
        )

    def rows_to_keep(self, skip_bad: bool) -> np.ndarray:
        """The good rows. Bad ones are counted in a notice with `skip_bad`, and refused without."""
        good = self.good_rows()
        if not self.faults:
            return good
        count, summary = counted(len(self.faults), "bad row"), self._summary()
        if not len(good):
            raise DomiError(f"{self.place} has no usable row: {summary}")
        if not skip_bad:
            remedy = f"{keyword('skip_bad', True)} leaves them out"
            raise DomiError(f"{self.place} has {count} ({remedy}): {summary}")
        notices.warning("%s: left out %s: %s", self.place, count, summary)
        return good

    def _summary(self) -> str:
        by_cause: dict[tuple[str, str], list[tuple[int, str]]] = {}
        for row, faults in sorted(self.faults.items()):
            for cause, example, remedy in faults:
                by_cause.setdefault((cause, remedy), []).append((row, example))
        commonest = sorted(by_cause.items(), key=lambda item: -len(item[1]))
        parts = []
        for (cause, remedy), rows in commonest[:_CAUSES_SHOWN]:
            shown = [self.name(row) + (e and f": {e}") for row, e in rows[:_EXAMPLES_SHOWN]]
            examples = ", ".join([*shown, "…"] if len(rows) > _EXAMPLES_SHOWN else shown)
            advice = remedy and f": {remedy}"
            parts.append(f"{cause} in {counted(len(rows), 'row')} ({examples}){advice}")
        if others := commonest[_CAUSES_SHOWN:]:
            parts.append(f"and {counted(len(others), 'other cause')}")
        if others or len(commonest[0][1]) > _EXAMPLES_SHOWN:
            parts.append(self._write_list())
        return "; ".join(parts)

    def _write_list(self) -> str:
        cells = (
            (self.origins[row], cause, example)
            for row, faults in sorted(self.faults.items())
            for cause, example, _ in faults
        )
        try:
            handle, path = tempfile.mkstemp(".csv", "domi-bad-rows-")
            with os.fdopen(handle, "w", encoding="utf-8-sig", errors="replace", newline="") as file:
                file.write(csv_text((self.unit, "cause", "example"), cells))
        except OSError as error:
            return f"the full list could not be written ({short_message(error)})"
        return f"the full list is in {path}"


def short_message(error: BaseException) -> str:
    """The start of a library's message."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]
