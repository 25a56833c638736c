"""The errors that a user can cause, and the checks that raise them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from typing import TypeGuard

from domi_jax.core.shell import shell_line

_flags: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)


class DomiError(ValueError):
    """A request or an input that cannot work. The message names the cause and the place."""


class DivergedError(DomiError):
    """Training produced a loss or an output that is not finite."""


def keyword(name: str, value: object = None) -> str:
    """An option as the user writes it: `task='regression'`, or in a command `--task regression`."""
    flag = (_flags.get() or {}).get(name)
    if flag is None:
        return name if value is None else f"{name}={value!r}"
    return flag if value is None or isinstance(value, bool) else f"{flag} {shell_line(value)}"


@contextmanager
def naming_options_by_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Within it, this thread's messages name each option by its entry in `flags`."""
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def check_choice(option: str, value: object, allowed: Iterable[object]) -> None:
    names = list(allowed)
    if value not in names:
        choices = ", ".join(map(str, names))
        raise DomiError(f"unknown {keyword(option)} {value!r}; choose from {choices}")


def check_count(option: str, value: object, low: int = 1, high: int | None = None) -> None:
    if not _is_whole_number(value) or value < low or (high is not None and value > high):
        span = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise DomiError(f"{keyword(option)} must be a whole number {span}, not {value!r}")


def check_share(option: str, value: object) -> None:
    if not _is_finite_number(value) or not 0 < value <= 1:
        raise DomiError(f"{keyword(option)} must be a share in (0, 1], not {value!r}")


def check_positive(option: str, value: object, *, or_zero: bool = False) -> None:
    if not _is_finite_number(value) or value < 0 or (value == 0 and not or_zero):
        bound = "of at least 0" if or_zero else "above 0"
        raise DomiError(f"{keyword(option)} must be a finite number {bound}, not {value!r}")


def _is_whole_number(value: object) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_finite_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
