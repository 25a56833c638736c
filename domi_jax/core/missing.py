"""Values that stand for a gap: those that the user declares, and codes such as 999."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.spellings import name_key

MissingValues = str | float | Iterable[str | float]
OFF = "off"
"""Among the `missing_values`, it says that only the declared ones are gaps."""

FEWEST_OTHERS = 5  # rows, from which the range of a column is known
_NINES = [10**digits - 1 for digits in range(2, 10)]
_SIZES = [
    *(nines + tail for nines in _NINES for tail in (0, 0.9, 0.99)),
    *(nines - less for nines in _NINES[1:] for less in (1, 2)),  # 998 and 997, in surveys
    *(nines // 9 * digit for nines in _NINES[1:] for digit in (7, 8)),
]
_CODES = np.array([*_SIZES, *(-size for size in _SIZES), -32768, -32767, 32767, 65535], float)
_CODES = np.union1d(_CODES, _CODES[np.abs(_CODES) < 2**24].astype(np.float32))
_CODE_SET = frozenset(_CODES.tolist())
_NEW_CODE_SPANS = 5  # how far off a code must lie that training never saw
# What programs write for a missing label. Words such as "none" and "unknown" may be classes.
_NO_LABEL = {
    *("NA", "N/A", "n/a", "n.a.", "NaN", "nan", "NaT", "<NA>", "NULL", "\\N", "?"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
}


def as_missing_values(given: Any) -> tuple[str, ...]:
    """The option as words. False and an empty list are `OFF`."""
    if given is None:
        return ()
    if given is False:
        return (OFF,)
    values = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(value, str | Real) and not isinstance(value, bool) for value in values):
        raise DomiError(
            f"{keyword('missing_values')} must list numbers or words, or be {OFF!r}, not "
            f"{given!r:.60}"
        )
    return tuple(str(value).strip() for value in values) or (OFF,)


def declared_words(cells: Iterable[str], missing_values: Collection[str]) -> set[str]:
    keys = {name_key(word) for word in missing_values if word != OFF}
    return {cell for cell in set(cells) if name_key(cell) in keys} if keys else set()


def is_declared(values: np.ndarray, missing_values: Iterable[str]) -> np.ndarray:
    """A mask of the numbers among them."""
    numbers = []
    for word in missing_values:
        with suppress(ValueError):
            numbers.append(float(word))
    kind = np.float32 if values.dtype == np.float32 else float
    return np.isin(values, np.array(numbers, kind))


def words_for_no_label(labels: Collection[str]) -> set[str]:
    """Among `labels`. NA beside EU and AS is a class, and so is ? beside other signs."""
    words, others = _NO_LABEL.intersection(labels), set(labels) - _NO_LABEL - {""}
    if len(others) > 1 and all(len(name) == 2 and name.isupper() for name in others):
        words.discard("NA")
    if any(len(name) == 1 and not name.isalnum() and name not in "+-" for name in others):
        words.discard("?")
    return words


def repeated_codes(values: np.ndarray) -> tuple[float, ...]:
    """Those that lie further from a column's other values than these lie from each other."""
    if not _ends_in_a_code(values):
        return ()
    coded = np.isin(values, _CODES)
    others = values[np.isfinite(values) & ~coded]
    if len(others) < FEWEST_OTHERS or not np.ptp(others) or _are_prices(others):
        return ()
    codes, counts = np.unique(values[coded], return_counts=True)
    far = _is_far(codes, (others.min(), others.max()), spans=1)
    # Beside a repeated code, a rarer one is a code too.
    return tuple(codes[far].tolist()) if (counts[far] > 1).any() else ()


def usual_range(values: np.ndarray) -> tuple[float, float] | None:
    """From which later codes can be told, or None if they cannot."""
    known = values[np.isfinite(values)]
    if len(known) < FEWEST_OTHERS or (least := known.min()) == (most := known.max()):
        return None
    return None if _are_prices(known) else (float(least), float(most))


def new_codes(values: np.ndarray, usual: tuple[float, float]) -> tuple[float, ...]:
    """In later rows one is enough, so that a row is read alike whatever comes with it."""
    far = np.unique(values[_is_far(values, usual, _NEW_CODE_SPANS)])
    return tuple(filter(_CODE_SET.__contains__, far.tolist()))


def _ends_in_a_code(values: np.ndarray) -> bool:
    ends = (float(end.reduce(values, initial=np.nan)) for end in (np.fmin, np.fmax))
    return not _CODE_SET.isdisjoint(ends)


def _is_far(values: np.ndarray, usual: tuple[float, float], spans: float) -> np.ndarray:
    """Below values that are never negative, any negative one is far."""
    least, most = usual
    reach = spans * (most - least)
    return (values > most + reach) | (values < least - reach) | ((values < 0) & (least >= 0))


def _are_prices(values: np.ndarray) -> bool:
    """Beside 199, 299 and 499, the value 999 is one more."""
    sample = values[:: len(values) // 200 + 1]
    return bool(np.mean((sample % 10 == 9) | np.isclose(sample % 1, 0.99, atol=1e-3)) > 0.5)
