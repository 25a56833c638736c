"""Tables of text, and their terminal, Markdown and LaTeX forms."""

import io
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, read_document, user_path, write_document
from domi_jax.core.formatting import joined

FORMAT_VERSION = 1
WIDTH = 80
MISSING = "–"

_WRAPPED_WIDTH = 26
_NUMERIC_CELL = re.compile(r"[-+]?\d[\d.,e+\-% ±/]*|–|")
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
    header: Sequence[object]
    rows: Sequence[Sequence[object]]
    note: str = ""

    def save(self, path: PathLike) -> None:
        write_document(path, "table", FORMAT_VERSION, vars(self))

    def cells(self) -> list[list[str]]:
        """The header and then the rows, as single lines of text."""
        return [[plain(cell) for cell in row] for row in (self.header, *self.rows)]

    def numeric_columns(self) -> list[bool]:
        """For each column, whether it holds only numbers, and so is aligned to the right."""
        return [
            index > 0 and all(_NUMERIC_CELL.fullmatch(cell) for cell in column[1:])
            for index, column in enumerate(zip(*self.cells(), strict=True))
        ]


@dataclass(frozen=True)
class Section:
    """Tables under one heading. `about` says what was run.

    The `verdict` and the `commands`, each under its purpose, follow the tables, except in LaTeX.
    """

    title: str
    about: str
    tables: Sequence[Table]
    verdict: Sequence[str] = ()
    commands: Mapping[str, Sequence[str]] = field(default_factory=dict)


def load_tables(folder: PathLike) -> list[Table]:
    """The tables in every `tables` folder under `folder`."""
    return [_load_table(path) for path in sorted(user_path(folder).glob("**/tables/[!.]*.json"))]


def _load_table(path: Path) -> Table:
    body = read_document(path, "table", FORMAT_VERSION)
    try:
        table = Table(body["title"], body["header"], body["rows"], body.get("note") or "")
        is_intact = bool(table.numeric_columns())  # it raises if the rows differ in length
    except (KeyError, TypeError, ValueError):
        is_intact = False
    if not is_intact:
        raise DomiError(
            f"{path} is a damaged table: it needs a title, a header, and rows as long as the header"
        )
    return table


def plain(value: object) -> str:
    """One line of text, with control characters spelt out so that no terminal obeys them."""
    if value is None:
        return MISSING
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def listed(names: Sequence[object], most: int = 10) -> str:
    """Up to `most` names without quotes, and how many more there are."""
    return joined([plain(str(name)) for name in names], most)


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(plain(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def bullets(sentences: Sequence[str], heading: str = "") -> str:
    items = [paragraph(f"- {sentence}", "  ") for sentence in sentences]
    return "\n".join([paragraph(heading), *items] if heading else items)


def code_block(lines: Sequence[str]) -> str:
    """Indented, and not wrapped, so that a command can be copied."""
    return "\n".join(f"    {plain(line)}" for line in lines)


def terminal_text(sections: Sequence[Section]) -> str:
    blocks = []
    for section in sections:
        heading = paragraph(section.title)
        rule = "=" * min(cell_len(heading), WIDTH)
        blocks.append(f"{heading}\n{rule}\n{paragraph(section.about)}".rstrip())
        blocks += map(table_text, section.tables)
        blocks.append(bullets(section.verdict))
        for purpose, commands in section.commands.items():
            blocks.append(f"{paragraph(purpose)}\n{code_block(commands)}")
    return "\n\n".join(filter(None, blocks))


def table_text(table: Table) -> str:
    grids = "\n\n".join(_grid(table, columns) for columns in _column_blocks(table))
    return f"{paragraph(table.title)}\n{grids}\n{paragraph(table.note)}".rstrip()


def _column_blocks(table: Table) -> Iterator[list[int]]:
    """A table too wide for the terminal continues below, with its first column repeated."""
    widths = [
        min(max(map(cell_len, column)), _WRAPPED_WIDTH) + 1
        for column in zip(*table.cells(), strict=True)
    ]
    block = [0]
    for column in range(1, len(widths)):
        if len(block) > 1 and sum(widths[index] + 1 for index in [*block, column]) > WIDTH + 2:
            yield block
            block = [0]
        block.append(column)
    yield block


def _grid(table: Table, columns: list[int]) -> str:
    header, *rows = table.cells()
    numeric = table.numeric_columns()
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        grid.add_column(
            Text(header[column]), justify="right" if numeric[column] else "left", overflow="fold"
        )
    for row in rows:
        grid.add_row(*(Text(row[column]) for column in columns))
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
        blocks.append("\n".join(f"- {_markdown(sentence)}" for sentence in section.verdict))
        for purpose, commands in section.commands.items():
            blocks += [_markdown(purpose), code_block(commands)]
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
