"""Counts and names in a sentence."""

from collections.abc import Iterable
from typing import SupportsInt


def counted(number: SupportsInt, noun: str) -> str:
    plural = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{int(number):,} {noun}{plural}"


def quoted(text: str, limit: int = 60) -> str:
    """A user's text, fit for a one-line message."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(names: Iterable[str], limit: int = 20) -> str:
    return joined([quoted(name) for name in names], limit)


def joined(phrases: list[str], limit: int = 20) -> str:
    rest = f" and {len(phrases) - limit:,} more" if phrases[limit:] else ""
    return ", ".join(phrases[:limit]) + rest
