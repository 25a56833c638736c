import csv
import io

import numpy as np
import pytest

from domi_jax.core import csv_writing
from domi_jax.core.csv_writing import columns_as_csv
from domi_jax.core.files import UTF8_BOM, unescape_formula


def cells_of(column):
    _, *rows = csv.reader(io.StringIO(columns_as_csv({"a": column}).decode(), newline=""))
    return [cell for (cell,) in rows]


def test_formulas_stay_text_in_a_spreadsheet_and_numbers_stay_numbers():
    cells = ["=1+1", " @cmd", "-a", "-1.5", -2, 'a,"b"', None]
    assert cells_of(cells) == ["'=1+1", "' @cmd", "'-a", "-1.5", "-2", 'a,"b"', ""]
    assert columns_as_csv({"+h": [], "b": []}) == b"'+h,b\r\n"


def test_the_apostrophe_comes_off_again():
    cells = ["+ve", "'+ve", "-", "=", "'tis", "'", "-5"]
    assert list(map(unescape_formula, cells_of(np.array(cells)))) == cells


def test_every_type_of_column_is_spelt_as_python_spells_it(monkeypatch):
    monkeypatch.setattr(csv_writing, "_CELLS_AT_ONCE", 1)
    random, rows = np.random.default_rng(0), 5500
    edges = [0.0, -0.0, 1.0, 1e-4, 9.99e-5, 1e9, 1e9 - 0.5, 1e16, 5e-324, np.inf, -np.inf, np.nan]
    texts = ["", " a ", "a,b", 'say "no"', "two\nlines", "a\rb", "nan", "Zoë", "鹿", "a\tb", "a;b"]
    mixed = np.array([1, True, 1.0, "1", None, float("nan"), 0.0, -0.0, 10**30, *texts], object)
    columns = {
        "any size": random.normal(size=rows) * 10 ** random.uniform(-12, 20, rows),
        "rounded": (random.random((rows, 2)) ** 9).round(6)[:, 0],
        "single": random.normal(size=rows).astype(np.float32),
        "edges": random.choice(edges, rows),
        "whole": random.integers(-(2**63), 2**63, rows),
        "big-endian": np.arange(rows).astype(">i4"),
        "truth": random.random(rows) < 0.5,
        'text, "quoted"': random.choice(texts, rows),
        "mixed": random.choice(mixed, rows),
    }
    expected = io.StringIO()
    lines = zip(*(column.tolist() for column in columns.values()), strict=True)
    lines = ([None if cell != cell else cell for cell in line] for line in lines)
    csv.writer(expected).writerows([list(columns), *lines])
    written = columns_as_csv(columns).decode()
    assert written.splitlines(True) == (UTF8_BOM + expected.getvalue()).splitlines(True)


@pytest.mark.parametrize(
    ("text", "bom", "has_bom"),
    [("e", None, False), ("é", None, True), ("e", True, True), ("é", False, False)],
)
def test_the_mark_for_excel(text, bom, has_bom):
    assert columns_as_csv({"a": [text]}, bom).decode() == UTF8_BOM * has_bom + f"a\r\n{text}\r\n"


def test_the_name_of_a_file_that_is_no_utf8_is_still_written():
    assert cells_of(["caf\udce9.jpg"]) == ["caf?.jpg"]
