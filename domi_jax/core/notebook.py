"""The small table that a notebook shows for a selection or a model."""

from collections.abc import Sequence
from html import escape
from typing import Any


def html_table(title: str, header: Sequence[str], rows: Sequence[Sequence[Any]], note: str) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "".join([line("th", header), *(line("td", row) for row in rows)])
    table = f"<table>{body}</table>" if rows else ""
    return f"<div><b>{escape(title)}</b>{table}<p>{escape(note)}</p></div>"
