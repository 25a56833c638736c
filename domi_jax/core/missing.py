"""Missing values in disguise: those that the user declares, and *codes* such as 999."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from numbers import Real

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.spellings import name_key

MissingValues = str | float | Iterable[str | float]
OFF = "off"
"""Among the `missing_values`, it turns off the detection of any but the declared ones."""

_MIN_ORDINARY_VALUES = 5  # values other than codes, from which the range of a column is known
_MIN_LABELS_FOR_LONE_CODE = 20
_NINES = [10**digits - 1 for digits in range(2, 10)]
_MAGNITUDES = [
    *(nines + tail for nines in _NINES for tail in (0, 0.9, 0.99)),
    *(nines - less for nines in _NINES[1:] for less in (1, 2)),  # 998 and 997, in surveys
    *(nines // 9 * digit for nines in _NINES[1:] for digit in (7, 8)),
]
_LIMITS_OF_16_BITS = [-32768, -32767, 32767, 65535]
CODES = np.array([*_MAGNITUDES, *(-code for code in _MAGNITUDES), *_LIMITS_OF_16_BITS], float)
CODES = np.union1d(CODES, CODES[np.abs(CODES) < 2**24].astype(np.float32))
_CODE_SET = frozenset(CODES.tolist())
_NEW_CODE_SPANS = 5  # how many widths of the usual range away a code unseen in training must lie
# What programs write for a missing label. Words such as "none" and "unknown" may be classes.
_NO_LABEL = {
    *("NA", "N/A", "n/a", "n.a.", "NaN", "nan", "NaT", "<NA>", "NULL", "\\N", "?"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
}


def as_missing_values(given: object) -> tuple[str, ...]:
    """The option `missing_values` as words. False and an empty list mean `OFF`."""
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
    """The cells that spell one of the `missing_values`."""
    keys = {name_key(word) for word in missing_values if word != OFF}
    return {cell for cell in set(cells) if name_key(cell) in keys} if keys else set()


def declared_numbers(missing_values: Iterable[str]) -> list[float]:
    numbers = []
    for word in missing_values:
        with suppress(ValueError):
            numbers.append(float(word))
    return numbers


def is_declared(values: np.ndarray, missing_values: Iterable[str]) -> np.ndarray:
    """A mask of the `values` that equal a number among the `missing_values`."""
    dtype = np.float32 if values.dtype == np.float32 else float
    return np.isin(values, np.array(declared_numbers(missing_values), dtype))


def words_for_no_label(labels: Collection[str]) -> set[str]:
    """The `labels` that mean none. NA beside EU and AS is a class, as is ? beside other signs."""
    words, others = _NO_LABEL.intersection(labels), set(labels) - _NO_LABEL - {""}
    if len(others) > 1 and all(len(name) == 2 and name.isupper() for name in others):
        words.discard("NA")
    if any(len(name) == 1 and not name.isalnum() and name not in "+-" for name in others):
        words.discard("?")
    return words


def repeated_codes(values: np.ndarray) -> tuple[float, ...]:
    """A column's codes, if they repeat and lie more than one width outside its usual range."""
    extremes = (float(extreme.reduce(values, initial=np.nan)) for extreme in (np.fmin, np.fmax))
    if _CODE_SET.isdisjoint(extremes):
        return ()
    coded = np.isin(values, CODES)
    others = values[np.isfinite(values) & ~coded]
    if len(others) < _MIN_ORDINARY_VALUES or not np.ptp(others) or _are_prices(others):
        return ()
    codes, counts = np.unique(values[coded], return_counts=True)
    far = _is_far(codes, (others.min(), others.max()), spans=1)
    # Beside a repeated code, a rarer one is a code too.
    return tuple(codes[far].tolist()) if (counts[far] > 1).any() else ()


def label_codes(values: np.ndarray) -> tuple[float, ...]:
    """The codes among measured labels. One is enough to ruin a model, so none need repeat.

    A few labels say little about the range, so among those a lone code must be negative.
    """
    coded = np.isin(values, CODES)
    usual = usual_range(values[~coded]) if coded.any() else None
    lone = new_codes(values, usual) if usual else ()
    has_many = np.isfinite(values).sum() > _MIN_LABELS_FOR_LONE_CODE
    return tuple({*repeated_codes(values), *(code for code in lone if has_many or code < 0)})


def usual_range(values: np.ndarray) -> tuple[float, float] | None:
    """The range by which `new_codes` finds codes in later rows, or None if it cannot."""
    known = values if (is_known := np.isfinite(values)).all() else values[is_known]
    if len(known) < _MIN_ORDINARY_VALUES or (low := known.min()) == (high := known.max()):
        return None
    return None if _are_prices(known) else (float(low), float(high))


def new_codes(values: np.ndarray, usual: tuple[float, float]) -> tuple[float, ...]:
    """The codes in later rows. None need repeat, so a row is read alike whatever comes with it."""
    far = np.unique(values[_is_far(values, usual, _NEW_CODE_SPANS)])
    return tuple(filter(_CODE_SET.__contains__, far.tolist()))


def _is_far(values: np.ndarray, usual: tuple[float, float], spans: float) -> np.ndarray:
    """Whether each is `spans` widths outside the `usual` range, or negative where that is not."""
    low, high = usual
    reach = spans * (high - low)
    return (values > high + reach) | (values < low - reach) | ((values < 0) & (low >= 0))


def _are_prices(values: np.ndarray) -> bool:
    """Whether most end in 9 or .99. Beside 199, 299 and 499, the value 999 is a price too."""
    sample = values[:: len(values) // 200 + 1]
    like_prices = (sample % 10 == 9) | (np.abs(sample % 1 - 0.99) < 0.00101)
    return bool(2 * np.count_nonzero(like_prices) > len(sample))
