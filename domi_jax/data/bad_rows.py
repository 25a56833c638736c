"""Collects the faults of single rows, so that one message can name them all."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices

_EXPLAINED = 50


@dataclass
class BadRows:
    """The bad rows of `place`, where row i is known to the user as `unit` `origins[i]`."""

    place: str
    unit: str
    origins: np.ndarray
    causes: dict[int, list[str]] = field(default_factory=dict)

    def add(self, row: int | np.integer, cause: str) -> None:
        self.causes.setdefault(int(row), []).append(cause)

    def lines(self) -> tuple[str, ...]:
        return tuple(
            f"{self._name([row])}: {' and '.join(self.causes[row])}" for row in sorted(self.causes)
        )

    def settle(self, skip_bad: bool) -> np.ndarray:
        """The good rows. Bad ones are listed in a notice with `skip_bad`, and refused without."""
        good = np.delete(np.arange(len(self.origins)), list(self.causes))
        if not self.causes:
            return good
        count = f"{len(self.causes):,} bad row{'s' * (len(self.causes) > 1)}"
        listing = "; ".join(self.lines()[:_EXPLAINED])
        if rest := sorted(self.causes)[_EXPLAINED:]:
            listing += f"; also {self._name(rest)}"
        if not len(good):
            raise DomiError(f"{self.place} has no usable row: {listing}")
        if not skip_bad:
            raise DomiError(f"{self.place} has {count} (--skip-bad leaves them out): {listing}")
        notices.warning("%s: left out %s: %s", self.place, count, listing)
        return good

    def _name(self, rows: list[int]) -> str:
        origins = self.origins[rows].tolist()
        if self.unit == "path":
            return ", ".join(map(repr, origins))
        runs = groupby(enumerate(origins), lambda pair: pair[1] - pair[0])
        spans = ([number for _, number in run] for _, run in runs)
        return f"{self.unit} " + ", ".join(f"{s[0]}-{s[-1]}" if s[1:] else str(s[0]) for s in spans)


def quoted(text: str, limit: int = 60) -> str:
    """A user's text, fit for a one-line message."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(names: Iterable[str], limit: int = 20) -> str:
    shown = [quoted(name) for name in names]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit:,} more" if shown[limit:] else "")


def one_line(error: BaseException) -> str:
    """The start of a library's message."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]
