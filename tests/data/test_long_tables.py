"""Long tables are read by columns, and must give what a reading cell by cell would."""

import csv
import datetime
import io
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from domi_jax import load
from domi_jax.core.encoding import InputColumn
from domi_jax.core.names import Names, distinct_and_ids
from domi_jax.data.columns import cells, dates, matrix, numbers
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.tables import delimited, text_files

EPOCH = datetime.datetime(1970, 1, 1)
PLAIN_FORMS = ("{:.2f}", "{:.6e}", "{:,.2f}", "{:_.2f}")
WRITTEN_CELLS = [
    *("a", "", " b ", "\u00a0é", '"c,d"', '"say ""no"""', '""', '"two\r\nlines"'),
    *('5" disk', ' "after a space, quoted"', '"' + "line\n" * 120 + '"'),
]


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE_BYTES_PER_COLUMN", 20)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_pieces_give_the_cells_of_the_csv_module(table, small_pieces, line_end):
    rng = np.random.default_rng(0)
    odds = np.array([30] * 8 + [1] * 3)
    rows = rng.choice(WRITTEN_CELLS, (300, 2), p=odds / odds.sum())
    lines = [f"{number},{first},{second}" for number, (first, second) in enumerate(rows)]
    lines[40], lines[90], lines[200] = "", "90,short", "domain,x,y"
    text = line_end.join(["A title", "domain,x,y", *lines])
    expected = {
        number: [*map(str.strip, row), ""][:3]
        for number, row in enumerate(csv.reader(io.StringIO(text, ""), skipinitialspace=True), 1)
        if row and row[0].isdigit()
    }
    read = delimited.read_delimited(table(text), ["domain"])
    assert read.bad.origins.tolist() == list(expected)
    assert list(map(list, zip(*read.columns.values(), strict=True))) == list(expected.values())


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_short_rows_and_blank_lines_are_read_by_columns(table, monkeypatch, caplog, line_end):
    monkeypatch.setattr(delimited, "blocks_of_rows", None)
    lines = ["domain,x,y", "a", 'b,",,1\r\n2"', "c,3,4", ",,", "d,", "e,5,6,", "f,7"]
    read = delimited.read_delimited(table(line_end.join(lines)), ["domain"], every_row=True)
    assert list(zip(*read.columns.values(), strict=True)) == [
        *(("a", "", ""), ("b", ",,1\r\n2", ""), ("c", "3", "4"), ("", "", "")),
        *(("d", "", ""), ("e", "5", "6"), ("f", "7", "")),
    ]
    step = 2 if line_end == "\r\r\n" else 1  # the csv module on Windows writes it: a blank line
    assert read.bad.origins.tolist() == [1 + step * row for row in range(1, 8)]
    assert f"lacking at the end of 4 rows, first of row {1 + step};" in caplog.text


def test_a_late_line_in_another_encoding_is_named(tmp_path, caplog):
    path, line = tmp_path / "a.csv", "Zürich,1\n"
    path.write_text("domain,x\n" + line * 9, "windows-1252")
    assert load(path).domain_names == ["Zürich"] and "UTF-8" not in caplog.text
    path.write_bytes(("domain,x\n" + line * 9).encode() + line.encode("windows-1252"))
    load(path)
    assert "partly UTF-8, but not in line 11" in caplog.text


def test_text_that_outgrows_the_limit_in_utf8_is_refused(tmp_path, monkeypatch, refusal):
    monkeypatch.setattr(text_files, "MAX_TEXT_BYTES", 100)
    (path := tmp_path / "a.csv").write_text("domain,x\n" + "€€€€€,1\n" * 9, "windows-1252")
    assert "over the 100 bytes allowed" in refusal(load, path)


@pytest.mark.parametrize(
    ("faulty", "cause"),
    [
        ('a,"b"c,1', "check its quotation marks"),
        ('a,"b,1', "check its quotation marks"),
        ('a,",1\na,b,2\na,",3', "takes in the 2 rows below"),
    ],
)
def test_a_fault_in_a_later_piece_has_its_row(table, small_pieces, refusal, faulty, cause):
    lines = ["domain,label,x", *['a,"two\nlines",1'] * 50, faulty, *["a,b,1"] * 50]
    message = refusal(load, table("\n".join(lines)))
    assert "row 52:" in message and cause in message


@pytest.mark.parametrize("decimal", ["point", "comma"])
@pytest.mark.parametrize(
    ("form", "unit"),
    [*((form, "") for form in PLAIN_FORMS), ("${:,.2f}", "$"), ("{:.2f} %", "%")],
)
def test_many_numbers_with_a_few_odd_cells(form, unit, decimal):
    values = np.random.default_rng(0).integers(-(10**6), 10**6, 400) / 100
    marks = str.maketrans(".,_", ",.\u202f" if decimal == "comma" else ".,'")
    written = [form.format(value).translate(marks) for value in values]
    odd = {150: "NA", 160: "", 170: "0", 180: "7 kg", 190: "1#0", 200: "<" + form.format(0)}
    for row, cell in odd.items():
        written[row], values[row] = cell.translate(marks), 0 if row in (170, 200) else np.nan
    result = numbers.read_numbers(written, decimal)
    np.testing.assert_array_equal(result.values, values / 100 if unit == "%" else values)
    assert (result.unit, list(result.faults)) == (unit, ["7 kg", "1#0"])
    assert result.bounds == (written[200],)


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%d %H:%M:%S-05:00", "%d/%m/%Y %I:%M %p", "%b %d, %Y %H:%M"],
)
def test_many_moments(form):
    offsets = np.random.default_rng(0).integers(0, 2**54, 300).tolist()  # microseconds
    written = [(EPOCH + datetime.timedelta(microseconds=o)).strftime(form) for o in offsets]
    moments = [datetime.datetime.strptime(cell, form) for cell in written]
    expected = [(moment - EPOCH).total_seconds() / 86400 for moment in moments]
    faulty = "2021-02-31 10:30"
    _, days = dates.read_dates("", [*written, faulty, "NA"], None, InputColumn("when", "date"))
    np.testing.assert_array_equal(days.values, [*expected, np.nan, np.nan])
    assert list(days.faults) == [faulty]


def test_blocks_and_threads_change_nothing(table, monkeypatch):
    rng = np.random.default_rng(0)
    lines = [
        f"d{row % 5},{rng.choice(['red', 'blue'])},{rng.choice([f'{rng.normal():.3f}', ''])},"
        f"2020-0{row % 9 + 1}-1{row % 7},{rng.choice(list('abc'))},{row % 11},{row % 2}"
        for row in range(700)
    ]
    path = table("\n".join(["domain,colour,size,date,kind,count,label", *lines]))
    whole = load(path)
    monkeypatch.setattr(delimited, "_PIECE_BYTES_PER_COLUMN", 500)
    monkeypatch.setattr(cells, "_ROWS_WORTH_THREADS", 0)
    monkeypatch.setattr(matrix, "_ROWS_AT_ONCE", 99)
    monkeypatch.setattr(matrix, "_VALUES_AT_ONCE", 1)
    in_parts = load(path)
    assert in_parts.encoding == whole.encoding
    np.testing.assert_array_equal(in_parts.x, whole.x)


def test_cells_that_differ_only_in_front_are_counted():
    column = TextColumn(f"{row % 90} at the same clinic" for row in range(100))
    assert column.has_more_distinct_than(89) and not column.has_more_distinct_than(90)
    short = TextColumn(["a", "bb", "", "a", "bb", "", "é\ud800"])
    assert not short.has_more_distinct_than(4) and short.distinct == ["a", "bb", "", "é\ud800"]


@pytest.mark.parametrize("dtype", [np.int8, np.int64, float, str])
def test_distinct_names_are_those_of_numpy(dtype):
    values = (np.random.default_rng(0).pareto(0.3, 5000) % 1e9).astype(int).astype(dtype)
    distinct, ids = distinct_and_ids(values)
    np.testing.assert_array_equal(distinct, np.unique(values))
    np.testing.assert_array_equal(distinct[ids], values)
    part = Names.of(values).subset(np.arange(10))
    assert set(part.values) == set(values[:10]) and (part.array == values[:10]).all()


def test_a_typed_column_loses_the_row_of_units_too():
    days = [None, *(datetime.date(2020, 1, day) for day in (1, 2, 2))]
    columns = {"domain": days, "mass": ["kg", "1", "2", "4"], "size": ["cm", "5", "3", "7"]}
    assert load(pa.table(columns)).domain.tolist() == ["2020-01-01", "2020-01-02", "2020-01-02"]


def test_reading_a_csv_imports_no_pandas(table):
    lines = (f'd{row % 3},"a,b",{row / 7:.2f}%,2020-01-01 10:{row % 60:02},1' for row in range(200))
    path = table("\n".join(["domain,kind,share,date,label", *lines]))
    program = "import sys, domi_jax; domi_jax.load(sys.argv[1]); assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, path], check=True)
