"""Collects the faults of single rows, so that one short message can count them all."""

import os
import tempfile
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from domi_jax.core.csv_writing import columns_as_csv
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.progress import notices

SkipBad = bool | tuple[str, ...]
_CAUSES_SHOWN = 5
_EXAMPLES_SHOWN = 3


class Fault(NamedTuple):
    """Why a row is bad. Many rows may share `cause` and `remedy`; `example` is from this row."""

    cause: str
    example: str = ""
    remedy: str = ""


@dataclass
class BadRows:
    """The faults found so far in the rows of one source.

    Attributes:
        place: what messages call the source.
        unit, origins: what messages call row i: `unit` `origins[i]`, such as "line 7".
        faults: by row.
    """

    place: str
    unit: str
    origins: np.ndarray
    faults: dict[int, list[Fault]] = field(default_factory=dict)

    def add(self, row: int | np.integer, cause: str, example: str = "", remedy: str = "") -> None:
        self.faults.setdefault(int(row), []).append(Fault(cause, example, remedy))

    def good_rows(self) -> np.ndarray:
        """The rows without a fault so far."""
        rows = np.arange(len(self.origins))
        return np.delete(rows, list(self.faults)) if self.faults else rows

    def name(self, row: int | np.integer) -> str:
        origin = self.origins[row]
        return quoted(origin, 200) if self.unit == "path" else f"{self.unit} {origin}"

    def lines(self) -> tuple[str, ...]:
        """A line for each bad row, with all its faults."""
        return tuple(
            f"{self.name(row)}: "
            + " and ".join(f"{f.cause} ({f.example})" if f.example else f.cause for f in faults)
            for row, faults in sorted(self.faults.items())
        )

    def rows_to_keep(self, skip_bad: SkipBad) -> np.ndarray:
        """The good rows. Any bad ones give a notice with `skip_bad`, and an error without."""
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

    def _all_faults(self) -> list[tuple[int, Fault]]:
        return [(row, fault) for row, faults in sorted(self.faults.items()) for fault in faults]

    def _summary(self) -> str:
        """The commonest causes with a few examples each. The rest goes to a file."""
        examples_by_cause: dict[tuple[str, str], list[str]] = {}
        for row, fault in self._all_faults():
            example = self.name(row) + (fault.example and f": {fault.example}")
            examples_by_cause.setdefault((fault.cause, fault.remedy), []).append(example)
        commonest = sorted(examples_by_cause.items(), key=lambda item: -len(item[1]))
        parts = []
        for (cause, remedy), examples in commonest[:_CAUSES_SHOWN]:
            shown = ", ".join(examples[:_EXAMPLES_SHOWN])
            shown += ", …" if len(examples) > _EXAMPLES_SHOWN else ""
            advice = remedy and f": {remedy}"
            parts.append(f"{cause} in {counted(len(examples), 'row')} ({shown}){advice}")
        if other_causes := commonest[_CAUSES_SHOWN:]:
            parts.append(f"and {counted(len(other_causes), 'other cause')}")
        if other_causes or max(map(len, examples_by_cause.values())) > _EXAMPLES_SHOWN:
            parts.append(self._write_full_list())
        return "; ".join(parts)

    def _write_full_list(self) -> str:
        """Write all faults to a temporary CSV, and return the words that say where."""
        lines = ((self.origins[row], f.cause, f.example) for row, f in self._all_faults())
        columns = dict(zip((self.unit, "cause", "example"), zip(*lines, strict=True), strict=True))
        try:
            handle, path = tempfile.mkstemp(".csv", "domi-bad-rows-")
            with os.fdopen(handle, "wb") as file:
                file.write(columns_as_csv(columns, bom=True))
        except OSError as error:
            return f"the full list could not be written ({short_message(error)})"
        return f"the full list is in {path}"


def short_message(error: BaseException) -> str:
    """The start of another library's error message, on one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]
