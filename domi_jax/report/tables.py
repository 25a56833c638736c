"""Tables of text, and their terminal, Markdown and LaTeX forms."""

import io
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, read_document
from domi_jax.core.formatting import joined

FORMAT_VERSION = 1
WIDTH = 80
MISSING = "–"

_WRAPPED_WIDTH = 26
_FIGURE = re.compile(r"[-+]?\d[\d.,e+\-% ±/]*|–|")
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # special after a row's \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
    | {"±": r"$\pm$", "−": "$-$", "×": r"$\times$", "°": r"$^\circ$", "²": "$^2$"}
    | {"β": r"$\beta$", "δ": r"$\delta$", "σ": r"$\sigma$", "≤": r"$\le$", "≥": r"$\ge$"}
)


@dataclass(frozen=True)
class Table:
    """A titled table. Cells are text or numbers; the first column names the row."""

    title: str
    header: Sequence[Any]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    def cells(self) -> list[list[str]]:
        """The header and then the rows, as single lines of text."""
        return [[plain(cell) for cell in row] for row in (self.header, *self.rows)]

    def numeric_columns(self) -> list[bool]:
        return [
            place > 0 and all(_FIGURE.fullmatch(cell) for cell in column[1:])
            for place, column in enumerate(zip(*self.cells(), strict=True))
        ]


@dataclass(frozen=True)
class Section:
    """Tables under one heading. `about` says what was run.

    The `verdict`, and the `commands` by what they do, follow the tables. LaTeX has neither.
    """

    title: str
    about: str
    tables: Sequence[Table]
    verdict: Sequence[str] = ()
    commands: Mapping[str, Sequence[str]] = field(default_factory=dict)


def load_tables(folder: PathLike) -> list[Table]:
    """The tables in every `tables` folder under `folder`."""
    return [_load_table(path) for path in sorted(Path(folder).glob("**/tables/[!.]*.json"))]


def _load_table(path: Path) -> Table:
    body = read_document(path, "table", FORMAT_VERSION)
    try:
        table = Table(body["title"], body["header"], body["rows"], body.get("note") or "")
        whole = bool(table.numeric_columns())
    except (KeyError, TypeError, ValueError):
        whole = False
    if not whole:
        raise DomiError(
            f"{path} is a damaged table: it needs a title, a header, and rows as long as the header"
        )
    return table


def plain(value: Any) -> str:
    """One line of text, with control characters spelt out so that no terminal obeys them."""
    if value is None:
        return MISSING
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def listed(names: Sequence[Any], most: int = 10) -> str:
    return joined([plain(str(name)) for name in names], most)


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(plain(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def terminal_text(sections: Sequence[Section]) -> str:
    blocks = []
    for section in sections:
        heading = paragraph(section.title)
        rule = "=" * min(cell_len(heading), WIDTH)
        blocks.append(f"{heading}\n{rule}\n{paragraph(section.about)}".rstrip())
        blocks += map(table_text, section.tables)
        blocks.append("\n".join(paragraph(f"- {each}", "  ") for each in section.verdict))
        blocks += (f"{paragraph(what)}\n{_code(how)}" for what, how in section.commands.items())
    return "\n\n".join(filter(None, blocks))


def _code(lines: Sequence[str]) -> str:
    return "\n".join(f"    {plain(line)}" for line in lines)


def table_text(table: Table) -> str:
    grids = "\n\n".join(_grid(table, columns) for columns in _column_runs(table))
    return f"{paragraph(table.title)}\n{grids}\n{paragraph(table.note)}".rstrip()


def _column_runs(table: Table) -> Iterator[list[int]]:
    """A table too wide for the terminal continues below, with its first column repeated."""
    widths = [
        min(max(map(cell_len, column)), _WRAPPED_WIDTH) + 1
        for column in zip(*table.cells(), strict=True)
    ]
    run = [0]
    for column in range(1, len(widths)):
        if len(run) > 1 and sum(widths[c] + 1 for c in [*run, column]) > WIDTH + 2:
            yield run
            run = [0]
        run.append(column)
    yield run


def _grid(table: Table, columns: list[int]) -> str:
    header, *rows = table.cells()
    numeric = table.numeric_columns()
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for c in columns:
        grid.add_column(Text(header[c]), justify="right" if numeric[c] else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(row[c]) for c in columns))
    buffer = io.StringIO()
    Console(file=buffer, width=WIDTH, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def markdown_text(sections: Sequence[Section]) -> str:
    blocks = []
    for section in sections:
        blocks += [f"## {_markdown(section.title)}", _markdown(section.about)]
        for table in section.tables:
            lines = [[_markdown(cell) for cell in row] for row in table.cells()]
            lines.insert(1, ["--:" if numeric else "---" for numeric in table.numeric_columns()])
            grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
            blocks += [f"### {_markdown(table.title)}", grid, _markdown(table.note)]
        blocks.append("\n".join(f"- {_markdown(each)}" for each in section.verdict))
        blocks += (f"{_markdown(what)}\n\n{_code(how)}" for what, how in section.commands.items())
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown(text: str) -> str:
    escaped = _MARKDOWN_SPECIAL.sub(r"\\\g<0>", plain(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex_text(sections: Sequence[Section]) -> str:
    blocks = ["% Needs \\usepackage{booktabs}."]
    for section in sections:
        for table in section.tables:
            header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in table.cells())
            columns = "".join("r" if numeric else "l" for numeric in table.numeric_columns())
            caption = f"{section.title}. {table.title}. {section.about} {table.note}".strip()
            lines = [
                r"\begin{table}[htbp]",
                r"\centering\small",
                rf"\caption{{{_latex(caption)}}}",
                rf"\begin{{tabular}}{{{columns}}}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}",
                r"\end{table}",
            ]
            blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def _latex(text: str) -> str:
    return plain(text).translate(_LATEX)
