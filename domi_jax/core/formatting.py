"""Text for people: counts and names in a sentence, and the table that a notebook shows."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import SupportsInt


def counted(number: SupportsInt, noun: str) -> str:
    """Such as "1 row" or "1,200 classes"."""
    plural = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{int(number):,} {noun}{plural}"


def quoted(text: str, limit: int = 60) -> str:
    """A user's text, fit for a one-line message."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(names: Iterable[str], limit: int = 20) -> str:
    """A user's names, each in quotes, as `joined` lists them."""
    return joined([quoted(name) for name in names], limit)


def joined(phrases: list[str], limit: int = 20) -> str:
    """Such as "a, b and 3 more"."""
    rest = f" and {len(phrases) - limit:,} more" if phrases[limit:] else ""
    return ", ".join(phrases[:limit]) + rest


def html_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[object]], note: str
) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "".join([line("th", header), *(line("td", row) for row in rows)])
    table = f"<table>{body}</table>" if rows else ""
    return f"<div><b>{escape(title)}</b>{table}<p>{escape(note)}</p></div>"
